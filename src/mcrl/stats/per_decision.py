"""Bounds that weigh each reward by the decisions before it, and not by the whole episode's.

With rewards between lo and hi, running weights w(t) and Γ = Σγᵗ over the task's steps, an episode
gives A = Σγᵗ w(t) R and B = Σγᵗ w(t). Then A − lo B and hi B − A are never negative, and their
means are at most V − lo Γ and hi Γ − V. After an episode's end its weight stays and its rewards
are 0. Neither the rewards' range nor Γ is known until the run is over, so the sums are kept apart.
"""

from typing import NamedTuple

import numpy as np

from mcrl.core.arrays import Floats, Ids
from mcrl.core.jit import kernel
from mcrl.core.stored import Tree, checked
from mcrl.stats.gaffke import lower_bound
from mcrl.stats.mean_weight import mean_less_error
from mcrl.stats.moments import Moments

# An episode's terms. B is B_LESS + Γ W, where W is its last weight, and G is its return.
_TERMS = _ONE, _A, _B_LESS, _W, _G = np.eye(5)
_LARGEST_OFFSET = 1e5  # of the rewards from 0, in spans. Past this, rounding spoils the sums


class Steps(NamedTuple):
    """What is taken to hold of every episode."""

    low: float  # of a reward
    high: float
    length: float  # Γ


class PerDecisionSums:
    def __init__(self) -> None:
        self.products = np.zeros((len(_TERMS), len(_TERMS)))  # of each two terms, over episodes
        self.rewards = Moments.empty(1, weighted=False)

    @property
    def episodes(self) -> int:
        return int(self.products[0, 0])

    def add(self, rewards: Floats, ratios: Floats, starts: Ids, gamma: float) -> None:
        _add_products(rewards, ratios, starts, gamma, self.products)
        self.rewards.add(Moments.of(rewards))

    def merge(self, other: "PerDecisionSums") -> None:
        self.products += other.products
        self.rewards.add(other.rewards)

    def store(self) -> Tree:
        return {"products": self.products, "rewards": self.rewards.store()}

    def restore(self, tree: Tree) -> None:
        self.products = checked(tree["products"], np.float64, *self.products.shape)
        self.rewards.restore(tree["rewards"])

    def value(self, steps: Steps, miss: float) -> tuple[float, float]:
        gained, lost = (self._bound(self._weighed(steps, end), miss) for end in (False, True))
        return steps.low * steps.length + gained, steps.high * steps.length - lost

    def difference(
        self, baseline: "PerDecisionSums | None", steps: Steps, miss: float
    ) -> tuple[float, float]:
        """Less another policy's value or, without one, the logging policy's."""
        ends = []
        for flipped in (False, True):
            ours = self._weighed(steps, flipped)
            if baseline is None:
                theirs = (
                    _G - steps.low * steps.length * _ONE
                    if flipped
                    else steps.high * steps.length * _ONE - _G
                )
                ends.append(self._bound(ours + theirs, miss))
            else:
                total, squares = self._sums(ours)
                more, more_squares = baseline._sums(baseline._weighed(steps, not flipped))
                # Their products were not kept, and the largest that they can be stands in.
                squares = (np.sqrt(squares) + np.sqrt(more_squares)) ** 2
                ends.append(float(lower_bound(self.episodes, total + more, squares, None, miss)))
        whole = (steps.high - steps.low) * steps.length
        return ends[0] - whole, whole - ends[1]

    def can_bound(self, steps: Steps) -> bool:
        is_near = max(-steps.low, steps.high) < _LARGEST_OFFSET * (steps.high - steps.low)
        return bool(is_near and np.isfinite(self.products).all())

    def _weighed(self, steps: Steps, flipped: bool) -> Floats:
        """A − lo B or hi B − A, as a mix of the terms. Weights whose mean came out over a standard
        error above 1 are scaled back."""
        B = _B_LESS + steps.length * _W
        scale = max(1.0, float(mean_less_error(self.episodes, *self._sums(B))) / steps.length)
        mix: Floats = (steps.high * B - _A if flipped else _A - steps.low * B) / scale
        return mix

    def _sums(self, mix: Floats) -> tuple[float, float]:
        return float(mix @ self.products[0]), max(float(mix @ self.products @ mix), 0.0)

    def _bound(self, mix: Floats, miss: float) -> float:
        return float(lower_bound(self.episodes, *self._sums(mix), None, miss))


@kernel
def _add_products(
    rewards: Floats, ratios: Floats, starts: Ids, gamma: float, products: Floats
) -> None:
    for episode in range(len(starts) - 1):
        W, discount, A, B, G, length = 1.0, 1.0, 0.0, 0.0, 0.0, 0.0
        for t in range(starts[episode], starts[episode + 1]):
            W *= ratios[t]
            A, B = A + discount * W * rewards[t], B + discount * W
            G, length = G + discount * rewards[t], length + discount
            discount *= gamma
        terms = (1.0, A, B - W * length, W, G)
        for one in range(5):
            for other in range(5):
                products[one, other] += terms[one] * terms[other]
