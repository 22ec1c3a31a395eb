"""The task: how returns are counted, from where, and where an episode is cut."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mcrl.core.errors import NeverEndsError
from mcrl.core.labels import Label

DEFAULT_MAX_STEPS = 1_000_000
SHORTEST_WINDOW = 200  # of an episode that need not end
NEGLIGIBLE = 1e-9  # the share of a return that may be left out beyond a cut
_LONGEST_TAIL = 10_000_000


@dataclass(frozen=True)
class Task:
    """How returns are counted, and from where."""

    gamma: float = 1.0
    horizon: int | None = None
    max_steps: int | None = None
    start: Label | None = None
    inferred: bool = False  # the horizon is the source's own, and must hold for every episode
    stands_in: bool = False  # for a task whose horizon is `max_steps`, while control learns

    @property
    def given_horizon(self) -> int | None:
        return None if self.inferred else self.horizon

    @property
    def window(self) -> int:
        """Visits from this step on are not counted."""
        return self.horizon or self.max_steps or DEFAULT_MAX_STEPS

    def tail(self, negligible: float = NEGLIGIBLE) -> int | None:
        """The steps after which the rest of a return is negligible, or None if it never is."""
        if self.horizon is not None or self.gamma == 1:
            return None
        steps = math.ceil(math.log(negligible) / math.log(self.gamma)) if self.gamma else 1
        return steps if steps <= _LONGEST_TAIL else None

    def outlasted(self, title: str, steps: int | None = None) -> NeverEndsError:
        return NeverEndsError(
            f"{title} ran an episode for {steps or self.window:,} steps without ending it. Pass "
            "--horizon to make the first steps the task, a lower --gamma to discount the rest, or "
            "a larger --max-steps if episodes are just that long."
        )


@dataclass(frozen=True)
class Cutoff:
    """Visits count for `window` steps, or until `patience` steps have shown no new state. The
    episode then runs `tail` steps more. Whether a visit counts is settled before its return."""

    window: int
    tail: int = 0
    patience: float = math.inf
    is_horizon: bool = False  # whether the environment is told of the cut
    limit_of: Callable[[Any], Any] | None = None  # a lower limit, by the episodes' numbers
