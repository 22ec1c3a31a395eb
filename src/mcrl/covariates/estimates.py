"""Values and differences from the episodes' scores, with their intervals."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from mcrl.core.arrays import Flags, Floats
from mcrl.core.labels import Label
from mcrl.covariates.cases import Cases
from mcrl.covariates.hidden_causes import furthest_move
from mcrl.covariates.scores import Aim, Fit
from mcrl.stats.cluster_sums import Ends, Totals, with_full_support
from mcrl.stats.intervals import Range, padded_range, value_interval
from mcrl.stats.moments import Moments

MOST_ODDS = 100.0
MOST_LACKING = 0.05  # the share of episodes without overlap, past which there is no answer
_FEWEST_EFFECTIVE, _FEWEST_THAT_VARY = 30, 10
_MISSING_Z, _UNBALANCED_Z = 3.0, 3.5

Sides = tuple[int | None, ...]  # a policy's number, and perhaps another's or None for the log's


class Estimand(NamedTuple):
    sides: Sides
    confidence: float
    bounds: Range  # of a return
    segments: Collection[Label] = ()  # whose episodes count, if not all

    @property
    def policies(self) -> list[int]:
        """The sides other than the logging policy."""
        return [side for side in self.sides if side is not None]


class Checks(NamedTuple):
    """Of estimated propensities."""

    overlap: pl.DataFrame
    balance: pl.DataFrame
    lacking: list[Flags]  # for each policy, the episodes that lack overlap
    warnings: list[str]


class CaseEstimates:
    """Args:
    fits: For each policy, one from each family.
    checks: None where the propensities are known.
    """

    def __init__(
        self,
        cases: Cases,
        aims: Sequence[Aim],
        fits: Sequence[Sequence[Fit]],
        checks: Checks | None,
    ) -> None:
        self.cases, self._aims, self._fits, self.checks = cases, aims, fits, checks
        ratios = (aim.taken / own[0].propensities for aim, own in zip(aims, fits, strict=True))
        self._weights = [np.multiply.reduceat(each, cases.firsts) for each in ratios]

    @property
    def are_estimated(self) -> bool:
        """Of the propensities."""
        return self.checks is not None

    def estimate(self, estimand: Estimand) -> tuple[float, float, float]:
        """With known propensities any fit is unbiased, and the narrowest serves. With estimated
        ones the interval holds every family's."""
        scores = [self._scores(estimand, family) for family in range(len(self._fits[0]))]
        ends = np.array([self._interval(estimand, each) for each in scores])
        members = self._members(estimand)
        means = np.array([each[members].mean() for each in scores])
        if self.checks is not None:
            lacking = (self.checks.lacking[side] for side in estimand.policies)
            if any(each[members].mean() > MOST_LACKING for each in lacking):
                return np.nan, np.nan, np.nan  # in a segment, as the whole would have been refused
            return float(means.mean()), ends[:, 0].min(), ends[:, 1].max()
        best = int(np.argmin(ends[:, 1] - ends[:, 0]))
        return float(means[best]), ends[best, 0], ends[best, 1]

    def fault(self, estimand: Estimand) -> str:
        """Why covariates cannot be relied on beside known propensities, if they cannot."""
        members = self._members(estimand)
        for side in estimand.policies:
            w, G = self._weights[side][members], self.cases.returns[members]
            if not w.sum() ** 2 > _FEWEST_EFFECTIVE * (w @ w):
                return "too few episodes follow the policy"
            if self._z(w - 1, members) > _MISSING_Z + 1e-6 and abs(w.mean() - 1) > 0.02:
                return "the log seems to lack some of the policy's actions"
            mean = w @ G / w.sum()
            # What a fit adds to the plain estimate averages 0, unless a covariate knows the action.
            added = (fit.scores[members] - mean - w * (G - mean) for fit in self._fits[side])
            if any(self._z(each, members) > _UNBALANCED_Z for each in added):
                return (
                    "they differ between the actions by more than chance, as one would that was "
                    "measured after the decision"
                )
        return ""

    def undoing_odds(self, estimand: Estimand) -> float:
        """The least factor, up to MOST_ODDS, by which a hidden cause would have to change the odds
        of an action for a difference's interval to reach 0."""
        from scipy.optimize import brentq  # slow to import

        sign = 1 if self.estimate(estimand)[0] > 0 else -1
        aims = [None if side is None else self._aims[side] for side in estimand.sides]
        if len(self.cases.rows_by_step) == 1:  # where both act alike, the doubt cancels
            aims = [_beyond(aims[0], aims[1]), _beyond(aims[1], aims[0])]

        def margin(log_odds: float) -> float:
            ends = list[float]()
            for family in range(len(self._fits[0])):
                scores = self._scores(estimand, family)
                for side, aim, way in zip(estimand.sides, aims, (1, -1), strict=True):
                    if side is not None and aim is not None:
                        given = self._fits[side][family], np.exp(log_odds), -sign * way
                        scores = scores + way * furthest_move(self.cases, aim, *given)
                ends += self._interval(estimand, scores)
            return float((sign * np.array(ends)).min())

        if margin(most := np.log(MOST_ODDS)) > 0:
            return MOST_ODDS
        return float(np.exp(brentq(margin, 0, most, xtol=1e-3))) if margin(0) > 0 else 1.0

    def _scores(self, estimand: Estimand, family: int) -> Floats:
        one, *other = (
            self.cases.returns if side is None else self._fits[side][family].scores
            for side in estimand.sides
        )
        return one - other[0] if other else one

    def _members(self, estimand: Estimand) -> Any:
        episodes = self.cases.episodes
        if not estimand.segments or episodes.segments is None:
            return slice(None)
        is_asked = np.array([label in estimand.segments for label in episodes.segment_labels])
        return is_asked[episodes.segments]

    def _interval(self, estimand: Estimand, scores: Floats) -> Ends:
        members = self._members(estimand)
        sums, reach = Moments.of(scores := scores[members]), self._unseen_reach(estimand, members)
        low, high = padded_range(sums)
        if not (reach > 0 or low[0] < high[0] or estimand.bounds.span[0] > 0):
            return np.nan, np.nan
        low, high = np.fmin(low, scores.min() - reach), np.fmax(high, scores.max() + reach)
        bounds = Range(low, high, high > low)
        low, high = (end[0] for end in value_interval(sums, bounds, estimand.confidence))
        if (totals := self._by_cluster(scores, members)) is not None:
            wider = with_full_support(totals, None, estimand.confidence)
            low, high = np.minimum(low, wider[0]), np.maximum(high, wider[1])
        return float(low), float(high)

    def _unseen_reach(self, estimand: Estimand, members: Any) -> float:
        """How far beyond the scores seen an episode's might lie, by what is known of returns."""
        bounds, G, reach = estimand.bounds, self.cases.returns[members], 0.0
        for side in estimand.policies:
            w = self._weights[side][members]
            # Beside known propensities the plain interval can take over, so the test is stricter.
            left = self._fits[side][0].residuals[self.cases.firsts][members]
            squares = (G - w @ G / max(w.sum(), 1e-300) if self.are_estimated else left)[w > 0] ** 2
            if not squares.sum() ** 2 > _FEWEST_THAT_VARY * (squares @ squares):
                room = bounds.span[0]
            elif bounds.assumed[0]:
                room = 0.0
            else:
                room = max(G.min() - bounds.low[0], bounds.high[0] - G.max())
            reach = max(reach, room * self._weights[side].max())
        return float(reach)

    def _by_cluster(self, scores: Floats, members: Any) -> Totals | None:
        if (clusters := self.cases.episodes.clusters) is None:
            return None
        numbers = np.unique(clusters[members], return_inverse=True)[1]
        sizes = np.bincount(numbers).astype(float)
        return Totals(sizes, sizes, np.bincount(numbers, scores).astype(float))

    def _z(self, terms: Floats, members: Any) -> float:
        """How many standard errors their mean lies from 0."""
        totals = self._by_cluster(terms, members)
        sums = terms if totals is None else totals.returns
        rounding = 1e-9 * (1 + np.abs(self.cases.returns).max())
        return float(abs(sums.mean()) / (sums.std() / len(sums) ** 0.5 + rounding))


def _beyond(aim: Aim | None, other: Aim | None) -> Aim | None:
    """The part of one policy's probabilities that another lacks."""
    if aim is None or other is None or aim.chances is None or other.chances is None:
        return aim
    return Aim(np.maximum(aim.taken - other.taken, 0), np.maximum(aim.chances - other.chances, 0))
