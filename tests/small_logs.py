"""Logs for tests of prediction, and a way to read their results."""

import numpy as np
import polars as pl
from hypothesis import strategies as st
from oracle import Step

ESTIMATORS = (
    *("weighted", "ordinary", "per-decision", "weighted-per-decision"),
    *("discounting-aware", "weighted-discounting-aware", "doubly-robust"),
)
BEHAVIOR = {
    "a": {"x": 0.5, "y": 0.3, "z": 0.2},
    "b": {"x": 0.2, "y": 0.4, "z": 0.4},
    "c": {"x": 0.6, "y": 0.2, "z": 0.2},
}
TARGET = {"a": {"x": 0.2, "y": 0.8}, "b": {"x": 0.3, "y": 0.3, "z": 0.4}, "c": {"x": 1.0}}


def log_of(*episodes):
    """Each episode is a list of (state, action, reward, [propensity])."""
    rows = [
        (number, t, *Step(*step))
        for number, episode in enumerate(episodes)
        for t, step in enumerate(episode)
    ]
    frame = pl.DataFrame(
        rows, ["episode", "step", *Step._fields], orient="row", infer_schema_length=None
    )
    return frame.cast({"reward": pl.Float64, "propensity": pl.Float64})


def random_episodes(seed, count, longest=6):
    """Episodes under BEHAVIOR, of uneven length."""
    rng = np.random.default_rng(seed)

    def step():
        state = "abc"[rng.integers(3)]
        action = "xyz"[rng.choice(3, p=list(BEHAVIOR[state].values()))]
        return Step(state, action, float(rng.integers(-8, 12)) / 4, BEHAVIOR[state][action])

    return [[step() for _ in range(rng.integers(1, longest + 1))] for _ in range(count)]


def logged_episodes():
    return st.builds(random_episodes, st.integers(0, 10_000), st.integers(1, 40))


def weighted_log(weights, returns):
    """One row an episode. Weights must be at most 1,000."""
    target = np.asarray(weights) / 1000
    return pl.DataFrame({"reward": returns, "propensity": 0.001, "target_propensity": target})


def column(result, name="value"):
    """A column of the result's table, by state or by (state, action)."""
    table = result.table
    keys = table.select(table.columns[: table.columns.index("value")]).rows()
    return {key if key[1:] else key[0]: x for key, x in zip(keys, table[name], strict=True)}


def assert_near(result, truth):
    """Within five standard errors: a 95% interval is at least 3.9 of them wide."""
    assert abs(result.value - truth) <= 5 / 3.9 * (result.high - result.low)
