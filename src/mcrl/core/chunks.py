"""Work is cut into fixed, numbered chunks, so that who runs them cannot affect the result."""

import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass
from itertools import count
from typing import Any

_GROWTH = 1.05
_thread = threading.local()


@dataclass(frozen=True)
class Chunk:
    number: int
    first: int  # the number of its first episode, from 0
    size: int
    whole: bool = True  # false for a last chunk that the episode budget shortened
    look: bool = True  # whether a stopping rule is checked after it
    # Where episodes are given, and not drawn, `first` and `size` count parts, of which these are:
    parts: int = 0
    part: Any = None


@dataclass(frozen=True)
class Schedule:
    """Chunks grow with the run, so that a stopping rule is checked at each 5% of growth."""

    smallest: int
    largest: int
    hurried: int = 0  # they grow quickly up to this size, where small ones are wasteful

    def chunks(self, episodes: int | None = None, begin: int = 0) -> Iterator[Chunk]:
        """The chunks from number `begin` that bring the run to `episodes`, or go on for ever."""
        done = looked = 0
        for number in count():
            if episodes is not None and done >= episodes:
                return
            usual = max(int(done * (_GROWTH - 1)) + 1, min(3 * done, self.hurried))
            size = min(self.largest, max(self.smallest, usual))
            taken = size if episodes is None else min(size, episodes - done)
            look = done + size >= looked * _GROWTH
            if number >= begin:
                yield Chunk(number, done, taken, taken == size, look)
            done += size
            looked = done if look else looked


def abandon_on(event: threading.Event) -> None:
    """Once the event is set, this thread's chunk stops at its next `stop_if_abandoned`."""
    _thread.abandoned = event


def stop_if_abandoned() -> None:
    """Threads cannot be killed, so long chunks ask, and Ctrl-C need not wait for them."""
    if hasattr(_thread, "abandoned") and _thread.abandoned.is_set():
        raise CancelledError
