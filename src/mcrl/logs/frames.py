"""Tables that are already in memory, such as Polars and pandas frames."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import date, time, timedelta
from typing import Any

import numpy as np
import polars as pl

from mcrl.core.arrays import Ints
from mcrl.core.labels import to_label
from mcrl.logs import limits
from mcrl.logs.blocks import Block
from mcrl.logs.cells import Origin, Spelling, reading
from mcrl.logs.sheet import Kind, Sheet

Column = tuple[pl.Series, Spelling]


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` for a class of an optional package, which is not imported to find out."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_frame(source: object) -> bool:
    is_polars = isinstance(source, pl.DataFrame | pl.LazyFrame)
    return is_polars or is_instance(source, "pandas", "DataFrame")


class MemorySheet(Sheet):
    """`convert` gives the column at a position once it is needed, so others may hold anything."""

    in_place = True
    row_numbers: Ints | None = None  # If they do not count from 1.

    def __init__(
        self,
        origin: Origin,
        header: Sequence[str],
        remarks: list[str],
        convert: Callable[[int], Column],
    ) -> None:
        super().__init__(origin, header, remarks)
        self._convert, self._converted = convert, dict[str, Column]()

    def _column(self, name: str) -> Column:
        if name not in self._converted:
            with reading(self.name):
                self._converted[name] = self._convert(self._header.index(name))
        return self._converted[name]

    def _kind(self, column: str) -> Kind:
        values, spelling = self._column(column)
        return values.dtype, spelling

    def _blocks(self, columns: Sequence[str]) -> Iterator[Block]:
        frame = pl.DataFrame({name: self._column(name)[0] for name in columns})
        rows = range(1, frame.height + 1) if self.row_numbers is None else self.row_numbers
        yield Block(frame, rows, self.origin)


class FrameSheet(MemorySheet):
    """A named pandas index counts as a column. An unnamed one may still mark a row of totals."""

    def __init__(self, frame: Any) -> None:
        origin = Origin("the data frame")
        if isinstance(frame, pl.DataFrame | pl.LazyFrame):
            # All at once: a query that is run twice need not give its rows in the same order.
            with reading(origin.name):
                frame = frame.collect() if isinstance(frame, pl.LazyFrame) else frame
            named = list(zip(frame.columns, frame, strict=True))
        else:
            index = frame.index
            named = [
                ("" if name is None else name, index.get_level_values(level).to_series())
                for level, name in enumerate(index.names)
                if name not in frame and (name is not None or index.dtype.kind == "O")
            ]
            named += frame.items()
        header, self._series = [str(name) for name, _ in named], [each for _, each in named]
        super().__init__(origin, header, [], lambda at: _from_series(self._series[at]))

    def examples(self, column: str) -> list[Any]:
        values = self._series[self._header.index(column)]
        is_typed = isinstance(values, pl.Series) and values.dtype != pl.Object
        return super().examples(column) if is_typed else list(values.head(limits.HEAD_ROWS))

    def _may_be_caption(self, column: str) -> bool:
        last = self._series[self._header.index(column)].tail(1)
        return any(isinstance(cell, str) or str(cell) in ("None", "nan", "<NA>") for cell in last)


def _from_series(values: Any) -> Column:
    """Needs no pyarrow, unlike Polars' own conversion from pandas."""
    if isinstance(values, pl.Series):
        return from_objects(values.to_list()) if values.dtype == pl.Object else (values, "typed")
    import pandas

    if getattr(values.dtype, "tz", None) is not None:
        times, _ = _from_series(values.dt.tz_convert(None))
        return times.dt.replace_time_zone("UTC"), "typed"
    if isinstance(values.dtype, pandas.CategoricalDtype):
        labels, spelling = from_objects(values.cat.categories.tolist())
        return labels.gather(pl.Series(values.cat.codes.to_numpy()).replace(-1, None)), spelling
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biufmM":
        array = values.to_numpy()
        if array.dtype.kind in "mM" and np.datetime_data(array.dtype)[0] == "s":
            array = array.astype(f"{array.dtype.kind}8[ms]")  # Polars has no unit of seconds.
        return pl.Series(array, nan_to_null=True), "typed"
    is_text = pandas.api.types.infer_dtype(values) == "string"
    if is_text and getattr(values.dtype, "storage", None) == "pyarrow":
        return pl.Series(values), "typed"
    cells = values.to_numpy(object, na_value=None).tolist()
    return (pl.Series(cells, dtype=pl.String), "typed") if is_text else from_objects(cells)


def from_objects(values: list[Any]) -> Column:
    """Python values as a column: typed if they are of one plain type, and as JSON otherwise."""
    types = set(map(type, values)) - {type(None)}
    if len(types) == 1 and issubclass(types.pop(), str | int | float | date | time | timedelta):
        # Huge integers fail, and so do times in several zones.
        with suppress(TypeError, OverflowError, pl.exceptions.PolarsError):
            return pl.Series(values), "typed"
    return pl.Series([json_text(value) for value in values], dtype=pl.String), "json"


def json_text(value: Any) -> str | None:
    """A value as Polars spells it on reading JSON as text: strings bare, and 3.0 as 3."""
    try:
        label = to_label(value)
    except TypeError:  # A dict whose keys have no order.
        return str(value)
    if label is None or label != label:
        return None
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    return json.dumps(label, default=str) if isinstance(label, tuple | int | float) else str(label)
