"""Numbering the distinct values of columns, in the order in which they first occur."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from mcrl.core.arrays import Array, Floats, Ids, Ints
from mcrl.core.jit import kernel
from mcrl.tables.chunks import extremes, views

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def number_rows(columns: Sequence[pl.Series]) -> tuple[Ids, Ids]:
    """Each row's code, and for each code the first row that has it."""
    codes, firsts = _number(integer_chunks(columns[0]))
    for column in columns[1:]:
        more, more_firsts = _number(integer_chunks(column))
        codes, firsts = _number([codes.astype(np.int64) * len(more_firsts) + more])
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


def integer_chunks(values: pl.Series) -> list[Ints]:
    """`as_integers` in consecutive stretches, which can save a copy."""
    return views(values) if values.dtype == pl.Int64 else [as_integers(values)]


def _number(chunks: list[Ints]) -> tuple[Ids, Ids]:
    low, high = extremes(chunks)
    rows = sum(map(len, chunks))
    bits = (2 * rows).bit_length()
    if high - low < 1 << bits:  # Each value can have a slot to itself.
        bits, factor, shift = (high - low).bit_length(), np.uint64(1), 0
    else:
        factor, shift = _GOLDEN, 64 - bits
    slots, known = np.zeros(1 << bits, np.uint32), np.empty(rows, np.uint64)
    codes, firsts = np.empty(rows, np.uint32), np.empty(rows, np.uint32)
    hashing = np.uint64(low % 2**64), factor, np.uint64(shift)
    start = count = 0
    for chunk in chunks:
        keys = chunk.view(np.uint64)
        keys.flags.writeable = False  # Polars' arrays may be read-only; one type compiles once.
        count = _fill_codes(keys, hashing, slots, known, codes[start:], firsts, start, count)
        start += len(keys)
    return codes, firsts[:count]


@kernel
def _fill_codes(
    keys: Array,
    hashing: tuple[np.uint64, np.uint64, np.uint64],
    slots: Ids,
    known: Array,
    codes: Ids,
    firsts: Ids,
    start: int,
    count: int,
) -> int:
    """A hash table with linear probing. A slot holds a code plus 1, or 0 if it is free.

    The keys begin at row `start`, and `count` keys are `known` already. Returns the new count.
    """
    low, factor, shift = hashing
    one, mask = np.uint64(1), np.uint64(len(slots) - 1)
    for row in range(len(keys)):
        slot = ((keys[row] - low) * factor) >> shift
        while shift and slots[slot] and known[slots[slot] - one] != keys[row]:
            slot = (slot + one) & mask
        if not slots[slot]:
            known[count], firsts[count] = keys[row], start + row
            count += 1
            slots[slot] = count
        codes[row] = slots[slot] - one
    return count
