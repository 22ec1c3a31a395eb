"""Telling the user when a wait is for Numba."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from numba.core import event

from mcrl.core.progress import is_watched


class Compiling(event.Listener):  # type: ignore[misc]
    """Numba compiles one function at a time, but that may be within another."""

    is_told = False  # in this process

    def __init__(self, tells: bool) -> None:
        self._tells, self._began, self.seconds = tells, list[float](), 0.0

    def on_start(self, _: Any) -> None:
        self._began.append(time.monotonic())
        if self._tells and not Compiling.is_told and is_watched():
            Compiling.is_told = True
            with suppress(OSError):
                print("Compiling, which takes a few seconds.", file=sys.stderr, flush=True)

    def on_end(self, _: Any) -> None:
        if len(self._began) == 1:
            self.seconds += time.monotonic() - self._began[0]
        del self._began[-1:]


@contextmanager
def noting_compilation(tells: bool) -> Iterator[Compiling]:
    with event.install_listener("numba:compile", Compiling(tells)) as listener:
        yield listener
