"""Numbering the distinct values of columns, in the order in which they first occur."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from mcrl.core.arrays import Ids, Ints
from mcrl.core.jit import inline, kernel

_FEW_TEXTS = 1000  # the chance that two of so many have one hash is below 1e-13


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
        if len(firsts) <= _FEW_TEXTS or _follows(values, codes, firsts):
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
    bits, done, count = 14, 0, 0
    while done < len(keys):  # A table that is no larger than it must be stays in the cache.
        slots, known = np.zeros(1 << bits, np.uint32), np.empty(1 << bits - 2, np.int64)
        known[:count] = keys[firsts[:count]]
        done, count = _fill_codes(keys, done, count, bits, slots, known, codes, firsts)
        bits += 2
    return codes, firsts[:count]


@inline
def _slot_of(key: int, bits: int, slots: Ids, known: Ints) -> np.uint64:
    slot = np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - bits)
    while slots[slot] and known[slots[slot] - np.uint32(1)] != key:
        slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
    return slot


@kernel
def _fill_codes(
    keys: Ints, done: int, count: int, bits: int, slots: Ids, known: Ints, codes: Ids, firsts: Ids
) -> tuple[int, int]:
    """Go on from so many rows and codes, until `known`, which holds each code's key, is full.

    `slots` is a hash table of codes plus 1. Returns how many rows and codes there then are.
    """
    for code in range(count):
        slots[_slot_of(known[code], bits, slots, known)] = code + 1
    for row in range(np.uint64(done), np.uint64(len(keys))):
        slot = _slot_of(keys[row], bits, slots, known)
        if not slots[slot]:
            if count == len(known):
                return np.int64(row), count  # type: ignore[return-value]
            known[count], firsts[count] = keys[row], row
            count += 1
            slots[slot] = count
        codes[row] = slots[slot] - np.uint32(1)
    return len(keys), count
