"""Values and policies of any task, from a handful of states to millions."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mcrl.core.arrays import Floats
from mcrl.report.data import ControlData, EstimateData, ResultData
from mcrl.report.pictures import intervals, style
from mcrl.report.pictures.canvas import WIDTH, Canvas
from mcrl.report.pictures.lettering import lettered
from mcrl.report.states import at_step, key_columns, policy_frame, state_column_names
from mcrl.report.text import printable
from mcrl.report.wording import level, titled

_MOST_NAMED, _MOST_DRAWN = 32, 3000


def values(
    canvas: Canvas, result: ResultData, *, step: int | None = None, sort: bool = False
) -> None:
    assert result.table is not None
    table = result.table if step is None else at_step(result.table, step)
    title = "Action values" if "action" in table.columns else "Values"
    if isinstance(result, ControlData) and len(table) > _MOST_NAMED:
        # A state keeps its greedy row or, if it learned nothing, a row without a value.
        states = [name for name in key_columns(table) if name != "action"]
        best_first = table.sort("greedy", descending=True, maintain_order=True)
        table = best_first.unique(states, keep="first", maintain_order=True).drop("action")
        title = "Values of the greedy actions"
    title = titled(title, result, step)
    interval = level(result) if isinstance(result, EstimateData) else ""
    if len(table) > _MOST_NAMED:
        ax = canvas.panel(title, (WIDTH, 3.9))
        keys = _many_values(ax, table, interval, sort)
    else:
        table = table.sort("value", descending=True, nulls_last=True) if sort else table
        ax = canvas.panel(title, (WIDTH, intervals.height(len(table))))
        keys = intervals.draw_rows(ax, _names(table), table, interval)
        if "greedy" in table.columns:
            greedy = table.with_row_index("#").filter("greedy")
            ring = {"markersize": 11, "markerfacecolor": "none", "color": style.RED}
            keys.append((ax.plot(greedy["value"], greedy["#"], "o", **ring)[0], "Greedy"))
        ax.set_xlabel("Value")
    style.legend(ax, keys)


def policy(canvas: Canvas, result: ResultData, *, step: int | None = None) -> None:
    frame = policy_frame(result)
    assert frame is not None
    frame = at_step(frame, step)
    title, states = (
        titled("Policy", result, step, by_state=True),
        frame.select(state_column_names(frame)),
    )
    if len(frame) <= _MOST_NAMED:
        ax = canvas.panel(title, (WIDTH, intervals.height(len(frame)) - 0.4))
        across = _positions(ax.xaxis, frame["action"])
        ax.plot(across, np.arange(len(frame)), "o", color=style.BLUE)
        names, lettering = lettered(_names(states), intervals.LONGEST_LABEL)
        ax.set_yticks(range(len(frame)), names, size=9, **lettering)
        ax.set(ylim=(len(frame) - 0.4, -0.6), xlabel="Action", ylabel="State")
        ax.margins(x=0.15)
    else:
        ax, numeric = canvas.panel(title), _is_one_number(states)
        shown = _thinned(frame.with_row_index("#"))
        along = style.numbers(shown, states.columns[0] if numeric else "#")
        ax.plot(along, _positions(ax.yaxis, shown["action"]), "|", color=style.BLUE, ms=9)
        label = "State" if numeric else "States, in the table's order"
        ax.set(xlabel=label + _omissions(len(shown), len(frame), 0), ylabel="Action")
        ax.margins(y=0.1)
    style.tidy(ax, "both")


def _names(table: pl.DataFrame) -> list[str]:
    states, names = state_column_names(table), []
    for row in table.iter_rows(named=True):
        parts = (f"{row[n]:.4g}" if isinstance(row[n], float) else str(row[n]) for n in states)
        name = ", ".join(parts)
        name = f"step {row['step']}: {name}" if "step" in row else name
        action = f" → {printable(row['action'], 14)}" if "action" in row else ""
        names.append(printable(name, intervals.LONGEST_LABEL - len(action)) + action)
    return names


def _is_one_number(keys: pl.DataFrame) -> bool:
    return keys.width == 1 and keys.dtypes[0].is_numeric()


def _thinned(table: pl.DataFrame) -> pl.DataFrame:
    """Evenly spaced rows, the first and last among them. More would not show."""
    if len(table) <= _MOST_DRAWN:
        return table
    return table[np.linspace(0, len(table) - 1, _MOST_DRAWN).round().astype(np.int64)]


def _omissions(shown: int, known: int, lacking: int) -> str:
    remarks = []
    if shown < known:
        remarks.append(f"{shown:,} of {known:,} drawn")
    if lacking:
        remarks.append(f"{lacking:,} without an estimate")
    return f" ({'; '.join(remarks)})" if remarks else ""


def _positions(axis: Any, actions: pl.Series) -> Floats:
    """Where each action lies on the axis, which is given its ticks."""
    kinds = actions.unique().sort()
    if actions.dtype.is_numeric() and len(kinds) > 12:
        axis.set_major_locator(MaxNLocator(integer=True))
        return actions.cast(pl.Float64).to_numpy()
    ticks = range(0, len(kinds), 1 + len(kinds) // 13)
    names, lettering = lettered([kinds[tick] for tick in ticks], 16)
    slanted = axis.axis_name == "x" and sum(map(len, names)) > 40
    axis.set_ticks(ticks, names, size=9, rotation=45 if slanted else 0, **lettering)
    return (actions.rank("dense").cast(pl.Float64) - 1).to_numpy()


def _many_values(ax: Axes, table: pl.DataFrame, interval: str, sort: bool) -> list[Any]:
    """Along the state if it is a number, and otherwise in order of value."""
    known, keys = table.drop_nulls("value"), key_columns(table)
    actions = known["action"].unique().sort().to_list() if "action" in keys else []
    coloured = 0 < len(actions) <= len(style.SERIES)
    along = [name for name in keys if name != "action" or not coloured]
    if _is_one_number(table.select(along)) and not sort:
        shown, label = _thinned(known.sort(along)), "State"
        x = style.numbers(shown, along[0])
    else:
        shown = _thinned(known.sort("value").with_row_index("#", 1))
        label = f"{'State-action pairs' if actions else 'States'}, in order of value"
        x = style.numbers(shown, "#")
    value, low, high, exact = (style.numbers(shown, n) for n in ("value", "low", "high", "exact"))
    dot = float(np.clip(50 / np.sqrt(len(shown) + 1), 1.6, 4))
    entries: list[tuple[Any, object]] = []
    for number, action in enumerate(actions if coloured else [None]):
        rows = (shown["action"] == action).to_numpy() if coloured else slice(None)
        look: dict[str, Any] = {"color": style.SERIES[number], "markersize": dot, "zorder": 3}
        (dots,) = ax.plot(x[rows], value[rows], style.MARKERS[number], mew=0, **look)
        entries.append((dots, f"Action {action}" if coloured else "Estimate"))
    if np.isfinite(low).any():
        entries.append((ax.vlines(x, low, high, "#b5d3e7", linewidth=dot / 2), interval))
    if np.isfinite(exact).any():
        (marks,) = ax.plot(x, exact, "_", color=style.INK, markersize=dot + 1, mew=0.7, zorder=4)
        entries.append((marks, "Exact"))
    ax.set(
        xlabel=label + _omissions(len(shown), len(known), len(table) - len(known)), ylabel="Value"
    )
    style.tidy(ax)
    return entries if len(entries) > 1 else []
