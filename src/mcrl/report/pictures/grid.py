"""States on a map: a heat map of the values, and arrows or colours for the policy."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from mcrl.core.arrays import Array, Floats
from mcrl.report.data import ResultData
from mcrl.report.directions import COMPASS
from mcrl.report.pictures import maps, style
from mcrl.report.pictures.canvas import Canvas
from mcrl.report.placing import plane_of
from mcrl.report.plane import Plane
from mcrl.report.states import at_step, policy_frame, state_column_names, state_values
from mcrl.report.wording import titled

# Cells along the longer side, past which a detail is too small to see.
_MOST_FOR_NUMBERS, _MOST_FOR_ARROWS, _MOST_CELLS = 12, 50, 300
_MOST_IN_LEGEND = 20
_UNDER_ARROWS = "#e3eef6"


def values(
    canvas: Canvas,
    result: ResultData,
    *,
    step: int | None = None,
    across: str | None = None,
    origin: str | None = None,
) -> None:
    plane = plane_of(result, _MOST_CELLS, across, origin)
    table = plane.in_open_cells(state_values(result, step))
    if "action" in table.columns and _fits_quarters(plane):
        _action_values_in_quarters(canvas, result, plane, table, step)
        return
    if "action" in table.columns and plane.moves:
        title, matrices = maps.best_action_matrix(plane, table)
    else:
        title, matrices = maps.value_matrices(plane, table)
    chosen = _policy(result, plane, step) if _fits_arrows(plane) else None
    if chosen is not None and title == "Values":
        title = "Values and policy"
    if len(matrices) > 1:  # each fills its panel
        plane = replace(plane, spatial=False)
    title = titled(title, result, step, by_state=True)
    axes = maps.panels(canvas, title, list(matrices), maps.size(plane))
    scale = style.value_scale(np.array(list(matrices.values())))
    numbered = len(axes) == 1 and max(plane.shape) <= _MOST_FOR_NUMBERS
    for ax, matrix in zip(axes, matrices.values(), strict=True):
        _shade(ax, matrix, scale)
        inks = _inks(matrix, scale)
        if chosen is not None:
            _arrows(ax, plane, chosen, inks, lift=0.12 if numbered else 0)
        if numbered:
            _numbers(ax, matrix, inks, drop=0.32 if plane.moves else 0)
        _finish(ax, plane, result, np.isnan(matrix), maps.no_value(result))
    style.colour_bar(axes[min(1, len(axes) - 1)], scale)


def policy(
    canvas: Canvas,
    result: ResultData,
    *,
    step: int | None = None,
    across: str | None = None,
    origin: str | None = None,
) -> None:
    plane = plane_of(result, _MOST_CELLS, across, origin)
    chosen = _policy(result, plane, step)
    assert chosen is not None
    ax = canvas.panel(titled("Policy", result, step, by_state=True), maps.size(plane))
    empty, keys = np.ones(plane.shape, bool), []
    empty[plane.locate(chosen)] = False
    if _fits_arrows(plane):
        _paint(ax, np.where(empty, np.nan, 0), [_UNDER_ARROWS])
        _arrows(ax, plane, chosen, np.full(plane.shape, style.INK), lift=0)
    elif chosen["action"].dtype.is_numeric() and chosen["action"].n_unique() > len(style.SERIES):
        _actions_on_a_scale(ax, plane, plane.likeliest_actions(chosen))
    else:
        keys = _actions_in_colours(ax, plane, plane.likeliest_actions(chosen))
    _finish(ax, plane, result, empty, "No action", *keys)


def _policy(result: ResultData, plane: Plane, step: int | None) -> pl.DataFrame | None:
    frame = policy_frame(result)
    return None if frame is None else plane.in_open_cells(at_step(frame, step))


def _fits_arrows(plane: Plane) -> bool:
    return bool(plane.moves) and not plane.pooled and max(plane.shape) <= _MOST_FOR_ARROWS


def _fits_quarters(plane: Plane) -> bool:
    moves = list(plane.moves.values())
    one_to_a_side = set(moves) <= set(COMPASS) and len(set(moves)) == len(moves)
    return _fits_arrows(plane) and one_to_a_side and max(plane.shape) <= maps.MOST_FOR_LETTERS


def _finish(
    ax: Axes, plane: Plane, result: ResultData, empty: Array, name: str, *keys: tuple[Any, object]
) -> None:
    """Frame the map, hatch its `empty` cells under this name, and add the legend."""
    entries = [*keys, *maps.frame(ax, plane, result)]
    if (empty & plane.is_open).any():
        entries.append((style.hatch(ax), name))
    maps.legend(ax, plane, entries)


def _shade(ax: Axes, matrix: Floats, scale: ScalarMappable) -> None:
    low, high = scale.get_clim()
    ax.imshow(matrix, cmap=scale.cmap, vmin=low, vmax=high, interpolation="nearest")


def _paint(ax: Axes, numbers: Floats, colours: list[Any]) -> None:
    """Give each cell the colour of its number."""
    palette = ListedColormap(colours)
    ax.imshow(numbers, cmap=palette, vmin=-0.5, vmax=len(colours) - 0.5, interpolation="nearest")


def _inks(matrix: Floats, scale: ScalarMappable) -> Array:
    """For each cell, a colour that shows on its own."""
    return np.where(np.ma.filled(scale.norm(matrix), 1) < 0.55, "white", style.INK)


def _arrows(ax: Axes, plane: Plane, chosen: pl.DataFrame, inks: Array, lift: float) -> None:
    """One arrow through the cell for a sure action, and shorter ones from its centre for a mix."""
    if chosen.is_empty():
        return
    probability, state = pl.col("probability"), state_column_names(chosen)
    sure, share = chosen.select(
        sure=pl.len().over(state) == 1, share=probability / probability.max().over(state)
    )
    rows, columns = plane.locate(chosen)
    down, right = np.transpose([plane.moves[action] for action in chosen["action"]])
    length = np.where(sure, 0.42, 0.27 * np.sqrt(share.to_numpy()))
    back = np.where(sure, length / 2, 0)
    tails = columns - right * back, rows - lift - down * back
    in_cells: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "x"}
    head: dict[str, Any] = {"headwidth": 3.6, "headlength": 3.2, "headaxislength": 3}
    width = 0.035 if max(plane.shape) <= _MOST_FOR_NUMBERS else 0.06
    colours = inks[rows, columns].tolist()
    ax.quiver(*tails, right * length, down * length, color=colours, width=width, **in_cells, **head)


def _numbers(ax: Axes, matrix: Floats, inks: Array, drop: float, form: str = "") -> None:
    largest = np.abs(matrix[np.isfinite(matrix)]).max(initial=0)
    places = 3 if largest < 1 else 2 if largest < 10 else 1 if largest < 100 else 0
    form = form or (f"z.{places}f" if largest < 1e5 else ".0e")
    size = 9 if max(matrix.shape) <= 6 else 7.5
    for row, column in np.argwhere(np.isfinite(matrix)):
        text = format(matrix[row, column], form)
        ax.text(column, row + drop, text, ha="center", va="center", size=size, c=inks[row, column])


def _action_values_in_quarters(
    canvas: Canvas, result: ResultData, plane: Plane, table: pl.DataFrame, step: int | None
) -> None:
    """Each action's value fills the quarter of the cell on the side that it moves to."""
    ax = canvas.panel(titled("Action values", result, step, by_state=True), maps.size(plane))
    corners, filled = [], np.zeros(plane.shape, int)
    for row, column, action in zip(*plane.locate(table), table["action"], strict=True):
        down, right = plane.moves[action]
        x, y = column + right / 2, row + down / 2
        corners.append(
            [(column, row), (x - down / 2, y - right / 2), (x + down / 2, y + right / 2)]
        )
        filled[row, column] += 1
    scale = style.value_scale(style.numbers(table, "value"))
    colours = scale.to_rgba(style.numbers(table, "value"))
    ax.add_collection(PolyCollection(corners, facecolors=colours, edgecolors="white", lw=0.4))
    _finish(ax, plane, result, filled < len(COMPASS), maps.no_value(result))
    style.colour_bar(ax, scale)


def _actions_on_a_scale(ax: Axes, plane: Plane, cells: pl.DataFrame) -> None:
    """Many actions that are numbers, such as stakes or orders, are drawn as values are."""
    matrix = np.full(plane.shape, np.nan)
    matrix[cells["row"], cells["column"]] = style.numbers(cells, "action")
    scale = style.value_scale(matrix)
    _shade(ax, matrix, scale)
    if max(plane.shape) <= maps.MOST_FOR_LETTERS:
        _numbers(ax, matrix, _inks(matrix, scale), drop=0, form=".3g")
    style.colour_bar(ax, scale, "Action")


def _actions_in_colours(ax: Axes, plane: Plane, cells: pl.DataFrame) -> list[tuple[Any, object]]:
    """A colour for each of the commonest actions, and one for the rest. Returns their keys."""
    if cells.is_empty():
        return []
    counts = cells["action"].value_counts().sort("count", "action", descending=[True, False])
    actions = counts["action"].head(_MOST_IN_LEGEND).sort().to_list()
    few = len(actions) <= len(style.SERIES)
    colours: list[Any] = [
        style.SERIES[n] if few else colormaps["tab20"](n) for n in range(len(actions))
    ]
    names = [maps.action_name(plane, action) for action in actions]
    if len(counts) > len(actions):
        colours, names = [*colours, style.INK], [*names, "Other"]
    numbers = {action: number for number, action in enumerate(actions)}
    matrix = np.full(plane.shape, np.nan)
    matrix[cells["row"], cells["column"]] = [numbers.get(a, len(actions)) for a in cells["action"]]
    _paint(ax, matrix, colours)
    return [(Patch(color=colour), name) for colour, name in zip(colours, names, strict=True)]
