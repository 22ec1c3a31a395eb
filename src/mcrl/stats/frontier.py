"""The few (weight, return) points that can hold the largest w·u, whatever the range.

An assumed range is known only at the end, so the maximum cannot be taken on the way. A point that
another beats in both weight and return can never hold it, and is dropped.
"""

import numpy as np

from mcrl.core.arrays import Floats, Ids, Ints
from mcrl.core.jit import inline, kernel
from mcrl.core.stored import Tree, checked
from mcrl.core.wide import load, narrow

# Independent points leave a frontier of about log n. Past this size neighbours give way to each
# other, which can only make an interval a little wider.
_CAPACITY = 128
Point = tuple[float, float]  # a weight and a height


@inline
def _offer(points: Floats, sizes: Ints, side: int, w: float, height: float) -> Point:
    """Returns the highest point that beats the newcomer or, if it is kept, itself."""
    best = -np.inf, -np.inf
    for at in range(sizes[side]):
        if (points[side, at, 0] >= w) & (points[side, at, 1] >= max(height, best[1])):
            best = points[side, at, 0], points[side, at, 1]
    if best[0] >= w:
        return best
    kept = nearest = 0
    for at in range(sizes[side]):
        other_w, other_height = points[side, at, 0], points[side, at, 1]
        if other_w > w or other_height > height:
            points[side, kept, 0], points[side, kept, 1] = other_w, other_height
            if abs(other_w - w) < abs(points[side, nearest, 0] - w):
                nearest = kept
            kept += 1
    at = kept if kept < _CAPACITY else nearest
    points[side, at, 0], points[side, at, 1] = w, height
    sizes[side] = min(kept + 1, _CAPACITY)
    return w, height


@kernel
def _add(returns: Floats, weights: Floats, visits: Ids, points: Floats, sizes: Ints) -> None:
    # The point that beat one newcomer beats nearly all of the next, so it is tried first.
    high = low = -np.inf, -np.inf
    for visit in range(len(visits)):
        t = visits[visit]
        w, G = narrow(load(weights, t)), returns[t]
        if (w > high[0]) | (G > high[1]):
            high = _offer(points, sizes, 0, w, G)
        if (w > low[0]) | (-G > low[1]):
            low = _offer(points, sizes, 1, w, -G)


@kernel
def _merge(their_points: Floats, their_sizes: Ints, points: Floats, sizes: Ints) -> None:
    for side in range(2):
        for at in range(their_sizes[side]):
            _offer(points, sizes, side, their_points[side, at, 0], their_points[side, at, 1])


class Frontier:
    """Side 0 holds heavy points of high return, and side 1, negated, those of low return."""

    def __init__(self) -> None:
        self._points = np.zeros((2, _CAPACITY, 2))
        self._sizes = np.zeros(2, np.int64)

    def add(self, returns: Floats, weights: Floats, visits: Ids) -> None:
        _add(returns, weights, visits, self._points, self._sizes)

    def merge(self, other: "Frontier") -> None:
        _merge(other._points, other._sizes, self._points, self._sizes)

    def points(self) -> tuple[Floats, Floats]:
        """The weights and the returns."""
        high, low = (self._points[side, : self._sizes[side]] for side in range(2))
        return np.concatenate([high[:, 0], low[:, 0]]), np.concatenate([high[:, 1], -low[:, 1]])

    def largest_weight(self) -> np.float64:
        return np.float64(self.points()[0].max())

    def store(self) -> Tree:
        return {"points": self._points, "sizes": self._sizes}

    def restore(self, tree: Tree) -> None:
        self._points = checked(tree["points"], np.float64, 2, _CAPACITY, 2)
        self._sizes = checked(tree["sizes"], np.int64, 2).clip(0, _CAPACITY)
