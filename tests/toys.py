"""Small sources that the tests of control, workers and saved runs share."""

import dataclasses

import gymnasium
import numpy as np
import polars as pl

import mcrl
from mcrl.logs import limits
from mcrl.results.linear_value import LinearValue
from mcrl.tasks.envs import ModelEnv


class Stepped(gymnasium.Wrapper):
    """Changes nothing, but is not known to, so its environment is stepped in Python."""


def stepped_lake(**arguments):
    return Stepped(gymnasium.make("FrozenLake-v1", **arguments))


def stepped(model):
    return Stepped(ModelEnv(model))


def deep_sea(size):
    """Only going right at every step pays, and each such step costs a little."""
    right, outcomes = np.random.default_rng(0).integers(2, size=(size, size)).tolist(), {}
    for row in range(size):
        for column in range(row + 1):
            ends, reward = row == size - 1, (column == size - 1) - 0.01 / size
            outcomes[row, column] = {
                right[row][column]: [(1, (row + 1, column + 1), reward, ends)],
                1 - right[row][column]: [(1, (row + 1, max(column - 1, 0)), 0, ends)],
            }
    return mcrl.Model(outcomes, start=(0, 0))


def _walk_reset(rng):
    return 2


def _walk_step(state, action, rng):
    state += 1 if rng.random() < 0.3 + 0.4 * action else -1
    return state, (state == 5) - 0.01 * rng.random(), state in (0, 5)


def _walk_actions(state):
    return [] if state in (0, 5) else [0, 1]


def walk(**options):
    """A walk from 2 that pays at 5 and stops at 0. Action 1 leans right, and action 0 left."""
    return mcrl.Simulator(
        _walk_reset, _walk_step, 2, states=6, legal_actions=_walk_actions, name="walk", **options
    )


COMPILED_WALK = walk(compile=True, start_anywhere=True)


def choices_log(episodes=400, seed=0):
    """Two decisions an episode, taken at random. "b" is the better first, and "a" the second."""
    rng = np.random.default_rng(seed)
    actions = rng.choice(["a", "b"], 2 * episodes)
    better = np.tile(["b", "a"], episodes)
    return pl.DataFrame(
        {
            "episode": np.arange(episodes).repeat(2),
            "state": np.tile(["first", "second"], episodes),
            "action": actions,
            "reward": (rng.random(2 * episodes) < 0.2 + 0.6 * (actions == better)).astype(float),
            "propensity": 0.5,
        }
    )


def use_small_parts(monkeypatch):
    """Makes a log of some hundred rows come in several parts, as a large one does."""
    monkeypatch.setattr(limits, "PART_ROWS", 150)


def contents(result):
    """Everything in a result that must not depend on how or where it was run."""

    def plain(value):
        if isinstance(value, mcrl.Policy):
            value = value.rule.store() if hasattr(value.rule, "store") else value.table
        if isinstance(value, LinearValue):
            return value.w.tolist()
        if isinstance(value, pl.DataFrame):
            return value.schema, value.rows()
        return contents(value) if isinstance(value, mcrl.Comparison) else value

    names = {field.name for field in dataclasses.fields(result)} - {
        "seconds",
        "workers",
        "settings",
    }
    return {name: plain(getattr(result, name)) for name in names}
