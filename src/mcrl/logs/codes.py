"""Numbering the distinct values of columns, in the order in which they first occur."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from mcrl.core.arrays import Floats, Ids, Ints
from mcrl.core.jit import kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def number_rows(columns: Sequence[pl.Series]) -> tuple[Ids, Ids]:
    """Each row's code, and for each code the first row that has it."""
    codes, firsts = _number(as_integers(columns[0]))
    for column in columns[1:]:
        more, more_firsts = _number(as_integers(column))
        codes, firsts = _number(codes.astype(np.int64) * len(more_firsts) + more)
    return codes, firsts


def has_own_integers(values: pl.Series) -> bool:
    """Whether `as_integers` gives a value the same integer in every series of its type."""
    kind = values.dtype
    if kind.is_integer():
        return kind not in (pl.Int128, pl.UInt128)
    return kind.is_float() or kind.is_temporal() or kind == pl.Boolean


def as_integers(values: pl.Series) -> Ints:
    """Integers that are equal just where the values are."""
    if values.dtype.is_float():
        floats: Floats = values.cast(pl.Float64).to_numpy() + 0.0  # Adding 0 merges ±0.
        return floats.view(np.int64)
    if values.dtype == pl.String:
        values = values.cast(pl.Categorical(pl.Categories.random()))
    elif not has_own_integers(values):
        first_alike = pl.col("row").min().over("value")
        values = values.to_frame("value").with_row_index("row").select(first_alike).to_series()
    return values.to_physical().to_numpy().astype(np.int64, copy=False)


def _number(values: Ints) -> tuple[Ids, Ids]:
    low, high = int(values.min()), int(values.max())
    bits = (2 * len(values)).bit_length()
    if high - low < 1 << bits:  # Each value can have a slot to itself.
        bits, factor, shift = (high - low).bit_length(), np.uint64(1), 0
    else:
        factor, shift = _GOLDEN, 64 - bits
    keys = values.view(np.uint64)
    keys.flags.writeable = False  # Polars' arrays may be read-only; one type compiles once.
    slots = np.zeros(1 << bits, np.uint32)
    codes, firsts = np.empty(len(values), np.uint32), np.empty(len(values), np.uint32)
    count = _fill_codes(
        keys, np.uint64(low % 2**64), factor, np.uint64(shift), slots, codes, firsts
    )
    return codes, firsts[:count]


@kernel
def _fill_codes(
    keys: np.ndarray,
    low: np.uint64,
    factor: np.uint64,
    shift: np.uint64,
    slots: Ids,
    codes: Ids,
    firsts: Ids,
) -> int:
    """A hash table with linear probing. A slot holds a code plus 1, or 0 if it is free."""
    count = 0
    one, mask = np.uint64(1), np.uint64(len(slots) - 1)
    for row in range(len(keys)):
        slot = ((keys[row] - low) * factor) >> shift
        while shift and slots[slot] and keys[firsts[slots[slot] - one]] != keys[row]:
            slot = (slot + one) & mask
        if not slots[slot]:
            firsts[count] = row
            count += 1
            slots[slot] = count
        codes[row] = slots[slot] - one
    return count
