"""States as the cells of a map: which cell each lies in, and what each cell holds."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from mcrl.core.arrays import Array, Floats, Ints
from mcrl.report.directions import Move

_FEW_CELLS = 24  # so many along a side are never too many, however few the states


@dataclass(frozen=True)
class Axis:
    """One side of a map. A state lies in the cell whose centre is nearest its coordinate."""

    name: str
    coordinate: pl.Expr
    centres: Floats  # ascending
    pooled: bool  # whether a cell spans several coordinates

    def cells(self, frame: pl.DataFrame) -> Ints:
        borders = self.centres[:-1] + np.diff(self.centres) / 2
        return np.searchsorted(borders, frame.select(self.coordinate).to_series().to_numpy())


def axis_for(name: str, coordinate: pl.Expr, states: pl.DataFrame, most_cells: int) -> Axis:
    """Evenly spaced coordinates keep their gaps, as walls. Others get a cell each, if few."""
    distinct = states.select(coordinate.unique().sort()).to_series().to_numpy()
    low, span = distinct[0], distinct[-1] - distinct[0]
    if (spacing := _even_spacing(distinct)) is not None:
        count = round(span / spacing) + 1
        per_cell = math.ceil(count / most_cells)
        centres = low + spacing * (np.arange(0, count, per_cell) + (per_cell - 1) / 2)
        return Axis(name, coordinate, centres, per_cell > 1)
    side = math.isqrt(len(states))  # of a square that the states would fill
    if len(distinct) <= min(most_cells, max(_FEW_CELLS, 2 * side)):
        return Axis(name, coordinate, distinct, False)
    count = min(most_cells, max(_FEW_CELLS, side) // 2)
    return Axis(name, coordinate, low + span * (np.arange(count) + 0.5) / count, True)


def _even_spacing(distinct: Floats) -> float | None:
    """The step of a lattice that holds the coordinates, unless it would be mostly empty."""
    gaps = np.diff(distinct)
    if len(gaps) == 0:
        return None
    whole = (gaps == gaps.round()).all() and gaps.max() < 2**53
    spacing = float(np.gcd.reduce(gaps.astype(np.int64)) if whole else gaps.min())
    if gaps.sum() >= spacing * max(_FEW_CELLS, 3 * len(distinct)):
        return None
    steps = (distinct - distinct[0]) / spacing
    return spacing if np.abs(steps - steps.round()).max() < 0.01 else None


@dataclass(frozen=True)
class Plane:
    """A map. Its matrices are as drawn, with row 0 at the top."""

    vertical: Axis
    horizontal: Axis
    upward: bool = False  # whether the vertical coordinate rises up the page
    spatial: bool = True  # whether both parts are distances, so that cells should be square
    moves: dict[Any, Move] = field(default_factory=dict)  # if the actions are directions
    letters: Array | None = None  # each cell's letter in a task's `Layout`

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.vertical.centres), len(self.horizontal.centres)

    @property
    def pooled(self) -> bool:
        return self.vertical.pooled or self.horizontal.pooled

    @property
    def row_centres(self) -> Floats:
        return self.vertical.centres[::-1] if self.upward else self.vertical.centres

    @property
    def is_open(self) -> Array:
        """For each cell, whether it is neither a goal nor a hole."""
        if self.letters is None:
            return np.ones(self.shape, bool)
        return ~np.isin(self.letters, ["G", "H"])

    def locate(self, frame: pl.DataFrame) -> tuple[Ints, Ints]:
        """The row and the column of each of the frame's states."""
        rows = self.vertical.cells(frame)
        return self.shape[0] - 1 - rows if self.upward else rows, self.horizontal.cells(frame)

    def in_open_cells(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.filter(self.is_open[self.locate(frame)])

    def mean_values(self, frame: pl.DataFrame) -> Floats:
        """The mean of `value` in each cell, and NaN in an empty one."""
        cells, totals, counts = self.locate(frame), np.zeros(self.shape), np.zeros(self.shape)
        np.add.at(totals, cells, frame["value"].to_numpy())
        np.add.at(counts, cells, 1)
        return totals / np.where(counts > 0, counts, np.nan)

    def likeliest_actions(self, policy: pl.DataFrame) -> pl.DataFrame:
        """The row, column and action of each cell, by the sum of its states' probabilities."""
        rows, columns = self.locate(policy)
        placed = policy.select("action", "probability", row=rows, column=columns)
        totals = placed.group_by("row", "column", "action").agg(pl.col("probability").sum())
        best_first = totals.sort("probability", "action", descending=[True, False])
        return best_first.unique(["row", "column"], keep="first").select("row", "column", "action")
