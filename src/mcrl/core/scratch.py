"""Working arrays that each thread reuses, since fresh memory costs more than the sums in it."""

import threading
from typing import Any

import numpy as np

from mcrl.core.arrays import Array

_LARGEST_KEPT = 1 << 22
_threads = threading.local()


def scratch(name: str, length: int, dtype: Any = np.float64) -> Array:
    """An uninitialised array, valid until this thread next asks for the same name."""
    kept = _threads.__dict__.get(name)
    if kept is None or len(kept) < length:
        kept = np.empty(length + length // 4, dtype)
        if length <= _LARGEST_KEPT:
            _threads.__dict__[name] = kept
    return kept[:length]
