"""Numbering the distinct values of columns, in the order in which they first occur."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from mcrl.core.arrays import Ids, Ints
from mcrl.core.jit import kernel


def number_rows(columns: Sequence[pl.Series]) -> tuple[Ids, Ids]:
    """Each row's code, and for each code the first row that has it."""
    codes, firsts = _number_column(columns[0])
    for column in columns[1:]:
        if not _follows(column, codes, firsts):  # A second hash mostly tells nothing new.
            codes, firsts = _number(codes.astype(np.int64) << 32 | _number_column(column)[0])
    return codes, firsts


def _number_column(values: pl.Series) -> tuple[Ids, Ids]:
    if values.dtype == pl.String:
        codes, firsts = _number(values.hash().to_numpy().view(np.int64))
        if _follows(values, codes, firsts):
            return codes, firsts
    if isinstance(values.dtype, pl.Categorical):
        values = values.to_physical()
    elif values.dtype not in (pl.Int64, pl.UInt64):
        first_alike = pl.col("row").first().over("value")
        values = values.to_frame("value").with_row_index("row").select(first_alike).to_series()
    return _number(values.to_numpy().astype(np.int64, copy=False))


def _follows(values: pl.Series, codes: Ids, firsts: Ids) -> bool:
    """Whether rows of one code have one value."""
    return values[firsts][codes].eq_missing(values).all()


def _number(keys: Ints) -> tuple[Ids, Ids]:
    keys.flags.writeable = False  # Polars' arrays may be read-only; one type compiles once.
    codes, firsts = np.empty(len(keys), np.uint32), np.empty(len(keys), np.uint32)
    for bits in (16, len(keys).bit_length() + 1):  # A small table stays in the cache.
        if (count := _fill_codes(keys, bits, np.zeros(1 << bits, np.uint32), codes, firsts)) >= 0:
            break
    return codes, firsts[:count]


@kernel
def _fill_codes(keys: Ints, bits: int, slots: Ids, codes: Ids, firsts: Ids) -> int:
    """`slots` is a hash table of each key's code plus 1.

    Returns the number of codes, or -1 if they would fill more than half of the table.
    """
    count = 0
    for row in range(len(keys)):
        key = keys[row]
        slot = np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - bits)
        while slots[slot] and keys[firsts[slots[slot] - np.uint32(1)]] != key:
            slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
        if not slots[slot]:
            if 2 * count == len(slots):
                return -1
            firsts[count] = row
            count += 1
            slots[slot] = count
        codes[row] = slots[slot] - np.uint32(1)
    return count
