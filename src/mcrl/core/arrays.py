"""Names for the kinds of array that pass between folders."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
# Unsigned, which spares every look-up in a kernel the test for a negative index.
Ids = NDArray[np.uint32]
Array = NDArray[Any]


def sums_by_key(keys: Ints, rows: Floats) -> tuple[Ints, Floats]:
    """The distinct keys in order, and the sum of each one's rows."""
    distinct, places = np.unique(keys, return_inverse=True)
    return distinct, np.column_stack([np.bincount(places, each, len(distinct)) for each in rows.T])


def with_rows(array: Array, rows: int, fill: float = 0) -> Array:
    """The array with at least `rows` rows. It doubles, so that growing by degrees stays linear."""
    if rows <= len(array):
        return array
    grown = np.full((max(rows, 2 * len(array)), *array.shape[1:]), fill, array.dtype)
    grown[: len(array)] = array
    return grown
