"""Excel workbooks, whose cells are read as the text that a CSV export would hold."""

import re
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from mcrl.core.arrays import Ints
from mcrl.core.errors import McrlError
from mcrl.core.labels import show_some
from mcrl.tables import limits
from mcrl.tables.cells import SPACES, Origin, reading
from mcrl.tables.frames import Column, MemorySheet
from mcrl.tables.header import Header, find_header

_FILLED_CELL = re.compile(rb"""r=["']([A-Za-z]{1,9})([0-9]{1,12})["'][^<>/]*+>""")
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


class ExcelSheet(MemorySheet):
    """The one worksheet whose header has the most expected names."""

    def __init__(self, path: Path, name: str, expected: Collection[str]) -> None:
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
                title, header, text = _choose_sheet(book, name, expected)
                grid = _restore_digits(text, _load(book, title, "float"))
            except BaseException as error:
                # Each library written in Rust has its own class of panic, and this one hides it.
                if type(error).__name__ != "PanicException":
                    raise
                raise McrlError(f"Cannot read {name}: the workbook is damaged.") from error
        if len(book.sheet_names) > 1:
            name = f"{name}, sheet {title!r}"
        super().__init__(name, [(cell or "").strip() for cell in grid.row(header.row)])
        body = grid.slice(header.row + 1)
        filled = body.select(pl.any_horizontal(pl.all().str.strip_chars(SPACES) != "")).to_series()
        self._body = body.filter(filled)
        self._rows = filled.arg_true().to_numpy().astype(np.int64) + header.row + 2

    def convert(self, positions: list[int]) -> list[Column]:
        return [(self._body.to_series(position), "text") for position in positions]

    def numbering(self, height: int) -> tuple[Ints, Origin]:
        return self._rows, Origin(self.name, blank="blank, or shows an error")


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


def _choose_sheet(
    book: Any, name: str, expected: Collection[str]
) -> tuple[str, Header, pl.DataFrame]:
    sheets = []
    for title in book.sheet_names:
        text = _load(book, title, "string")
        if header := find_header(text.head(limits.HEAD_ROWS).fill_null("").rows(), expected):
            sheets.append((title, header, text))
    if not sheets:
        raise McrlError(f"{name} has no header in the first {limits.HEAD_ROWS} rows of a sheet.")
    most = max(header.matches for _, header, _ in sheets)
    best = [sheet for sheet in sheets if sheet[1].matches == most]
    if most and len(best) > 1:
        raise McrlError(
            f"{name} has such a table on several sheets: {show_some([s[0] for s in best])}. "
            "Save each one that you mean as a file of its own."
        )
    return best[0]


def _restore_digits(text: pl.DataFrame, numbers: pl.DataFrame) -> pl.DataFrame:
    """fastexcel rounds a number that it gives as text, so those cells take its full value."""
    return pl.DataFrame(
        exact.cast(pl.String).zip_with(
            (cells.cast(pl.Float64, strict=False) != exact).fill_null(False), cells
        )
        for cells, exact in zip(text, numbers, strict=True)
    )
