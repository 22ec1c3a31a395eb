"""Environments side by side. Each is a lane, in which one episode follows another."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from mcrl.core.arrays import Array, Flags, Ints
from mcrl.core.stacks import stack
from mcrl.sources.stepped.world import Legal
from mcrl.sources.task import Cutoff

Outcome = tuple[Array, Flags, Flags]  # each lane's reward, `terminated` and `truncated`


class Lanes:
    """An action is a number where actions are listed. `rows` are some of the lanes, in order."""

    most: int  # lanes
    fewest = 1  # that are stepped, however few episodes are wanted
    description: str
    are_alike = True
    warnings: Sequence[str] = ()
    steps_idle_lanes = False  # so that they need actions too, and cost as much as the others
    # Whether an episode that follows another in a lane is sound, and whether it can be seeded.
    can_refill = can_pair = True

    def running(self, episodes: int, cutoff: Cutoff) -> AbstractContextManager[int]:
        """Around a round of up to so many episodes. It gives the number of lanes."""
        raise NotImplementedError

    def begin(self, seed: int, first: int) -> None:
        """Make every lane ready, for a round whose first episode has this number."""

    def start(self, rows: Ints, numbers: Ints) -> None:
        """These lanes, which are ready, take the episodes of these numbers."""

    def each(self, rows: Ints) -> Sequence[Any]:
        """Their observations."""
        raise NotImplementedError

    def stacked(self, rows: Ints | None) -> Any:
        """The same as one stack. None is every lane."""
        raise NotImplementedError

    def legal(self, live: Flags) -> list[Legal] | None:
        """An entry for every lane, right at least for the live. None if nothing is ruled out."""
        raise NotImplementedError

    def step(self, actions: Any, live: Flags, last: Flags | None) -> Outcome:
        """`last` marks the lanes for which this step is the horizon's last."""
        raise NotImplementedError

    def ready(self, done: Ints, cut: Ints) -> Ints:
        """The lanes that can now start an episode, after a step that ended those in `done`.
        The episodes in `cut` are over too, but their environments do not know it."""
        raise NotImplementedError

    def close(self) -> None:
        pass


def stack_for(space: Any, observations: Sequence[Any]) -> Any:
    """An environment may give a tuple where its space has an array."""
    if getattr(space, "shape", None) and isinstance(observations[0], tuple):
        observations = [list(each) for each in observations]
    return stack(observations)
