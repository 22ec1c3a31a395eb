"""A few named numbers with their intervals: comparisons, estimators and small tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from mcrl.core.errors import McrlError
from mcrl.report.data import ComparisonData, EstimateData
from mcrl.report.pictures import style
from mcrl.report.pictures.canvas import WIDTH, Canvas
from mcrl.report.pictures.lettering import lettered
from mcrl.report.wording import level, titled

LONGEST_LABEL = 34
_SCHEMA = {"name": pl.String} | dict.fromkeys(("value", "low", "high", "exact"), pl.Float64)


def height(rows: int) -> float:
    return 1.5 + (0.36 if rows <= 8 else 0.21) * rows


def draw_rows(
    ax: Axes, labels: Sequence[object], rows: pl.DataFrame, interval: str, colour: str = style.BLUE
) -> list[tuple[Any, object]]:
    """A line for each row's value, low, high and exact. Returns the legend's entries."""
    value, low, high, exact = (style.numbers(rows, n) for n in ("value", "low", "high", "exact"))
    places, keys = np.arange(len(rows)), list[tuple[Any, object]]()
    bars = ax.hlines(places, low, high, colour, linewidth=2, alpha=0.55)
    (dots,) = ax.plot(value, places, "o", color=colour, markersize=5)
    if np.isfinite(low).any():
        keys += [(dots, "Estimate"), (bars, interval)]
    if np.isfinite(exact).any():
        (ticks,) = ax.plot(exact, places, "|", color=style.INK, markersize=11, mew=1.3)
        keys.append((ticks, "Exact"))
    across = ax.get_yaxis_transform()
    for place in places[np.isnan(value)]:
        ax.text(0.01, place, "no estimate", transform=across, va="bottom", c=style.GREY, size=8)
    texts, lettering = lettered(labels, LONGEST_LABEL)
    ax.set_yticks(places, texts, size=9, **lettering)
    ax.set_ylim(len(rows) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.locator_params(axis="x", nbins=6)
    style.tidy(ax, "x")
    return keys


def per_episode(result: EstimateData, what: str = "") -> dict[str, Any]:
    """The keywords for an axis's label, which has the reward's own name."""
    name = (
        f"{what} in {result.reward_name}"
        if what and result.reward_name
        else what or result.reward_name
    )
    (text,), lettering = lettered([f"{name or 'Value'} per episode"], 2 * LONGEST_LABEL)
    return {"xlabel": text, **lettering}


def comparison(canvas: Canvas, result: ComparisonData) -> None:
    assert result.table is not None
    title = titled(f"Verdict: {result.verdict}", result)
    (top,), (bottom,) = canvas.panels(title, (WIDTH, 3.3), [[False], [False]], [1.7, 1])
    sides = result.table.head(2)
    draw_rows(top, sides["name"].to_list(), sides, level(result))
    top.set_xlabel(**per_episode(result))
    gap = result.table.tail(1).with_columns(exact=pl.lit(result.exact, pl.Float64))
    keys = draw_rows(bottom, ["difference"], gap, level(result), style.RED)
    keys.append((bottom.axvline(0, color=style.GREY, linestyle="--", lw=1), "No difference"))
    bottom.set_xlabel("The first less the second")
    style.legend(bottom, keys)


def estimators(
    canvas: Canvas, result: EstimateData, *, beside: Sequence[EstimateData] = ()
) -> None:
    others = list(beside) if isinstance(beside, Sequence) else [beside]
    if not all(isinstance(other, EstimateData) for other in others):
        raise McrlError("beside must be a list of results of predict, compare or control.")
    own = [_row(each) for each in (result, *others)]
    # Every off-policy run also makes the ordinary and weighted estimates, under one interval.
    named = {row["name"] for row in own}
    others_of_run = [
        own[0] | {"name": n, "value": v} for n, v in result.estimates.items() if n not in named
    ]
    rows = pl.DataFrame(others_of_run + own, _SCHEMA)
    labels = rows["name"].to_list()
    for place, each in enumerate((result, *others), len(others_of_run)):
        if rows["name"].is_duplicated()[place]:
            labels[place] += f", n = {each.episodes:,}"
    ax = canvas.panel(titled("Estimators", result), (WIDTH, height(len(rows))))
    alike = all(other.confidence == result.confidence for other in others)
    keys = draw_rows(ax, labels, rows, level(result) if alike else "Interval")
    ax.set_xlabel("The policy's value")
    style.legend(ax, keys)


def _row(result: EstimateData) -> dict[str, Any]:
    name = result.estimator or "on-policy"
    if isinstance(result, ComparisonData) and result.table is not None:
        return result.table.row(0, named=True) | {"name": name, "exact": None}
    return {"name": name} | {key: getattr(result, key) for key in list(_SCHEMA)[1:]}
