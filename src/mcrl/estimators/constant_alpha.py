"""A constant step size, which tracks a value that changes and so has no interval."""

import numpy as np

from mcrl.core.arrays import Floats, Ints
from mcrl.core.stored import Tree, checked
from mcrl.estimators.base import Estimation, Estimator, Prior
from mcrl.estimators.scores import Scores, Visits
from mcrl.methods.prediction import constant_alpha


class ConstantAlpha(Estimator):
    """A stretch of episodes maps V to V × left + added, so stretches can run apart and then be
    applied in order. `added` is V as if it began at 0, and `left` is (1 − α) to the visits."""

    has_interval = False

    def __init__(self, how: Estimation, alpha: float) -> None:
        super().__init__(how)
        self.alpha = alpha

    def own_table(self, keys: int) -> "_Maps":
        return _Maps(np.zeros(keys))

    def add_own(self, scores: Scores, visits: Visits) -> None:
        steps = visits.keys, scores.returns, visits.counted, scores.episodes.last
        constant_alpha(*steps, self.alpha, self.tables["own"].added)

    def values(self, prior: Prior | None = None) -> Floats:
        visits, initial = self.averaged.count, np.nan if prior is None else prior.value
        values = self.tables["own"].added + self.share_left(visits) * np.nan_to_num(initial)
        return np.where(visits > 0, values, initial)

    def merge(self, keys: Ints, other: Estimator) -> None:
        self.tables["own"].added[keys] *= self.share_left(other.averaged.count)
        super().merge(keys, other)

    def share_left(self, visits: Floats) -> Floats:
        return (1 - self.alpha) ** visits


class _Maps:
    def __init__(self, added: Floats) -> None:
        self.added = added

    def merge(self, keys: Ints, later: "_Maps") -> None:
        self.added[keys] += later.added

    def take(self, keys: Ints) -> "_Maps":
        return _Maps(self.added[keys])

    def grow(self, keys: int) -> None:
        self.added = np.pad(self.added, (0, keys - len(self.added)))

    def store(self) -> Tree:
        return {"rows": self.added[:, None]}

    def restore(self, tree: Tree) -> None:
        """Format 1 has `left` in a second column."""
        self.added = checked(tree["rows"], np.float64, len(self.added), None)[:, 0].copy()
