"""A column's cells, which remember where they came from so that a message can name one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from mcrl.core.arrays import Ints
from mcrl.core.errors import McrlError
from mcrl.core.labels import show
from mcrl.logs import limits
from mcrl.logs.codes import number_rows

# What a column's strings stand for: themselves, cells of a text file, or JSON or Python values.
Spelling = Literal["typed", "text", "json", "literal"]

SPACES = " \u00a0"
_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException, UnicodeError, OverflowError)
_CATEGORY = pl.Categorical(pl.Categories("labels", "mcrl"))


@dataclass(frozen=True)
class Origin:
    """The file or frame that cells came from, and its habits."""

    name: str
    decimal_mark: str | None = "."  # None where the top of the file does not show it.
    guards_formulas: bool = False
    omits_false: bool = False  # JSON often has a flag only where it is true.
    blank: str = "blank"  # What a cell that is read as null may be.

    def place(self, row: int, *columns: str) -> str:
        word = "columns" if columns[1:] else "column"
        return self.where(row) + (f", {word} {', '.join(map(show, columns))}" if columns else "")

    def where(self, row: int) -> str:
        return f"{self.name}, row {row}"


@dataclass(frozen=True)
class Cells:
    """One column of some rows. `rows` holds each row's number as its owner sees it."""

    values: pl.Series
    column: str
    rows: Ints | range
    origin: Origin

    def error(self, bad: pl.Series, problem: str) -> McrlError:
        """Names the first row that `bad` marks. A `{}` in `problem` stands for its cell."""
        first = bad.arg_true()[0]
        cell = self.values.gather(first).to_list()[0]
        place = self.origin.place(int(self.rows[first]), self.column)
        return McrlError(f"{place}: {problem.replace('{}', show(cell))}")

    def check(self, bad: pl.Series, problem: str) -> None:
        if bad.any():
            raise self.error(bad, problem)

    def complete(self, converted: pl.Series, problem: str) -> pl.Series:
        """What the cells were converted to, in which a null is a cell that could not be."""
        if converted.has_nulls():
            raise self.error(converted.is_null(), problem)
        return converted

    def filled(self, *, strip: bool = True) -> pl.Series:
        """The values, of which none is blank, without the spaces around their text."""
        values = self.values
        if values.dtype == pl.String:
            values = (values.str.strip_chars(SPACES) if strip else values).replace("", None)
        problem = f"the cell is {self.origin.blank}. Fill it in: no row is dropped or guessed."
        return self.complete(values, problem)

    def by_distinct(self, read: "Callable[[Cells], pl.Series]") -> pl.Series:
        """The result of `read`, which for a long column of few texts is worked out once for each.

        Text then comes back as categories, which are far quicker to move about.
        """
        top = self.values.head(size := limits.SAMPLE_ROWS)
        if top.dtype != pl.String or len(top) < size or 2 * top.n_unique() > size:
            return read(self)
        codes, firsts = number_rows([self.values])
        rows = pl.Series(self.rows).gather(firsts).to_numpy()
        results = read(replace(self, values=self.values.gather(firsts), rows=rows))
        return (results.cast(_CATEGORY) if results.dtype == pl.String else results)[codes]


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
