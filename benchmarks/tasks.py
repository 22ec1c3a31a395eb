"""Tasks that several benchmarks share."""

from typing import get_args

import gymnasium
import numpy as np
import scipy.sparse

import mcrl
from mcrl.options.groups import EstimatorName

OFF_POLICY = [name for name in get_args(EstimatorName) if name != "control-variates"]


class Unknown(gymnasium.Wrapper):
    """Changes nothing, but mcrl cannot know that, so it steps the environment."""


def stepped_taxi():
    return Unknown(gymnasium.make("Taxi-v4"))


PLACES = 50


def reset(rng):
    return 0


def step(queue, action, rng):
    """A queue served at one of two speeds, until closing time."""
    queue += rng.random() < 0.5
    queue -= queue > 0 and rng.random() < 0.4 + 0.3 * action
    return min(queue, PLACES - 1), -0.1 * queue - action, rng.random() < 0.02


compiled_queue = mcrl.Simulator(reset, step, 2, states=PLACES, compile=True)
stepped_queue = mcrl.Simulator(reset, step, 2, states=PLACES)


def random_model(states, length):
    """Two actions of three random outcomes each; a step ends the episode one time in `length`."""
    rng = np.random.default_rng(0)
    successors = np.column_stack(
        [rng.integers(states, size=(2 * states, 3)), [states] * 2 * states]
    )
    chances = np.tile([(1 - 1 / length) / 3] * 3 + [1 / length], 2 * states)
    rows = np.repeat(np.arange(2 * states), 4)
    shape = (2 * states + 2, states + 1)
    transitions = scipy.sparse.csr_array((chances, (rows, successors.ravel())), shape=shape)
    return mcrl.Model.from_arrays(transitions, rng.random((states + 1, 2)), terminal=[states])


def deep_sea(size, seed=0, current=0.0):
    """Only going right at every step finds the treasure, and each such step costs a little. Which
    action goes right differs from cell to cell. The `current` is the chance that it fails."""
    right, outcomes = np.random.default_rng(seed).integers(2, size=(size, size)), {}
    for row in range(size):
        for column in range(row + 1):
            is_last, cost = row == size - 1, -0.01 / size
            left = (row + 1, max(column - 1, 0))
            to_right = [
                (1 - current, (row + 1, column + 1), cost + (column == size - 1), is_last),
                (current, left, cost, is_last),
            ]
            action = int(right[row, column])
            outcomes[row, column] = {action: to_right, 1 - action: [(1.0, left, 0.0, is_last)]}
    return mcrl.Model(outcomes, start=(0, 0), name="deep sea")


def easy21():
    """As in examples/easy21.py. A state is the dealer's card and the player's sum."""
    cards = [
        (sign * face, (2 if sign > 0 else 1) / 30) for face in range(1, 11) for sign in (1, -1)
    ]
    # The dealer's sums from -9 to 26, of which those outside 1 to 16 are final.
    draws = np.eye(36)
    for total in range(1, 17):
        draws[total + 9] = 0
        for card, chance in cards:
            draws[total + 9, total + 9 + card] = chance
    finals, outcomes = np.linalg.matrix_power(draws, 512), {}
    for dealer in range(1, 11):
        for player in range(1, 22):
            hit = [
                (p, (dealer, player + c), 0) if 1 <= player + c <= 21 else (p, None, -1, True)
                for c, p in cards
            ]
            stick = [
                (p, None, np.sign(player - total) if 1 <= total <= 21 else 1, True)
                for total, p in enumerate(finals[dealer + 9], -9)
                if not 1 <= total <= 16
            ]
            outcomes[dealer, player] = {"hit": hit, "stick": stick}
    start = {(dealer, player): 0.01 for dealer in range(1, 11) for player in range(1, 11)}
    return mcrl.Model(outcomes, start=start, name="Easy21")


def gambler(heads, goal=100):
    """The textbook's example 4.3, from any capital."""
    return mcrl.Model(
        {
            capital: {
                stake: [
                    (heads, capital + stake, capital + stake == goal, capital + stake == goal),
                    (1 - heads, capital - stake, 0, capital == stake),
                ]
                for stake in range(1, min(capital, goal - capital) + 1)
            }
            for capital in range(1, goal)
        },
        name="gambler",
    )


def with_ending_reward(name, reward):
    """A grid task of Gymnasium's, in which every ending pays this much more."""
    env = gymnasium.make(name).unwrapped
    outcomes = {
        state: {
            action: [(p, to, paid + reward * ended, ended) for p, to, paid, ended in listed]
            for action, listed in actions.items()
        }
        for state, actions in env.P.items()
    }
    return mcrl.Model(outcomes, start=env.initial_state_distrib, name=name)


def epsilon_greedy(name, epsilon):
    """About the optimal policy at γ = 0.99, as a dict of probabilities."""
    best = mcrl.solve(name, gamma=0.99).policy
    return {
        state: {
            a: epsilon / len(best.actions) + (1 - epsilon) * (a == best(state))
            for a in best.actions
        }
        for state in best.rule.table.states
    }
