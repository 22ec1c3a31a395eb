"""Reading numbers straight from delimited rows that need no tidying, as programs write them.

One pass checks the rows' shape and converts the numbers, which is several times quicker than
making text of each cell. It refuses nothing: whatever it is unsure of is left to be read as text.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mcrl.core.arrays import Array, Floats, Ints
from mcrl.core.jit import inline, kernel
from mcrl.tables import limits
from mcrl.tables.cells import NumberKind
from mcrl.tables.records import Bytes

_LF, _CR, _QUOTE, _MINUS, _POINT, _ZERO = b'\n\r"-.0'
_TEXT, _WHOLE, _DECIMAL = range(3)
_MOST_DIGITS = 18  # As for labels, and within 64 bits.
# These powers and the integers up to 2**53 are exact as floats, so a quotient is rounded correctly.
_POWERS = np.array([float(10**power) for power in range(_MOST_DIGITS + 1)])
_EXACT = 2**53
_ONE = np.uint64(1)


class BareRows(NamedTuple):
    rows: int
    size: int  # In bytes.
    numbers: dict[int, Array]


def read_bare_rows(
    data: bytes, separator: str, width: int, most: int, wanted: Mapping[int, NumberKind]
) -> BareRows | None:
    """The first `most` rows, with those wanted columns that hold only their kind of number.

    None unless the data is ASCII without quotes, and each line is a row of `width` cells.
    """
    if not data.isascii() or b'"' in data or b"\0" in data:
        return None
    kinds, slots = np.full(width, _TEXT, np.uint8), np.zeros(width, np.uint64)
    for slot, (position, kind) in enumerate(wanted.items()):
        kinds[position], slots[position] = _WHOLE if kind is int else _DECIMAL, slot
    most = min(most, len(data) // width + 1)
    wholes = np.empty((len(wanted), most), np.int64)
    decimals = wholes.view(np.float64)
    view = np.frombuffer(data if data.endswith(b"\n") else data + b"\n", np.uint8)
    rows, size = _read_rows(view, ord(separator), limits.LINE_BYTES, kinds, slots, wholes, decimals)
    if rows < 0:
        return None
    numbers = {
        position: (wholes if kinds[position] == _WHOLE else decimals)[slot, :rows]
        for slot, position in enumerate(wanted)
        if kinds[position] != _TEXT
    }
    return BareRows(rows, size, numbers)


@inline
def _add_digits(data: Bytes, at: np.uint64, value: np.int64) -> tuple[np.uint64, np.int64]:
    while np.uint8(data[at] - _ZERO) < 10:
        value = value * 10 + np.int64(data[at]) - _ZERO
        at += _ONE
    return at, value


@inline
def _count_cells(data: Bytes, at: np.uint64, separator: int) -> tuple[np.uint64, int]:
    """Pass the rest of a row with no branch at each cell. A lone CR makes the count 0."""
    cells = 1
    while data[at] != _LF and data[at] != _CR:
        cells += data[at] == separator
        at += _ONE
    at += np.uint64(data[at] == _CR)
    return at + _ONE, cells if data[at] == _LF else 0


@kernel
def _read_rows(
    data: Bytes,
    separator: int,
    longest: int,
    kinds: Bytes,
    slots: Array,
    wholes: Ints,
    decimals: Floats,
) -> tuple[int, Any]:
    """Fill each column's slot, or mark it as text. Returns the rows and bytes read, or -1s.

    `data` ends with LF. Positions are unsigned, which spares a test for negative indices.
    """
    at, row = np.uint64(0), 0
    width = used = len(kinds)
    while used and kinds[used - 1] == _TEXT:
        used -= 1
    while at < len(data) and row < wholes.shape[1]:
        row_start = at
        if data[at] <= _QUOTE or data[at] == separator:  # The row may be empty.
            return -1, -1
        for column in range(used):
            kind, end = kinds[column], separator if column < width - 1 else _LF
            if kind != _TEXT:
                negative = data[at] == _MINUS
                first = at + np.uint64(negative)
                at, value = _add_digits(data, first, np.int64(0))
                digits = np.int64(at - first)
                if kind == _WHOLE:
                    # 007 and -0 are other labels than 7 and 0.
                    sound = (data[first] != _ZERO) | ((digits == 1) & (not negative))
                    wholes[slots[column], row] = -value if negative else value
                else:
                    places = np.int64(0)
                    if data[at] == _POINT:
                        at, value = _add_digits(data, at + _ONE, value)
                        places = np.int64(at - first) - digits - 1
                    sound = (value <= _EXACT) & (digits + places <= _MOST_DIGITS)
                    size = value / _POWERS[min(places, np.int64(_MOST_DIGITS))]
                    decimals[slots[column], row] = -size if negative else size
                sound &= (digits > 0) & (digits <= _MOST_DIGITS)
                if not (sound and (data[at] == end or data[at] == _CR)):
                    kinds[column] = _TEXT
            while data[at] != end:
                byte = data[at]
                if byte == separator or byte == _LF:  # noqa: SIM109 (a tuple is slower)
                    return -1, -1
                at += _ONE
                if byte == _CR and data[at] != _LF:
                    return -1, -1
            at += _ONE
        if used < width:
            at, cells = _count_cells(data, at, separator)
            if cells != width - used:
                return -1, -1
        if at - row_start > longest:
            return -1, -1
        row += 1
    return row, np.int64(at)
