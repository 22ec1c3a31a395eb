"""CSV, TSV and their relatives."""

import csv
import io
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import polars as pl

from mcrl.core.errors import McrlError
from mcrl.tables import limits
from mcrl.tables.bare_rows import read_bare_rows
from mcrl.tables.cells import Block, Cells, Numbers, Origin, Sheet, Spelling, reading
from mcrl.tables.formulas import unguard
from mcrl.tables.header import find_header
from mcrl.tables.numbers import shown_marks
from mcrl.tables.records import tidy_rows
from mcrl.tables.scratch import Scratch, fetch
from mcrl.tables.text import LARGE_IS_UTF8, Chunk, TextFile

_SEPARATORS = ",;\t|"
_SAMPLE_LINES = 2000
_LINES_IN_A_HEADER = 20


class DelimitedSheet(Sheet):
    def __init__(self, file: TextFile, expected: Collection[str]) -> None:
        lines = list(islice(io.StringIO(file.head(), newline=""), _SAMPLE_LINES))
        self._separator, start = _find_layout(lines, expected, file)
        cells, length = _row_at(lines, start, self._separator)
        self._header = tuple(unguard(pl.Series([cell.strip() for cell in cells], dtype=pl.String)))
        super().__init__(file.name, self._header)
        self._file = file
        self._skip = start + length
        mark = _decimal_mark(lines[self._skip :], self._separator)
        self._origin = Origin(file.name, mark, guards_formulas=True)

    def kind(self, column: str) -> tuple[pl.DataType, Spelling]:
        return pl.String(), "text"

    def blocks(self, columns: Sequence[str], scratch: Scratch) -> list[Block]:
        empty = re.compile(rb'(?:[ \t\r\n%s]|""(?!"))*+' % self._separator.encode())
        return [
            _DelimitedBlock(chunk, self._origin, self._separator, self._header, 0, chunk.lines)
            for chunk in self._file.chunks(scratch, skip=self._skip, quoted=True, empty=empty)
        ]


@dataclass(frozen=True)
class _DelimitedBlock:
    chunk: Chunk
    origin: Origin
    separator: str
    header: tuple[str, ...]
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    def slice(self, start: int, stop: int) -> Block:
        return replace(self, start=start, stop=stop)

    def join(self, following: Block) -> None:
        return None

    def read(self, columns: Sequence[str], numbers: Numbers | None = None) -> Cells:
        width, first = len(self.header), self.chunk.first_line
        wanted = {self.header.index(name): kind for name, kind in (numbers or {}).items()}
        with reading(self.origin.name):
            data = fetch(self.chunk.span)
            if bare := read_bare_rows(data, self.separator, width, self.stop, wanted):
                data, arrays = data[: bare.size], bare.numbers
                rows = np.arange(first, first + bare.rows)
            else:
                data, rows = tidy_rows(data, first, self.origin, self.separator, width, self.stop)
                arrays = {}
            found = {self.header[at]: pl.Series(array) for at, array in arrays.items()}
            if rest := [name for name in columns if name not in found]:
                found |= self._read_text(data, rest).to_dict()
            frame = pl.DataFrame({name: found[name] for name in columns})
        as_written = self.read if arrays else None
        return Cells(frame.slice(self.start), rows[self.start :], self.origin, as_written)

    def _read_text(self, data: bytes, columns: Sequence[str]) -> pl.DataFrame:
        # Polars looks at the first bytes for a byte-order mark or a compressor's signature,
        # so a header of our own goes before the rows.
        header = self.separator.join(map(str, range(len(self.header)))).encode() + b"\n"
        scan = pl.scan_csv(header + data, separator=self.separator, infer_schema=False)
        wanted = [pl.col(str(self.header.index(name))).alias(name) for name in columns]
        try:
            return scan.select(wanted).collect()
        except pl.exceptions.ComputeError as error:
            if "utf" not in str(error).lower():
                raise
            raise McrlError(f"{self.origin.name} is not UTF-8. {LARGE_IS_UTF8}") from error


def _row_at(lines: Sequence[str], start: int, separator: str) -> tuple[list[str], int]:
    """The row that begins on a line, and how many lines it takes."""
    reader = csv.reader(
        lines[start : start + _LINES_IN_A_HEADER], delimiter=separator, skipinitialspace=True
    )
    try:
        return next(reader, []), reader.line_num
    except csv.Error:
        return [], 1


def _find_layout(lines: list[str], expected: Collection[str], file: TextFile) -> tuple[str, int]:
    """The separator and the header's line: those that give most expected names, or even rows."""
    separators = "\t,;|" if ".tsv" in file.path.name.lower() else _SEPARATORS
    top = range(min(len(lines), limits.HEAD_ROWS))
    layouts = []
    for separator in separators:
        # Each line is tried afresh, so that a lone quote in a title does not hide the header.
        rows = [_row_at(lines, start, separator)[0] for start in top]
        if header := find_header(rows, expected):
            alike = sum(len(row) == len(rows[header.row]) for row in rows)
            merit = (header.matches, header.filled > 1, alike, header.filled)
            layouts.append((merit, separator, header.row))
    if not layouts:
        raise McrlError(f"{file.name} has no header in its first {limits.HEAD_ROWS} rows.")
    return max(layouts, key=lambda layout: layout[0])[1:]


def _decimal_mark(lines: Sequence[str], separator: str) -> str | None:
    """The mark that most columns show. Semicolons are used with either, so they may give None."""
    if separator == ",":
        return "."
    # Between tabs, quotes mark a cell such as "13,2" as text.
    padding = ' "\r\n' if separator == ";" else " \r\n"
    cells = [
        (position, cell.strip(padding))
        for line in lines
        for position, cell in enumerate(line.split(separator))
    ]
    sample = pl.DataFrame(cells, schema={"column": pl.Int64, "cell": pl.String}, orient="row")
    points, commas = (
        sample["column"].filter(shown).n_unique() for shown in shown_marks(sample["cell"])
    )
    if separator == ";" and points == commas:
        return "," if commas else None
    return "," if commas > points else "."
