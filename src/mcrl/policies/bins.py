"""A grid that cuts continuous observations into cells."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mcrl.core.errors import McrlError
from mcrl.core.labels import Label, parts, show, to_label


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


def numbers_in(observation: Any) -> list[Any]:
    if isinstance(observation, np.ndarray):
        values: list[Any] = observation.ravel().tolist()
        return values
    return list(parts(to_label(observation)))
