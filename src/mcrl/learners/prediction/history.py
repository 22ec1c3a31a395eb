"""The start's estimate as a run grew, for the convergence plot."""

import math
from collections.abc import Iterator

import numpy as np

from mcrl.core.arrays import Floats
from mcrl.stats.moments import Moments

_GROWTH = 1.05
_TRACKING_GROWTH = 1.02  # a constant step size follows changes, which the plot should show
_FIRST_CHUNK_GROWTH, _FIRST_CHUNK_POINT = 2.0, 16


class History:
    """Each row has the episodes so far, the value, and then the moments of the returns."""

    def __init__(self, tracks: bool) -> None:
        self.rows: list[Floats] = []
        self._tracks, self._growth = tracks, _TRACKING_GROWTH if tracks else _GROWTH
        self._before = 0  # the episodes before these, in the whole run
        self._next: float = 1

    def for_chunk(self, first: int) -> "History":
        """An average within a later chunk says nothing of the whole run, so it has no points."""
        fresh = History(self._tracks)
        if self._tracks:
            fresh._before, fresh._next = first, self._after(first)
        else:
            fresh._growth, fresh._next = (
                _FIRST_CHUNK_GROWTH,
                math.inf if first else _FIRST_CHUNK_POINT,
            )
        return fresh

    def stretches(self, done: int, count: int) -> Iterator[tuple[slice, bool]]:
        """The next `count` episodes in stretches, and whether a point is due after each."""
        begin = 0
        while begin < count:
            due = max(self._next - self._before - done, begin + 1)
            yield slice(begin, begin := int(min(due, count))), due <= count

    def add(self, episodes: int, value: float, moments: Floats) -> None:
        self.extend([np.concatenate([(episodes, value), moments])])

    def is_due(self, episodes: int) -> bool:
        return self._before + episodes >= self._next

    def extend(self, rows: list[Floats]) -> None:
        for row in rows:
            if self.is_due(row[0]):
                self.rows.append(row)
                self._next = self._after(self._before + int(row[0]))

    def points(self, width: int) -> tuple[Floats, Floats, Moments]:
        """The episode counts, the values, and the moments at each."""
        rows = self.as_array(width)
        return rows[:, 0], rows[:, 1], Moments(rows[:, 2:])

    def as_array(self, width: int) -> Floats:
        return np.array(self.rows).reshape(-1, 2 + width)

    def _after(self, episodes: int) -> int:
        return max(episodes + 1, int(episodes * self._growth))
