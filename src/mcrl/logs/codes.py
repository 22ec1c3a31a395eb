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
    chunks, low, high = _as_close_integers(values)
    slots = np.zeros(high - low + 1, np.uint32)
    codes = np.empty(len(values), np.uint32)
    firsts = np.empty(min(len(values), len(slots)), np.uint32)
    start = count = 0
    for keys in chunks:
        keys.flags.writeable = False  # Polars' arrays may be read-only; one type compiles once.
        count = _fill_codes(keys, low, slots, codes[start:], firsts, start, count)
        start += len(keys)
    return codes, firsts[:count]


def _as_close_integers(values: pl.Series) -> tuple[list[Ints], int, int]:
    """Integers that are equal just where the values are, with the least and the greatest.

    They stay in Polars' chunks, since joining those would take a copy.
    """
    if values.dtype == pl.String:
        values = values.cast(pl.Categorical(pl.Categories.random()))
    if isinstance(values.dtype, pl.Categorical):
        values = values.to_physical()
    if values.dtype.is_integer() and not (whole := values.cast(pl.Int64, strict=False)).has_nulls():
        chunks = [chunk.to_numpy() for chunk in whole.get_chunks() if len(chunk)]
        low, high = int(min(map(np.min, chunks))), int(max(map(np.max, chunks)))
        if high - low <= 8 * len(values):
            return chunks, low, high
    first_alike = pl.col("row").first().over("value").cast(pl.Int64)
    rows = values.to_frame("value").with_row_index("row").select(first_alike).to_series()
    return [rows.to_numpy()], 0, len(values) - 1


@kernel
def _fill_codes(
    keys: Ints, low: int, slots: Ids, codes: Ids, firsts: Ids, start: int, count: int
) -> int:
    """A key's slot holds its code plus 1, or 0 until it is met.

    The keys begin at row `start`, and `count` codes are in use. Returns the new count.
    """
    for row in range(len(keys)):
        slot = np.uint64(keys[row] - low)
        held = slots[slot]
        if not held:
            firsts[count] = start + row
            count += 1
            held = slots[slot] = np.uint32(count)
        codes[row] = held - np.uint32(1)
    return count
