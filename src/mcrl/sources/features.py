"""Turning continuous or huge observations into labels."""

import numbers
from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from mcrl.core.arrays import Floats
from mcrl.core.errors import McrlError
from mcrl.core.labels import Label, parts, show, to_label
from mcrl.core.user_code import blame
from mcrl.sources.worlds import World

_UNBOUNDED = 1e30  # Gymnasium writes the largest float32 for a missing bound
_SURVEY_STEPS = 3000
_MOST_BINS = 1_000_000


@dataclass(frozen=True)
class Grid:
    """An observation's cell: for each of its numbers, how many of the edges lie at or below it."""

    edges: tuple[tuple[float, ...], ...]

    def __call__(self, observation: Any) -> Label:
        values = _numbers(observation)
        if len(values) != len(self.edges) or any(value != value for value in values):
            raise McrlError(
                f"Cannot bin {show(tuple(values))}: it must be {len(self.edges)} numbers."
            )
        return tuple(map(bisect_right, self.edges, values))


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


def _numbers(observation: Any) -> list[Any]:
    if isinstance(observation, np.ndarray):
        values: list[Any] = observation.ravel().tolist()
        return values
    return list(parts(to_label(observation)))


def _survey(world: World, steps: int) -> Floats:
    """Observations under random play, from a fixed seed so that the grid is always the same."""
    choices, seen, ended = np.random.default_rng(0), [], True
    try:
        with world.running():
            step = world.stepper()
            for count in range(steps):
                if ended:
                    observation = world.reset(None if count else 1)
                seen.append(_numbers(observation))
                legal = world.legal(observation) if world.legal else range(len(world.actions))
                action = world.native_actions[legal[choices.integers(len(legal))]]
                observation, _, terminated, truncated, _ = step(action)
                ended = terminated or truncated
    except McrlError:
        raise
    except Exception as error:
        raise blame(error, "Random play, to find the range of the bins, failed.") from error
    try:
        return np.array(seen, float)
    except (TypeError, ValueError):
        raise McrlError(
            f"--bins needs numbers, not {show(tuple(seen[0]))}. Use features."
        ) from None
