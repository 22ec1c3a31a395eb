"""An upper bound on a rate, for logs whose weights have no bound, such as adaptive click logs.

If no context and action has a mean return above m, then E[min(w, τ)(m − G)] ≤ m − V for any τ.
"""

import math

import numpy as np

from mcrl.core.arrays import Floats
from mcrl.core.stored import Tree, checked
from mcrl.stats.gaffke import lower_bound
from mcrl.stats.moments import SHIFT, Moments


class Heaviest:
    """The returns and weights of the ⌈2 / m⌉ heaviest episodes. The last of them gives τ."""

    def __init__(self, rate: float) -> None:
        self.rate, self.rows = rate, np.empty((0, 2))

    def add(self, rows: Floats) -> None:
        rows, kept = np.concatenate([self.rows, rows]), math.ceil(2 / self.rate)
        self.rows = rows[np.argpartition(-rows[:, 1], kept)[:kept]] if len(rows) > kept else rows

    def merge(self, other: "Heaviest") -> None:
        self.add(other.rows)

    def store(self) -> Tree:
        return {"rows": self.rows}

    def restore(self, tree: Tree) -> None:
        self.rows = checked(tree["rows"], np.float64, None, 2)

    @np.errstate(all="ignore")
    def upper_bound(self, start: Moments, miss: float) -> float:
        """`start` has the sums of all episodes, whose returns lie between 0 and 1."""
        (G, w), rate, n = self.rows.T, self.rate, start.count[0]
        cap, gap = max(1.0, w.min()), rate - start.rows[0, SHIFT]
        unit, light = np.exp2(start.exponent[0]), np.minimum(w, cap)
        # Σw(m − G) and its squares, less what the cap takes from the heaviest.
        (weight, total, _), (squared, linear, quadratic) = start.sums(1)[:, 0], start.sums(2)[:, 0]
        terms = unit * (gap * weight - total) - (w - light) @ (rate - G)
        squares = unit**2 * (gap * gap * squared - 2 * gap * linear + quadratic)
        rounding = 1e-14 * unit**2 * squared  # so that what cancels can only widen the bound
        squares += rounding - (w * w - light * light) @ (rate - G) ** 2
        lift = cap * (1 - rate)
        lifted = terms + n * lift, squares + lift * (2 * terms + n * lift)
        return min(rate, float(rate + lift - lower_bound(n, *lifted, cap, miss)))
