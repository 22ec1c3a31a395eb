"""Putting a part's rows in order of episode and step, sorting only where they are not."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from mcrl.core.arrays import Array, Flags, Ids
from mcrl.core.jit import kernel
from mcrl.logs.codes import has_own_integers, integer_chunks, number_rows
from mcrl.tables.chunks import views


def find_changes(keys: Sequence[pl.Series]) -> Flags:
    """Whether each row's episode differs from that of the row before. The first row's does."""
    changes = np.zeros(len(keys[0]), np.bool_)
    changes[0] = True
    for key in keys:
        if has_own_integers(key):
            changes[1:] |= _against_previous(np.not_equal, integer_chunks(key))
        else:
            key = key.rechunk()
            changes[1:] |= (key[1:] != key[:-1]).to_numpy()
    return changes


def order_rows(
    changes: Flags, keys: Sequence[pl.Series], steps: pl.Series | None
) -> tuple[Ids, Ids | None]:
    """Where each episode starts, and the rows in order, or None if they already are.

    Without `keys`, each change begins a new episode. Episodes come in the order of their first
    rows.
    """
    starts = np.flatnonzero(np.append(changes, True)).astype(np.uint32)
    if keys:
        run_codes, firsts = number_rows([key.gather(starts[:-1]) for key in keys])
    else:
        run_codes = firsts = np.arange(len(starts) - 1, dtype=np.uint32)
    if len(firsts) == len(run_codes) and (steps is None or _rise(steps, changes)):
        return starts, None

    codes = np.repeat(run_codes, np.diff(starts))
    starts = np.zeros(len(firsts) + 1, np.uint32)
    starts[1:] = np.cumsum(np.bincount(codes))
    order = np.empty(len(codes), np.uint32)
    _deal(np.arange(len(codes)), codes, starts.copy(), order)
    if steps is not None and first_unordered((values := steps.to_numpy())[order], starts):
        _deal(_argsort(values), codes, starts.copy(), order)
    return starts, order


def first_unordered(steps: Array, starts: Ids) -> int | None:
    """The first row whose step is not after that of the row before it in its episode."""
    unordered = steps[1:] <= steps[:-1]
    unordered[starts[1:-1] - 1] = False
    return int(unordered.argmax()) + 1 if unordered.any() else None


def _rise(steps: pl.Series, changes: Flags) -> bool:
    """Whether the steps rise from each change to the next."""
    return bool((_against_previous(np.greater, views(steps)) | changes[1:]).all())


def _against_previous(compare: np.ufunc, chunks: list[Array]) -> Flags:
    """Each value but the first, compared with the one before it."""
    results = [compare(chunks[0][1:], chunks[0][:-1])]
    for before, chunk in pairwise(chunks):
        results += [compare(chunk[:1], before[-1:]), compare(chunk[1:], chunk[:-1])]
    return np.concatenate(results)


def _argsort(steps: Array) -> Array:
    if steps.dtype.kind in "iu" and int(steps.max()) - int(steps.min()) < 1 << 16:
        # NumPy sorts 16-bit integers by radix, in linear time.
        return np.argsort(steps.astype(np.uint16) - steps.min().astype(np.uint16), kind="stable")
    return np.argsort(steps)


@kernel
def _deal(rows: Array, codes: Ids, free: Ids, order: Ids) -> None:
    """Deal rows out to their episodes, keeping their order: the last pass of a counting sort."""
    for row in rows:
        order[free[codes[row]]] = row
        free[codes[row]] += 1
