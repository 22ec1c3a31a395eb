"""How functions are compiled.

Kernels allocate nothing and check no bounds: their callers, in Python, do both.
"""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.extending import overload_method, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Counting references and checking for division by zero would halve the speed of an inner loop.
_LEAN = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
INLINED = _LEAN | {"forceinline": True}
_SOURCES = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (mcrl[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk."""
    compiled = numba.njit(function, nogil=True, **_LEAN)
    with suppress(OSError, RuntimeError):  # the source is in an archive, or no folder is writable
        # Numba names the cache's files after the function, and watches only its own source file.
        function.__qualname__ += f"_{_version(Path(function.__code__.co_filename))}"
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


class _Cache(FunctionCache):  # type: ignore[misc]
    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk should cost only the next run's time
            super().save_overload(signature, compiled)


@cache
def _version(file: Path) -> str:
    """A digest of a file and of all that it imports from mcrl, which its kernels may inline."""
    files, digest = [file], hashlib.sha256(repr(numba.config.BOUNDSCHECK).encode())
    for each in files:
        content, imported = _read(each)
        digest.update(content)
        files += [path for path in imported if path not in files]
    return digest.hexdigest()[:12]


@cache
def _read(file: Path) -> tuple[bytes, list[Path]]:
    """A file's digest, and the files that it imports."""
    source, imported = file.read_bytes(), list[Path]()
    for module, names in _IMPORT.findall(source):
        path = _SOURCES.joinpath(*module.decode().split("."))
        if path.is_dir():
            members = ["__init__", *re.findall(r"\w+", names.decode())]
            imported += filter(Path.is_file, (path / f"{member}.py" for member in members))
        else:
            imported.append(path.with_suffix(".py"))
    return hashlib.sha256(source).digest(), imported


def inline(function: Function) -> Function:
    """Compile a helper into the kernels that call it. Python can call one without intrinsics."""
    return cast(Function, register_jitable(**INLINED)(function))


@cache
def uncached(compiled: Function) -> Function:
    """A kernel's twin for arguments that hold users' code, which the disk cache cannot keep."""
    return cast(Function, numba.njit(cast(Any, compiled).py_func, nogil=True, error_model="numpy"))


def compile_method(name: str) -> None:
    """Let kernels call this method, of three arguments, on any named tuple whose class has it."""

    def implementation(self: Any, first: Any, second: Any, third: Any) -> Any:
        return getattr(self.instance_class, name, None)

    options = {"forceinline": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    overload_method(numba.types.BaseNamedTuple, name, strict=False, jit_options=options)(
        implementation
    )
