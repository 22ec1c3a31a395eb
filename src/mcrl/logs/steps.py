"""The step column, read in one way throughout a log."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl

from mcrl.core.errors import McrlError
from mcrl.logs import limits, times
from mcrl.logs.numbers import read_numbers
from mcrl.logs.sheet import SPACES, Cells, Sheet, windows


@dataclass(frozen=True)
class StepFormat:
    """How steps become numbers. `kind` and `order` are for times that are written as text."""

    meaning: Literal["number", "time", "time of day"] = "number"
    kind: times.TimeKind | None = None
    order: times.DateOrder | None = None

    def read_plain(self, text: pl.Expr, first: str) -> pl.Expr | None:
        """A quick way for text that is all written like the `first` cell. Others come as null."""
        if self.kind is None:
            # Integers are kept where possible, since a float cannot tell nanoseconds apart.
            return text.cast(pl.Int64, strict=False)
        form = times.iso_form(first)
        return times.in_form(text, form) if form and times.time_kind(first) == self.kind else None

    def read(self, cells: Cells, column: str) -> pl.Series:
        values = cells.filled(column)
        if self.kind is not None:
            text = cells.holding(column, values.cast(pl.String))
            return times.read_times(text, column, self.kind, self.order)
        if values.dtype.is_temporal() or values.dtype.is_integer():
            return values.to_physical()
        if values.dtype == pl.String:
            whole = values.cast(pl.Int64, strict=False)
            if not whole.has_nulls():
                return whole
        return read_numbers(cells, column)


def find_step_format(columns: Sequence[tuple[Sheet, str]]) -> StepFormat:
    """The format of the first step, given each sheet and the name of its step column."""
    kinds = {sheet.kind(column)[0] for sheet, column in columns}
    if all(kind.is_numeric() for kind in kinds):
        return StepFormat()
    if len(kinds) == 1 and (only := next(iter(kinds))).is_temporal():
        return StepFormat("time of day" if only == pl.Time else "time")
    samples = (_as_text(sheet.sample(column).head(1)) for sheet, column in columns)
    firsts = [first for sample in samples for first in sample]
    kind = times.time_kind(firsts[0]) if firsts else None
    if kind is None:
        if any(each.is_temporal() for each in kinds):
            raise McrlError(
                f"The step is a number in {columns[0][0].name}, but a time in another file."
            )
        return StepFormat()
    orders = (
        times.shown_order(_as_text(cells.values(column)))
        for sheet, column in columns
        for cells in windows(sheet, [column], limits.PART_ROWS)
    )
    order = next(filter(None, orders), None) if any(map(times.needs_order, firsts)) else None
    return StepFormat("time of day" if kind == "time of day" else "time", kind, order)


def _as_text(values: pl.Series) -> pl.Series:
    return values.cast(pl.String).str.strip_chars(SPACES)
