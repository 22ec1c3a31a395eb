"""Hashes of episode ids.

They decide which part an episode falls in, so unlike Polars' own they must be the same on
every machine and in every version: a saved run resumes at a part's number.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mcrl.core.arrays import Array
from mcrl.core.jit import kernel
from mcrl.logs.codes import as_integers, has_own_integers

Hashes = NDArray[np.uint64]


def hash_ids(keys: Sequence[pl.Series]) -> Hashes:
    hashes = np.zeros(len(keys[0]), np.uint64)
    for key in keys:
        hashes += as_integers(key).view(np.uint64) if has_own_integers(key) else _hash_text(key)
        # SplitMix64's finaliser, which spreads consecutive ids evenly.
        hashes ^= hashes >> np.uint64(30)
        hashes *= np.uint64(0xBF58476D1CE4E5B9)
        hashes ^= hashes >> np.uint64(27)
        hashes *= np.uint64(0x94D049BB133111EB)
        hashes ^= hashes >> np.uint64(31)
    return hashes


def _hash_text(key: pl.Series) -> Hashes:
    text = key.bin.encode("hex") if key.dtype == pl.Binary else key.cast(pl.String)
    data = np.frombuffer(text.str.join("").cast(pl.Binary)[0], np.uint8)
    hashes = np.empty(len(text), np.uint64)
    _fnv1a(data, text.str.len_bytes().to_numpy(writable=True), hashes)
    return hashes


@kernel
def _fnv1a(data: Array, lengths: Array, hashes: Hashes) -> None:
    at = 0
    for row in range(len(lengths)):
        value = np.uint64(0xCBF29CE484222325)
        for _ in range(lengths[row]):
            value = (value ^ np.uint64(data[at])) * np.uint64(0x100000001B3)
            at += 1
        hashes[row] = value
