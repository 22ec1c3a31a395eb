"""Excel workbooks, whose cells are read as the text that a CSV export would hold."""

import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from mcrl.core.errors import McrlError
from mcrl.core.labels import show, show_some
from mcrl.logs import limits
from mcrl.logs.cells import SPACES, Origin, reading
from mcrl.logs.frames import MemorySheet
from mcrl.logs.header import Expected, Header, Rows, check_title, find_header, find_table, shape
from mcrl.logs.sheet import EmptyFile, plain_name

_FILLED_CELL = re.compile(rb"""r=["']([A-Za-z]{1,9})([0-9]{1,12})["'][^<>/]*+>""")
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)
_NO_DATE = r"^1899-12-3[01] "  # What is given before a time of day.


def open_workbook(
    path: Path, name: str, expected: Expected, titles: Sequence[str] | None
) -> list[MemorySheet]:
    """The sheets with these titles, or else the only one that holds such a table."""
    try:
        import fastexcel
    except ImportError as error:
        raise McrlError(
            f"Reading {name} needs the Excel extra: pip install '.[excel]' in mcrl's folder. "
            "Or save the sheet as CSV."
        ) from error
    with reading(name, fastexcel.FastExcelError, *_ZIP_ERRORS):
        _check_size(path, name)
        try:
            book = fastexcel.read_excel(path)
            every = book.sheet_names
            if absent := [title for title in titles or () if title not in every]:
                raise McrlError(
                    f"{name} has no sheet {show(absent[0])}. Its sheets are {show_some(every, 30)}."
                )
            texts = {title: _load(book, title, "string") for title in titles or every}
            titles = titles or [_choose_sheet(texts, name, expected)]
            grids = {t: _restore_digits(texts[t], _load(book, t, "float")) for t in titles}
        except BaseException as error:
            # Each library written in Rust has its own class of panic, and this one hides it.
            if type(error).__name__ != "PanicException":
                raise
            raise McrlError(f"Cannot read {name}: the workbook is damaged.") from error
    others = [title for title in every if title not in titles]
    remarks = [f"These sheets were not read: {show_some(others)}."] if others else []
    return [
        _as_sheet(f"{name}, sheet {title!r}" if every[1:] else name, grid, expected, [*remarks])
        for title, grid in grids.items()
    ]


def _as_sheet(name: str, grid: pl.DataFrame, expected: Expected, remarks: list[str]) -> MemorySheet:
    top = _top(grid)
    header = find_header(top, expected.names)
    if header is None:
        raise McrlError(f"{name} has no header in its first {limits.HEAD_ROWS} rows.")
    check_title(name, top[: header.row], top[header.row + 1 :], expected.names)
    body = grid.slice(header.row + 1)
    filled = body.select(pl.any_horizontal(pl.all().str.strip_chars(SPACES) != "")).to_series()
    sheet = MemorySheet(
        Origin(name, blank="blank, or shows an error"),
        [cell.strip() for cell in top[header.row]],
        remarks,
        lambda at: (body.to_series(at).filter(filled).str.replace(_NO_DATE, ""), "text"),
    )
    sheet.row_numbers = filled.arg_true().to_numpy().astype(np.int64) + header.row + 2
    return sheet


def _check_size(path: Path, name: str) -> None:
    """A sheet is loaded as a full grid, so one stray cell far away could fill the memory."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > limits.EXCEL_BYTES:
            raise McrlError(
                f"{name} unpacks to more than the limit of "
                f"{limits.EXCEL_BYTES // limits.MEGABYTE} MB. Save the sheet as CSV."
            )
        for member in archive.infolist():
            with archive.open(member) as file:
                letters, height = _last_cell(file)
            width = sum((letter - 64) * 26**place for place, letter in enumerate(letters[::-1]))
            if width > limits.COLUMNS or width * height > limits.EXCEL_CELLS:
                raise McrlError(
                    f"{name} has a sheet that reaches to cell {letters.decode()}{height}, "
                    f"and the limits are {limits.COLUMNS:,} columns and {limits.EXCEL_CELLS:,} "
                    "cells. Clear any stray cell, or save the sheet as CSV."
                )


def _last_cell(sheet: IO[bytes]) -> tuple[bytes, int]:
    """The last column and row that hold a value. The size that a sheet declares can be wrong."""
    columns, height, tail = {b""}, 0, b""
    while data := sheet.read(limits.BLOCK_BYTES):
        for letters, row in _FILLED_CELL.findall(tail + data):
            columns.add(letters.upper())
            height = max(height, int(row))
        tail = data[-200:]
    return max(columns, key=lambda letters: (len(letters), letters)), height


def _load(book: Any, title: str, kind: str) -> pl.DataFrame:
    sheet = book.load_sheet(title, header_row=None, skip_rows=0, dtypes=kind)
    return pl.DataFrame(sheet) if sheet.width else pl.DataFrame()


def _top(grid: pl.DataFrame) -> Rows:
    return grid.head(limits.HEAD_ROWS).fill_null("").rows()


def _choose_sheet(grids: dict[str, pl.DataFrame], name: str, expected: Expected) -> str:
    tops = {title: _top(grid) for title, grid in grids.items()}
    headers: dict[str, Header] = {
        title: header for title, top in tops.items() if (header := find_header(top, expected.names))
    }
    if not headers:
        kind = McrlError if any(grid.height for grid in grids.values()) else EmptyFile
        raise kind(f"{name} has no header in the first {limits.HEAD_ROWS} rows of a sheet.")
    best = max(headers, key=lambda title: headers[title].matches)
    body = {shape(row) for row in tops[best][headers[best].row + 1 :]}

    def holds_rows(title: str) -> bool:
        """Whether it has a table of the same kind, or carries on the best one with no header."""
        top, header = tops[title], headers[title]
        if header.matches == headers[best].matches:
            return True
        if set(map(plain_name, top[header.row])) & set(map(plain_name, expected.telling)):
            return find_table(top, expected.names) is not None
        first = next(filter(None, map(shape, top)))
        return "9" in first and first in body

    if len(rivals := list(filter(holds_rows, headers))) > 1:
        raise McrlError(
            f"{name} has such a table on several sheets: {show_some(rivals)}. For a log, name each "
            "one that you mean with --sheet NAME. Otherwise save it as a file of its own."
        )
    return best


def _restore_digits(text: pl.DataFrame, numbers: pl.DataFrame) -> pl.DataFrame:
    """fastexcel rounds a number that it gives as text, so those cells take its full value."""
    return pl.DataFrame(
        exact.cast(pl.String).zip_with(
            (cells.cast(pl.Float64, strict=False) != exact).fill_null(False), cells
        )
        for cells, exact in zip(text, numbers, strict=True)
    )
