"""The candidates of a ranking, and the segments of a log."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from mcrl.report.data import ComparisonData, EstimateData, RankingData
from mcrl.report.pictures import style
from mcrl.report.pictures.canvas import WIDTH, Canvas
from mcrl.report.pictures.intervals import draw_rows, height, per_episode
from mcrl.report.wording import level, titled

_MOST_ROWS = 60


def ranking(canvas: Canvas, result: RankingData) -> None:
    assert result.table is not None
    rows = result.table.head(_MOST_ROWS)
    ax = canvas.panel(
        titled(_headed("Candidates", result.table), result), (WIDTH, height(len(rows)))
    )
    _draw(
        ax, result, rows["name"].to_list(), rows, rows["may_be_best"], ("May be best", "Ruled out")
    )
    ax.set_xlabel(**per_episode(result))


def segments(canvas: Canvas, result: EstimateData) -> None:
    assert result.segments is not None
    rows, title = result.segments.head(_MOST_ROWS), f"By {result.settings.get('by')}"
    labels = [str(label) for label in rows["segment"]]
    ax = canvas.panel(titled(_headed(title, result.segments), result), (WIDTH, height(len(rows))))
    if isinstance(result, ComparisonData):
        ax.axvline(0, color=style.GREY, linestyle="--", lw=1)
        gaps = rows.with_columns(value="difference")
        _draw(ax, result, labels, gaps, rows["verdict"] != "undecided", ("Decided", "Undecided"))
    elif isinstance(result, RankingData):
        names = [f"{label}: {name}" for label, name in zip(labels, rows["name"], strict=True)]
        _draw(ax, result, names, rows, rows["may_be_best"], ("May be best", "Ruled out"))
        for place in np.flatnonzero(rows["segment"][1:] != rows["segment"][:-1]):
            ax.axhline(place + 0.5, color=style.GREY, lw=0.5)
    else:
        style.legend(ax, draw_rows(ax, labels, rows, level(result)))
    ax.set_xlabel(**per_episode(result, "Difference" if isinstance(result, ComparisonData) else ""))


def _headed(title: str, rows: pl.DataFrame) -> str:
    return title if len(rows) <= _MOST_ROWS else f"{title}, {_MOST_ROWS} of {len(rows):,} rows"


def _draw(
    ax: Axes,
    result: EstimateData,
    labels: list[str],
    rows: pl.DataFrame,
    stands_out: pl.Series,
    names: tuple[str, str],
) -> None:
    """Some rows are in colour, and the others in grey."""
    keys = draw_rows(ax, labels, rows, level(result), style.GREY)
    places = np.flatnonzero(stands_out)
    value, low, high = (style.numbers(rows, name)[places] for name in ("value", "low", "high"))
    ax.hlines(places, low, high, style.BLUE, linewidth=2)
    (dots,) = ax.plot(value, places, "o", color=style.BLUE, markersize=6)
    marks = [(dots, names[0])] * bool(len(places))
    marks += [(mark, names[1]) for mark, _ in keys[:1] if len(places) < len(rows)]
    style.legend(ax, [*marks, *keys[1:]])
