"""Intervals where the episodes of a cluster are not independent, but the clusters are.

A value is a ratio of two sums over clusters. Each cluster's score is its share of that ratio's
error, and the interval is that of the scores' mean.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from mcrl.core.arrays import Floats, Ints, sums_by_key
from mcrl.core.stored import Tree, checked
from mcrl.stats.intervals import FEWEST_FOR_ASSUMED_RANGE

Ends = tuple[float, float]
_HEAVY_TAIL = 8


class Totals(NamedTuple):
    """One policy's, for each cluster."""

    episodes: Floats
    weights: Floats  # Σw
    returns: Floats  # ΣwG

    @property
    def effective_size(self) -> float:
        """How many clusters of equal weight would tell as much."""
        return float(self.weights.sum() ** 2 / max(self.weights @ self.weights, 1e-300))


class ClusterSums:
    """For each cluster's key: n, ΣG, Σw and ΣwG."""

    def __init__(self) -> None:
        self._pieces = [(np.empty(0, np.int64), np.empty((0, 4)))]

    def add(self, keys: Ints, returns: Floats, weights: Floats) -> None:
        rows = np.column_stack([np.ones(len(keys)), returns, weights, weights * returns])
        self._take(sums_by_key(keys, rows))

    def merge(self, other: "ClusterSums") -> None:
        self._take(other._joined())

    def store(self) -> Tree:
        return dict(zip(("keys", "sums"), self._joined(), strict=True))

    def restore(self, tree: Tree) -> None:
        keys = checked(tree["keys"], np.int64, None)
        self._pieces = [(keys, checked(tree["sums"], np.float64, len(keys), 4))]

    @property
    def weighed(self) -> Totals:
        episodes, _, weights, returns = self._joined()[1].T
        return Totals(episodes, weights, returns)

    @property
    def as_logged(self) -> Totals:
        episodes, returns, _, _ = self._joined()[1].T
        return Totals(episodes, episodes, returns)

    def _take(self, piece: tuple[Ints, Floats]) -> None:
        """Pieces are joined only when they have doubled, so that the cost stays near linear."""
        self._pieces.append(piece)
        if sum(len(keys) for keys, _ in self._pieces) > 2 * len(self._pieces[0][0]):
            self._joined()

    def _joined(self) -> tuple[Ints, Floats]:
        if self._pieces[1:]:
            self._pieces = [sums_by_key(*map(np.concatenate, zip(*self._pieces, strict=True)))]
        return self._pieces[0]


@np.errstate(all="ignore")
def with_full_support(policy: Totals, baseline: Totals | None, confidence: float) -> Ends:
    """For a value or a difference, where the weights are known to average 1."""
    sides = [policy] if baseline is None else [policy, baseline]
    estimate, scores = 0.0, np.zeros(len(policy.episodes))
    for sign, (_, weights, returns) in zip((1, -1), sides, strict=False):
        mean, others = returns.sum() / weights.sum(), 1 - weights / weights.sum()
        # As if each were left out of its own mean, or an arm of few clusters would look too sure.
        scores += sign * (returns - mean * weights) / weights.mean() / np.sqrt(others)
        estimate += sign * mean
    low, high = _error_interval(scores, confidence, min(side.effective_size for side in sides))
    return estimate + low, estimate + high


@np.errstate(all="ignore")
def with_any_support(
    policy: Totals, baseline: Totals | None, bounds: Ends, confidence: float
) -> Ends:
    """The same, where they may average less. What is missing counts as the worst, or the best."""
    (low, high), episodes = bounds, policy.episodes

    def least(terms: Floats) -> float:
        """A lower bound on their mean per episode."""
        share = terms.sum() / episodes.sum()
        scores = (terms - share * episodes) / episodes.mean()
        return float(max(0.0, share + _error_interval(scores, confidence, len(scores))[0]))

    def beyond(side: Totals, end: float) -> Floats:
        """Each cluster's Σw|G − end|, with weights that average over 1 scaled back."""
        scale = max(1.0, side.weights.sum() / episodes.sum())
        terms: Floats = np.abs(side.returns - end * side.weights) / scale
        return terms

    if np.isnan(_error_interval(episodes, confidence, len(episodes))[0]):  # too few clusters
        return np.nan, np.nan
    if baseline is None:
        return low + least(beyond(policy, low)), high - least(beyond(policy, high))
    gained = least(beyond(policy, low) + beyond(baseline, high))
    lost = least(beyond(policy, high) + beyond(baseline, low))
    return gained - (high - low), (high - low) - lost


def _error_interval(scores: Floats, confidence: float, size: float) -> Ends:
    """How far the scores' expectation may lie from their mean, with `size` effective clusters.

    It is the t interval, with one more cluster on each side: the most extreme, and further out if
    it holds an unusual share of the variance. That moves the interval towards a heavy tail.
    """
    if not (np.isfinite(scores).all() and size > 1.5 and len(scores) >= FEWEST_FOR_ASSUMED_RANGE):
        return np.nan, np.nan
    scores, count = scores - scores.mean(), len(scores)
    quantile, squares = stdtrit(size - 1, (1 + confidence) / 2), scores @ scores
    extremes = np.array([scores.min(), scores.max()])
    excess = np.nan_to_num(extremes**2 / squares) - np.log(count) / count
    extremes *= 1 + _HEAVY_TAIL * np.maximum(excess, 0.0)
    low, high = (
        (extreme + sign * quantile * np.sqrt(squares + extreme**2)) / (count + 1)
        for sign, extreme in zip((-1, 1), extremes, strict=True)
    )
    return float(low), float(high)
