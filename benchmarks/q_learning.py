"""Q-learning on a model's samples, as a peer for learning from few episodes."""

import numpy as np
from numba import njit

_LONGEST_EPISODE = 500


def q_learning(model, gamma, episodes, steps, seed, alpha, epsilon, optimistic):
    """Each state's greedy action, once either budget is spent."""
    initial = max(model.reward.max(), 0.0) if optimistic else 0.0
    Q = np.where(model.legal, initial, -np.inf)
    task = model.first, model.probability, model.successor, model.reward, model.start.cumsum()
    _learn(*task, Q, gamma, episodes, steps, seed, alpha, epsilon)
    return {
        state: model.actions[best] for state, best in zip(model.states, Q.argmax(1), strict=True)
    }


@njit
def _learn(
    first, probability, successor, reward, start, Q, gamma, episodes, steps, seed, alpha, epsilon
):
    np.random.seed(seed)
    for _ in range(episodes):
        state = np.searchsorted(start, np.random.random() * start[-1])
        for _ in range(_LONGEST_EPISODE):
            least = -1e300 if np.random.random() < epsilon else Q[state].max()
            choices = np.flatnonzero(Q[state] >= least)
            action = choices[np.random.randint(len(choices))]
            row, left = state * Q.shape[1] + action, np.random.random()
            outcome = first[row]
            while outcome < first[row + 1] - 1 and left >= probability[outcome]:
                left, outcome = left - probability[outcome], outcome + 1
            after = successor[outcome]
            target = reward[outcome] + (0.0 if after < 0 else gamma * Q[after].max())
            Q[state, action] += alpha * (target - Q[state, action])
            state, steps = after, steps - 1
            if steps == 0:
                return
            if state < 0:
                break
