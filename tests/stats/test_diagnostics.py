import numpy as np
import pytest
from small_logs import column, log_of, weighted_log

import mcrl

RETURNS = np.tile([0.0, 0.0, 1.0, 1.0], 100)


def warnings_of(weights, returns=RETURNS, **options):
    log = weighted_log(weights, returns)
    found = [work(log, one_step=True, **options).warnings for work in (mcrl.predict, mcrl.compare)]
    assert found[0] == found[1]
    return " ".join(found[0])


def test_the_weights_are_described():
    result = mcrl.predict(weighted_log(np.tile([0.5, 1.5], 200), RETURNS), one_step=True)
    assert (result.ess, result.mean_weight, result.largest_weight) == pytest.approx((320, 1, 1.5))
    assert result.warnings == []


def test_one_heavy_episode_is_poor_overlap():
    assert "Poor overlap" in warnings_of([300] + [0.25] * 399)


def test_few_rewarded_episodes_are_warned_of_however_large_the_ess():
    clicks = 1.0 * (np.arange(400) < 5)
    assert "about 5 effective episodes of 400" in warnings_of(
        [1] * 400, clicks, return_range=(0, 1)
    )


def test_weights_that_fall_short_of_1_are_poor_overlap():
    assert "the weights average 0.7, not 1" in warnings_of(np.tile([0.6, 0.8], 200))


@pytest.mark.parametrize("work", [mcrl.predict, mcrl.compare])
def test_weights_that_prove_the_input_wrong_are_errors(work):
    with pytest.raises(mcrl.McrlError, match=r"propensities .* are wrong.*average 1\.5"):
        work(weighted_log(np.tile([1, 2], 200), RETURNS), one_step=True)
    with pytest.raises(mcrl.McrlError, match=r"weight of 2, above max_weight=1\.5"):
        work(weighted_log(np.tile([0, 2], 200), RETURNS), one_step=True, max_weight=1.5)


def test_two_certain_actions_in_one_state_are_suspect():
    result = mcrl.predict(log_of([("A", 0, 1, 1)], [("A", 1, 0, 1)]), {"A": 0})
    assert any("'A'" in each and "No fixed policy" in each for each in result.warnings)


def test_actions_that_the_log_never_shows_are_listed_and_widen_the_interval():
    log = log_of(*([("A", "old", n % 2, 1)] for n in range(2000)))
    result = mcrl.predict(log, {"A": {"old": 0.6, "new": 0.4}}, return_range=(0, 1))
    assert result.unseen.rows() == [("A", pytest.approx(0.4), "new")]
    assert any("never shows in 1 state" in warning for warning in result.warnings)
    # The new action may be worth anything from 0 to 1.
    assert 0.27 < result.low < 0.3
    assert 0.7 < result.high < 0.73
    assert column(result, "high")["A"] > 0.7


@pytest.mark.parametrize("slip", ["Wait", "wait.", "wáit", "ｗａｉｔ"])
def test_an_action_that_looks_misspelled_is_pointed_out(slip):
    log = log_of(*([("A", action, 1, 0.5)] for action in ("wait", "offer", slip)))
    warnings = " ".join(mcrl.predict(log, {"A": "wait"}).warnings)
    assert f"takes action 'wait' but never '{slip}'" in warnings
    assert "spell them alike" not in " ".join(mcrl.predict(log, "uniform").warnings)


def test_a_state_column_may_have_the_name_of_one_of_ours():
    log = log_of([(1, 0, 1, 0.5)]).with_columns(actions=2, value=3)
    result = mcrl.predict(log, lambda state: 1, columns={"state": ["actions", "value"]})
    assert result.unseen.columns == ["state_actions", "state_value", "probability", "actions"]
