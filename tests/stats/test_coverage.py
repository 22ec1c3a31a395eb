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
    for name, setting in coverage.SETTINGS.items():
        ours, _, _ = coverage.study(name, setting, 100, replications)
        count = round(replications * (1 - ours.absent))
        missed = round(count * (1 - ours.coverage))
        assert missed <= binom.isf(1e-4, count, 0.05), name
        misses, given = misses + missed, given + count
    assert misses <= 0.07 * given


def test_the_usual_intervals_fail_on_rare_rewards(coverage):
    ours, t, bootstrap = coverage.study(
        "", coverage.SETTINGS["FrozenLake 8x8, rare rewards"], 100, 50
    )
    assert ours.coverage > 0.85
    assert max(t.coverage, bootstrap.coverage) < 0.5


def test_an_unseen_jackpot_defeats_an_assumed_range(coverage):
    setting = coverage.BEYOND_AN_ASSUMED_RANGE["Jackpot, assumed range"]
    assert coverage.study("", setting, 100, 30)[0].coverage < 0.5
