"""Weighted per-decision importance sampling, which keeps sums for each key and each lag."""

import numpy as np

from mcrl.core.arrays import Floats, Ints
from mcrl.core.errors import McrlError
from mcrl.core.jit import kernel
from mcrl.core.stored import Tree, checked
from mcrl.estimators.base import Estimator
from mcrl.estimators.lags import lags_that_matter
from mcrl.estimators.scores import Scores, Visits
from mcrl.methods import weighted_per_decision as rule
from mcrl.methods.weighted_per_decision import LagCells, Products
from mcrl.sources.base import Needs

_MOST_CELLS = 20_000_000
_MOST_TERMS = 10_000_000_000
_TERMS_PER_CALL = 20_000_000


class WeightedPerDecision(Estimator):
    needs = Needs(rewards=True)

    def own_table(self, keys: int) -> "LagSums":
        return LagSums(np.zeros(keys, np.int64))

    def add_own(self, scores: Scores, visits: Visits) -> None:
        self.tables["own"].add(scores, visits)

    def estimate(self) -> Floats:
        values: Floats = self.tables["own"].values(self.how.gamma)
        return values

    def weight(self) -> Floats:
        return self.averaged.count


ESTIMATOR = WeightedPerDecision


class LagSums:
    """The sums of weighted per-decision sampling: for each key, as many lags as it has needed."""

    def __init__(self, depth: Ints) -> None:
        self.offsets: Ints = np.concatenate([[0], np.cumsum(depth)])
        _check_size(int(self.offsets[-1]), _MOST_CELLS)
        self.sums: Floats = np.zeros((len(LagCells._fields), self.offsets[-1]))

    @property
    def depth(self) -> Ints:
        return np.diff(self.offsets)

    def add(self, scores: Scores, visits: Visits) -> None:
        keys, _, counted = visits
        rewards, ratios, discounts = scores.steps
        depth, steps = self.depth, (ratios, discounts.last, scores.own_action)
        lags, terms = lags_that_matter(keys, counted, *steps, depth)
        _check_size(terms, _MOST_TERMS)
        self._deepen(depth)
        if scores.shared is None:
            scores.shared = Products(*map(scores.array, Products._fields))
            rule.multiply_up(ratios, discounts.last, scores.shared)
        given = rewards, *steps, scores.shared, lags, self.offsets, LagCells(*self.sums)
        for some in np.array_split(counted, terms // _TERMS_PER_CALL + 1):  # so Ctrl-C is heard
            rule.add_visits(keys, some, *given)

    def merge(self, keys: Ints, other: "LagSums") -> None:
        depth = self.depth
        depth[keys] = np.maximum(depth[keys], other.depth)
        self._deepen(depth)
        rule.add_cells(
            keys, self.offsets, LagCells(*self.sums), other.offsets, LagCells(*other.sums)
        )

    def take(self, keys: Ints) -> "LagSums":
        return self._copied(keys, self.depth[keys])

    def grow(self, keys: int) -> None:
        self.offsets = np.pad(self.offsets, (0, keys + 1 - len(self.offsets)), mode="edge")

    def values(self, gamma: float) -> Floats:
        values = np.empty(len(self.offsets) - 1)
        rule.estimate(self.offsets, LagCells(*self.sums), gamma, values)
        return values

    def store(self) -> Tree:
        """In a file, each of a cell's three sums is followed by an exponent of its own."""
        paid, running, exponent, *ended = self.sums
        cells = np.column_stack([paid, exponent, running, exponent, *ended])
        return {"depth": self.depth, "cells": cells.ravel()}

    def restore(self, tree: Tree) -> None:
        depth = checked(tree["depth"], np.int64, len(self.offsets) - 1).clip(0, _MOST_CELLS)
        cells = checked(tree["cells"], np.float64, 6 * int(depth.sum()))
        paid, own_exponent, running, exponent, *ended = cells.reshape(-1, 6).T
        paid = np.ldexp(paid, (own_exponent - exponent).clip(-4096, 4096).astype(np.int32))
        self.sums = np.array([paid, running, exponent, *ended])
        self.offsets = np.concatenate([[0], np.cumsum(depth)])

    def _deepen(self, depth: Ints) -> None:
        if depth.sum() > self.offsets[-1]:
            deeper = self._copied(np.arange(len(depth)), depth)
            self.offsets, self.sums = deeper.offsets, deeper.sums

    def _copied(self, keys: Ints, depth: Ints) -> "LagSums":
        copy = LagSums(depth)
        _copy_cells(keys, self.offsets, self.sums, copy.offsets, copy.sums)
        return copy


@kernel
def _copy_cells(keys: Ints, offsets: Ints, sums: Floats, new_offsets: Ints, new: Floats) -> None:
    """From the old key keys[i] to the new key i."""
    for which in range(len(sums)):
        for i in range(len(keys)):
            old, to = (
                sums[which, offsets[keys[i]] : offsets[keys[i] + 1]],
                new[which, new_offsets[i] :],
            )
            for lag in range(len(old)):
                to[lag] = old[lag]


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise McrlError(
            "The weighted-per-decision estimator keeps sums for every state and every later step, "
            f"and these episodes need {size:,}, over its limit of {limit:,}. "
            "Shorten them with --horizon, or choose another --estimator."
        )
