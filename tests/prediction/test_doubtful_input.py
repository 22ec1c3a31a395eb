"""Input that is legitimate, but easy to be misled by."""

import numpy as np
import polars as pl

import mcrl
from mcrl.cli.options import value_of


def test_a_log_that_is_heavy_by_chance_does_not_look_more_certain():
    def width(taken):
        chosen = np.arange(2000) < taken
        log = {
            "reward": np.arange(2000) % 2,
            "propensity": np.where(chosen, 0.1, 0.9),
            "target_propensity": chosen.astype(float),
        }
        result = mcrl.compare(pl.DataFrame(log), one_step=True, return_range=(0, 1))
        assert result.low < 0 < result.high
        return result.high - result.low

    # 235 is 2.6 standard errors above the 200 that are expected.
    assert width(235) > 0.55 * width(200)


def test_file_order_is_mentioned_where_it_stands_in_for_steps():
    log = pl.DataFrame({"episode": [1, 1], "month": [2, 1], "reward": [1.0, 2.0]})
    assert "--column step=NAME" in mcrl.predict(log).notes[0]
    assert not mcrl.predict(log, columns={"step": "month"}).notes


def test_a_policy_for_a_larger_task_is_mentioned():
    result = mcrl.predict("FrozenLake-v1", dict.fromkeys(range(64), 1), episodes=100)
    assert "The policy lists 48 states more than the task has." in result.notes


def test_no_is_false_in_an_argument_of_an_environment():
    assert [value_of(text) for text in ("no", "Off", "YES", '"no"')] == [False, False, True, "no"]
