"""A horizon's episodes, drawn from the chain without it.

The chain of every pair of step and state falls out of the cache. Where no policy depends on the
step, the small chain gives the same episodes if they are cut, and their states then renumbered.
"""

from typing import NamedTuple

import numpy as np

from mcrl.core.arrays import Flags, Floats, Ids, Ints
from mcrl.core.intrinsics import flag
from mcrl.core.jit import kernel
from mcrl.models.graph import reachable
from mcrl.models.horizon import TimedLabels
from mcrl.models.model import Model

_MOST_PAIRS = 1 << 22


class Untimed(NamedTuple):
    model: Model
    reached: Flags
    rows: Ints  # for each of its states, a timed one that has the same policies
    numbers: Ids  # the timed state, by step and state

    def renumber(self, states: Ids, last: Flags) -> None:
        _renumber(self.numbers.ravel(), self.numbers.shape[1], last, states)


def untimed(model: Model, timed: Model, acting: Floats, *others: Floats) -> Untimed | None:
    """The policies are over the timed states. None if one of them depends on the step."""
    labels = timed.states
    assert isinstance(labels, TimedLabels)
    shape = int(labels.steps[-1]) + 1, len(model.states)
    if shape[0] * shape[1] > _MOST_PAIRS:
        return None
    numbers, rows = np.zeros(shape, np.uint32), np.full(shape[1], -1)
    numbers[labels.steps, labels.positions] = rows[labels.positions] = np.arange(len(labels))
    if any((each[rows[labels.positions]] != each).any() for each in (acting, *others)):
        return None
    policy = acting[rows] * (rows >= 0)[:, None]
    reached = reachable(model, policy) >= 0
    # The walk looks a step ahead, so it also needs the states that only a later step can reach.
    is_covered = policy[model.observed[reached]].any(axis=1).all()
    return Untimed(model, reached, rows, numbers) if is_covered else None


@kernel
def _renumber(numbers: Ids, width: int, last: Flags, states: Ids) -> None:
    row = 0
    for t in range(len(states)):
        states[t] = numbers[np.uint64(row + states[t])]
        row = (row + width) & (flag(last, t) - 1)  # 0 after an episode's last step
