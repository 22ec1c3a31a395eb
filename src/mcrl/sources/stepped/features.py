"""Turning continuous or huge observations into labels."""

import hashlib
import numbers
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from mcrl.core.arrays import Floats
from mcrl.core.errors import McrlError
from mcrl.core.labels import Label, show, to_label
from mcrl.core.user_code import without_addresses
from mcrl.policies.bins import Grid, numbers_in
from mcrl.policies.memory import Snapshot
from mcrl.sources.stepped.world import World

_UNBOUNDED = 1e30  # Gymnasium writes the largest float32 for a missing bound
_SURVEY_STEPS = 3000
_EXAMPLES = 800
_MOST_BINS = 1_000_000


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
    """`bins` is a count for every dimension, or for each dimension a count or its edges."""
    width = len(world.box[0]) if world.box is not None else _survey(world, 1).shape[1]
    is_list = isinstance(bins, list | tuple | range) or getattr(bins, "ndim", 0) > 0
    wanted: Sequence[Any] = bins if is_list else [bins] * width
    if len(wanted) != width:
        raise McrlError(
            f"--bins has {len(wanted)} entries, but an observation has {width} numbers."
        )
    usual_range = cache(lambda: np.percentile(_survey(world, _SURVEY_STEPS), [1, 99], axis=0))

    def edges(axis: int, choice: Any) -> Any:
        if not (isinstance(choice, numbers.Integral) and 1 <= int(choice) <= _MOST_BINS):
            return _given_edges(axis, choice)
        if choice == 1:
            return []
        bounds = [side[axis] for side in world.box] if world.box else [-np.inf, np.inf]
        low, high = (
            bound if abs(bound) < _UNBOUNDED else usual_range()[side, axis]
            for side, bound in enumerate(bounds)
        )
        return np.linspace(low, high, int(choice) + 1)[1:-1]

    return Grid(tuple(tuple(map(float, edges(*each))) for each in enumerate(wanted)))


def _given_edges(axis: int, choice: Any) -> Floats:
    with suppress(TypeError, ValueError):
        edges = np.asarray(choice, float)
        if edges.ndim == 1 and not np.isnan(edges).any() and (edges[1:] > edges[:-1]).all():
            finite: Floats = edges[np.isfinite(edges)]  # the outer cells are open anyway
            return finite
    raise McrlError(
        f"--bins has {show(choice)} for dimension {axis}. Give a count from 1 to "
        f"{_MOST_BINS:,}, or a list of edges in ascending order."
    )


def _survey(world: World, steps: int) -> Floats:
    seen = world.survey(steps, numbers_in)
    try:
        return np.array(seen, float)
    except (TypeError, ValueError):
        raise McrlError(
            f"--bins needs numbers, not {show(tuple(seen[0]))}. Use features."
        ) from None
