"""The step column, read in one way throughout a log."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from mcrl.tables.cells import Block, Cells
from mcrl.tables.numbers import read_numbers
from mcrl.tables.times import DateOrder, TimeKind, needs_order, read_times, shown_order, time_kind


@dataclass(frozen=True)
class StepFormat:
    """How steps that are written as text become numbers. Without a `kind` they are numbers."""

    kind: TimeKind | None = None
    order: DateOrder | None = None

    def read(self, cells: Cells, column: str) -> pl.Series:
        values = cells.filled(column)
        if self.kind is not None:
            return read_times(_as_text(cells, column), column, self.kind, self.order)
        if values.dtype.is_temporal() or values.dtype.is_integer():
            return values.to_physical()
        # Integers are kept where possible, since a float cannot tell nanoseconds apart.
        if values.dtype == pl.String:
            whole = values.cast(pl.Int64, strict=False)
            if not whole.has_nulls():
                return whole
        return read_numbers(cells, column)


def find_step_format(files: Sequence[tuple[Sequence[Block], str]]) -> StepFormat:
    """The format of the first step, given each file's blocks and the name of its step column."""
    firsts = [
        _as_text(blocks[0].slice(0, 1).read([column]), column).filled(column)[0]
        for blocks, column in files
    ]
    kind = time_kind(firsts[0])
    if kind is None or not any(map(needs_order, firsts)):
        return StepFormat(kind)
    orders = (
        shown_order(_as_text(block.read([column]), column).filled(column))
        for blocks, column in files
        for block in blocks
    )
    return StepFormat(kind, next(filter(None, orders), None))


def _as_text(cells: Cells, column: str) -> Cells:
    return Cells(cells.values(column).cast(pl.String).to_frame(column), cells.rows, cells.origin)
