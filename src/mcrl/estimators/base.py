"""What every estimator does: keep sums for each key, and read values and intervals from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from mcrl.core.arrays import Floats, Ids, Ints
from mcrl.core.stored import Tree
from mcrl.estimators.scores import Scores, Visits
from mcrl.methods.importance import average_weighted_returns
from mcrl.methods.prediction import average_returns
from mcrl.sources.base import Needs, Sampler
from mcrl.stats.differences import difference_interval
from mcrl.stats.every_visit import episode_totals, ratio_half_width
from mcrl.stats.frontier import Frontier
from mcrl.stats.intervals import Range, value_interval
from mcrl.stats.moments import Moments, append_all, append_all_weighted


@dataclass(frozen=True)
class Estimation:
    """What is estimated, and from which visits."""

    gamma: float
    target: int | None = None  # off-policy, which of the episodes' weighings
    by_action: bool = False
    every_visit: bool = False
    markov: bool = False  # whether a state is known to tell all that matters

    @property
    def off_policy(self) -> bool:
        return self.target is not None


class Prior(NamedTuple):
    """Each key's initial value, how many returns that stands for, and their total weight."""

    value: Any = 0.0
    visits: Any = 0
    weight: Any = 0


class Estimator:
    """The textbook's average of returns, which off-policy is weighted importance sampling.

    Another estimator adds a table of its own, from which it reads its values. The interval comes
    from the first visits' returns unless it overrides `bound` too: visits within an episode are
    correlated, so counting them all would make the interval too narrow.
    """

    needs = Needs()
    has_interval = True
    stays_within_returns = False  # whether a value lies between the least return and the most

    def __init__(self, how: Estimation) -> None:
        self.how, self.size = how, 0
        self.tables: dict[str, Any] = {}
        self.frontier: Frontier | None = None

    @property
    def name(self) -> str:
        return type(self).__module__.rpartition(".")[2].replace("_", "-")

    def prepare(self, sampler: Sampler, learn_first: Callable[[Any], None]) -> None:
        """Fit whatever must be known before the run, by passing a learner to `learn_first`."""

    def own_table(self, keys: int) -> Any:
        return None

    def add_own(self, scores: Scores, visits: Visits) -> None:
        pass

    def estimate(self) -> Floats:
        return self.averaged.weighted_mean()

    def weight(self) -> Floats:
        """What its estimate has been divided by: the textbook's C."""
        return self.averaged.total_weight()

    def for_table(self, keys: int) -> Self:
        """An empty one like this, with a row for each key."""
        fresh, weighted = self.for_start(keys), self.how.off_policy
        fresh.frontier = None
        if self.how.every_visit:
            fresh.tables["every"] = Moments.empty(keys, weighted=weighted)
            if self.has_interval and not self.how.markov:
                fresh.tables["clusters"] = Moments.empty(keys, weighted=True)
        return fresh

    def for_start(self, keys: int = 1) -> Self:
        fresh = self._copy()
        fresh.size, fresh.frontier = keys, Frontier() if self.how.off_policy else None
        fresh.tables = {"first": Moments.empty(keys, weighted=self.how.off_policy)}
        if (own := self.own_table(keys)) is not None:
            fresh.tables["own"] = own
        return fresh

    def update(self, scores: Scores, visits: Visits) -> None:
        returns, weights, tables = scores.returns, scores.weights, self.tables
        average(self.first, visits.keys, returns, weights, visits.first)
        if self.frontier is not None and weights is not None:
            self.frontier.add(returns, weights, visits.first)
        if "every" in tables:
            average(tables["every"], visits.keys, returns, weights, visits.counted)
        if "clusters" in tables:
            steps = visits.counted, scores.episodes.last, self.size
            average(tables["clusters"], *episode_totals(visits.keys, returns, weights, *steps))
        self.add_own(scores, visits)

    @property
    def first(self) -> Moments:
        first: Moments = self.tables["first"]
        return first

    @property
    def averaged(self) -> Moments:
        """The returns of the visits that count."""
        averaged: Moments = self.tables.get("every", self.tables["first"])
        return averaged

    @np.errstate(all="ignore")
    def values(self, prior: Prior | None = None) -> Floats:
        """Each key's estimate, or NaN."""
        values = np.where(self.averaged.count > 0, self.estimate(), np.nan)
        if prior is not None:
            share = np.nan_to_num(prior.weight / (prior.weight + self.weight()))
            blend = np.where(share > 0, values + share * (prior.value - values), values)
            values = np.where(np.isnan(values), prior.value, blend)
        return np.where(self.first.void, np.nan, values)

    def interval(
        self, range_of: Callable[[Moments], Range], confidence: float, max_weight: float | None
    ) -> tuple[Floats, Floats]:
        """`range_of` says what some returns are taken to lie within."""
        if not self.has_interval:
            return np.full(self.size, np.nan), np.full(self.size, np.nan)
        first, every = self.first, self.averaged
        low, high = self.bound(first, range_of(first), confidence, self.frontier, max_weight)
        if (clusters := self.tables.get("clusters")) is None:
            return low, high
        # Later visits may be worth more or less, so it is widened to hold their average's too.
        mean, bounds = every.weighted_mean(), range_of(every)
        # A run of format 1 has clusters only for the episodes since it was resumed.
        share = clusters.count / np.maximum(first.count, 1)
        reach = np.where(share > 0, ratio_half_width(clusters, confidence), 0.0) * np.sqrt(share)
        recurs = (every.count > first.count) & ~np.isnan(mean)
        return (
            np.where(recurs, np.minimum(low, np.fmax(mean - reach, bounds.low)), low),
            np.where(recurs, np.maximum(high, np.fmin(mean + reach, bounds.high)), high),
        )

    def bound(
        self,
        sums: Moments,
        bounds: Range,
        confidence: float,
        frontier: Frontier | None = None,
        max_weight: float | None = None,
    ) -> tuple[Floats, Floats]:
        """The interval for each row of sums: the start's, the table's or the history's."""
        return value_interval(sums, bounds, confidence, frontier, max_weight)

    def bound_difference(
        self,
        sums: Sequence[Moments],
        bounds: Range,
        confidence: float,
        frontier: Frontier | None,
        max_weights: tuple[float, float] | None,
    ) -> tuple[Floats, Floats]:
        """The interval for a policy less a baseline, from their sums and their weights' product."""
        policy, baseline, product = sums
        return difference_interval(
            policy, baseline, product, bounds, confidence, frontier, max_weights
        )

    def share_left(self, visits: Floats) -> Floats | None:
        """How much of a value is left after so many more visits, where that does not depend on
        the visits before."""
        return None

    def merge(self, keys: Ints, other: "Estimator") -> None:
        """Add their row i to our row keys[i]."""
        for name, table in self.tables.items():
            table.merge(keys, other.tables[name])
        if self.frontier is not None and other.frontier is not None:
            self.frontier.merge(other.frontier)

    def take(self, keys: Ints) -> Self:
        taken = self._copy()
        taken.size = len(keys)
        taken.tables = {name: table.take(keys) for name, table in self.tables.items()}
        return taken

    def _copy(self) -> Self:
        """`copy.copy` takes five times as long, and this is done for every chunk."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def sums_only(self) -> "Estimator":
        """All that `merge` needs of it, to be sent back from a worker."""
        bare = Estimator(self.how)
        bare.size, bare.tables, bare.frontier = self.size, self.tables, self.frontier
        return bare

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


class OfTargets(Estimator):
    """An average of targets, which `targets` works out for every step, in place of returns."""

    needs = Needs(rewards=True)
    has_weights = False

    def targets(self, scores: Scores) -> tuple[Floats, Floats | None]:
        """With their weights, if it `has_weights`."""
        raise NotImplementedError

    def own_table(self, keys: int) -> Moments:
        return Moments.empty(keys, weighted=self.has_weights)

    def add_own(self, scores: Scores, visits: Visits) -> None:
        targets, weights = scores.shared = scores.shared or self.targets(scores)
        average(self.own, visits.keys, targets, weights, visits.counted)

    @property
    def own(self) -> Moments:
        own: Moments = self.tables["own"]
        return own

    def estimate(self) -> Floats:
        return self.own.weighted_mean()

    def weight(self) -> Floats:
        return self.own.total_weight()


def average(
    table: Moments, keys: Ids, returns: Floats, weights: Floats | None, visits: Ids
) -> None:
    if len(table.rows) == 1 and weights is None:
        append_all(returns, visits, table.rows[0])
    elif weights is None:
        average_returns(keys, returns, visits, table.rows)
    elif len(table.rows) == 1:
        append_all_weighted(returns, weights, visits, table.rows[0])
    else:
        average_weighted_returns(keys, returns, weights, visits, table.rows)
