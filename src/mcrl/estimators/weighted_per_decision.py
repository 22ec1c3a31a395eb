"""Weighted per-decision importance sampling, which keeps sums for each key and each lag."""

import numpy as np

from mcrl.core.arrays import Floats, Ids, Ints
from mcrl.core.errors import McrlError
from mcrl.core.jit import kernel
from mcrl.core.stored import Tree, checked
from mcrl.estimators.base import Estimator
from mcrl.estimators.lags import lags_that_matter
from mcrl.estimators.scores import Scores, Visits
from mcrl.methods import weighted_per_decision as rule
from mcrl.sources.base import Needs

_CELL = 2 * rule.SUMS_PER_CELL
_MOST_CELLS = 20_000_000
_MOST_TERMS = 10_000_000_000
_TERMS_PER_CALL = 20_000_000


class WeightedPerDecision(Estimator):
    needs = Needs(rewards=True)

    def own_table(self, keys: int) -> "LagSums":
        return LagSums(np.zeros(keys, np.int64))

    def add_own(self, scores: Scores, visits: Visits) -> None:
        self.tables["own"].add(scores, visits.keys, visits.counted)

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
        self.cells: Floats = np.zeros(self.offsets[-1] * _CELL)

    @property
    def depth(self) -> Ints:
        return np.diff(self.offsets)

    def add(self, scores: Scores, keys: Ids, visits: Ids) -> None:
        episodes = scores.episodes
        steps = (scores.weighing.ratios, episodes.last, scores.own_action)
        depth = self.depth
        lags, terms = lags_that_matter(keys, visits, *steps, depth)
        _check_size(terms, _MOST_TERMS)
        self._deepen(depth)
        for some in np.array_split(visits, terms // _TERMS_PER_CALL + 1):  # so that Ctrl-C is heard
            rule.add_visits(keys, some, episodes.rewards, *steps, lags, self.offsets, self.cells)

    def merge(self, keys: Ints, other: "LagSums") -> None:
        depth = self.depth
        depth[keys] = np.maximum(depth[keys], other.depth)
        self._deepen(depth)
        rule.add_cells(keys, self.offsets, self.cells, other.offsets, other.cells)

    def take(self, keys: Ints) -> "LagSums":
        taken = LagSums(self.depth[keys])
        moved_by = np.repeat(self.offsets[keys] - taken.offsets[:-1], taken.depth)
        taken.cells = self.cells.reshape(-1, _CELL)[np.arange(len(moved_by)) + moved_by].ravel()
        return taken

    def grow(self, keys: int) -> None:
        self.offsets = np.pad(self.offsets, (0, keys + 1 - len(self.offsets)), mode="edge")

    def values(self, gamma: float) -> Floats:
        values = np.empty(len(self.offsets) - 1)
        rule.estimate(self.offsets, self.cells, gamma, values)
        return values

    def store(self) -> Tree:
        return {"depth": self.depth, "cells": self.cells}

    def restore(self, tree: Tree) -> None:
        depth = checked(tree["depth"], np.int64, len(self.offsets) - 1).clip(0, _MOST_CELLS)
        self.cells = checked(tree["cells"], np.float64, int(depth.sum()) * _CELL)
        self.offsets = np.concatenate([[0], np.cumsum(depth)])

    def _deepen(self, depth: Ints) -> None:
        if depth.sum() > self.offsets[-1]:
            deeper = LagSums(depth)
            _copy_cells(self.offsets * _CELL, self.cells, deeper.offsets * _CELL, deeper.cells)
            self.offsets, self.cells = deeper.offsets, deeper.cells


@kernel
def _copy_cells(offsets: Ints, cells: Floats, new_offsets: Ints, new_cells: Floats) -> None:
    for key in range(len(offsets) - 1):
        old, new = cells[offsets[key] : offsets[key + 1]], new_cells[new_offsets[key] :]
        for at in range(len(old)):
            new[at] = old[at]


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise McrlError(
            "The weighted-per-decision estimator keeps sums for every state and every later step, "
            f"and these episodes need {size:,}, over its limit of {limit:,}. "
            "Shorten them with --horizon, or choose another --estimator."
        )
