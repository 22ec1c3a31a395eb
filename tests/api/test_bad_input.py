import gymnasium
import numpy as np
import polars as pl
import pytest
from small_logs import log_of

import mcrl

LAKE = "FrozenLake-v1"
LOG = log_of([("A", 0, 1, 0.5), ("B", 1, 1, 0.5)], [("A", 1, 0, 0.5)])


@pytest.mark.parametrize(
    ("source", "policy", "options", "message"),
    [
        ("FrozenLak-v1", "uniform", {}, "Cannot make 'FrozenLak-v1'.*FrozenLake"),
        ("Taxi-v3", "uniform", {}, "Taxi-v4"),
        ("Pendulum-v1", "uniform", {"behavior": "uniform"}, "not listed"),
        ("CartPole-v1", {0: 0}, {}, "continuous.*bins="),
        ("CartPole-v1", "uniform", {"values": "action"}, "needs states"),
        (LAKE, None, {}, "Say which policy"),
        (LAKE, "uniform", {"gamma": 1.01}, "gamma is 1.01, but must be between 0 and 1"),
        (LAKE, "uniform", {"gamma": -0.1}, "gamma"),
        (LAKE, "uniform", {"gamma": np.nan}, "gamma"),
        (LAKE, "uniform", {"start": 16}, "start is 16, which is not a state"),
        (LAKE, "uniform", {"horizon": 50_000_000}, "limit"),
        (LAKE, "uniform", {"estimator": "ordinary"}, "does not apply on-policy.*behavior="),
        (LAKE, "uniform", {"max_weight": 2}, "does not apply on-policy"),
        (LAKE, "uniform", {"step_size": "forgetting"}, "for control"),
        (LAKE, "uniform", {"initial": 1}, "constant step_size="),
        (LAKE, "uniform", {"step_size": 0.1, "precision": 0.1}, "no interval"),
        (LAKE, "uniform", {"step_size": 0.1, "behavior": "uniform"}, "on-policy"),
        (LAKE, [1] * 16, {"behavior": [2] * 16}, "action 1 in state 0, which the behaviour never"),
        (LOG, None, {"episodes": 5}, "does not apply to a log"),
        (LOG, None, {"start": "A"}, "does not apply to a log"),
        (LOG, {"A": 0}, {}, "does not cover state 'B'.*row 2"),
        (LOG.drop("propensity"), "uniform", {}, "propensity.*probability"),
        (
            LOG,
            "uniform",
            {"behavior": {"A": 0, "B": 1}},
            "row 3.*never takes action 1 in state 'A'",
        ),
        (LOG, {"A": 2, "B": 1}, {"behavior": {"A": [0.5, 0.5], "B": 1}}, "action 2 in state 'A'"),
        (LOG.with_columns(target_propensity=0.5), None, {"estimator": "doubly-robust"}, "policy"),
    ],
)
def test_predict_refuses(source, policy, options, message):
    with pytest.raises(mcrl.McrlError, match=message):
        mcrl.predict(source, policy, **options)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((LAKE, "uniform"), {}, "two policies"),
        ((LAKE, "uniform", "uniform"), {"behavior": "uniform"}, "runs both policies"),
        ((LOG,), {}, "Say which policy"),
        ((LOG, "uniform"), {"until_decided": True}, "does not apply to a log"),
    ],
)
def test_compare_refuses(arguments, options, message):
    with pytest.raises(mcrl.McrlError, match=message):
        mcrl.compare(*arguments, **options)


@pytest.mark.parametrize(
    ("row", "place"),
    [
        *((f"1,1,B,0,1,{cell}", "propensity") for cell in ("-0.69", "0", "1.2", "")),
        *((f"1,1,B,0,{cell},0.5", "reward") for cell in ("", "nan", "many")),
        ("1,0,B,0,1,0.5", "step"),
    ],
)
def test_a_bad_cell_is_named(tmp_path, row, place):
    path = tmp_path / "log.csv"
    path.write_text(f"episode,step,state,action,reward,propensity\n1,0,A,0,1,0.5\n{row}\n")
    with pytest.raises(mcrl.McrlError, match=rf"log\.csv, row 3, column '{place}'"):
        mcrl.predict(path, "uniform")


def test_a_nan_reward_is_named():
    env = gymnasium.wrappers.TransformReward(gymnasium.make(LAKE), lambda reward: np.nan)
    with pytest.raises(mcrl.McrlError, match="reward for action 2 in state 0 was nan"):
        mcrl.predict(env, [2] * 16)


def test_a_propensity_too_small_to_be_true():
    with pytest.raises(mcrl.McrlError, match=r"row 1, column 'propensity'.*this unlikely"):
        mcrl.predict(LOG.with_columns(propensity=pl.Series([1e-180, 1, 1])), "uniform")
