"""Features for a linear value function (Sutton and Barto, section 9.5).

Each takes points whose numbers have been scaled to lie from 0 to 1, and gives a row for each.
"""

import math
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from mcrl.core.arrays import Floats

_MOST_COSINES, _HIGHEST_ORDER = 256, 10
_TILINGS, _MOST_TILES_ACROSS, _MOST_TILES = 8, 8, 256


class Fourier:
    """Section 9.5.2: cos(π s · c), for each c whose whole numbers sum to at most some order."""

    def __init__(self, numbers: int) -> None:
        orders = range(2, _HIGHEST_ORDER + 1)
        order = 1 + sum(math.comb(numbers + each, each) <= _MOST_COSINES for each in orders)
        choices = combinations_with_replacement(range(numbers + 1), order)
        self._c = np.array([np.bincount(each, minlength=numbers + 1)[1:] for each in choices]).T
        self.one: Floats = np.eye(1, self._c.shape[1])[0]  # the weights that give 1 everywhere

    def __call__(self, points: Floats) -> Any:
        return np.cos(np.pi * points @ self._c)


class Tiles:
    """Section 9.5.4: eight grids, each offset by odd multiples of an eighth of a tile. Where a grid
    over all the numbers would be too coarse, each number has grids of its own."""

    def __init__(self, numbers: int) -> None:
        across = min(int(_MOST_TILES ** (1 / numbers) + 1e-9) - 1, _MOST_TILES_ACROSS)
        self._is_joint = across > 1
        self._across = across if self._is_joint else _MOST_TILES_ACROSS
        self._offsets = np.outer(range(_TILINGS), 2 * np.arange(numbers) + 1) / _TILINGS % 1
        self._tiles = (self._across + 1) ** (numbers if self._is_joint else 1)
        grids = _TILINGS * (1 if self._is_joint else numbers)
        self.one: Floats = np.full(grids * self._tiles, 1 / grids)

    def __call__(self, points: Floats) -> Any:
        cells = (points[:, None] * self._across + self._offsets).astype(np.int64)
        if self._is_joint:
            cells = cells @ (self._across + 1) ** np.arange(points.shape[1])
        tiles = cells.reshape(len(points), -1)
        tiles = tiles + self._tiles * np.arange(tiles.shape[1])
        first = np.arange(len(points) + 1) * tiles.shape[1]
        return csr_array((np.ones(tiles.size), tiles.ravel(), first), (len(points), len(self.one)))


BASES: dict[str, type[Fourier | Tiles]] = {"fourier": Fourier, "tiles": Tiles}
