"""What every format is read into: a header, and blocks of cells that know where they came from."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal, NoReturn, Protocol

import numpy as np
import polars as pl

from mcrl.core.arrays import Ints
from mcrl.core.errors import McrlError
from mcrl.core.labels import show, show_some
from mcrl.logs import limits

# What a column's strings stand for: themselves, cells of a text file, or JSON or Python values.
Spelling = Literal["typed", "text", "json", "literal"]
SPACES = " \u00a0"
_IGNORED_IN_NAMES = re.compile(r"[\s_\-\ufeff\u200b]+")
_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException, UnicodeError, OverflowError)


class EmptyFile(McrlError):
    """A file holds nothing, not even a header."""


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A name without its letter case, spaces, underscores and hyphens."""
    return _IGNORED_IN_NAMES.sub("", unicodedata.normalize("NFKC", name)).casefold()


@dataclass(frozen=True)
class Origin:
    """The file or frame that cells came from, and its habits."""

    name: str
    decimal_mark: str | None = "."  # None where the top of the file does not show it.
    guards_formulas: bool = False
    omits_false: bool = False  # JSON often has a flag only where it is true.
    blank: str = "blank"  # What a cell that is read as null may be.

    def place(self, row: int, column: str | None = None) -> str:
        return self.where(row) + ("" if column is None else f", column {show(column)}")

    def where(self, row: int) -> str:
        return f"{self.name}, row {row}"


class Block(Protocol):
    """Consecutive rows of a sheet, which can be read in any thread or process."""

    @property
    def size(self) -> int: ...

    def read(self, columns: Sequence[str]) -> "Cells": ...

    def slice(self, start: int, stop: int) -> "Block": ...


@dataclass(frozen=True)
class Cells:
    """A block that is in memory. `rows` holds each row's number as its owner sees it."""

    frame: pl.DataFrame
    rows: Ints | range
    origin: Origin

    @property
    def size(self) -> int:
        return len(self.rows)

    def read(self, columns: Sequence[str]) -> "Cells":
        return self

    def slice(self, start: int, stop: int) -> "Cells":
        return Cells(self.frame[start:stop], self.rows[start:stop], self.origin)

    def row_numbers(self) -> Ints:
        rows = self.rows
        return np.arange(rows.start, rows.stop) if isinstance(rows, range) else rows

    def holding(self, column: str, values: pl.Series) -> "Cells":
        return replace(self, frame=values.to_frame(column))

    def values(self, column: str) -> pl.Series:
        """A column under a plain name, since Polars takes one such as `^a$` for a pattern."""
        values = self.frame[column].alias("cell")
        return values.cast(pl.String) if values.dtype in (pl.Categorical, pl.Enum) else values

    def refuse(self, column: str, bad: pl.Series, problem: str) -> NoReturn:
        """Raise for the first row that `bad` marks. A `{}` in `problem` stands for its cell."""
        first = bad.arg_true()[0]
        cell = self.values(column).gather(first).to_list()[0]
        place = self.origin.place(int(self.rows[first]), column)
        raise McrlError(f"{place}: {problem.replace('{}', show(cell))}")

    def filled(self, column: str, *, strip: bool = True) -> pl.Series:
        """A column that has no blank cell, without the spaces around its text."""
        values = self.values(column)
        if values.dtype != pl.String and not values.has_nulls():
            return values
        blank = values.is_null()
        if values.dtype == pl.String:
            values = values.str.strip_chars(SPACES) if strip else values
            blank |= values == ""
        if blank.any():
            problem = f"the cell is {self.origin.blank}. Fill it in: no row is dropped or guessed."
            self.refuse(column, blank, problem)
        return values

    def by_distinct(self, column: str, read: "Callable[[Cells], pl.Series]") -> pl.Series:
        """The result of `read`, which for a column of few texts is worked out once for each."""
        values = self.values(column)
        if values.dtype == pl.String and 2 * values.head(1000).n_unique() < min(self.size, 1000):
            distinct = values.unique()
            with suppress(McrlError):  # Only the whole column can name the row.
                results = read(self.holding(column, distinct))
                if results.equals(distinct, check_dtypes=True):
                    return values
                return values.replace_strict(distinct, results)
        return read(self)


class Sheet(ABC):
    """A table whose header has been read."""

    in_place = False  # Whether any stretch of its rows can be read without those before it.

    def __init__(self, origin: Origin, header: Sequence[str]) -> None:
        if len(header) > limits.COLUMNS:
            raise McrlError(
                f"{origin.name} has {len(header):,} columns, and the limit is {limits.COLUMNS:,}."
            )
        self.origin, self.name = origin, origin.name
        self.columns = [column for column in header if column]

    @abstractmethod
    def kind(self, column: str) -> tuple[pl.DataType, Spelling]: ...

    @abstractmethod
    def sample(self, column: str) -> pl.Series:
        """Some of the first cells that are not blank."""

    @abstractmethod
    def blocks(self, columns: Sequence[str]) -> Iterator[Block]:
        """All rows, in blocks that can give these columns."""

    def examples(self, column: str) -> list[Any]:
        """The first cells as Python values, where the source has them in a richer form."""
        sample = self.sample(column)
        return list(sample.to_numpy()) if sample.dtype == pl.Array else sample.to_list()

    def remarks(self) -> list[str]:
        """What the user should know of how it was read."""
        return []

    def find(self, name: str) -> str | None:
        """The column of this name, whatever its letter case, spaces, underscores and hyphens."""
        wanted = plain(name)
        found = [column for column in self.columns if plain(column) == wanted]
        if len(found) > 1:
            raise McrlError(
                f"{self.name} has {len(found)} columns that could be {show(name)}: "
                f"{show_some(found)}. Rename all but one."
            )
        return found[0] if found else None

    def require(self, name: str) -> str:
        """The column spelled exactly so, or else the one that `find` gives."""
        found = name if self.columns.count(name) == 1 else self.find(name)
        if found is None:
            raise McrlError(f"{self.name} has no column {show(name)}. {self.list_columns()}")
        return found

    def list_columns(self) -> str:
        return f"Its columns are {show_some(self.columns, 30) or 'all unnamed'}."


def windows(sheet: Sheet, columns: Sequence[str], rows: int) -> Iterator[Cells]:
    """A sheet's cells, at most so many rows at a time."""
    for block in sheet.blocks(columns):
        for start in range(0, block.size, rows):
            yield block.slice(start, start + rows).read(columns)


@contextmanager
def reading(name: str, *also: type[Exception]) -> Iterator[None]:
    """Turn the ways in which a library fails on damaged input into our own error."""
    failures: tuple[type[BaseException], ...] = (*_FAILURES, *also)
    try:
        yield
    except OSError as error:
        raise McrlError(f"Cannot read {name}: {error.strerror or error}.") from error
    except failures as error:
        reason = str(error).strip().partition("\n")[0][:200]
        raise McrlError(f"Cannot read {name}: {reason}") from error
