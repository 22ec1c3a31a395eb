"""What every format is read into: blocks of cells that remember where they came from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, NoReturn, Protocol

import polars as pl

from mcrl.core.arrays import Ints
from mcrl.core.errors import McrlError
from mcrl.core.labels import show, show_some
from mcrl.tables import limits
from mcrl.tables.names import plain
from mcrl.tables.scratch import Scratch

# What a column's strings stand for: themselves, cells of a text file, or JSON values.
Spelling = Literal["typed", "text", "json"]
NumberKind = type[int] | type[float]
Numbers = Mapping[str, NumberKind]
SPACES = " \u00a0"
_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException, UnicodeError, OverflowError)


@dataclass(frozen=True)
class Origin:
    """The file or frame that cells came from, and its habits."""

    name: str
    decimal_mark: str | None = "."  # None where the top of the file does not show it.
    guards_formulas: bool = False
    blank: str = "blank"  # What a cell that is read as null may be.

    def place(self, row: int, column: str | None = None) -> str:
        return self.where(row) + ("" if column is None else f", column {show(column)}")

    def where(self, row: int) -> str:
        return f"{self.name}, row {row}"


@dataclass(frozen=True)
class Cells:
    """Some columns of some rows. `rows` holds each row's number as its owner sees it.

    If some text was read as numbers, `as_written` reads it again, for a message to quote.
    """

    frame: pl.DataFrame
    rows: Ints
    origin: Origin
    as_written: "Callable[[Sequence[str]], Cells] | None" = None

    def values(self, column: str) -> pl.Series:
        """A column under a plain name, since Polars takes one such as `^a$` for a pattern."""
        values = self.frame[column].alias("cell")
        return values.cast(pl.String) if values.dtype in (pl.Categorical, pl.Enum) else values

    def refuse(self, column: str, bad: pl.Series, problem: str) -> NoReturn:
        """Raise for the first row that `bad` marks. A `{}` in `problem` stands for its cell."""
        marked = bad.arg_true()
        written = self if self.as_written is None else self.as_written([column])
        cell = written.values(column).gather(marked[0]).to_list()[0]
        place = self.origin.place(int(self.rows[marked[0]]), column)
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


class Block(Protocol):
    """A stretch of rows that can be read alone, in any thread or process."""

    @property
    def size(self) -> int:
        """The number of rows, or a little more where some may be empty."""

    @property
    def origin(self) -> Origin: ...

    def read(self, columns: Sequence[str], numbers: Numbers | None = None) -> Cells:
        """Text columns named in `numbers` may come as that kind of number, where that is quicker.

        They come as integers only if each cell is its integer's one spelling: `7`, but not `007`.
        """

    def slice(self, start: int, stop: int) -> "Block":
        """Part of a whole block, counted in the rows that `read` gives."""

    def join(self, following: "Block") -> "Block | None":
        """One block for this and the next of its table, if that is quicker to read than two."""


class Sheet(ABC):
    """A table whose header has been read."""

    def __init__(self, name: str, header: Sequence[str]) -> None:
        if len(header) > limits.COLUMNS:
            raise McrlError(
                f"{name} has {len(header):,} columns, and the limit is {limits.COLUMNS:,}."
            )
        self.name = name
        self.columns = [column for column in header if column]

    @abstractmethod
    def kind(self, column: str) -> tuple[pl.DataType, Spelling]: ...

    @abstractmethod
    def blocks(self, columns: Sequence[str], scratch: Scratch) -> list[Block]:
        """All rows, in blocks that can give these columns. None is empty."""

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
