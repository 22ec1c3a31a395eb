import numpy as np
import oracle
import polars as pl
import pytest
from scipy.stats import binomtest
from small_logs import column, weighted_log

import mcrl
from mcrl.core.figures import figure
from mcrl.stats.gaffke import lower_bound

UNIT = {"one_step": True, "return_range": (0, 1)}
W, U = np.tile([0.5, 2, 1, 0, 1.6], 20), np.tile([1, 0.5, 0, 1, 0.25], 20)


def ends(result):
    return result.low, result.high


def on_policy(returns, **options):
    return mcrl.predict(pl.DataFrame({"reward": returns}), one_step=True, **options)


def random_weights_and_returns(seed, count=300):
    rng = np.random.default_rng(seed)
    returns = rng.random(count) * (rng.random(count) < [0.03, 0.5, 1][seed % 3])
    return rng.choice([0, 0.5, 1, 5.5], count, p=[0.2, 0.5, 0.2, 0.1]), returns


def test_the_worked_example():
    value, difference = (
        mcrl.predict(weighted_log(W, U), **UNIT),
        mcrl.compare(weighted_log(W, U), **UNIT),
    )
    assert ends(value) == pytest.approx((0.29969668, 0.47969113), abs=1e-8)
    assert ends(difference) == pytest.approx((-0.28140145, -0.12631778), abs=1e-8)


@pytest.mark.parametrize(
    ("wins", "count"), [(0, 1), (0, 50), (1, 50), (17, 40), (30, 30), (3, 9000)]
)
@pytest.mark.parametrize("confidence", [0.95, 0.999])
def test_wins_and_losses_get_clopper_and_pearsons_interval(wins, count, confidence):
    result = on_policy(1.0 * (np.arange(count) < wins), return_range=(0, 1), confidence=confidence)
    assert ends(result) == pytest.approx(tuple(binomtest(wins, count).proportion_ci(confidence)))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("max_weight", [None, 5.5, 20])
def test_a_value_follows_the_formula(seed, max_weight):
    w, u = random_weights_and_returns(seed)
    options = {"one_step": True, "return_range": (-3, 7), "max_weight": max_weight}
    result = mcrl.predict(weighted_log(w, 10 * u - 3), **options)
    assert ends(result) == pytest.approx(10 * np.array(oracle.value_interval(w, u, max_weight)) - 3)


@pytest.mark.parametrize("seed", range(6))
def test_a_difference_follows_the_formula_and_holds_its_estimate(seed):
    w, u = random_weights_and_returns(seed)
    (low, high), estimate = oracle.difference_interval(w, u), np.average(u, weights=w) - u.mean()
    result = mcrl.compare(weighted_log(w, u), **UNIT)
    assert result.difference == pytest.approx(estimate)
    assert ends(result) == pytest.approx((min(low, estimate), max(high, estimate)))


@pytest.mark.parametrize(
    ("returns", "expected"),
    [
        ([0, 1] * 8, (0, 1)),
        ([0, 0.5, 0.5, 1] * 4, (0, 1.5)),
        ([0, -4] * 8, (-6, 0)),
        ([1, 5] * 8, (0, 7)),
        ([0] * 15 + [16], (0, 16 + 4 * 15**3 / 240)),  # a reach of 15, and squares of 15 + 225
    ],
)
def test_an_assumed_range_keeps_to_one_sign_and_allows_for_a_heavy_tail(returns, expected):
    assert on_policy(np.array(returns, float)).return_range == pytest.approx(expected)


def without_its_maximum(x):
    return oracle.lower_bound(x, largest=(x * x).sum() / x.sum())


@pytest.mark.parametrize(("max_weight", "rate"), [(None, 0.1), (3, 0.005), (3, 0.5)])
@pytest.mark.parametrize("baseline", [None, [0.1, 0.6, 0.3]])
def test_other_differences_follow_their_formulas(baseline, max_weight, rate):
    rng, policy = np.random.default_rng(0), np.array([0.7, 0.0, 0.3])
    actions, u = rng.integers(3, size=500), rng.random(500) * (rng.random(500) < rate)
    w, v = (
        3 * policy[actions],
        np.ones(500) if baseline is None else 3 * np.array(baseline)[actions],
    )

    def bound(y):
        x = w * y + v * (1 - y)
        end = (oracle.lower_bound(x) if baseline is None else without_its_maximum(x)) - 1
        if max_weight is None:
            return end
        c = np.average(y, weights=w + v)
        lift = max(2 * c, 1 - c) if baseline is None else 3 * max(c, 1 - c)
        assert ((w - v) * (y - c) + lift).min() >= 0
        return max(end, without_its_maximum((w - v) * (y - c) + lift) - lift)

    def plus_four():
        beside, other = (1, 1) if baseline is None else (0, 3)
        more = np.append(w, [3, 3, 0, 0]), np.append(v, [beside, beside, other, other])
        (p, q), y = (each / each.sum() for each in more), np.append(u, [0, 1, 0, 1])
        reach = 1.959964 * np.linalg.norm(p * (y - p @ y) - q * (y - q @ y))
        return (p - q) @ y - reach, (p - q) @ y + reach

    # Propensities that vary show no rule, so no bound is derived from them.
    chances = rng.uniform(0.2, 0.3, 500)
    columns = {"reward": u, "propensity": chances, "new": w * chances, "old": v * chances}
    result = mcrl.compare(
        pl.DataFrame(columns),
        "column:new",
        baseline and "column:old",
        max_weight=max_weight,
        **UNIT,
    )
    assert ends(result) == pytest.approx(plus_four() if rate == 0.5 else (bound(u), -bound(1 - u)))


@pytest.mark.parametrize("count", [1, 2, 5, 30, 1000])
def test_leaving_out_the_maximum_never_raises_the_bound(count):
    x = np.random.default_rng(count).lognormal(0, 2, (500, count))
    sums = count, x.sum(axis=1), (x * x).sum(axis=1)
    assert (
        lower_bound(*sums, None, 0.025) <= lower_bound(*sums, x.max(axis=1), 0.025) * (1 + 1e-9)
    ).all()


def test_a_weight_bound_narrows_the_interval_of_rare_rewards():
    rng = np.random.default_rng(0)
    log = weighted_log(rng.choice([0, 2.0], 10_000), 1.0 * (rng.random(10_000) < 0.005))
    for work in (mcrl.predict, mcrl.compare):
        plain, bounded = work(log, **UNIT), work(log, max_weight=2, **UNIT)
        assert bounded.high - bounded.low < (plain.high - plain.low) / 3


def test_an_assumed_range_is_the_observed_one_padded():
    result = mcrl.predict(weighted_log(W, 4 * U - 1), one_step=True)
    margin = 2 * 4 / (W.sum() ** 2 / (W**2).sum()) ** 0.5
    assert result.return_range == pytest.approx((-1 - margin, 3 + margin))
    declared = mcrl.predict(
        weighted_log(W, 4 * U - 1), one_step=True, return_range=result.return_range
    )
    assert ends(result) == pytest.approx(ends(declared))
    assert (result.range_origin, declared.range_origin) == ("assumed", "declared")


def test_one_end_of_the_range_can_be_declared():
    result = on_policy(np.arange(100.0), return_range=(0, np.inf))
    assert result.return_range == pytest.approx((0, 99 * 1.2))
    assert result.range_origin == "assumed"


@pytest.mark.parametrize(
    ("weights", "returns", "cause"),
    [
        ([1] * 9, range(9), "under 10 episodes"),
        ([1] * 20, [3] * 20, "every return was the same"),
        ([0] * 20, range(20), "no episode has any weight"),
    ],
)
def test_a_range_that_cannot_be_judged_gives_no_interval(weights, returns, cause):
    log = weighted_log(weights, np.array(returns, float))
    for work in (mcrl.predict, mcrl.compare):
        result = work(log, one_step=True)
        assert ends(result) == (None, None)
        assert any(cause in warning for warning in result.warnings)
        assert None not in ends(work(log, one_step=True, return_range=(0, 20)))


@pytest.mark.parametrize("base", [0.0, 1e9])
def test_a_return_outside_the_declared_range_is_an_error(base):
    with pytest.raises(
        mcrl.McrlError, match=f"return was {base + 1.5}, outside the declared range"
    ):
        on_policy([base, base + 1.5], return_range=(base, base + 1))


def test_returns_whose_squares_underflow_get_no_narrower_an_interval():
    plain, minute = on_policy(U), on_policy(U * 1e-200)
    assert minute.low * 1e200 <= plain.low < plain.high <= minute.high * 1e200


def test_single_precision_rewards_fit_their_declared_range():
    rewards = np.array([0, 0.1], np.float32)
    assert on_policy(rewards, return_range=(0, 0.1)).value == pytest.approx(0.05)


def test_a_model_gives_each_state_its_own_range():
    result = mcrl.predict("FrozenLake-v1", "uniform", gamma=0.9, episodes=10, seed=0)
    assert (result.return_range, result.range_origin) == (pytest.approx((0, 0.9**5)), "model")
    assert 0 < column(result, "high")[0] < 0.9**5


def test_a_narrow_range_of_large_returns_is_no_certainty():
    def result_near(base):
        coin = mcrl.Model({0: {0: [(0.9, 0, base, True), (0.1, 0, base + 1, True)]}})
        result = mcrl.predict(coin, "uniform", episodes=1000, seed=0)
        return np.array([result.value, *ends(result), *result.table.row(0)[1:4]]) - base

    assert result_near(1e9) == pytest.approx(result_near(0), abs=1e-6)
    assert figure(1e9 + 0.123, 1e9 + 0.1, 1e9 + 0.3) == "1,000,000,000.123"
