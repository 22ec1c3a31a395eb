"""How functions are compiled.

Kernels allocate nothing and check no bounds: their callers, in Python, do both.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Counting references and checking for division by zero would halve the speed of an inner loop.
_LEAN = {"_nrt": False, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk."""
    try:
        return cast(Function, numba.njit(function, cache=True, nogil=True, **_LEAN))
    except RuntimeError:  # Numba found no writable folder for its cache.
        return cast(Function, numba.njit(function, nogil=True, **_LEAN))


def inline(function: Function) -> Function:
    """Compile a helper into the kernels that call it."""
    return cast(Function, numba.njit(function, forceinline=True, **_LEAN))
