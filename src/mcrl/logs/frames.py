"""Tables that are already in memory: Polars and pandas frames."""

import json
import sys
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from datetime import date, time, timedelta
from typing import Any

import numpy as np
import polars as pl

from mcrl.core.arrays import Ints
from mcrl.core.labels import to_label
from mcrl.logs import limits
from mcrl.logs.blocks import Block, Origin, reading
from mcrl.logs.sheet import Kind, Sheet, Spelling

Column = tuple[pl.Series, Spelling]

_FRAME = Origin("the data frame")


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` for a class of an optional package, which is not imported to find out."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_frame(source: object) -> bool:
    return isinstance(source, pl.DataFrame | pl.LazyFrame) or is_instance(
        source, "pandas", "DataFrame"
    )


class MemorySheet(Sheet):
    """Columns are converted when they are first needed, so that the others may hold anything."""

    in_place = True

    def __init__(self, origin: Origin, header: Sequence[str]) -> None:
        super().__init__(origin, header)
        self._converted: dict[str, Column] = {}

    @abstractmethod
    def convert(self, positions: list[int]) -> list[Column]: ...

    def row_numbers(self, height: int) -> Ints | range:
        return range(1, height + 1)

    def load(self, columns: Sequence[str]) -> pl.DataFrame:
        if new := [name for name in dict.fromkeys(columns) if name not in self._converted]:
            with reading(self.name):
                converted = self.convert([self._header.index(name) for name in new])
            self._converted.update(zip(new, converted, strict=True))
        return pl.DataFrame({name: self._converted[name][0] for name in columns})

    def _kind(self, column: str) -> Kind:
        return self.load([column]).dtypes[0], self._converted[column][1]

    def _blocks(self, columns: Sequence[str]) -> Iterator[Block]:
        frame = self.load(columns)
        yield Block(frame, self.row_numbers(frame.height), self.origin)


class PolarsSheet(MemorySheet):
    def __init__(self, frame: pl.DataFrame | pl.LazyFrame) -> None:
        self._frame = frame
        with reading(_FRAME.name):
            super().__init__(_FRAME, frame.collect_schema().names())

    def convert(self, positions: list[int]) -> list[Column]:
        return [
            from_objects(values.to_list()) if values.dtype == pl.Object else (values, "typed")
            for values in map(self._collected().to_series, positions)
        ]

    def examples(self, column: str) -> list[Any]:
        values = self._collected()[column].head(limits.HEAD_ROWS)
        return values.to_list() if values.dtype == pl.Object else super().examples(column)

    def _may_be_caption(self, column: str) -> bool:
        dtype = self._collected().dtypes[self._header.index(column)]
        return dtype != pl.Object and super()._may_be_caption(column)

    def _collected(self) -> pl.DataFrame:
        if isinstance(self._frame, pl.LazyFrame):
            # All at once: a query that is run twice need not give its rows in the same order.
            with reading(self.name):
                self._frame = self._frame.collect()
        return self._frame


class PandasSheet(MemorySheet):
    """Needs no pyarrow, unlike Polars' own conversion. A named index counts as a column."""

    def __init__(self, frame: Any) -> None:
        named = [name for name in frame.index.names if name is not None and name not in frame]
        self._frame = frame.reset_index(named) if named else frame
        header = [str(name) for name in self._frame.columns]
        if len(frame) and frame.index.names == [None] and isinstance(frame.index[-1], str):
            # It gets no name, but may mark a row of totals.
            self._frame, header = frame.reset_index(allow_duplicates=True), ["", *header]
        super().__init__(_FRAME, header)

    def convert(self, positions: list[int]) -> list[Column]:
        return [_from_pandas(self._frame.iloc[:, position]) for position in positions]

    def examples(self, column: str) -> list[Any]:
        return list(self._frame.iloc[: limits.HEAD_ROWS, self._header.index(column)])

    def _may_be_caption(self, column: str) -> bool:
        last = self._frame.iloc[-1:, self._header.index(column)]
        return bool(last.isna().any()) or any(isinstance(cell, str) for cell in last)


def _from_pandas(values: Any) -> Column:
    import pandas

    if getattr(values.dtype, "tz", None) is not None:
        times, _ = _from_pandas(values.dt.tz_convert(None))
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
        try:
            return pl.Series(values), "typed"
        except (TypeError, OverflowError, pl.exceptions.PolarsError):
            pass  # Such as huge integers, or times in several zones.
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
    if isinstance(label, tuple | int | float):
        return json.dumps(label, default=str)
    return str(label)
