import re

import gymnasium
import numpy as np
import polars as pl
import pytest
from small_logs import ESTIMATORS, TARGET, log_of, random_episodes

import mcrl

A, B = {"s": "a"}, {"s": "b"}


def trial(episodes, rates=(0.7, 0.3)):
    """Two arms in turn, each of which wins at exactly its rate."""
    wins = np.arange(episodes) // 2 % 50 < np.tile(rates, episodes // 2) * 50
    columns = {"action": ["a", "b"] * (episodes // 2), "reward": 1.0 * wins}
    return mcrl.read_log(pl.DataFrame(columns | {"state": "s", "propensity": 0.5}), one_step=True)


def stick_on(total):
    return lambda state: int(state[0] < total)


@pytest.mark.parametrize(
    ("policy", "baseline", "difference", "verdict", "other"),
    [
        (A, None, 0.2, "better", "the logging policy"),
        (B, None, -0.2, "worse", "the logging policy"),
        (A, B, 0.4, "better", "the baseline"),
        (B, "uniform", -0.2, "worse", "uniform"),
    ],
)
def test_verdicts_on_a_log(policy, baseline, difference, verdict, other):
    result = mcrl.compare(trial(1000), policy, baseline)
    assert (result.difference, result.verdict) == (pytest.approx(difference), verdict)
    assert result.value - result.baseline_value == pytest.approx(difference)
    assert result.low < difference < result.high
    assert result.sentence.startswith(f"The new policy is {verdict} than {other}: the difference")
    assert (result.advice, result.warnings) == ([], [])
    last = (1000, result.difference, result.low, result.high)
    assert (result.history.row(-1), result.table.row(-1)[1:]) == (last, last[1:])


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_each_side_is_what_predict_gives(estimator):
    log, options = log_of(*random_episodes(1, 60)), {"gamma": 0.9, "estimator": estimator}
    sides = [mcrl.predict(log, each, **options) for each in (TARGET, "uniform")]
    sides.append(mcrl.predict(log, gamma=0.9))
    for baseline, expected in (("uniform", sides[:2]), (None, sides[::2])):
        result = mcrl.compare(log, TARGET, baseline, **options)
        for row, side in zip(result.table.rows(), expected, strict=False):
            assert row[1:] == pytest.approx((side.value, side.low, side.high))
        assert result.low <= result.difference <= result.high


def test_swapping_the_policies_negates_the_difference():
    one, other = (mcrl.compare(trial(200), *pair, max_weight=2) for pair in ((A, B), (B, A)))
    assert (one.low, one.high) == pytest.approx((-other.high, -other.low))


def test_the_advised_number_of_episodes_is_about_right():
    rates = (0.52, 0.48)
    result = mcrl.compare(trial(1000, rates), A, return_range=(0, 1))
    assert result.sentence.startswith("It is undecided whether")
    more = int(re.match(r"About ([\d,]+) more episodes", result.advice[0])[1].replace(",", ""))
    at_even_odds = (1 + 0.8416 / 1.96) ** 2  # so many times fewer would decide it half of the time
    verdicts = [
        mcrl.compare(
            trial(int(round(share * (1000 + more), -2)), rates), A, return_range=(0, 1)
        ).verdict
        for share in (0.8 / at_even_odds, 1.2 / at_even_odds)
    ]
    assert verdicts == ["undecided", "better"]


@pytest.mark.parametrize(
    ("policy", "options", "advised"),
    [
        (A, {}, ["The difference is too small to detect"]),
        (A, {"return_range": (0, 1), "max_weight": 2}, ["The difference is too small to detect"]),
        ({"s": "new"}, {"return_range": (0, 1)}, ["Better overlap"]),
    ],
)
def test_an_undecided_comparison_says_what_would_help(policy, options, advised):
    result = mcrl.compare(trial(400, (0.5, 0.5)), policy, **options)
    assert result.verdict == "undecided"
    assert [
        line[: len(start)] for line, start in zip(result.advice, advised, strict=True)
    ] == advised


def test_a_fault_of_the_baseline_names_it():
    for source, policy in ((trial(100), A), ("FrozenLake-v1", "uniform")):
        with pytest.raises(mcrl.McrlError, match="The baseline does not cover state"):
            mcrl.compare(source, policy, {1: 0})


@pytest.mark.parametrize("stepped", [False, True])
def test_policies_on_a_simulator_meet_the_same_chance_events(stepped):
    env = gymnasium.Wrapper(gymnasium.make("Blackjack-v1")) if stepped else "Blackjack-v1"
    result = mcrl.compare(env, stick_on(17), stick_on(16), episodes=1500, seed=0)
    exact = [mcrl.solve("Blackjack-v1", stick_on(total)).value for total in (17, 16)]
    differences = result.sample["return"]
    assert result.difference == pytest.approx(differences.mean())
    assert result.difference == pytest.approx(
        exact[0] - exact[1], abs=5 * differences.std() / 1500**0.5
    )
    assert (differences == 0).mean() > 0.85  # independent hands would agree under half the time
    assert result.exact == (None if stepped else pytest.approx(exact[0] - exact[1]))


def test_a_policy_is_no_better_than_itself():
    result = mcrl.compare("FrozenLake-v1", "uniform", "uniform", episodes=2000, seed=0)
    assert (result.difference, result.verdict) == (0, "undecided")
    assert result.low < 0 < result.high


@pytest.mark.parametrize(("prize", "verdict"), [(0.3, "undecided"), (0.31, "worse")])
def test_certain_returns_get_no_verdict_from_rounding(prize, verdict):
    model = mcrl.Model(
        {0: [[(1.0, 1, 0.1)], [(1.0, 0, prize, True)]], 1: [[(1.0, 0, 0.2, True)]]}, start=0
    )
    assert mcrl.compare(model, [0, 0], [1, 0], seed=0).verdict == verdict


def test_stopping_once_decided_widens_the_interval():
    task = ("Blackjack-v1", stick_on(17), stick_on(19))
    early = mcrl.compare(*task, until_decided=True, seed=0)
    assert (early.verdict, early.episodes < 20_000) == ("better", True)
    look = (early.episodes // 16).bit_length()
    confidence = 1 - 0.05 / (look * (look + 1))
    fixed = mcrl.compare(*task, episodes=early.episodes, confidence=confidence, seed=0)
    assert (early.low, early.high) == pytest.approx((fixed.low, fixed.high))


def test_precision_applies_to_the_difference():
    result = mcrl.compare("Blackjack-v1", stick_on(17), stick_on(16), precision=0.005, seed=0)
    assert 0.0045 < (result.high - result.low) / 2 <= 0.005
