"""What heat maps, policy grids and surfaces share: their panels, sides and keys."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from mcrl.core.arrays import Array, Floats
from mcrl.report.data import ResultData, SolutionData
from mcrl.report.directions import COMPASS
from mcrl.report.pictures import style
from mcrl.report.pictures.canvas import WIDTH, Canvas
from mcrl.report.pictures.lettering import lettered
from mcrl.report.plane import Plane
from mcrl.report.states import state_column_names

MOST_FOR_LETTERS = 24  # cells along the longer side, past which a letter is too small to read

_MOST_PANELS, _MOST_TICKS, _DIGITS_PER_INCH = 6, 12, 13
_MOST_ELONGATED = 8  # a map of square cells that is longer than this, for its width, is a sliver
_HOLE, _GOAL = "#b8b8b8", "#f5d9a8"


def value_matrices(plane: Plane, table: pl.DataFrame) -> tuple[str, dict[str, Floats]]:
    """A heading, and each panel's name and values. A few actions get a panel each."""
    if "action" not in table.columns or table.is_empty():
        return "Values", {"": plane.mean_values(table)}
    actions = table["action"].unique().sort().to_list()
    if len(actions) > _MOST_PANELS:
        return best_action_matrix(plane, table)
    return "Action values", {
        action_name(plane, action): plane.mean_values(table.filter(action=action))
        for action in actions
    }


def best_action_matrix(plane: Plane, table: pl.DataFrame) -> tuple[str, dict[str, Floats]]:
    best = table.group_by(state_column_names(table), maintain_order=True).agg(pl.col("value").max())
    return "Values of the best actions", {"": plane.mean_values(best)}


def action_name(plane: Plane, action: object) -> str:
    if not isinstance(action, int | float):
        return str(action)
    # A task's layout numbers its actions, and their directions say more.
    return COMPASS.get(plane.moves.get(action, (0, 0)), f"Action {action}")


def no_value(result: ResultData) -> str:
    return "No value" if isinstance(result, SolutionData) else "No estimate"


def has_square_cells(plane: Plane) -> bool:
    elongation = max(plane.shape) / min(plane.shape)
    return bool(plane.moves) or (plane.spatial and elongation <= _MOST_ELONGATED)


def size(plane: Plane) -> tuple[float, float]:
    """Of a figure with one map, in inches."""
    rows, columns = plane.shape
    if not has_square_cells(plane):
        return WIDTH, min(5.0, 1.8 + 0.5 * rows)
    for_ticks = 0.5 if plane.letters is None else 0
    side = min(0.95, (WIDTH - 0.9 - for_ticks) / columns, 4.8 / rows)
    return max(5.2, side * columns + 1.3 + for_ticks), side * rows + 0.95 + for_ticks


def panels(
    canvas: Canvas, title: str, names: list[str], alone: tuple[float, float], three_d: bool = False
) -> list[Any]:
    """Named axes, two to a row. `alone` is the size of a figure that has just one."""
    if len(names) == 1:
        axes = [canvas.panel(title, alone, three_d)]
    else:
        rows = [[three_d] * len(names[first : first + 2]) for first in range(0, len(names), 2)]
        grid = canvas.panels(title, (WIDTH, 0.6 + 2.8 * len(rows)), rows)
        axes = [ax for row in grid for ax in row]
    texts, lettering = lettered(names, 30)
    for ax, text in zip(axes, texts, strict=True):
        if text and not ax.get_title():  # the user's own axes already hold the heading there
            ax.set_title(text, fontsize=10, y=1, **lettering)
    return axes


def name_sides(ax: Axes, plane: Plane, result: ResultData, **spacing: Any) -> None:
    for set_label, axis in ((ax.set_xlabel, plane.horizontal), (ax.set_ylabel, plane.vertical)):
        name = f"bin of {axis.name}" if "bins" in result.settings else axis.name
        (text,), lettering = lettered([name], 36)
        set_label(f"{text} (pooled)" if axis.pooled else text, size=9, **spacing, **lettering)


def frame(ax: Axes, plane: Plane, result: ResultData) -> list[tuple[Any, object]]:
    """Draw the sides and the lines between cells. Returns the keys to a layout's cells."""
    rows, columns = plane.shape
    keys = []
    if plane.letters is None:
        name_sides(ax, plane, result)
        inches = ax.get_position(original=True).width * ax.figure.bbox.width / ax.figure.dpi
        ax.set_xticks(*_ticks(plane.horizontal.centres, plane.horizontal.pooled, inches))
        ax.set_yticks(*_ticks(plane.row_centres, plane.vertical.pooled))
        ax.tick_params(length=0, labelsize=8)
    else:
        keys = _mark_letters(ax, plane.letters)
        ax.set(xticks=[], yticks=[])
    if max(rows, columns) <= MOST_FOR_LETTERS:
        width = 1.5 if has_square_cells(plane) else 0.6
        ax.hlines(np.arange(rows + 1) - 0.5, -0.5, columns - 0.5, "white", linewidth=width)
        ax.vlines(np.arange(columns + 1) - 0.5, -0.5, rows - 0.5, "white", linewidth=width)
    aspect = 1 if has_square_cells(plane) else "auto"
    ax.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5), aspect=aspect)
    ax.spines[:].set_visible(False)
    return keys


def legend(ax: Axes, plane: Plane, keys: Sequence[tuple[Any, object]]) -> None:
    style.legend(ax, keys, drop=32 if plane.letters is None else 4)


def _ticks(centres: Floats, pooled: bool, inches: float = np.inf) -> tuple[Floats, list[str]]:
    """The ticks' places, counted in cells, and labels that fit side by side in `inches`."""
    digits = _digits(centres)
    longest = max(len(f"{centre:.{digits}g}") for centre in centres)
    most = int(np.clip(_DIGITS_PER_INCH * inches / (longest + 2), 2, _MOST_TICKS))
    if pooled:  # the cells are evenly spaced, and their centres are not round numbers
        width = centres[1] - centres[0]
        ends = sorted([centres[0] - width / 2, centres[-1] + width / 2])
        rounds = np.asarray(MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(*ends))
        marked = rounds[(rounds >= ends[0]) & (rounds <= ends[1])]
        places = (marked - centres[0]) / width
    else:
        every = next(n for n in (1, 2, 5, 10, 20, 50, 100, 200) if len(centres) <= n * most)
        places = np.arange(np.abs(centres).argmin() % every, len(centres), every)
        marked = centres[places]
    return places, [f"{coordinate:z.{digits}g}" for coordinate in marked]


def _digits(centres: Floats) -> int:
    """Enough significant digits to tell neighbours apart, and to write whole numbers in full."""
    largest = np.abs(centres).max(initial=1e-300)
    nearest = np.abs(np.diff(centres)).min(initial=largest)
    return int(np.clip(max(np.log10(largest / nearest) + 2, np.log10(largest) + 1), 3, 12))


def _mark_letters(ax: Axes, letters: Array) -> list[tuple[Any, object]]:
    keys: list[tuple[Any, object]] = []
    for letter, colour, name in (("H", _HOLE, "Hole or cliff"), ("G", _GOAL, "Goal")):
        if (letters == letter).any():
            marked = np.where(letters == letter, 0, np.nan)
            ax.imshow(marked, cmap=ListedColormap([colour]), interpolation="nearest")
            keys.append((Patch(color=colour), name))
    if max(letters.shape) <= MOST_FOR_LETTERS:
        centred: dict[str, Any] = {"ha": "center", "va": "center", "weight": "bold"}
        for row, column in np.argwhere(np.isin(letters, ["G", "H"])):
            ax.text(column, row, letters[row, column], color=style.INK, **centred)
        tag = {"facecolor": "white", "linewidth": 0, "pad": 1}
        for row, column in np.argwhere(letters == "S"):
            ax.text(column - 0.34, row - 0.32, "S", size=7, color=style.INK, bbox=tag, **centred)
    return keys
