"""Subscriptions pay 10 a period and end with chance 0.1 in each, so they are worth 100."""

from datetime import date

import numpy as np
import polars as pl
import pytest

import mcrl
from mcrl import McrlError, read_log

SIX_PERIODS = 100 * (1 - 0.9**6)


def subscriptions(export, count=3000, window=12, lengths=None):
    """They begin over `window` periods, and the log has those before `export`."""
    rng = np.random.default_rng(0)
    lengths = rng.geometric(0.1, count) if lengths is None else lengths
    episode = np.repeat(np.arange(len(lengths)), lengths)
    age = np.arange(len(episode)) - (lengths.cumsum() - lengths)[episode]
    columns = {
        "episode": episode,
        "step": np.sort(rng.integers(window, size=len(lengths)))[episode] + age,
        "reward": 10,
        "terminated": age == lengths[episode] - 1,
    }
    return pl.DataFrame(columns).filter(pl.col("step") < export)


STEP = pl.col("step")
MONTH = pl.lit(date(2023, 5, 1)).dt.offset_by(pl.format("{}mo", STEP))
CALENDARS = {
    "periods": STEP + 100,
    "months": MONTH,
    "days of the month": MONTH + pl.duration(days=pl.col("episode") % 28),
    "text": MONTH.dt.to_string("%b %d, %Y"),
    "202305": MONTH.dt.to_string("%Y%m").cast(int),
    "20230501": MONTH.dt.to_string("%Y%m%d").cast(int),
    "irregular seconds": 1.7e9 + 3600 * STEP + pl.int_range(pl.len()) * 7919 % 1800,
}


@pytest.mark.parametrize("flags", [False, True])
@pytest.mark.parametrize("calendar", CALENDARS)
def test_running_episodes_are_refused_and_a_horizon_gives_the_right_value(calendar, flags):
    log = subscriptions(12).with_columns(step=CALENDARS[calendar])
    log = log if flags else log.drop("terminated")
    with pytest.raises(McrlError, match=r"still running when it ends.*Pass horizon=H"):
        mcrl.predict(log)
    result = mcrl.predict(log, horizon=6)
    assert result.low < SIX_PERIODS < result.high < SIX_PERIODS + 3
    assert f"Left out: {3000 - result.episodes:,} episodes that began too late" in result.notes[-1]
    with pytest.raises(McrlError, match="None began early enough for 20 steps"):
        mcrl.predict(log, horizon=20)


@pytest.mark.parametrize("order", ["episode", "step"])
def test_who_counts_depends_only_on_when_they_began(monkeypatch, order):
    log = subscriptions(12).drop("terminated").with_columns(state=STEP).sort(order)
    early = log.filter(STEP.min().over("episode") <= 6)
    expected = mcrl.predict(read_log(early, complete=True), horizon=6)
    for rows in (1_000_000, 2000):
        monkeypatch.setattr("mcrl.logs.limits.PART_ROWS", rows)
        result = mcrl.predict(log, horizon=6)
        assert (result.episodes, result.value) == (expected.episodes, pytest.approx(expected.value))
        assert result.table["visits"].equals(expected.table["visits"])
        with pytest.raises(McrlError, match="still running"):
            mcrl.predict(log)


def test_a_file_is_judged_as_a_frame_is(any_form):
    log = subscriptions(12, 60).drop("terminated").with_columns(step=MONTH)
    with pytest.raises(McrlError, match=r"still running.*complete=True"):
        mcrl.predict(any_form(log))
    vouched = mcrl.predict(read_log(any_form(log), complete=True))
    assert vouched.value == pytest.approx(10 * log.height / 60)


@pytest.mark.parametrize("calendar", CALENDARS)
@pytest.mark.parametrize(
    "log",
    [
        subscriptions(1000),
        subscriptions(65),
        subscriptions(1000, 10),
        subscriptions(1000, lengths=np.full(3000, 3)),
        subscriptions(1000, lengths=np.arange(3000) % 3 + 1, window=40),
        subscriptions(1000, lengths=np.full(3000, 1)),
        subscriptions(12, window=1),
    ],
    ids=["all ended", "a few run", "small", "one length", "short", "one step", "begun together"],
)
def test_true_logs_are_not_refused(log, calendar):
    log = log.drop("terminated").with_columns(step=CALENDARS[calendar])
    for horizon in (None, 100):
        result = mcrl.predict(log, horizon=horizon)
        assert result.value == pytest.approx(10 * log.height / log["episode"].n_unique())
        assert "taken as complete" in result.notes[-1]


def test_a_horizon_past_the_length_at_which_all_end():
    log = subscriptions(12, lengths=np.full(3000, 3)).drop("terminated")
    assert mcrl.predict(log, horizon=5).value == 30


def test_a_cut_that_the_export_does_not_explain_is_still_refused():
    log = subscriptions(12).filter((pl.col("episode") > 100) | (STEP < 2))
    with pytest.raises(McrlError, match="were cut short"):
        mcrl.predict(log, horizon=6)
