"""Checking the shape of delimited rows, which Polars does not do.

It pads a short row with nulls, turns an empty line into a row, and names no row when it fails.
"""

import numpy as np
from numpy.typing import NDArray

from mcrl.core.arrays import Ints
from mcrl.core.errors import McrlError
from mcrl.core.jit import kernel
from mcrl.tables import limits
from mcrl.tables.cells import Origin
from mcrl.tables.text import LARGE_IS_UTF8, TOO_LONG

Bytes = NDArray[np.uint8]

_NUL, _TAB, _LF, _CR, _SPACE, _QUOTE = b'\0\t\n\r "'
_FINE, _RAGGED, _STRAY_QUOTE, _OPEN_QUOTE, _LONG, _BINARY = range(6)
_PROBLEMS = {
    _STRAY_QUOTE: 'a quote stands inside a cell. Put that cell in quotes, and write " as "".',
    _OPEN_QUOTE: "a quote is opened and never closed.",
    _LONG: TOO_LONG,
    _BINARY: f"the row is not text. {LARGE_IS_UTF8}",
}


def tidy_rows(
    chunk: bytes, first_line: int, origin: Origin, separator: str, width: int, most: int
) -> tuple[bytes, Ints]:
    """The first `most` rows of a chunk that are not empty, and the line on which each begins."""
    data = np.frombuffer(chunk + b"\n", np.uint8)
    tidy = np.empty(len(data), np.uint8)
    lines = np.empty(most, np.int64)
    problem, line, cells, rows, size = _copy_rows(
        data, ord(separator), width, limits.LINE_BYTES, tidy, lines
    )
    if problem == _RAGGED:
        mend = (
            f"Put quotes around any cell that holds {separator!r}."
            if cells > width
            else "Complete the row, or remove it."
        )
        raise McrlError(
            f"{origin.place(first_line + line)}: the row has {cells} "
            f"{'cell' if cells == 1 else 'cells'}, but the header has {width}. {mend}"
        )
    if problem != _FINE:
        raise McrlError(f"{origin.place(first_line + line)}: {_PROBLEMS[problem]}")
    return tidy[:size].tobytes(), lines[:rows] + first_line


@kernel
def _copy_rows(
    data: Bytes, separator: int, width: int, longest: int, tidy: Bytes, lines: Ints
) -> tuple[int, int, int, int, int]:
    """Copy rows, ending each with LF and leaving out the spaces around quoted cells.

    `data` ends with LF. Returns the problem, its line, that row's cells, and the rows and
    bytes copied.
    """
    rows = size = line = row_line = row_start = 0
    cells = 1
    inside = closed = filled = False
    for at in range(len(data)):
        byte = data[at]
        if ((byte > _QUOTE) | (byte == separator)) & (not (inside | closed)):
            # Nearly every byte comes here. A branch at each separator would be mispredicted.
            cells += byte == separator
            filled |= byte != separator
        elif byte == _NUL:
            return _BINARY, row_line, cells, rows, size
        elif inside:
            inside, closed = byte != _QUOTE, byte == _QUOTE
            # In a single column, "" is how a blank cell is told from an empty line.
            filled = filled or inside or width == 1
            line += byte == _LF or (byte == _CR and data[at + 1] != _LF)
        elif byte == separator:
            cells, closed = cells + 1, False
        elif byte == _CR and data[at + 1] == _LF:
            continue
        elif byte == _LF or byte == _CR:  # noqa: SIM109 (a tuple is slower when compiled)
            if size - row_start > longest:
                return _LONG, row_line, cells, rows, size
            if filled:
                if cells != width:
                    return _RAGGED, row_line, cells, rows, size
                tidy[size] = _LF
                lines[rows] = row_line
                rows, row_start = rows + 1, size + 1
                if rows == len(lines):
                    return _FINE, line, cells, rows, row_start
            size = row_start
            line = row_line = line + 1
            cells, closed, filled = 1, False, False
            continue
        elif byte == _QUOTE:
            if closed and data[at - 1] == _QUOTE:
                filled = True
            else:
                while size > row_start and tidy[size - 1] == _SPACE:
                    size -= 1
                if closed or (size > row_start and tidy[size - 1] != separator):
                    return _STRAY_QUOTE, row_line, cells, rows, size
            inside, closed = True, False
        elif closed:
            if byte == _SPACE:
                continue
            return _STRAY_QUOTE, row_line, cells, rows, size
        elif byte != _SPACE and byte != _TAB:
            filled = True
        tidy[np.uint64(size)] = byte
        size += 1
    return (_OPEN_QUOTE if inside else _FINE), row_line, cells, rows, size
