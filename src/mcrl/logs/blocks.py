"""Rows of a table that remember where they came from, so that a message can name a cell."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import NoReturn

import polars as pl

from mcrl.core.arrays import Ints
from mcrl.core.errors import McrlError
from mcrl.core.labels import show
from mcrl.logs import limits

SPACES = " \u00a0"
_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException, UnicodeError, OverflowError)
_LARGE_BYTES = 16 * limits.MEGABYTE


@dataclass(frozen=True)
class Origin:
    """The file or frame that cells came from, and its habits."""

    name: str
    decimal_mark: str | None = "."  # None where the top of the file does not show it.
    guards_formulas: bool = False
    omits_false: bool = False  # JSON often has a flag only where it is true.
    blank: str = "blank"  # What a cell that is read as null may be.
    folders: Mapping[str, str | None] = field(default_factory=dict)  # Columns, as `key=value`.

    def place(self, row: int, column: str | None = None) -> str:
        return self.where(row) + ("" if column is None else f", column {show(column)}")

    def where(self, row: int) -> str:
        return f"{self.name}, row {row}"


@dataclass(frozen=True)
class Cells:
    """One column of some rows. `rows` holds each row's number as its owner sees it."""

    values: pl.Series
    column: str
    rows: Ints | range
    origin: Origin

    def refuse(self, bad: pl.Series, problem: str) -> NoReturn:
        """Raise for the first row that `bad` marks. A `{}` in `problem` stands for its cell."""
        first = bad.arg_true()[0]
        cell = self.values.gather(first).to_list()[0]
        place = self.origin.place(int(self.rows[first]), self.column)
        raise McrlError(f"{place}: {problem.replace('{}', show(cell))}")

    def filled(self, *, strip: bool = True) -> pl.Series:
        """The values, of which none is blank, without the spaces around their text."""
        values, blank = self.values, self.values.is_null()
        if values.dtype == pl.String:
            values = values.str.strip_chars(SPACES) if strip else values
            blank |= values == ""
        if blank.any():
            problem = f"the cell is {self.origin.blank}. Fill it in: no row is dropped or guessed."
            self.refuse(blank, problem)
        return values

    def by_distinct(self, read: "Callable[[Cells], pl.Series]") -> pl.Series:
        """The result of `read`, which for a column of few texts is worked out once for each."""
        if has_few_texts(self.values):
            distinct = self.values.unique()
            with suppress(McrlError):  # Only the whole column can name the row.
                results = read(replace(self, values=distinct))
                if results.equals(distinct, check_dtypes=True):
                    return self.values
                return self.values.replace_strict(distinct, results)
        return read(self)


def has_few_texts(values: pl.Series) -> bool:
    top = values.head(10_000)
    return top.dtype == pl.String and 2 * top.n_unique() < len(top)


@dataclass(frozen=True)
class Block:
    """Consecutive rows, in memory or in a Parquet file. They can be read in any process."""

    source: pl.DataFrame | Path
    rows: Ints | range
    origin: Origin

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice) -> "Block":
        source = self.source if isinstance(self.source, Path) else self.source[rows]
        return Block(source, self.rows[rows], self.origin)

    def scan(self, columns: Mapping[str, str], numbered: str | None = None) -> pl.LazyFrame:
        """The columns under new names, which are the keys, and perhaps the rows' numbers."""
        rows, folders = self.rows, self.origin.folders
        if isinstance(self.source, Path):
            scan, schema = scan_parquet(self.source)
            scan = scan.slice(int(rows[0]) - 1 if len(rows) else 0, len(rows))
        else:
            scan, schema = self.source.lazy(), self.source.schema
        # By position, since Polars takes a name such as `*` or `^a$` for a pattern.
        at = {name: position for position, name in enumerate(schema)}
        chosen = {}
        for new, old in columns.items():
            chosen[new] = pl.lit(folders[old], pl.String) if old in folders else pl.nth(at[old])
            if isinstance(schema.get(old), pl.Categorical | pl.Enum):
                chosen[new] = chosen[new].cast(pl.String)
        if numbered is not None and not isinstance(rows, range):
            chosen[numbered] = pl.lit(pl.Series(rows))
        # The first column is there to give constants their length.
        scan = scan.select(pl.first().alias(" "), **chosen)
        if numbered is not None and isinstance(rows, range):
            scan = scan.with_row_index(numbered, rows.start)
        return scan.drop(" ")

    def collect(self, query: pl.LazyFrame) -> pl.DataFrame:
        # For a slice of a file, starting the streaming engine costs more than it saves.
        frame = query.collect(engine="in-memory" if isinstance(self.source, Path) else "auto")
        if frame.height != len(self):
            raise McrlError(f"{self.origin.name} is damaged, or changed while it was being read.")
        return frame

    def cells(self, column: str) -> Cells:
        if isinstance(self.source, Path) or column in self.origin.folders:
            with reading(self.origin.name):
                values = self.collect(self.scan({"cell": column})).to_series()
        else:
            values = self.source[column].alias("cell")
        if isinstance(values.dtype, pl.Categorical | pl.Enum):
            values = values.cast(pl.String)
        return Cells(values, column, self.rows, self.origin)


def windows(blocks: Sequence[Block] | Iterator[Block], rows: int) -> Iterator[Block]:
    """The same rows, at most so many at a time."""
    return (block[at : at + rows] for block in blocks for at in range(0, len(block), rows))


def scan_parquet(path: Path) -> tuple[pl.LazyFrame, pl.Schema]:
    """A file's scan and schema. The footer grows with the file, so it is not parsed per block."""
    status = path.stat()
    # Clocks tick coarsely, so only a file that is too large to rewrite in one tick is remembered.
    open_scan = _open if status.st_size > _LARGE_BYTES else _open.__wrapped__
    return open_scan(path, (status.st_ino, status.st_size, status.st_ctime_ns))


@lru_cache(maxsize=8)
def _open(path: Path, version: object) -> tuple[pl.LazyFrame, pl.Schema]:
    scan = pl.scan_parquet(path, glob=False, hive_partitioning=False, credential_provider=None)
    return scan, scan.collect_schema()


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
