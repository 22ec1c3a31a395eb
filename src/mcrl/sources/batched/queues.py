"""Which lane plays which episode of a round, and how many episodes the round has.

Whether an episode counts rests only on those before it, so none is favoured for how it turns out.
"""

import numpy as np

from mcrl.core.arrays import Ints


class FirstFree:
    """Where the lanes are alike: the next episode goes to any that is ready."""

    def __init__(self, numbers: range, width: int) -> None:
        self.count, self._width, self._begun, self._stuck = len(numbers), width, 0, 0

    @property
    def is_empty(self) -> bool:
        return self._begun == self.count

    def take(self, ready: Ints) -> tuple[Ints, Ints]:
        """Those of the lanes that get an episode, and each one's place in the round."""
        lanes, first = ready[: self.count - self._begun], self._begun
        self._begun += len(lanes)
        return lanes, np.arange(first, self._begun)

    def lose(self, lanes: Ints) -> None:
        """These cannot begin another episode before the next round."""
        self._stuck += len(lanes)
        if 2 * self._stuck >= self._width:
            self.close()

    def close(self) -> None:
        """Leave the episodes that have not begun to the next round."""
        self.count = self._begun


class InTurn(FirstFree):
    """Where they may differ, each gets an equal share. Short episodes would win more turns."""

    def __init__(self, numbers: range, width: int) -> None:
        super().__init__(numbers, width)
        self._next: Ints = (np.arange(width) - numbers[0]) % width

    @property
    def is_empty(self) -> bool:
        return bool(self._next.min() >= self.count)

    def take(self, ready: Ints) -> tuple[Ints, Ints]:
        lanes = ready[self._next[ready] < self.count]
        self._next[lanes] += self._width
        return lanes, self._next[lanes] - self._width

    def lose(self, lanes: Ints) -> None:
        self.count = int(self._next[lanes].min(initial=self.count))

    def close(self) -> None:
        self.lose(np.arange(self._width))
