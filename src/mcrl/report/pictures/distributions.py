"""The spread of the episodes' returns and weights."""

from typing import Any

import numpy as np
from matplotlib.ticker import NullFormatter

from mcrl.core.arrays import Floats
from mcrl.report.data import ComparisonData, ControlData, EstimateData
from mcrl.report.pictures import style
from mcrl.report.pictures.canvas import Canvas
from mcrl.report.wording import titled

_BINS = 40


def returns(canvas: Canvas, result: EstimateData) -> None:
    assert result.sample is not None
    seen, weights = style.numbers(result.sample, "return"), style.numbers(result.sample, "weight")
    paired = isinstance(result, ComparisonData) and result.path != "log"
    ax = canvas.panel(titled("Paired differences" if paired else "Returns", result))
    series = {"As played" if result.is_off_policy else "Episodes": np.ones(len(seen))}
    if result.is_off_policy and weights.max() > 0:
        weights = np.minimum(weights, np.finfo(float).max)
        series["Weighted for the policy"] = weights / weights.max()
    centres, width, bins = _bins(seen)
    keys: list[tuple[Any, object]] = []
    for number, (name, mass) in enumerate(series.items()):
        shares = np.bincount(bins, mass, len(centres)) / mass.sum()
        places = centres + width * ((number + 0.5) / len(series) - 0.5)
        colour = style.BLUE if number == len(series) - 1 else style.ORANGE
        keys.append((ax.bar(places, shares, width / len(series), color=colour), name))
    if (mean := getattr(result, "difference" if paired else "value")) is not None:
        keys.append((ax.axvline(mean, color=style.INK, linestyle="--", lw=1), "Estimate"))
    what = "The policy's return less the baseline's" if paired else "Return"
    ax.set(xlabel=what + _sample_remark(result), ylabel="Share of episodes")
    played = np.bincount(bins) / len(bins)
    if played.max() > 0.9 and np.count_nonzero(played) > 1:  # rare returns would not show
        ax.set(yscale="log", ylim=(0.3 * played[played > 0].min(), 1.2))
        ax.yaxis.set_minor_formatter(NullFormatter())
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    style.tidy(ax)
    style.legend(ax, keys)


def weights(canvas: Canvas, result: EstimateData) -> None:
    assert result.sample is not None
    every = np.minimum(style.numbers(result.sample, "weight"), np.finfo(float).max)
    # Weights can span more powers of ten than a logarithmic axis takes, so the powers are drawn.
    powers = np.log10(every[every > 0])
    ax = canvas.panel(titled("Weights", result))
    ticks = _weight_ticks(powers.min(initial=0), powers.max(initial=0))
    keys: list[tuple[Any, object]] = []
    span = max(0.5, np.ptp(np.append(powers, 0)))
    if len(powers):
        centres, width, bins = _bins(powers)
        ax.bar(centres, np.bincount(bins), min(width, span / 10), color=style.BLUE)
    if zeros := int((every == 0).sum()):
        place = min(powers.min(initial=0), *ticks) - span / 5
        ticks[place] = "0"
        bar = ax.bar(place, zeros, span / 12, color=style.GREY)
        keys.append((bar, f"No weight: {zeros / len(every):.1%} of episodes"))
    keys.append((ax.axvline(0, color=style.INK, linestyle="--", lw=1), "A weight of 1"))
    ax.set_xticks(list(ticks), list(ticks.values()))
    ax.set(yscale="log", ylim=(0.6, max(10, 1.5 * len(every))))
    ax.set(xlabel="Weight" + _sample_remark(result), ylabel="Episodes")
    ax.yaxis.set_major_formatter("{x:,g}")
    ax.yaxis.set_minor_formatter(NullFormatter())
    style.tidy(ax)
    style.legend(ax, keys)


def _weight_ticks(low: float, high: float) -> dict[float, str]:
    """Labels for round weights between these powers of ten, keyed by their logarithms."""
    if high - low < 2.5:
        rounds = [factor * 10.0**power for power in range(-3, 4) for factor in (1, 2, 5)]
        return {np.log10(w): f"{w:g}" for w in rounds if low - 0.2 <= np.log10(w) <= high + 0.2}
    powers = np.arange(np.floor(low), np.ceil(high) + 1, 1 + (high - low) // 7)
    return {power: f"{10**power:g}" if abs(power) < 5 else f"1e{power:.0f}" for power in powers}


def _sample_remark(result: EstimateData) -> str:
    assert result.sample is not None
    episodes = result.evaluation_episodes if isinstance(result, ControlData) else result.episodes
    sampled = len(result.sample)
    return f" ({sampled:,} of {episodes:,} episodes)" if sampled < episodes else ""


def _bins(numbers: Floats) -> tuple[Floats, float, Any]:
    """The bars' centres, their width and each number's bar. A few distinct numbers get one each."""
    distinct, bins = np.unique(numbers, return_inverse=True)
    span = float(distinct[-1] - distinct[0])
    if len(distinct) == 1:
        return distinct, max(abs(distinct[0]), 1) / 10, bins
    if (gap := float(np.diff(distinct).min())) >= span / (2 * _BINS):
        return distinct, min(0.85 * gap, span / 6), bins
    width = span / _BINS
    if (distinct == distinct.round()).all():
        width = float(np.ceil(width))  # so that each bar holds as many whole numbers as the next
    bins = np.minimum((numbers - distinct[0]) // width, _BINS - 1).astype(np.int64)
    return distinct[0] + width * (np.arange(bins.max() + 1) + 0.5), 0.9 * width, bins
