"""CSV, TSV and their relatives.

Polars parses the rows, but lets much pass: it pads a short row, turns an empty line into a row,
and can join rows at a stray quote. So each block is shown to be regular, or else checked row by
row, which also names the row at fault.
"""

import csv
import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import polars as pl

from mcrl.core.arrays import Ints
from mcrl.core.errors import McrlError
from mcrl.logs import limits
from mcrl.logs.blocks import Block
from mcrl.logs.cells import Origin, reading
from mcrl.logs.formulas import unguard
from mcrl.logs.header import check_title, find_header, names_in
from mcrl.logs.numbers import shown_marks
from mcrl.logs.sheet import Kind, Sheet
from mcrl.logs.text import Lines, TextFile, count

_LINES_IN_A_ROW = 20
_LINE_END = r"\r\n|\n|\r"
_QUOTED = r'"(?:[^"]|"")*"'


class DelimitedSheet(Sheet):
    def __init__(self, file: TextFile, expected: Collection[str]) -> None:
        head = file.head().splitlines(keepends=True)[: limits.SAMPLE_ROWS]
        if head and len(head[0]) > limits.HEAD_BYTES:
            raise McrlError(
                f"{file.name}, row 1: the row is longer than the limit of "
                f"{limits.HEAD_BYTES // 1024} kB for a header."
            )
        lines = [line.decode(errors="ignore") for line in head]
        self._separator, title = _find_layout(lines, expected, file)
        header, length = _row_at(lines, title, self._separator)
        names = unguard(pl.Series(names_in(header), dtype=pl.String)).to_list()
        self._file, self._skip = file, title + length
        body = lines[self._skip :]
        mark = _decimal_mark(body, self._separator)
        super().__init__(Origin(file.name, mark, guards_formulas=True), names, file.remarks)
        if title:
            self.remarks += [f"The header is on row {title + 1}, and what is above it was skipped."]
        self._top = _rows(body, self._separator)

    def _kind(self, column: str) -> Kind:
        return pl.String(), "text"

    def _sample(self, column: str) -> pl.Series:
        at = self._header.index(column)
        cells = [row[at].strip() for row in self._top if len(row) == len(self._header)]
        return pl.Series([cell for cell in cells if cell], dtype=pl.String)

    def _blocks(self, columns: Sequence[str]) -> Iterator[Block]:
        for lines in self._file.rows(skip=self._skip, quoted=True):
            with reading(self.name):
                frame, rows = self._read_regular(lines) or self._read_checked(lines)
            chosen = {name: frame.to_series(self._header.index(name)) for name in columns}
            yield Block(pl.DataFrame(chosen), rows, self.origin)

    def _parse(self, data: bytes) -> pl.DataFrame:
        """Every column, since Polars checks less when it may skip some."""
        # It looks at the first bytes for a compressor's signature, so a header of ours goes first.
        header = self._separator.join(map(str, range(len(self._header)))).encode() + b"\n"
        return pl.read_csv(header + data, separator=self._separator, infer_schema=False)

    def _read_regular(self, lines: Lines) -> tuple[pl.DataFrame, Ints | range] | None:
        """The cells and their rows' numbers, if each line is one full row or is empty."""
        if not _has_plain_quotes(lines.data, self._separator):
            return None
        try:
            frame = self._parse(lines.data)
        except pl.exceptions.PolarsError:
            return None
        if frame.height != len(lines.numbers):
            return None
        # Only a row whose last cell is blank can be short or empty. Blanks sort first.
        if (is_full := frame[:, -1] >= "!").all(ignore_nulls=False):
            return frame, lines.numbers
        empty = frame.select(pl.all_horizontal(pl.all().is_null())).to_series()
        if frame.width > 1 and (is_full | empty).all(ignore_nulls=False):
            return frame.filter(~empty), (~empty).arg_true().to_numpy() + np.int64(lines.numbers[0])
        blank = pl.all().str.strip_chars(" \t").fill_null("") == ""
        within = pl.all().str.count_matches(self._separator, literal=True).sum()
        has_empty, quoted = frame.select(
            empty=pl.all_horizontal(blank).any(), quoted=pl.sum_horizontal(within)
        ).row(0)
        are_full = count(lines.data, self._separator) - quoted == frame.height * (frame.width - 1)
        return (frame, lines.numbers) if are_full and not has_empty else None

    def _read_checked(self, lines: Lines) -> tuple[pl.DataFrame, Ints]:
        """The same, without empty rows or the spaces around quoted cells."""
        separator, width = f"\\x{ord(self._separator):02x}", len(self._header)
        text = pl.Series("text", [self._file.decode(lines.data, lines.numbers.start)])
        rows = text.str.extract_all(rf'(?:"[^"]*"|[^\r\n])*(?:{_LINE_END})')[0].to_frame("row")
        row, cell = pl.col("row"), rf'(?: *{_QUOTED} *|[^"{separator}]*)'
        # In a single column, "" is how a blank cell is told from an empty line.
        nothing = r"[ \t]*" if width == 1 else r'[ \t]*(?:"" *)?'
        checked = (
            rows.lazy()
            .with_columns(
                ends=row.str.count_matches(_LINE_END), row=row.str.strip_chars_end("\r\n")
            )
            .with_columns(line=(pl.col("ends").cum_sum() - pl.col("ends")).cast(pl.Int64))
            .filter(~row.str.contains(f"^{nothing}(?:{separator}{nothing})*$"))
            .select(
                tidy=row.str.replace_all(f" *({_QUOTED}) *", "${1}"),
                line=pl.col("line") + lines.numbers.start,
                sound=row.str.contains(f"^{cell}(?:{separator}{cell})*$"),
                width=row.str.replace_all(_QUOTED, "").str.count_matches(separator) + 1,
            )
            .collect()
        )
        faults = checked.filter(~pl.col("sound") | (pl.col("width") != width))
        if faults.height:
            raise self._fault(*faults.row(0))
        frame = self._parse(checked["tidy"].str.join("\n").cast(pl.Binary)[0])
        if frame.height != checked.height:
            place = self.origin.place(lines.numbers.start)
            raise McrlError(f"{place}: the rows from here are malformed.")
        return frame, checked["line"].to_numpy()

    def _fault(self, row: str, line: int, sound: bool, width: int) -> McrlError:
        if sound:
            cells = "1 cell" if width == 1 else f"{width} cells"
            problem = f"the row has {cells}, but the header has {len(self._header)}. "
            if width > len(self._header):
                problem += f"Put quotes around any cell that holds {self._separator!r}."
            else:
                problem += "Complete the row, or remove it."
        elif row.count('"') % 2 and re.search(f'(^|{re.escape(self._separator)}) *"[^"]*$', row):
            problem = "a quote is opened and never closed."
        else:
            problem = 'a quote stands inside a cell. Put that cell in quotes, and write " as "".'
        return McrlError(f"{self.origin.place(line)}: {problem}")


def _has_plain_quotes(data: bytes, separator: str) -> bool:
    """Whether every quote opens a cell, closes one, or is doubled. `data` ends with its line."""
    if separator == " ":
        return False
    if b'"' not in data:
        return True
    view = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(view == ord('"'))
    borders = np.isin(np.arange(256), list(f'{separator}"\r\n'.encode()))
    outside = np.concatenate([quotes[::2] - 1, quotes[1::2] + 1])
    return len(quotes) % 2 == 0 and bool(borders[view[outside]].all())


def _row_at(lines: Sequence[str], start: int, separator: str) -> tuple[list[str], int]:
    """The row that begins on a line, and how many lines it takes."""
    window = list(lines[start : start + _LINES_IN_A_ROW])
    if separator == " " and window:
        window[0] = window[0].removeprefix("# ")
    reader = csv.reader(window, delimiter=separator, skipinitialspace=True)
    try:
        return next(reader, []), reader.line_num
    except csv.Error:  # A cell is too long for it, and is surely no name.
        return [cell[:100] for cell in window[0].split(separator)], 1


def _rows(lines: Sequence[str], separator: str) -> list[list[str]]:
    """Each line is tried afresh, so that a lone quote in a title does not hide the header."""
    top = range(min(len(lines), limits.HEAD_ROWS))
    return [_row_at(lines, start, separator)[0] for start in top]


def _find_layout(lines: list[str], expected: Collection[str], file: TextFile) -> tuple[str, int]:
    """The separator and the header's line: those that give most expected names, or even rows."""
    separators = "\t,;|" if ".tsv" in file.path.name.lower() else ",;\t|"
    top, grids, layouts = "".join(lines[: limits.HEAD_ROWS]), [], []

    def consider(separator: str, fewest: int) -> None:
        rows = _rows(lines, separator)
        if (header := find_header(rows, expected)) and header.matches >= fewest:
            alike = sum(len(row) == len(rows[header.row]) for row in rows)
            merit = (header.matches, header.filled > 1, alike, header.filled)
            layouts.append((merit, separator, header))
            grids.append(rows)

    for separator in separators:
        if separator in top or separator == separators[0]:
            consider(separator, 0)
    # Spaces separate the words of any title, so they are the last resort.
    if not any(header.matches for _, _, header in layouts):
        consider(" ", 2)
    if not layouts:
        raise McrlError(f"{file.name} has no header in its first {limits.HEAD_ROWS} rows.")
    _, separator, header = max(layouts, key=lambda layout: layout[0])
    if header.row:
        body = _rows(lines[header.row + 1 :], separator)
        for rows in grids:  # A table above this one may have another separator.
            check_title(file.name, rows[: header.row], body, expected)
    return separator, header.row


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
