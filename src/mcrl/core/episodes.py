"""Episodes as flat arrays: the one form in which every source reaches the update rules."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mcrl.core.arrays import Array, Flags, Floats, Ids, Ints
from mcrl.core.labels import Label
from mcrl.core.scratch import scratch


@dataclass
class Episodes:
    """Whole episodes laid end to end. Entry t holds S(t), A(t) and the reward R(t+1) for them."""

    starts: Ids  # where each episode begins, then where the last one stops
    last: Flags  # whether a step is its episode's last
    rewards: Floats  # empty if the sampler gives `returns` and was not asked for these too
    states: Ids | None = None
    actions: Ids | None = None
    state_labels: Sequence[Label] = ()
    action_labels: Sequence[Label] = ()
    # False for visits too near a cut to have their whole return. None: every visit counts.
    counted: Flags | None = None
    revisits: bool = True  # false where no episode can hold a state twice
    returns: Floats | None = None  # where the sampler could work them out on its way
    cut: Flags | None = None  # for each episode, whether the source stopped it before its end
    propensities: Floats | None = None  # b(A|S)
    # For each policy with a catch-all, by its title: the steps that fell to it, out of how many.
    unlisted: dict[str, tuple[int, int]] = field(default_factory=dict)

    # Off-policy only.
    ratios: Floats | None = None  # π(A|S) / b(A|S); 0 where the target does not cover S
    unknown: Flags | None = None  # from here the target reaches a state that it does not cover
    target: Floats | None = None  # rows of π(·|S), for the doubly robust estimator
    target_rows: Ids | None = None  # each step's row of `target`

    # Logs only.
    shown: dict[tuple[Label, Label], float] = field(
        default_factory=dict
    )  # each pair's largest propensity
    among: int = 0  # about how many episodes the whole log has

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def steps(self) -> int:
        return len(self.last)

    def step_numbers(self) -> Ids:
        """Each step's position in its own episode."""
        begun = np.repeat(self.starts[:-1], np.diff(self.starts))
        return np.arange(self.steps, dtype=np.uint32) - begun

    def between(self, begin: int, end: int) -> "Episodes":
        """Episodes `begin` to `end − 1`, sharing these arrays."""
        starts = self.starts[begin : end + 1]
        some = self.select(slice(starts[0], starts[-1]), starts - starts[0])
        some.cut = None if self.cut is None else self.cut[begin:end]
        return some

    def select(self, steps: slice | Array, starts: Ids) -> "Episodes":
        """These steps, as episodes that begin at `starts`."""
        arrays = {name: getattr(self, name) for name in _PER_STEP}
        kept = {name: array[steps] for name, array in arrays.items() if array is not None}
        return replace(self, starts=starts, **kept)


_PER_STEP = (
    *("last", "rewards", "states", "actions", "counted", "propensities"),
    *("ratios", "unknown", "target_rows"),
)


class Trace(NamedTuple):
    """Steps in the form that kernels which play or learn episode by episode take."""

    states: Ids
    actions: Ids
    rewards: Floats
    propensities: Floats

    def up_to(self, end: int) -> "Trace":
        return Trace._make(column[:end] for column in self)

    @staticmethod
    def of(room: int) -> "Trace":
        return Trace(
            scratch("trace states", room, np.uint32),
            scratch("trace actions", room, np.uint32),
            scratch("trace rewards", room),
            scratch("trace propensities", room),
        )


def last_steps(starts: Ids) -> Flags:
    last = np.zeros(int(starts[-1]), dtype=np.bool_)
    last[starts[1:] - 1] = True
    return last


def pair_keys(states: Ids, actions: Ids, state_count: int, action_count: int) -> tuple[Ids, Ints]:
    """A key for each step's state-action pair, and each key's code: state × actions + action."""
    if state_count * action_count <= max(len(states), 4096):
        return states * np.uint32(action_count) + actions, np.arange(state_count * action_count)
    codes, keys = np.unique(states.astype(np.int64) * action_count + actions, return_inverse=True)
    return keys.astype(np.uint32), codes
