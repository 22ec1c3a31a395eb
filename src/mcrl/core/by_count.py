"""A user's function of a count, such as ε(n), as a table that kernels can read.

It is exact up to 65,536. Past that it is a straight line between counts that are 0.4% apart.
"""

import math
from collections.abc import Callable

import numpy as np

from mcrl.core.arrays import Floats
from mcrl.core.jit import inline

_EXACT_BITS, _PER_DOUBLING = 16, 256
_EXACT = 1 << _EXACT_BITS
_OCTAVE = 1 + np.arange(_PER_DOUBLING) / _PER_DOUBLING
COUNTS = np.append(np.arange(_EXACT), np.outer(2.0 ** np.arange(_EXACT_BITS, 56), _OCTAVE))


def tabulated(function: Callable[[int], float], first: int) -> Floats:
    """NaN from the first count at which it fails, or leaves 0 to 1. A run may never get there."""
    values = [0.0] * first
    try:
        for count in COUNTS[first:].astype(np.int64).tolist():
            if not 0 <= (value := float(function(count))) <= 1:
                break
            values.append(value)
    except Exception:
        pass
    return np.pad(values, (0, len(COUNTS) - len(values)), constant_values=np.nan)


@inline
def at_count(table: Floats, count: int) -> float:
    value: float = table[min(count, _EXACT)]
    if count > _EXACT:
        fraction, bits = math.frexp(count)
        place = _EXACT + _PER_DOUBLING * (bits - _EXACT_BITS - 2 + 2 * fraction)
        below = int(place)
        value = table[below] + (place - below) * (table[below + 1] - table[below])
    return value
