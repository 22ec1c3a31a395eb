"""A slice of the coverage study."""

from importlib import import_module
from pathlib import Path

import pytest
from scipy.stats import binom

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def coverage(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return import_module("coverage_study")


def test_intervals_cover_in_every_setting(coverage):
    replications, misses, given = 20, 0, 0
    for name in coverage.SETTINGS:
        ours = coverage.study((name, 100), replications)["mcrl"]
        count = round(replications * (1 - ours.absent))
        missed = round(count * (1 - ours.coverage))
        assert missed <= binom.isf(1e-4, count, 0.05), name
        misses, given = misses + missed, given + count
    assert misses <= 0.07 * given


def test_the_usual_intervals_fail_on_rare_rewards(coverage):
    cells = coverage.study(("FrozenLake 8x8, rare rewards", 100), 50)
    assert cells["mcrl"].coverage > 0.85
    assert max(cells["t"].coverage, cells["Bootstrap"].coverage) < 0.5


def test_trials_clusters_rankings_and_long_episodes_are_covered(coverage):
    replications, misses, settings = 8, 0, coverage.TRIALS | coverage.OTHER_LOGS
    for name, (_, sizes) in settings.items():
        ours = coverage.study((name, min(sizes[0], 2000)), replications)["mcrl"]
        missed = round(replications * (1 - ours.absent) * (1 - ours.coverage))
        assert missed <= binom.isf(1e-4, replications, 0.05) and ours.absent < 0.5, name
        misses += missed
    assert misses <= binom.isf(1e-3, replications * len(settings), 0.05)


@pytest.mark.parametrize(
    ("name", "episodes", "most"),
    [
        ("Conversions of 5% and 6%", 1000, 1.15),
        ("Three arms, 1% buy, σ = 0.8", 64_000, 1.25),
        ("All buy, σ = 0.5", 400, 1.25),
    ],
)
def test_a_trial_is_nearly_as_narrow_as_by_welch(coverage, name, episodes, most):
    cells = coverage.study((name, episodes), 21)
    assert cells["mcrl"].width < most * cells["Welch"].width


def test_an_unseen_jackpot_defeats_an_assumed_range(coverage):
    assert coverage.study(("Jackpot, assumed range", 100), 30)["mcrl"].coverage < 0.5
