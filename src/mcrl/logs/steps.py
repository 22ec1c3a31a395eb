"""The step column, read in one way throughout a log."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import polars as pl

from mcrl.core.errors import McrlError
from mcrl.logs import limits, times
from mcrl.logs.blocks import SPACES, Cells, windows
from mcrl.logs.numbers import read_numbers
from mcrl.logs.sheet import Sheet


@dataclass(frozen=True)
class StepFormat:
    """How steps become numbers. The last three are for times that are written as text."""

    meaning: Literal["number", "time", "time of day"] = "number"
    kind: times.TimeKind | None = None
    order: times.DateOrder | None = None
    form: str | None = None  # That of the first cell, if it is ISO.

    def read_plain(self, steps: pl.Expr, dtype: pl.DataType) -> pl.Expr | None:
        """The quick way, if there is one. A cell that it does not suit comes as null."""
        if self.kind is not None:
            return times.in_form(steps, self.form) if self.form and dtype == pl.String else None
        if dtype.is_float():
            return pl.when(steps.is_finite()).then(steps.cast(pl.Float64))
        if dtype == pl.String:
            return steps.cast(pl.Int64, strict=False)
        return steps.to_physical() if dtype.is_temporal() or dtype.is_integer() else None

    def read(self, cells: Cells) -> pl.Series:
        values = cells.filled()
        if self.kind is not None:
            text = replace(cells, values=values.cast(pl.String))
            return text.by_distinct(partial(times.read_times, kind=self.kind, order=self.order))
        if values.dtype.is_temporal() or values.dtype.is_integer():
            return values.to_physical()
        # Integers are kept where possible, since a float cannot tell nanoseconds apart.
        if values.dtype == pl.String:
            whole = values.cast(pl.Int64, strict=False)
            if not whole.has_nulls():
                return whole
        return read_numbers(cells)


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
        times.shown_order(_as_text(block.cells(column).values))
        for sheet, column in columns
        for block in windows(sheet.blocks([column]), limits.PART_ROWS)
    )
    order = next(filter(None, orders), None) if any(map(times.needs_order, firsts)) else None
    form = times.iso_form(firsts[0])
    return StepFormat("time of day" if kind == "time of day" else "time", kind, order, form)


def _as_text(values: pl.Series) -> pl.Series:
    return values.cast(pl.String).str.strip_chars(SPACES)
