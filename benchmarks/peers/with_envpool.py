"""EnvPool's Blackjack, with the policy and the averages in NumPy."""

from timeit import repeat

import envpool
import numpy as np
from machine import usable_cores
from tasks import BLACKJACK, EPSILON, HANDS, Answer, hand_number

LANES = 2048  # in each pool


class Pools:
    """Several pools stepped as one, as the threads of one pool contend for its queue."""

    def __init__(self, count, threads):
        options = {"env_type": "gymnasium", "num_envs": LANES, "num_threads": threads}
        self.pools = [envpool.make(BLACKJACK, seed=i * LANES, **options) for i in range(count)]

    def reset(self):
        return np.concatenate([pool.reset()[0] for pool in self.pools])

    def step(self, actions):
        for pool, share in zip(self.pools, actions.reshape(-1, LANES), strict=True):
            pool.send(share)
        return map(np.concatenate, zip(*(pool.recv()[:3] for pool in self.pools), strict=True))


def _fastest_pools():
    """More threads do not always help, so try each way to use the cores."""

    def seconds_a_lane(pools):
        actions = np.zeros(len(pools.reset()), np.int32)
        return min(repeat(lambda: pools.step(actions), number=10, repeat=5)) / len(actions)

    cores = usable_cores()
    return min((Pools(*way) for way in {(1, 1), (1, cores), (cores, 1)}), key=seconds_a_lane)


def _mend_usable_ace(observations, previous, fresh):
    """EnvPool's flag stays set when an ace stops being usable, so tell that from the totals."""
    rise = observations[:, 0] - previous[:, 0]
    observations[:, 2] &= fresh | np.where(previous[:, 2], rise > 0, rise == 11)


def _play(pool, episodes, act, sums, visits):
    """Add up the returns of what `act` says was visited. No state comes twice in a hand."""
    observations = pool.reset()
    ended = np.zeros(len(observations), bool)
    waiting_lanes = waiting_keys = np.empty(0, np.intp)
    finished = 0
    while finished < episodes or len(waiting_lanes):
        actions, keys = act(observations)
        if finished < episodes:
            playing = np.flatnonzero(~ended)  # the others spend this step on a reset
            waiting_lanes = np.concatenate([waiting_lanes, playing])
            waiting_keys = np.concatenate([waiting_keys, keys[playing]])
        previous, fresh = observations, ended
        observations, rewards, ended = pool.step(actions)
        _mend_usable_ace(observations, previous, fresh)
        paid = ended[waiting_lanes]
        paid_keys = waiting_keys[paid]
        sums += np.bincount(paid_keys, rewards[waiting_lanes[paid]], len(sums))
        visits += np.bincount(paid_keys, minlength=len(visits))
        waiting_lanes, waiting_keys = waiting_lanes[~paid], waiting_keys[~paid]
        finished += np.count_nonzero(ended)
    return int(finished)


def blackjack_prediction():
    pool = _fastest_pools()

    def act(observations):
        return (observations[:, 0] < 20).astype(np.int32), hand_number(*observations.T)

    def predict(episodes, seed):
        sums, visits = np.zeros((2, HANDS))
        episodes = _play(pool, episodes, act, sums, visits)
        return Answer(episodes, sums / np.maximum(visits, 1), visits)

    return predict


def blackjack_control():
    pool = _fastest_pools()

    def learn(episodes, seed):
        sums, visits = np.zeros((2, HANDS * 2))
        random = np.random.default_rng(seed)

        def action_values():
            return (sums / np.maximum(visits, 1)).reshape(HANDS, 2)

        def act(observations):
            Q, hands = action_values(), hand_number(*observations.T)
            actions = (Q[:, 1] > Q[:, 0])[hands] ^ (random.random(len(hands)) < EPSILON / 2)
            return actions.astype(np.int32), 2 * hands + actions

        episodes = _play(pool, episodes, act, sums, visits)
        return Answer(episodes, action_values(), visits.reshape(HANDS, 2))

    return learn
