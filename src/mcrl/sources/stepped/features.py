"""Turning continuous or huge observations into labels."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from mcrl.core.arrays import Floats
from mcrl.core.errors import McrlError
from mcrl.core.labels import Label, show, to_label
from mcrl.core.user_code import without_addresses
from mcrl.policies.bins import USUAL, Grid, numbers_in
from mcrl.policies.memory import Snapshot
from mcrl.sources.stepped.world import World

_UNBOUNDED = 1e30  # Gymnasium writes the largest float32 for a missing bound
_SURVEY_STEPS = 3000
_EXAMPLES = 800


@dataclass(frozen=True)
class Features:
    function: Callable[[Any], Any]

    def __call__(self, observation: Any) -> Label:
        label = to_label(self.function(observation))
        try:
            hash(label)
        except TypeError:
            raise McrlError(f"features gave {show(label)}, which is not hashable.") from None
        return label

    def digest(self, world: World) -> str:
        """A function cannot be saved, so it is known by the labels that it gives."""
        labels, before = [], Snapshot(self.function)
        for observation in world.examples(_EXAMPLES):
            try:
                labels.append(self(observation))
            except Exception:  # no episode may have such an observation
                labels.append(None)
        before.restore()
        spelled = [sorted(map(repr, each)) if type(each) is frozenset else each for each in labels]
        return "x" + hashlib.sha256(without_addresses(spelled).encode()).hexdigest()[:15]


def make_grid(bins: Any, world: World) -> Grid:
    width = len(world.box[0]) if world.box is not None else _survey(world, 1).shape[1]
    usual_range = cache(lambda: np.percentile(_survey(world, _SURVEY_STEPS), USUAL, axis=0))

    def range_of(axis: int) -> list[float]:
        bounds = [side[axis] for side in world.box] if world.box else [-np.inf, np.inf]
        return [
            bound if abs(bound) < _UNBOUNDED else usual_range()[side, axis]
            for side, bound in enumerate(bounds)
        ]

    return Grid.asked_for(bins, width, range_of)


def _survey(world: World, steps: int) -> Floats:
    seen = world.survey(steps, numbers_in)
    try:
        return np.array(seen, float)
    except (TypeError, ValueError):
        raise McrlError(
            f"--bins needs numbers, not {show(tuple(seen[0]))}. Use features."
        ) from None
