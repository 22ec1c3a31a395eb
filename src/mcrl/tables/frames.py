"""Tables that are already in memory: Polars and pandas frames."""

import json
import sys
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta
from typing import Any

import numpy as np
import polars as pl

from mcrl.core.arrays import Ints
from mcrl.core.labels import to_label
from mcrl.tables import limits
from mcrl.tables.cells import Block, Cells, Numbers, Origin, Sheet, Spelling, reading
from mcrl.tables.scratch import Scratch

Column = tuple[pl.Series, Spelling]


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` for a class of an optional package, which is not imported to find out."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_frame(source: object) -> bool:
    return isinstance(source, pl.DataFrame | pl.LazyFrame) or is_instance(
        source, "pandas", "DataFrame"
    )


@dataclass(frozen=True)
class _FrameBlock:
    cells: Cells

    @property
    def size(self) -> int:
        return self.cells.frame.height

    @property
    def origin(self) -> Origin:
        return self.cells.origin

    def slice(self, start: int, stop: int) -> Block:
        frame, rows = self.cells.frame[start:stop], self.cells.rows[start:stop]
        return _FrameBlock(Cells(frame, rows, self.cells.origin))

    def join(self, following: Block) -> None:
        return None

    def read(self, columns: Sequence[str], numbers: Numbers | None = None) -> Cells:
        frame = pl.DataFrame([self.cells.frame[column] for column in columns])
        return Cells(frame, self.cells.rows, self.cells.origin)


class MemorySheet(Sheet):
    """Columns are converted when they are first needed, so that the others may hold anything."""

    def __init__(self, name: str, header: Sequence[str]) -> None:
        super().__init__(name, header)
        self._header = list(header)
        self._converted: dict[str, Column] = {}

    @abstractmethod
    def convert(self, positions: list[int]) -> list[Column]: ...

    def numbering(self, height: int) -> tuple[Ints, Origin]:
        return np.arange(1, height + 1), Origin(self.name)

    def load(self, columns: Sequence[str]) -> pl.DataFrame:
        if new := [name for name in dict.fromkeys(columns) if name not in self._converted]:
            with reading(self.name):
                converted = self.convert([self._header.index(name) for name in new])
            self._converted.update(zip(new, converted, strict=True))
        return pl.DataFrame({name: self._converted[name][0] for name in columns})

    def kind(self, column: str) -> tuple[pl.DataType, Spelling]:
        return self.load([column]).dtypes[0], self._converted[column][1]

    def blocks(self, columns: Sequence[str], scratch: Scratch) -> list[Block]:
        frame = self.load(columns)
        whole = _FrameBlock(Cells(frame, *self.numbering(frame.height)))
        step = limits.BLOCK_ROWS
        return [whole.slice(start, start + step) for start in range(0, frame.height, step)]


class PolarsSheet(MemorySheet):
    def __init__(self, frame: pl.DataFrame | pl.LazyFrame) -> None:
        self._frame = frame
        with reading("the data frame"):
            super().__init__("the data frame", frame.collect_schema().names())

    def convert(self, positions: list[int]) -> list[Column]:
        if isinstance(self._frame, pl.LazyFrame):
            # All at once: a query that is run twice need not give its rows in the same order.
            self._frame = self._frame.collect()
        return [
            from_objects(values.to_list()) if values.dtype == pl.Object else (values, "typed")
            for values in map(self._frame.to_series, positions)
        ]


class PandasSheet(MemorySheet):
    """Goes through NumPy, since Polars' own conversion needs pyarrow. A named index counts."""

    def __init__(self, frame: Any) -> None:
        named = [name for name in frame.index.names if name is not None and name not in frame]
        self._frame = frame.reset_index(named) if named else frame
        super().__init__("the data frame", [str(name) for name in self._frame.columns])

    def convert(self, positions: list[int]) -> list[Column]:
        return [_from_pandas(self._frame.iloc[:, position]) for position in positions]


def _from_pandas(values: Any) -> Column:
    if getattr(values.dtype, "tz", None) is not None:
        times, _ = _from_pandas(values.dt.tz_convert(None))
        return times.dt.replace_time_zone("UTC"), "typed"
    if not isinstance(values.dtype, np.dtype) or values.dtype.kind not in "biufmM":
        cells = zip(values.tolist(), values.isna().tolist(), strict=True)
        return from_objects([None if missing else cell for cell, missing in cells])
    array = values.to_numpy()
    if array.dtype.kind in "mM" and np.datetime_data(array.dtype)[0] == "s":
        array = array.astype(f"{array.dtype.kind}8[ms]")  # Polars has no unit of seconds.
    return pl.Series(array, nan_to_null=True), "typed"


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
    label = to_label(value)
    if label is None or label != label:
        return None
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    if isinstance(label, tuple | int | float):
        return json.dumps(label, default=str)
    return str(label)
