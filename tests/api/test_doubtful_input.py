"""Input that is legitimate, but easy to be misled by."""

import numpy as np
import polars as pl
import pytest

import mcrl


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
    assert "--column step" not in str(mcrl.predict(log, columns={"step": "month"}).notes)


def test_a_policy_for_a_larger_task_is_mentioned():
    result = mcrl.predict("FrozenLake-v1", dict.fromkeys(range(64), 1), episodes=100)
    assert "The policy lists 48 states more than the task has." in result.notes


def trial(treated, rows=1000, propensity=0.5):
    arms = (np.arange(rows) < treated).astype(int)
    return pl.DataFrame({"state": 0, "action": arms, "reward": arms, "propensity": propensity})


def test_arms_that_came_out_uneven_are_no_proof_of_wrong_propensities():
    for treated in (553, 590):  # the second is one trial in a hundred million
        result = mcrl.compare(trial(treated), {0: 1}, one_step=True)
        assert (result.value, result.verdict) == (1, "better")
    with pytest.raises(mcrl.McrlError, match=r"propensities .* are wrong"):
        mcrl.compare(trial(620), {0: 1}, one_step=True)


@pytest.mark.parametrize("verb", [mcrl.predict, mcrl.compare])
def test_two_certain_actions_are_noticed_beside_target_propensities(verb):
    log = pl.DataFrame({"state": ["s"] * 20, "action": ["a", "b"] * 10, "reward": range(20)})
    log = log.with_columns(propensity=1.0, target_propensity=0.5)
    assert "each logged with propensity 1" in str(verb(log, one_step=True).warnings)
    # A comparison does not need the states, so a blank one must not stop it.
    blank = log.with_columns(state=pl.when(pl.col("reward") > 0).then("state"))
    assert mcrl.compare(blank, one_step=True).value == 9.5
