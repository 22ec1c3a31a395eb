"""Comparing policies by weighing the same episodes towards each."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mcrl.core.chunks import Chunk
from mcrl.core.episodes import Episodes, Sampling, Weighing
from mcrl.estimators import estimator_named
from mcrl.estimators.base import Estimation
from mcrl.estimators.weighted import Weighted
from mcrl.learners import frames
from mcrl.learners.comparison.side_by_side import Differences, Question, SideBySide
from mcrl.learners.prediction.estimates import Estimates
from mcrl.learners.prediction.start_intervals import Side, Start
from mcrl.learners.prediction.value_report import ValueReport
from mcrl.learners.prediction.weight_checks import weight_fields
from mcrl.run.learner import Status
from mcrl.run.stopping import Stop


class WeighedComparison(SideBySide):
    """A pair's side is weighted by the product of the two policies' weights."""

    def __init__(
        self,
        report: ValueReport,
        estimator: str,
        question: Question,
        learn_first: Callable[[Any], None],
    ) -> None:
        sampler, kind = report.sampler, estimator_named(estimator)
        self.reports, self.question, self.policies = [report], question, sampler.targets
        gamma, self.sides = sampler.task.gamma, []
        for target in range(self.policies):
            (own := kind(Estimation(gamma, target))).prepare(sampler, learn_first)
            self.sides.append(Estimates(own, None, extras=report.new_extras()))
        self.sides += [Estimates(Weighted(Estimation(gamma, target=0)), None) for _ in self.pairs]

    def update(self, episodes: Episodes) -> None:
        weighings = episodes.sampling.weighings
        for side in self.sides[: self.policies]:
            side.update(episodes)
        for one, other in self.pairs:
            product = Weighing(weighings[one].ratios * weighings[other].ratios)
            both = episodes.but(sampling=Sampling((product,), last=episodes.last))
            self.pair(one, other).update(both)

    def has_enough(self, stop: Stop, chunk: Chunk) -> bool:
        return self.reports[0].cannot_go_on(self.sides)

    def value(self, policy: int | None, confidence: float) -> Start:
        intervals = self.reports[0].intervals
        if policy is None:
            return intervals.as_logged(self._side(0), confidence)
        return intervals.value(self._side(policy), confidence)

    def difference(self, policy: int, baseline: int | None, confidence: float) -> Start:
        intervals, side = self.reports[0].intervals, self._side(policy)
        if baseline is None:
            return intervals.difference(side, None, None, confidence)
        product = self.pair(policy, baseline).start.first
        return intervals.difference(side, self._side(baseline), product, confidence)

    def history(self, policy: int, baseline: int | None) -> Differences:
        (report,), side = self.reports, self.sides[policy]
        episodes, values, ours = self.past(side)
        theirs, product = ours.without_weights(), ours
        others = theirs.weighted_mean()
        if baseline is not None:
            _, others, theirs = self.past(self.sides[baseline])
            product = self.past(self.pair(policy, baseline))[2]
        bounds = report.bounds.start_range(ours).joined(report.bounds.start_range(theirs))
        sides = [self._side(each) for each in (policy, baseline) if each is not None]
        given = bounds, report.confidence, None, report.intervals.max_weights(sides)
        low, high = side.start.bound_difference((ours, theirs, product), *given)
        unknown = 0.0 if report.has_plain_intervals(side) else np.nan
        return episodes, values - others, low + unknown, high + unknown

    def fields(self, policy: int, baseline: int | None) -> dict[str, Any]:
        side = self.sides[policy]
        weights = weight_fields(side.start, self.value(policy, self.confidence))
        return weights | {"steps": side.steps, "sample": frames.sample_frame(side.sample)}

    def review(self, status: Status) -> tuple[list[Any], list[str]]:
        (report,), sides = self.reports, self.sides[: self.policies]
        reviews = [report.review(side, report.start(side).bounds, status) for side in sides]
        unseen, warnings = zip(*reviews, strict=True)
        return list(unseen), [warning for each in warnings for warning in each]

    def _side(self, policy: int) -> Side:
        return Side(self.sides[policy], (self.whole or self).sides[policy])
