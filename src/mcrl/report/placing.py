"""Choosing a result's map: which parts of the state go along its sides, and which way up."""

import re
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl

from mcrl.core.errors import McrlError
from mcrl.core.labels import show
from mcrl.report.data import ResultData, SolutionData
from mcrl.report.directions import named_moves, offsets
from mcrl.report.plane import Axis, Plane, axis_for
from mcrl.report.states import (
    at_step,
    policy_frame,
    state_column_names,
    state_table,
    state_values,
    task_kind,
)

_ROW_NAMES, _COLUMN_NAMES = {"row", "r", "i"}, {"column", "col", "c", "j"}
_UNNAMED = re.compile(r"state_\d+")


def has_plane(result: ResultData) -> bool:
    kind = task_kind(result)
    return kind == "grid" if kind else two_parts(result) is not None


def plane_of(
    result: ResultData, most_cells: int, across: str | None = None, origin: str | None = None
) -> Plane:
    """The map of a result that has one. `across` and `origin` are the picture's options."""
    if task_kind(result) == "grid":
        if across is not None or origin is not None:
            raise McrlError("This task brings its own map, so across and origin do not apply.")
        return _from_layout(result, most_cells)
    names = two_parts(result)
    assert names is not None and result.table is not None
    if across not in (None, *names):
        raise McrlError(f"across is {show(across)}, but must be {' or '.join(map(show, names))}.")
    if origin not in (None, "upper", "lower"):
        raise McrlError(f"origin is {show(origin)}, but must be 'upper' or 'lower'.")
    states, binned = result.table.select(names).unique(), "bins" in result.settings
    first, second = (axis_for(name, _number(name), states, most_cells) for name in names)
    actions = _actions(result)
    planes = _orientations(first, second, actions, binned)
    planes = [plane for plane in planes if across in (None, plane.horizontal.name)]
    planes = [plane for plane in planes if origin in (None, "lower" if plane.upward else "upper")]
    lowered = {name.lower() for name in names}
    if across is None and lowered == {"x", "y"}:
        planes = [plane for plane in planes if plane.horizontal.name.lower() == "x"]
    if named_moves(actions) and not lowered & _ROW_NAMES and not planes[0].pooled:
        return _agreeing_with_moves(planes, result)
    return planes[0]


def _number(name: str) -> pl.Expr:
    # A part that mixes integers with fractions is held as text.
    return pl.col(name).cast(pl.Float64, strict=False)


def two_parts(result: ResultData) -> list[str] | None:
    """The state's two parts, or the only two that vary, if they are numbers."""
    if (table := state_table(result)) is None:
        return None
    names = state_column_names(table)
    if len(names) > 2:
        names = [name for name in names if (table[name] != table[name][0]).any()]
    return names if len(names) == 2 and all(_is_numeric(table[name]) for name in names) else None


def _is_numeric(part: pl.Series) -> bool:
    distinct = part.unique()
    numbers = distinct.cast(pl.Float64, strict=False)
    finite = numbers.is_finite().fill_null(False).all()
    return part.dtype != pl.Boolean and finite and numbers.n_unique() == len(distinct)


def _from_layout(result: ResultData, most_cells: int) -> Plane:
    assert result.layout is not None and result.table is not None
    letters = np.array([list(row) for row in result.layout.cells])
    (name,), width = state_column_names(result.table), letters.shape[1]
    states = pl.DataFrame({name: np.arange(letters.size)})
    rows = axis_for("row", _number(name) // width, states, most_cells)
    columns = axis_for("column", _number(name) % width, states, most_cells)
    plane = Plane(rows, columns, moves=dict(enumerate(result.layout.moves)))
    return plane if plane.pooled else replace(plane, letters=letters)


def _actions(result: ResultData) -> list[str]:
    assert result.table is not None
    if isinstance(result, SolutionData):
        return [str(action) for action in result.policy.actions]
    if "action" not in result.table.columns:
        return []
    return [str(action) for action in result.table["action"].unique().sort()]


def _orientations(first: Axis, second: Axis, actions: list[str], binned: bool) -> list[Plane]:
    """The four ways to draw the parts, beginning with the one that their names suggest."""
    one, other = first.name.lower(), second.name.lower()
    unnamed = bool(_UNNAMED.fullmatch(one)) and not binned
    as_matrix = unnamed or bool({one, other} & _ROW_NAMES)
    first_across = not (unnamed or one in _ROW_NAMES or one == "y" or other == "x")
    spatial = unnamed or {one, other} <= {"x", "y", *_ROW_NAMES, *_COLUMN_NAMES}

    def oriented(first_across: bool, upward: bool) -> Plane:
        moves = named_moves(actions)
        for action, offset in offsets(actions).items():
            right, along_vertical = offset if first_across else offset[::-1]
            moves[action] = (-along_vertical if upward else along_vertical, right)
        vertical, horizontal = (second, first) if first_across else (first, second)
        return Plane(vertical, horizontal, upward, spatial or bool(moves), moves)

    ways = [(first_across, not as_matrix), *product((True, False), repeat=2)]
    return [oriented(*way) for way in dict.fromkeys(ways)]


def _agreeing_with_moves(planes: list[Plane], result: ResultData) -> Plane:
    """The first map on which the best moves lead to higher values, as they do toward a goal.

    A result holds no transitions, so this is the only sign of which way the task's "up" goes.
    """
    best = state_values(result)
    if "action" in best.columns:
        best = best.sort("value", "action").unique(state_column_names(best), keep="last")
        policy = best
    elif (chosen := policy_frame(result)) is not None:
        policy = at_step(chosen)
    else:
        return planes[0]
    misses = [_moves_not_uphill(plane, best, policy) for plane in planes]
    if min(misses) > 0.4 * len(policy):  # no map fits, so the values say nothing
        return planes[0]
    # Estimates are noisy, so a later map must fit clearly better than an earlier one.
    tolerated = 1.5 * min(misses) + 1
    return next(plane for plane, count in zip(planes, misses, strict=True) if count <= tolerated)


def _moves_not_uphill(plane: Plane, values: pl.DataFrame, policy: pl.DataFrame) -> int:
    bordered = np.pad(plane.mean_values(values), 1, constant_values=np.nan)
    uphill = 0
    for action, (down, right) in plane.moves.items():
        rows, columns = np.add(plane.locate(policy.filter(action=action)), 1)
        uphill += int((bordered[rows + down, columns + right] > bordered[rows, columns]).sum())
    return len(policy) - uphill
