"""Ctrl-C, and the signals by which a system asks a program to stop."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_TERMINATING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
# Supervisors often signal a process and then its group. The echo must not cut the save short.
_ECHO_SECONDS = 5.0
_held: list[tuple[Any, int]] | None = None  # signals that wait for a block to end, with handlers


class Terminated(KeyboardInterrupt):
    """Raised by SIGTERM or SIGHUP, which are then handled as Ctrl-C is."""

    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.signal = number


@contextmanager
def termination_as_interrupt() -> Iterator[None]:
    """A handler that the program has set itself is left in place."""
    quiet_until = 0.0

    def interrupt(number: int, frame: Any) -> None:
        nonlocal quiet_until
        if _held is not None:
            _held.append((interrupt, number))
        elif time.monotonic() >= quiet_until:
            quiet_until = time.monotonic() + _ECHO_SECONDS
            raise Terminated(number)

    unhandled = [each for each in _TERMINATING if signal.getsignal(each) == signal.SIG_DFL]
    with _handling(unhandled, interrupt):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold these signals back until the block ends."""
    global _held
    on_ctrl_c = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or _held is not None:
        yield
        return
    held = _held = []
    try:
        hold = [signal.SIGINT] if callable(on_ctrl_c) else []
        with _handling(hold, lambda number, _: held.append((on_ctrl_c, number))):
            yield
    finally:
        _held = None
    for handler, number in held:
        handler(number, None)


@contextmanager
def _handling(numbers: list[Any], handler: Callable[..., None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        numbers = []  # signals reach only the main thread
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)
