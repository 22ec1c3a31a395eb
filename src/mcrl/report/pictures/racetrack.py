"""The racetrack: a few laps of the policy, and the value of each cell."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from mcrl.core.arrays import Array
from mcrl.core.figures import counted
from mcrl.report.data import ResultData
from mcrl.report.pictures import style
from mcrl.report.pictures.canvas import Canvas
from mcrl.report.states import state_column_names, state_values
from mcrl.report.wording import titled

_COLOURS = {"#": "#d5d5d5", ".": "white", "S": "#bfe0f5", "F": "#f5d9a8"}


def trajectories(canvas: Canvas, result: ResultData) -> None:
    assert result.trajectories is not None
    cells, frame = _cells(result), result.trajectories
    ax = canvas.panel(titled("Laps of the policy", result), _size(cells))
    keys = _track(ax, cells, "#.SF")
    episodes = frame.drop("step", strict=False).partition_by("episode", include_key=False)
    for number, episode in enumerate(episodes):
        colour, marker = style.SERIES[number % 6], style.MARKERS[number % 6]
        # A small shift keeps laps that share cells from hiding each other.
        shift = 0.1 * (number - (len(episodes) - 1) / 2)
        states = episode.to_numpy()
        at_rest = np.flatnonzero((states[1:, 2:] == 0).all(axis=1)) + 1
        *crashed, last = np.split(states[:, 1::-1] + shift, at_rest)
        for attempt in [*crashed, last]:
            ax.plot(*attempt.T, color=colour, marker=marker, markersize=3.5, linewidth=1.2)
        for attempt in (attempt for attempt in crashed if len(attempt) > 1):
            (cross,) = ax.plot(*attempt[-1], "x", color=style.INK, markersize=7, zorder=3)
            keys["Left the track"] = cross
        finish = None if len(states) == result.horizon else _finish(cells, *states[-1])
        if finish is not None:
            ax.plot(*np.transpose([last[-1], np.add(finish, shift)]), color=colour, linewidth=1.2)
    ax.set_xlabel(f"{counted(len(episodes), 'episode')}, with a mark at each step", size=9)
    style.legend(ax, [(handle, name) for name, handle in keys.items()], drop=18)


def values(canvas: Canvas, result: ResultData, *, step: int | None = None) -> None:
    cells, table = _cells(result), state_values(result, step)
    row, column, *_ = state_column_names(table)
    weight = pl.col("visits") if "visits" in table.columns else pl.col("value") * 0 + 1
    means = table.group_by(row, column).agg((pl.col("value") * weight).sum() / weight.sum())
    worth = np.full(cells.shape, np.nan)
    worth[means[row].to_numpy(), means[column].to_numpy()] = style.numbers(means, "value")
    ax = canvas.panel(titled("Values", result, step, by_state=True), _size(cells))
    scale = style.value_scale(worth)
    keys = _track(ax, cells, "#F")
    ax.imshow(worth, cmap=scale.cmap, norm=scale.norm, interpolation="nearest")
    if (np.isnan(worth) & np.isin(cells, [".", "S"])).any():
        keys["No estimate"] = style.hatch(ax)
    over = "speeds and actions" if "action" in table.columns else "speeds"
    style.colour_bar(ax, scale, f"Mean value over {over}")
    style.legend(ax, [(handle, name) for name, handle in keys.items()], drop=4)


def _cells(result: ResultData) -> Array:
    assert result.layout is not None
    return np.array([list(row) for row in result.layout.cells])


def _size(cells: Array) -> tuple[float, float]:
    rows, columns = cells.shape
    side = min(5.2 / columns, 4.6 / rows)
    return max(4.8, side * columns + 1.1), side * rows + 1.0


def _track(ax: Axes, cells: Array, letters: str) -> dict[str, Any]:
    """Paint the cells that have these letters, and return the keys to them."""
    kinds = np.full(cells.shape, np.nan)
    for number, letter in enumerate(_COLOURS):
        kinds[(cells == letter) & (letter in letters)] = number
    colours = ListedColormap(list(_COLOURS.values()))
    ax.imshow(kinds, cmap=colours, vmin=0, vmax=len(_COLOURS), interpolation="nearest")
    rows, columns = cells.shape
    ax.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5), xticks=[], yticks=[])
    ax.spines[:].set_color(_COLOURS["#"])
    named = {"S": "Start", "F": "Finish"}
    return {named[each]: Patch(color=_COLOURS[each]) for each in named if each in letters}


def _finish(cells: Array, row: int, column: int, up: int, right: int) -> tuple[int, int] | None:
    """The finish cell, as (column, row), that a car's last move may have reached.

    An episode's states stop before that move, so take the reachable one that is nearest its course.
    """
    rises, runs = (np.argwhere(cells == "F") - (row, column)).T * [[-1], [1]]
    reachable = (rises >= 0) & (rises <= up + 1) & (runs >= 0) & (runs <= right + 1)
    if not reachable.any():
        return None
    rises, runs = rises[reachable], runs[reachable]
    best = np.argmin(np.abs(np.arctan2(rises, runs) - np.arctan2(up, max(right, 1))))
    return column + runs[best], row - rises[best]
