"""Blackjack: value surfaces and the strategy chart, with and without a usable ace."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.patches import Patch

from mcrl.core.arrays import Floats
from mcrl.report.charts import DEALER_CARDS, HANDS, HIT
from mcrl.report.data import ResultData
from mcrl.report.pictures import style, surface
from mcrl.report.pictures.canvas import WIDTH, Canvas
from mcrl.report.states import State, choices, state_column_names, state_values
from mcrl.report.wording import titled

_STICK_COLOUR, _HIT_COLOUR = "#9ccbec", "#f2b441"
_HITTING = LinearSegmentedColormap.from_list("hitting", [_STICK_COLOUR, style.PALE, _HIT_COLOUR])
_LOWEST_SOFT_TOTAL = 12

Sheet = Mapping[State, float]  # a number for each (total, dealer's card, usable ace)


def overview(
    canvas: Canvas, result: ResultData, *, step: int | None = None, flat: bool = False
) -> None:
    sheets = _value_sheets(result, step)
    if len(sheets) > 1 or not choices(result, step):
        return values(canvas, result, step=step, flat=flat)
    title = titled("Policy and values", result, step, by_state=True)
    charts, *below = canvas.panels(title, (WIDTH, 6.4), [[False] * 2, [not flat] * 2], [1, 1.2])
    _draw_charts(charts, (0, 1), result, step)
    return _draw_values(below, (0, 1), sheets, flat)


def values(
    canvas: Canvas,
    result: ResultData,
    *,
    step: int | None = None,
    flat: bool = False,
    usable_ace: bool | None = None,
) -> None:
    sheets, aces = _value_sheets(result, step), _aces(usable_ace)
    title = titled("Values" + _hand(aces), result, step, by_state=True)
    if len(sheets) == len(aces) == 1:
        rows = [[canvas.panel(title, (5.2, 4.0), three_d=not flat)]]
    else:
        size = (WIDTH if len(aces) > 1 else 5.2, 0.3 + 3 * len(sheets))
        rows = canvas.panels(title, size, [[not flat] * len(aces)] * len(sheets))
    _draw_values(rows, aces, sheets, flat)


def policy(
    canvas: Canvas, result: ResultData, *, step: int | None = None, usable_ace: bool | None = None
) -> None:
    aces = _aces(usable_ace)
    title = titled("Strategy" + _hand(aces), result, step, by_state=True)
    if len(aces) == 1:
        axes = [canvas.panel(title, (5.2, 4.2))]
    else:
        axes = canvas.panels(title, (WIDTH, 3.8), [[False] * 2])[0]
    _draw_charts(axes, aces, result, step)


def _aces(usable_ace: bool | None) -> tuple[int, ...]:
    return (0, 1) if usable_ace is None else (int(bool(usable_ace)),)


def _value_sheets(result: ResultData, step: int | None) -> dict[str, Sheet]:
    """The values under a name for their panels: one sheet for V, and one per action for Q."""

    def sheet(rows: pl.DataFrame) -> Sheet:
        return dict(
            zip(rows.select(state_column_names(rows)).iter_rows(), rows["value"], strict=True)
        )

    table = state_values(result, step)
    if "action" not in table.columns:
        return {"": sheet(table)}
    hits = pl.col("action") == HIT
    return {", stick": sheet(table.filter(~hits)), ", hit": sheet(table.filter(hits))}


def _matrix(sheet: Sheet, ace: int) -> tuple[range, Floats]:
    """The totals, and a row for each with a column for each dealer's card."""
    lowest = min([_LOWEST_SOFT_TOTAL, *(total for total, _, soft in sheet if soft == ace)])
    totals = range(lowest, 22)
    rows = [[sheet.get((total, card, ace), np.nan) for card in range(1, 11)] for total in totals]
    return totals, np.array(rows)


def _hand(aces: tuple[int, ...]) -> str:
    """A picture of one kind of hand names it in its heading, and otherwise over each panel."""
    return f", {HANDS[aces[0]].lower()}" if len(aces) == 1 else ""


def _draw_values(
    rows: list[list[Any]], aces: tuple[int, ...], sheets: dict[str, Sheet], flat: bool
) -> None:
    every = [value for sheet in sheets.values() for value in sheet.values()]
    scale = style.value_scale(np.array([-1.0, 1.0, *every]))
    for axes, (action, sheet) in zip(rows, sheets.items(), strict=True):
        for ax, ace in zip(axes, aces, strict=True):
            totals, matrix = _matrix(sheet, ace)
            (_cells if flat else _surface)(ax, totals, matrix, scale)
            if len(aces) * len(sheets) > 1:
                ax.set_title(HANDS[ace] + action, fontsize=10, y=1)
        if flat:
            style.colour_bar(axes[-1], scale)


def _surface(ax: Any, totals: range, matrix: Floats, scale: ScalarMappable) -> None:
    surface.draw(ax, range(1, 11), totals, matrix, scale, "No estimate")
    ax.set(xlim=(1, 10), ylim=(totals[0], 21), zticks=[-1, 0, 1])
    ax.set_xticks([1, 4, 7, 10], ["A", "4", "7", "10"], ha="right")
    ticks = range(20, totals[0] - 1, -2 if len(totals) <= 10 else -4)
    ax.set_yticks(ticks, map(str, ticks), ha="left")
    ax.set_xlabel("Dealer shows", labelpad=-5, size=9)
    ax.set_ylabel("Player's total", labelpad=-2, size=9)
    surface.project_ticks(ax)


def _cells(ax: Axes, totals: range, matrix: Floats, scale: ScalarMappable) -> Any:
    """Paint a cell for each state, and return the key to those left empty."""
    edges = np.arange(11) + 0.5, np.arange(totals[0], 23) - 0.5
    low, high = scale.get_clim()
    ax.pcolormesh(*edges, matrix, cmap=scale.cmap, vmin=low, vmax=high, ec="white", lw=0.4)
    ax.set_xticks(range(1, 11), DEALER_CARDS)
    ax.set_yticks(totals)
    ax.tick_params(length=0, labelsize=8)
    ax.set_xlabel("Dealer shows", size=9)
    ax.set_ylabel("Player's total", size=9)
    ax.spines[:].set_visible(False)
    return style.hatch(ax) if np.isnan(matrix).any() else None


def _draw_charts(
    axes: list[Any], aces: tuple[int, ...], result: ResultData, step: int | None
) -> None:
    sheet = {state: actions.get(HIT, 0.0) for state, actions in choices(result, step).items()}
    for ax, ace in zip(axes, aces, strict=True):
        totals, matrix = _matrix(sheet, ace)
        empty = _cells(ax, totals, matrix, ScalarMappable(Normalize(0, 1), _HITTING))
        for row, column in np.argwhere(~np.isnan(matrix)):
            chance = matrix[row, column]
            mark = {0.0: "S", 1.0: "H"}.get(chance, f"{100 * chance:.0f}")
            ax.text(column + 1, totals[row], mark, ha="center", va="center_baseline", size=7)
        if len(aces) > 1:
            ax.set_title(HANDS[ace], fontsize=10)
        kinds = (
            (matrix == 1, Patch(color=_HIT_COLOUR), "Hit"),
            (matrix == 0, Patch(color=_STICK_COLOUR), "Stick"),
            ((matrix > 0) & (matrix < 1), Patch(color=style.PALE), "% hit"),
            (np.isnan(matrix), empty, "None"),
        )
        style.legend(ax, [(key, name) for where, key, name in kinds if where.any()], drop=27)
