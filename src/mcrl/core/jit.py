"""How functions are compiled.

Kernels allocate nothing and check no bounds: their callers, in Python, do both.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba
from numba.extending import overload_method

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


@cache
def uncached(compiled: Function) -> Function:
    """A kernel's twin for arguments that hold users' code, which the disk cache cannot keep."""
    return cast(Function, numba.njit(cast(Any, compiled).py_func, nogil=True, error_model="numpy"))


def compile_method(name: str) -> None:
    """Let kernels call this method, of three arguments, on any named tuple whose class has it."""

    def implementation(self: Any, first: Any, second: Any, third: Any) -> Any:
        return getattr(self.instance_class, name, None)

    options = {"forceinline": True, "error_model": "numpy"}
    overload_method(numba.types.BaseNamedTuple, name, strict=False, jit_options=options)(
        implementation
    )
