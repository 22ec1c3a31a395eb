"""A grid that cuts continuous observations into cells."""

import numbers
from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mcrl.core.arrays import Floats
from mcrl.core.errors import McrlError
from mcrl.core.labels import Label, parts, show, to_label

USUAL = [1, 99]  # the percentiles that stand in for bounds which are not known
_MOST_BINS = 1_000_000


@dataclass(frozen=True)
class Grid:
    """An observation's cell: for each of its numbers, how many of the edges lie at or below it."""

    edges: tuple[tuple[float, ...], ...]

    @classmethod
    def of(cls, edges: Any) -> Self:
        """From stored lists. Raises ValueError or TypeError unless each is numbers that rise."""
        grid = cls(tuple(tuple(map(float, each)) for each in edges))
        if not all(np.isfinite(each).all() and (np.diff(each) >= 0).all() for each in grid.edges):
            raise ValueError("the edges of its bins are out of order")
        return grid

    @classmethod
    def asked_for(cls, bins: Any, width: int, range_of: Callable[[int], Any]) -> Self:
        """`bins` is a count for every dimension, or for each dimension a count or its edges."""
        is_list = isinstance(bins, list | tuple | range) or getattr(bins, "ndim", 0) > 0
        wanted = bins if is_list else [bins] * width
        if len(wanted) != width:
            raise McrlError(
                f"--bins has {len(wanted)} entries, but an observation has {width} numbers."
            )

        def edges(axis: int, choice: Any) -> Any:
            if not (isinstance(choice, numbers.Integral) and 1 <= int(choice) <= _MOST_BINS):
                return _given_edges(axis, choice)
            low, high = range_of(axis) if choice != 1 else (0, 0)
            return np.linspace(low, high, int(choice) + 1)[1:-1]

        return cls(tuple(tuple(map(float, edges(*each))) for each in enumerate(wanted)))

    def __call__(self, observation: Any) -> Label:
        values = numbers_in(observation)
        try:
            if len(values) == len(self.edges) and all(value == value for value in values):
                return tuple(map(bisect_right, self.edges, values))
        except TypeError:
            pass
        raise McrlError(f"Cannot bin {show(tuple(values))}: it must be {len(self.edges)} numbers.")

    @property
    def counts(self) -> str:
        """As `--bins` would give them."""
        return ",".join(str(len(each) + 1) for each in self.edges)

    def has_cell(self, label: Label) -> bool:
        cells = [int(str(cell)) if str(cell).isdecimal() else -1 for cell in parts(label)]
        return len(cells) == len(self.edges) and all(
            0 <= cell <= len(edges) for cell, edges in zip(cells, self.edges, strict=True)
        )

    def matches(self, other: "Grid") -> bool:
        return self.counts == other.counts and all(
            np.allclose(ours, theirs, rtol=1e-9, atol=0)
            for ours, theirs in zip(self.edges, other.edges, strict=True)
        )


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


def numbers_in(observation: Any) -> list[Any]:
    if isinstance(observation, np.ndarray):
        values: list[Any] = observation.ravel().tolist()
        return values
    return list(parts(to_label(observation)))
