"""An agent's returns as it learned."""

import math
from typing import Any

import numpy as np

from mcrl.core.arrays import Floats
from mcrl.core.stored import checked

_GROWTH, _FEWEST_EPISODES = 1.1, 20
EPISODES, COUNT, TOTAL, CUT, EXACT = range(5)


class LearningCurve:
    """Each row has the episodes so far; since the row before, the episodes, their total return and
    how many were cut; and then the greedy policy's exact value. The last row is still open."""

    def __init__(self) -> None:
        self.rows: list[list[float]] = [[0, 0, 0, 0, math.nan]]

    def count(self, episodes: int, total_return: float, cut: int) -> None:
        row = self.rows[-1]
        row[EPISODES] += episodes
        row[COUNT] += episodes
        row[TOTAL] += total_return
        row[CUT] += cut

    def close_point(self, episodes: int) -> None:
        """Open a new row, if the run has grown enough since the last."""
        before = episodes - self.rows[-1][COUNT]
        if episodes >= _GROWTH * before and episodes >= before + _FEWEST_EPISODES:
            self.rows.append([episodes, 0, 0, 0, math.nan])

    def has_just_doubled(self) -> bool:
        """Whether a row has just been closed that passed a power of two."""
        if len(self.rows) < 2 or self.rows[-1][COUNT]:
            return False
        done, since = int(self.rows[-2][EPISODES]), int(self.rows[-2][COUNT])
        return done.bit_length() > (done - since).bit_length()

    def is_mostly_cut(self) -> bool:
        latest = self.as_array()[-3:].sum(axis=0)
        return bool(2 * latest[CUT] > latest[COUNT])

    def copy(self) -> "LearningCurve":
        twin = LearningCurve()
        twin.rows = [row[:] for row in self.rows]
        return twin

    def as_array(self) -> Floats:
        return np.array(self.rows, float)

    def restore(self, stored: Any) -> None:
        rows = checked(stored, np.float64, max(len(stored), 1), len(self.rows[0]))
        if not np.isfinite(rows[:, :EXACT]).all():
            raise ValueError("the learning curve is out of range")
        self.rows = rows.tolist()
