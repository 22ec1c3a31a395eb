import math

import gymnasium
import numpy as np
import pytest
from toys import Stepped, stepped_lake

import mcrl
from mcrl.core import limits

POINTS = mcrl.Simulator(lambda rng: rng.uniform(0, 1), lambda x, a, rng: (x, x, True), 1)


def lean(observation):
    assert observation.dtype == np.float32  # raw, whatever the bins
    return int(observation[2] > 0)


def test_the_starts_value_needs_no_bins_and_does_not_depend_on_them():
    plain = mcrl.predict("CartPole-v1", lean, episodes=30, seed=0)
    binned = mcrl.predict("CartPole-v1", lean, episodes=30, seed=0, bins=3)
    assert plain.table is None and any("--bins" in note for note in plain.notes)
    assert (plain.value, plain.low, plain.high) == (binned.value, binned.low, binned.high)
    assert binned.table.columns[:4] == [f"state_{n}" for n in range(4)]
    assert binned.table.height < 3**4


def test_a_function_is_evaluated_to_a_stated_precision():
    result = mcrl.predict("CartPole-v1", lean, precision=2, seed=0)
    assert result.high - result.low <= 4


@pytest.mark.parametrize(
    "edges", [[0.25, 0.5], np.array([0.25, 0.5]), [-math.inf, 0.25, 0.5, math.inf]]
)
def test_edges_cut_where_they_say(edges, tmp_path):
    result = mcrl.predict(POINTS, "uniform", bins=[edges], seed=0, save=tmp_path / "run")
    assert result.table["state_0"].to_list() == [0, 1, 2]
    error = 0.5 / math.sqrt(12 * 500)
    assert result.table["value"].to_list() == pytest.approx([0.125, 0.375, 0.75], abs=4 * error)


def test_counts_spread_over_the_range_that_random_play_shows():
    result = mcrl.predict(POINTS, "uniform", bins=4, seed=0)
    assert result.table["visits"].to_list() == pytest.approx([250] * 4, abs=4 * math.sqrt(190) + 10)


def test_features_give_any_label():
    result = mcrl.predict(
        POINTS, "uniform", features=lambda x: "low" if x < 0.5 else "high", seed=0
    )
    assert result.table["state"].to_list() == ["high", "low"]


def test_features_make_a_known_environment_stepped():
    options = {"features": lambda state: state // 4, "episodes": 500, "seed": 0}
    result = mcrl.predict("FrozenLake-v1", "uniform", **options)
    assert result.table.equals(mcrl.predict(stepped_lake, "uniform", **options).table)
    assert result.table["state"].to_list() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "epsilon-soft"}, "continuous.*bins="),
        ({"bins": 0}, "count from 1"),
        ({"bins": 2.5}, "count from 1"),
        ({"bins": "six"}, "count from 1"),
        ({"bins": {"angle": 3}}, "count from 1"),
        ({"bins": [3, 3]}, "2 entries, but an observation has 4"),
        ({"bins": [1, 1, 1, [2, 1]]}, "dimension 3.*ascending"),
        ({"bins": [1, 1, 1, ["a"]]}, "dimension 3"),
        ({"bins": [1, 1, 1, [math.nan]]}, "dimension 3"),
        ({"bins": 3, "features": str}, "not both"),
        ({"features": 3}, "must be a function"),
        ({"features": lambda x: {1}}, "not hashable"),
        ({"features": lambda x: math.nan}, "NaN"),
        ({"features": lambda x: x[9]}, "IndexError"),
    ],
)
def test_bad_bins_and_features_are_explained(options, message):
    with pytest.raises(mcrl.McrlError, match=message):
        mcrl.control("CartPole-v1", episodes=5, **options)


def test_a_table_that_outgrows_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_STATES", 50)
    with pytest.raises(mcrl.McrlError, match="limit is 50 states"):
        mcrl.control(POINTS, features=lambda x: x)


def test_features_may_merge_states_with_different_legal_actions():
    source = mcrl.Simulator(
        lambda rng: int(rng.integers(2)),
        lambda state, action, rng: (state, action == state, True),
        2,
        legal_actions=lambda state: [state],
    )
    assert mcrl.control(source, features=lambda state: "any", episodes=50, seed=0).value == 1


def test_the_users_environment_is_left_as_it_was():
    env = gymnasium.make("CartPole-v1")
    mcrl.predict(env, lean, episodes=3, bins=2)
    assert env._max_episode_steps == 500


def test_a_wrapper_beneath_idle_ones_still_acts():
    doubled = gymnasium.wrappers.TransformReward(gymnasium.make("CartPole-v1"), lambda r: 2 * r)
    result = mcrl.predict(Stepped(gymnasium.wrappers.TimeLimit(doubled, 3)), lean, episodes=1)
    assert result.value == 2 * result.steps > 6
