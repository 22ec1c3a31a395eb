"""Two ways to show that no id occurs twice in a stream of them.

`add` takes the next batch, and `all_distinct` follows the last. False from either means that
it cannot be shown this way.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from mcrl.core.arrays import Ints
from mcrl.logs.hashing import Hashes, hash_ids
from mcrl.tables.scratch import Scratch, Span, fetch

_IDS_AT_ONCE = 8_000_000
_RANGES = 1024


class RisingIds:
    """Whole numbers that only rise, as in most logs, need not be remembered."""

    def __init__(self) -> None:
        self._last: int | None = None

    def add(self, ids: Sequence[pl.Series]) -> bool:
        if not (ids[0].dtype.is_integer() or ids[0].dtype == pl.String):
            return False
        whole = ids[0].cast(pl.Int64, strict=False)
        if whole.has_nulls():
            return False
        values = whole.to_numpy()
        if self._last is not None and values[0] <= self._last:
            return False
        self._last = int(values[-1])
        return bool((values[1:] > values[:-1]).all())

    def all_distinct(self) -> bool:
        return True


class HashedIds:
    """Looks for a repeated hash, among more of them than memory holds."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._batches: list[tuple[Span, Ints]] = []
        self._edges = np.arange(_RANGES, dtype=np.uint64) * np.uint64(2**64 // _RANGES)
        self._count = 0

    def add(self, ids: Sequence[pl.Series]) -> bool:
        hashes = np.sort(hash_ids(ids))
        if _repeats(hashes):
            return False
        offsets = np.append(np.searchsorted(hashes, self._edges), len(hashes)) * hashes.itemsize
        self._batches.append((self._scratch.keep(hashes.tobytes()), offsets))
        self._count += len(hashes)
        return True

    def all_distinct(self) -> bool:
        """Compare the batches, one range of hashes at a time."""
        rounds = min(self._count // _IDS_AT_ONCE + 1, _RANGES)
        for low, high in pairwise(_RANGES * turn // rounds for turn in range(rounds + 1)):
            data = b"".join(fetch(span, at[low], at[high]) for span, at in self._batches)
            if _repeats(np.sort(np.frombuffer(data, np.uint64))):
                return False
        return True


def _repeats(ordered: Hashes) -> bool:
    return bool((ordered[1:] == ordered[:-1]).any())
