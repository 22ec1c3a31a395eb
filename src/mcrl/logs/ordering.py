"""Putting a part's rows in order of episode and step, sorting only where they are not."""

import numpy as np
import polars as pl

from mcrl.core.arrays import Array, Flags, Ids, Ints
from mcrl.logs.splitting import HASHES


def group_rows(ids: pl.DataFrame) -> tuple[Ids, Ints | None]:
    """Where each episode starts, and the rows by episode, or None if they already are.

    Each episode's rows keep their order. Episodes come in that of their first rows or, once they
    were dealt, of their hashes.
    """
    row_bits = np.uint64(ids.height.bit_length())
    if ids.columns == HASHES:
        one, other = (hashes.to_numpy() for hashes in ids)
        begins, order = _sort_by(one >> row_bits, row_bits)
        # The top bits of one hash tell nearly any part's episodes apart, as the other shows.
        if not ((np.diff(other[order]) != 0) & ~begins[1:]).any():
            return starts_of(begins), order
    first_row = pl.col("row").first().over(ids.columns).cast(pl.UInt64)
    firsts = ids.with_row_index("row").select(first_row).to_series()
    if firsts.is_sorted():
        return starts_of(firsts.to_numpy() == np.arange(ids.height)), None
    begins, order = _sort_by(firsts.to_numpy(), row_bits)
    return starts_of(begins), order


def _sort_by(keys: Array, row_bits: np.uint64) -> tuple[Flags, Ints]:
    """With each row's number packed below its key, a plain sort does the work of a stable one."""
    packed = keys << row_bits
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    keys = packed >> row_bits
    packed ^= keys << row_bits
    return np.append(True, keys[1:] != keys[:-1]), packed.view(np.int64)


def starts_of(beginnings: Flags) -> Ids:
    return np.flatnonzero(np.append(beginnings, True)).astype(np.uint32)


def unordered(steps: Array, starts: Ids) -> Flags:
    """For each row but the first, whether its step is not after the one before in its episode."""
    flags: Flags = steps[1:] <= steps[:-1]
    flags[starts[1:-1] - 1] = False
    return flags


def sort_steps(steps: Array, starts: Ids) -> Ints:
    """The order that makes each episode's steps rise."""
    episodes = np.repeat(np.arange(len(starts) - 1, dtype=np.uint32), np.diff(starts))
    rows = pl.DataFrame({"episode": episodes, "step": steps})
    return rows.select(pl.arg_sort_by("episode", "step")).to_series().cast(pl.Int64).to_numpy()
