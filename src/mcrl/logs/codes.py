"""Numbering the distinct values of columns, in the order in which they first occur."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from mcrl.core.arrays import Ids, Ints
from mcrl.core.jit import kernel


def number_rows(columns: Sequence[pl.Series]) -> tuple[Ids, Ids]:
    """Each row's code, and for each code the first row that has it."""
    codes, firsts = _number(columns[0])
    for column in columns[1:]:
        more, more_firsts = _number(column)
        codes, firsts = _number(pl.Series(codes.astype(np.int64) * len(more_firsts) + more))
    return codes, firsts


def _number(values: pl.Series) -> tuple[Ids, Ids]:
    keys, low, high = _as_close_integers(values)
    slots = np.zeros(high - low + 1, np.uint32)
    codes, firsts = np.empty(len(keys), np.uint32), np.empty(min(len(keys), len(slots)), np.uint32)
    start = count = 0
    for chunk in keys.get_chunks():  # Joining them would take a copy.
        array = chunk.to_numpy()
        array.flags.writeable = False  # Polars' arrays may be read-only; one type compiles once.
        count = _fill_codes(array, low, slots, codes[start:], firsts, start, count)
        start += len(array)
    return codes, firsts[:count]


def _as_close_integers(values: pl.Series) -> tuple[pl.Series, int, int]:
    """Integers that are equal just where the values are, with the least and the greatest."""
    if values.dtype == pl.String:
        values = values.cast(pl.Categorical(pl.Categories.random()))
    if isinstance(values.dtype, pl.Categorical):
        values = values.to_physical()
    if values.dtype.is_integer() or values.dtype == pl.Boolean:
        low, high = int(values.min()), int(values.max())  # type: ignore[arg-type]
        if high - low <= 8 * len(values) and max(-low, high) < 2**62:
            return values.cast(pl.Int64), low, high
    first_alike = pl.col("row").min().over("value").cast(pl.Int64)
    rows = values.to_frame("value").with_row_index("row").select(first_alike).to_series()
    return rows, 0, len(values) - 1


@kernel
def _fill_codes(
    keys: Ints, low: int, slots: Ids, codes: Ids, firsts: Ids, start: int, count: int
) -> int:
    """A key's slot holds its code plus 1, or 0 until it is met.

    The keys begin at row `start`, and `count` codes are in use. Returns the new count.
    """
    for row in range(len(keys)):
        slot = np.uint64(keys[row] - low)
        if not slots[slot]:
            firsts[count] = start + row
            count += 1
            slots[slot] = count
        codes[row] = slots[slot] - 1
    return count
