"""What is kept of the episodes beside their returns' sums, by which an interval can be better."""

import math

import numpy as np

from mcrl.core.labels import Label
from mcrl.core.stored import Tree
from mcrl.estimators.scores import Scores
from mcrl.stats.cluster_sums import ClusterSums
from mcrl.stats.moments import Moments
from mcrl.stats.per_decision import PerDecisionSums
from mcrl.stats.rates import Heaviest

_MANY = 1000  # episodes, which show whether per-decision bounds could gain anything
_FEWEST_AT_LONGEST, _SHARE_AT_LONGEST = 100, 0.05


class Extras:
    """Args:
    by_decision: Whether rewards may come throughout an episode.
    rate: That of --max-rate.
    """

    def __init__(self, by_decision: bool = False, rate: float | None = None) -> None:
        self.most_ratio = 1.0  # of any action, as a behaviour shows. Otherwise infinite
        self.measured = self.at_longest = self.longest = 0  # episodes, episodes, and steps
        self.per_decision = PerDecisionSums() if by_decision else None
        self.heaviest = None if rate is None else Heaviest(rate)
        self.clusters: ClusterSums | None = None
        self.segments: set[Label] = set()  # those of --by that it has met since it began or resumed

    def fresh(self) -> "Extras":
        return Extras(self.per_decision is not None, self.heaviest.rate if self.heaviest else None)

    def update(self, scores: Scores, start: Moments) -> None:
        """`start` has these episodes already."""
        episodes, weighing, how = scores.episodes, scores.weighing, scores.episodes.sampling
        if how.clusters is not None:
            self.clusters = self.clusters or ClusterSums()
            self.clusters.add(how.clusters, *scores.at(episodes.starts[:-1]).T)
        if how.segments is not None:
            self.segments |= {how.segment_labels[n] for n in np.unique(how.segments).tolist()}
        if scores.weights is None:
            return
        self.most_ratio = max(self.most_ratio, weighing.most)
        if self.heaviest is not None:
            self.heaviest.add(scores.at(episodes.starts[:-1]))
        if self.per_decision is not None or weighing.most < math.inf:
            lengths = episodes.lengths
            longest = int(lengths.max())
            self._measure(len(episodes), longest, int(np.count_nonzero(lengths == longest)))
        if self.per_decision is None:
            return
        # Sums that lack some episodes are not used, so one batch that cannot gain settles it.
        is_light = episodes.steps == len(episodes) or start.effective_size()[0] > start.count[0] / 2
        if not (len(episodes) >= _MANY and is_light):
            gamma = scores.discounts.gamma
            self.per_decision.add(episodes.rewards, weighing.ratios, episodes.starts, gamma)

    def set_length(self, episodes: int) -> int | None:
        """That of the longest episode, if so many have it that none is likely to be longer."""
        many = max(_FEWEST_AT_LONGEST, _SHARE_AT_LONGEST * episodes)
        is_set = self.measured == episodes and self.at_longest >= min(episodes, many)
        return self.longest if is_set else None

    def merge(self, other: "Extras") -> None:
        self.most_ratio = max(self.most_ratio, other.most_ratio)
        self.segments |= other.segments
        self._measure(other.measured, other.longest, other.at_longest)
        if other.clusters is not None:
            self.clusters = self.clusters or ClusterSums()
            self.clusters.merge(other.clusters)
        if self.per_decision is not None and other.per_decision is not None:
            self.per_decision.merge(other.per_decision)
        if self.heaviest is not None and other.heaviest is not None:
            self.heaviest.merge(other.heaviest)

    def store(self) -> Tree:
        parts = {name: vars(self)[name] for name in ("per_decision", "heaviest", "clusters")}
        return {name: part.store() for name, part in parts.items() if part is not None} | {
            "most_ratio": self.most_ratio if self.most_ratio < math.inf else None,
            "lengths": [self.measured, self.longest, self.at_longest],
        }

    def restore(self, tree: Tree) -> None:
        """A run of format 1 has none of them."""
        self.most_ratio = float(tree.get("most_ratio") or math.inf)
        self._measure(*map(int, tree.get("lengths", (0, 0, 0))))
        self.clusters = ClusterSums() if "clusters" in tree else None
        for name in ("per_decision", "heaviest", "clusters"):
            if (part := vars(self)[name]) is not None and name in tree:
                part.restore(tree[name])

    def _measure(self, episodes: int, longest: int, at_longest: int) -> None:
        self.measured += episodes
        if longest >= self.longest:
            self.at_longest = at_longest + (self.at_longest if longest == self.longest else 0)
            self.longest = longest
