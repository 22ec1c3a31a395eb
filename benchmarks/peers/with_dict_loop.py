"""The usual teaching loop over Gymnasium, which is the table's unit of speed."""

import random

import gymnasium
import numpy as np
from baselines import dict_loop, one_of_four
from tasks import BLACKJACK, EPSILON, HANDS, LAKE, LAKE_GAMMA, Answer, hand_number, stick_on_20


def _predictor(*task):
    return lambda episodes, seed: Answer(episodes, start_value=dict_loop(*task, episodes)[0])


def blackjack_prediction():
    return _predictor(BLACKJACK, stick_on_20, 1.0)


def lake_prediction():
    return _predictor(LAKE, one_of_four, LAKE_GAMMA)


def blackjack_control():
    env = gymnasium.make(BLACKJACK)

    def learn(episodes, seed):
        env.reset(seed=seed)
        Q, visits = {}, {}
        for _ in range(episodes):
            state, _ = env.reset()
            pairs, done = [], False
            while not done:
                action = int(Q.get((state, 1), 0) > Q.get((state, 0), 0))
                action ^= random.random() < EPSILON / 2
                pairs.append((state, action))
                state, reward, done, _, _ = env.step(action)
            for pair in pairs:
                visits[pair] = visits.get(pair, 0) + 1
                Q[pair] = Q.get(pair, 0) + (reward - Q.get(pair, 0)) / visits[pair]
        values = np.zeros((HANDS, 2))
        for (state, action), value in Q.items():
            values[hand_number(*state), action] = value
        return Answer(episodes, values)

    return learn
