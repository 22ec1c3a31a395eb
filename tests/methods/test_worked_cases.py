import pytest
from small_logs import ESTIMATORS, column, log_of

import mcrl


def test_returns_are_discounted():
    result = mcrl.predict(log_of([("A", 0, 1), ("B", 0, -1), ("C", 0, 5)]), gamma=0.9)
    assert column(result) == pytest.approx({"A": 4.15, "B": 3.5, "C": 5})


@pytest.mark.parametrize(("returns", "mean"), [([3, 3, 3, 3, 4.15], 3.23), ([10, -4, 7, 0, 12], 5)])
def test_the_incremental_mean(returns, mean):
    assert mcrl.predict(log_of(*([("A", 0, G)] for G in returns))).value == pytest.approx(mean)


@pytest.mark.parametrize(("steps", "first", "every"), [(2, 2, 1.5), (10, 10, 5.5)])
def test_first_and_every_visit(steps, first, every):
    log = log_of([("A", 0, 1)] * steps)
    assert column(mcrl.predict(log)) == {"A": first}
    result = mcrl.predict(log, visits="every")
    assert (column(result), result.value) == ({"A": every}, first)


def test_every_state_is_updated():
    assert column(mcrl.predict(log_of([("A", 0, 1), ("B", 0, 2)]))) == {"A": 3, "B": 2}


def test_q_leaves_out_its_own_ratio():
    log, policy = log_of([("A", "a", 1, 0.5)]), {"A": "other"}
    assert column(mcrl.predict(log, policy, values="action")) == {("A", "a"): 1}
    assert mcrl.predict(log, policy, estimator="ordinary").value == 0
    weighted = mcrl.predict(log, policy)
    assert (weighted.value, column(weighted)) == (None, {"A": None})


def test_weighted_per_decision_keeps_ended_episodes():
    log = log_of([("A", "stop", 0, 0.5)], [("A", "go", 0, 0.5), ("B", "on", 1, 1)])
    policy = {"A": {"go": 0.9, "stop": 0.1}, "B": "on"}
    assert mcrl.predict(log, policy, estimator="weighted-per-decision").value == pytest.approx(0.9)


def long_episode(steps, reward=1):
    return [("A", 0, 0, 0.5)] * (steps - 1) + [("A", 0, reward, 0.5)]


@pytest.mark.parametrize("estimator", [name for name in ESTIMATORS if "weighted" in name])
@pytest.mark.parametrize("ratio", [2, 0.5])
@pytest.mark.parametrize("steps", [1100, 3000])
def test_weights_past_the_range_of_a_float_still_cancel(estimator, ratio, steps):
    policy = {"A": {0: ratio / 2, 1: 1 - ratio / 2}}
    log = log_of(long_episode(steps, 1), long_episode(steps, 2))
    for values in ("state", "action"):
        result = mcrl.predict(log, policy, estimator=estimator, values=values)
        assert [result.value, *result.table["value"]] == pytest.approx([1.5, 1.5])


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("order", [1, -1])
def test_a_weight_that_leaves_the_range_of_a_float_and_comes_back(estimator, order):
    rising, falling = [("up", 0, 0, 0.5)] * 2000, [("down", 0, 0, 0.5)] * 2000
    episode = [*(rising + falling)[::order], ("end", 0, 3, 1)]
    policy = {"up": 0, "down": {0: 0.25, 1: 0.75}, "end": 0}
    result = mcrl.predict(log_of(episode), policy, estimator=estimator)
    assert (result.value, result.mean_weight) == pytest.approx((3, 1))


@pytest.mark.parametrize(
    "estimator", ["ordinary", "per-decision", "discounting-aware", "doubly-robust"]
)
def test_an_estimate_past_the_range_of_a_float_is_unknown(estimator):
    result = mcrl.predict(log_of(long_episode(1100)), {"A": 0}, estimator=estimator)
    assert (result.value, result.mean_weight, result.estimates["weighted"]) == (None, None, 1)
    assert "inf" not in " ".join(result.warnings).split()


def test_a_heavy_episode_outweighs_a_light_one_in_either_order():
    heavy, light = long_episode(1500, 7), long_episode(1200, 1)
    for log in (log_of(heavy, light), log_of(light, heavy)):
        assert mcrl.predict(log, {"A": 0}).value == pytest.approx(7)


def test_comparing_long_episodes_gives_a_finite_interval():
    log = log_of(*(long_episode(1100, reward) for reward in (0, 1, 1)))
    for baseline in (None, {"A": {0: 0.9, 1: 0.1}}):
        result = mcrl.compare(log, {"A": {0: 0.25, 1: 0.75}}, baseline, return_range=(0, 1))
        assert (result.difference, result.verdict) == (pytest.approx(0), "undecided")
        assert -1 <= result.low < 0 < result.high <= 1
