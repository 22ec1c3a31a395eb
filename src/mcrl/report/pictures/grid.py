"""Grid worlds: a heat map of the values, and arrows for the policy."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from mcrl.core.arrays import Array, Floats
from mcrl.core.layout import Layout
from mcrl.report.data import ResultData
from mcrl.report.pictures import style
from mcrl.report.pictures.canvas import WIDTH, Canvas
from mcrl.report.states import Choices, choices, state_columns, state_values
from mcrl.report.wording import titled

# Cells along the longer side, past which a detail is too small to read.
_MOST_FOR_NUMBERS, _MOST_FOR_LETTERS, _MOST_FOR_ARROWS = 12, 24, 50
_HOLE, _GOAL, _OPEN = "#b8b8b8", "#f5d9a8", "#e3eef6"


def values(canvas: Canvas, result: ResultData, *, step: int | None = None) -> None:
    assert result.layout is not None
    cells, table = _cells(result.layout), state_values(result, step)
    state, by_action = state_columns(table)[0], "action" in table.columns
    table = table.filter(pl.col(state).is_in(np.flatnonzero(_is_open(cells)).tolist()))
    chosen = choices(result, step) if max(cells.shape) <= _MOST_FOR_ARROWS else {}
    title = "Action values" if by_action else "Values and policy" if chosen else "Values"
    if by_action and max(cells.shape) > _MOST_FOR_LETTERS:
        table = table.group_by(state).agg(pl.col("value").max())
        title, by_action = "Values of the best actions", False
    ax = canvas.panel(titled(title, result, step, by_state=True), _size(cells))
    worth, scale = np.full(cells.shape, np.nan), style.value_scale(style.numbers(table, "value"))
    worth.flat[table[state].to_numpy()] = style.numbers(table, "value")
    if by_action:
        _triangles(ax, result.layout, table, scale)
        lacking = len(table) < len(result.layout.moves) * _is_open(cells).sum()
    else:
        ax.imshow(worth, cmap=scale.cmap, norm=scale.norm, interpolation="nearest")
        inks = np.where(np.ma.filled(scale.norm(worth), 1) < 0.55, "white", style.INK)
        numbered = max(cells.shape) <= _MOST_FOR_NUMBERS
        _arrows(ax, result.layout, chosen, inks, -0.12 * numbered)
        if numbered:
            _numbers(ax, worth, inks)
        lacking = bool((np.isnan(worth) & _is_open(cells)).any())
    _frame(ax, cells, "No estimate" if lacking else None)
    style.colour_bar(ax, scale)


def policy(canvas: Canvas, result: ResultData, *, step: int | None = None) -> None:
    assert result.layout is not None
    cells, chosen = _cells(result.layout), choices(result, step)
    ax = canvas.panel(titled("Policy", result, step, by_state=True), _size(cells))
    likeliest, keys = np.full(cells.shape, np.nan), []
    for (state,), actions in chosen.items():
        likeliest.flat[state] = max(actions, key=actions.__getitem__)
    if max(cells.shape) <= _MOST_FOR_ARROWS:
        ax.imshow(likeliest, cmap=ListedColormap([_OPEN]), interpolation="nearest")
        _arrows(ax, result.layout, chosen, np.full(cells.shape, style.INK), 0)
    else:
        names = {(0, -1): "Left", (1, 0): "Down", (0, 1): "Right", (-1, 0): "Up"}
        moves = result.layout.moves
        colours = [style.SERIES[n % len(style.SERIES)] for n in range(len(moves))]
        shades = ListedColormap(colours)
        ax.imshow(likeliest, cmap=shades, vmin=0, vmax=len(moves), interpolation="nearest")
        keys = [(Patch(color=c), names.get(m, m)) for c, m in zip(colours, moves, strict=True)]
    lacking = (np.isnan(likeliest) & _is_open(cells)).any()
    _frame(ax, cells, "No action" if lacking else None, *keys)


def _cells(layout: Layout) -> Array:
    return np.array([list(row) for row in layout.cells])


def _is_open(cells: Array) -> Array:
    return ~np.isin(cells, ["G", "H"])


def _size(cells: Array) -> tuple[float, float]:
    rows, columns = cells.shape
    side = min(0.95, (WIDTH - 0.9) / columns, 4.8 / rows)
    return max(5.2, side * columns + 1.3), side * rows + 0.95


def _frame(ax: Axes, cells: Array, lacking: str | None, *keys: tuple[Any, object]) -> None:
    """Holes, the start and the goal, the lines between cells, and the legend."""
    rows, columns = cells.shape
    entries = list(keys)
    for letter, colour, name in (("H", _HOLE, "Hole or cliff"), ("G", _GOAL, "Goal")):
        if (cells == letter).any():
            marked = np.where(cells == letter, 0, np.nan)
            ax.imshow(marked, cmap=ListedColormap([colour]), interpolation="nearest")
            entries.append((Patch(color=colour), name))
    if max(rows, columns) <= _MOST_FOR_LETTERS:
        centred: dict[str, Any] = {"ha": "center", "va": "center", "weight": "bold"}
        for row, column in np.argwhere(~_is_open(cells)):
            ax.text(column, row, cells[row, column], color=style.INK, **centred)
        tag = {"facecolor": "white", "linewidth": 0, "pad": 1}
        for row, column in np.argwhere(cells == "S"):
            ax.text(column - 0.34, row - 0.32, "S", size=7, color=style.INK, bbox=tag, **centred)
        ax.hlines(np.arange(rows + 1) - 0.5, -0.5, columns - 0.5, "white", linewidth=1.5)
        ax.vlines(np.arange(columns + 1) - 0.5, -0.5, rows - 0.5, "white", linewidth=1.5)
    if lacking:
        entries.append((style.hatch(ax), lacking))
    ax.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5), xticks=[], yticks=[], aspect=1)
    ax.spines[:].set_visible(False)
    style.legend(ax, entries, drop=4)


def _arrows(ax: Axes, layout: Layout, chosen: Choices, inks: Array, offset: float) -> None:
    """One arrow through the cell for a sure action, and shorter ones from its centre for a mix."""
    columns, arrows, colours = inks.shape[1], [], []
    for (state,), actions in chosen.items():
        row, column = divmod(state, columns)
        if layout.cells[row][column] in "GH":
            continue
        for action, probability in actions.items():
            down, right = layout.moves[action]
            sure = len(actions) == 1
            length = 0.42 if sure else 0.27 * (probability / max(actions.values())) ** 0.5
            back = length / 2 * sure
            tail = (column - right * back, row + offset - down * back)
            arrows.append((*tail, right * length, down * length))
            colours.append(inks[row, column])
    if arrows:
        in_cells: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1, "units": "x"}
        head: dict[str, Any] = {"headwidth": 3.6, "headlength": 3.2, "headaxislength": 3}
        width = 0.035 if max(inks.shape) <= _MOST_FOR_NUMBERS else 0.06
        ax.quiver(*np.transpose(arrows), color=colours, width=width, **in_cells, **head)


def _numbers(ax: Axes, worth: Floats, inks: Array) -> None:
    largest = np.abs(worth[np.isfinite(worth)]).max(initial=0)
    places = 3 if largest < 1 else 2 if largest < 10 else 1 if largest < 100 else 0
    size = 9 if max(worth.shape) <= 6 else 7.5
    for row, column in np.argwhere(np.isfinite(worth)):
        text = format(worth[row, column], f"z.{places}f" if largest < 1e5 else ".0e")
        ax.text(column, row + 0.32, text, ha="center", va="center", size=size, c=inks[row, column])


def _triangles(ax: Axes, layout: Layout, table: pl.DataFrame, scale: ScalarMappable) -> None:
    """Each action's value fills the quarter of the cell on the side that it moves to."""
    corners = []
    for state, action in table.select(state_columns(table)[0], "action").iter_rows():
        (row, column), (down, right) = divmod(state, len(layout.cells[0])), layout.moves[action]
        x, y = column + right / 2, row + down / 2
        corners.append(
            [(column, row), (x - down / 2, y - right / 2), (x + down / 2, y + right / 2)]
        )
    colours = scale.to_rgba(style.numbers(table, "value"))
    ax.add_collection(PolyCollection(corners, facecolors=colours, edgecolors="white", lw=0.4))
