"""Everything that one estimation keeps for each key."""

import copy
from typing import Any

import numpy as np

from mcrl.core.arrays import Floats, Ids, Ints
from mcrl.core.stored import Tree
from mcrl.engine.estimators import Estimation, Scores
from mcrl.engine.tables import LagSums, Tracker
from mcrl.stats.clusters import add_clusters
from mcrl.stats.moments import Moments


class Tally:
    """`first` holds the first visits' returns, from which the interval comes: visits within an
    episode are correlated, so counting them all would make it too narrow. The value comes from
    `own` if the rule has a table of its own, else from `every`, else from `first`."""

    def __init__(self, estimation: Estimation, keys: int, *, every_visit: bool = False) -> None:
        self.estimation, self.size = estimation, keys
        estimator, weighted = estimation.estimator, estimation.off_policy
        self.tables: dict[str, Any] = {"first": Moments.empty(keys, weighted=weighted)}
        if every_visit:
            self.tables["every"] = Moments.empty(keys, weighted=weighted)
        if every_visit and not estimation.markov and estimation.alpha is None:
            self.tables["clusters"] = Moments.empty(keys, weighted=True)
        if estimation.alpha is not None:
            self.tables["own"] = Tracker(keys)
        elif estimator.divide_by == "each lag's weight":
            self.tables["own"] = LagSums(np.zeros(keys, np.int64))
        elif estimator.rule is not None:
            self.tables["own"] = Moments.empty(keys, weighted=estimator.weighted_targets)

    @property
    def first(self) -> Moments:
        first: Moments = self.tables["first"]
        return first

    @property
    def visits(self) -> Floats:
        counted: Moments = self.tables.get("every", self.first)
        return counted.count

    def add(self, scores: Scores, keys: Ids, first: Ids, every: Ids | None = None) -> None:
        self.first.add(keys, scores.returns, scores.weights, first)
        if every is not None:
            self.tables["every"].add(keys, scores.returns, scores.weights, every)
            if (clusters := self.tables.get("clusters")) is not None:
                add_clusters(
                    clusters, keys, scores.returns, scores.weights, every, scores.episodes.last
                )
        visits, own = first if every is None else every, self.tables.get("own")
        alpha, rule = self.estimation.alpha, self.estimation.estimator.rule
        if isinstance(own, Tracker) and alpha is not None:
            own.add(scores.episodes, keys, scores.returns, visits, alpha)
        elif isinstance(own, LagSums):
            own.add(scores.episodes, keys, visits, scores.own_action)
        elif isinstance(own, Moments) and rule is not None:
            own.add(keys, *scores.targets(rule), visits)

    def values(self) -> Floats:
        """Each key's estimate, or NaN."""
        table = self.tables.get("own") or self.tables.get("every") or self.first
        if isinstance(table, Tracker):
            values = table.values(self.estimation.initial)
        elif isinstance(table, LagSums):
            values = table.values(self.estimation.gamma)
        elif table.weighted and self.estimation.estimator.divide_by == "visits":
            values = table.ordinary_mean()
        else:
            values = table.weighted_mean()
        return np.where((self.first.count > 0) & ~self.first.void, values, np.nan)

    def merge(self, keys: Ints, other: "Tally") -> None:
        for name, table in self.tables.items():
            table.merge(keys, other.tables[name])

    def take(self, keys: Ints) -> "Tally":
        taken = copy.copy(self)
        taken.size = len(keys)
        taken.tables = {name: table.take(keys) for name, table in self.tables.items()}
        return taken

    def reserve(self, keys: int) -> None:
        if keys > self.size:
            self.size = max(keys, 2 * self.size)
            for table in self.tables.values():
                table.grow(self.size)

    def store(self) -> Tree:
        return {name: table.store() for name, table in self.tables.items()}

    def restore(self, tree: Tree) -> None:
        for name, table in self.tables.items():
            if name in tree or name != "clusters":  # which format 1 did not keep
                table.restore(tree[name])
