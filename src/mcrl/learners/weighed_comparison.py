"""Comparing two policies by weighing the same episodes towards each."""

from collections.abc import Callable, Sequence
from typing import Any

from mcrl.core.arrays import Floats
from mcrl.core.chunks import Chunk
from mcrl.core.episodes import Episodes, Sampling, Weighing
from mcrl.core.figures import finite
from mcrl.estimators import estimator_named
from mcrl.estimators.base import Estimation
from mcrl.estimators.weighted import Weighted
from mcrl.learners import frames
from mcrl.learners.estimates import Estimates
from mcrl.learners.side_by_side import SideBySide
from mcrl.learners.value_report import Start, ValueReport
from mcrl.learners.verdict import Differences, conclude
from mcrl.learners.weight_checks import weight_fields
from mcrl.options.groups import Interval
from mcrl.results.types import Comparison
from mcrl.run.learner import Status
from mcrl.run.stopping import Stop
from mcrl.sources.base import Sampler
from mcrl.stats.frontier import Frontier
from mcrl.stats.intervals import Range, value_interval
from mcrl.stats.moments import Moments


class WeighedComparison(SideBySide):
    """Against the logging policy it has one side. Against another it has three: the policy, the
    baseline, and one that is weighted by the product of their weights."""

    def __init__(
        self,
        sampler: Sampler,
        estimator: str,
        interval: Interval,
        names: tuple[str, str],
        learn_first: Callable[[Any], None],
    ) -> None:
        gamma, kind = sampler.task.gamma, estimator_named(estimator)
        estimators = [kind(Estimation(gamma, target)) for target in range(sampler.targets)]
        for each in estimators:
            each.prepare(sampler, learn_first)
        if sampler.targets > 1:
            estimators.append(Weighted(Estimation(gamma, target=0)))
        self.sides = [Estimates(each, None) for each in estimators]
        self.reports, self._names = [ValueReport(sampler, interval)], names

    def update(self, episodes: Episodes) -> None:
        weighings = episodes.sampling.weighings
        for side in self.sides[: len(weighings)]:
            side.update(episodes)
        if len(weighings) > 1:
            product = Weighing(weighings[0].ratios * weighings[1].ratios)
            self.sides[2].update(episodes.but(sampling=Sampling((product,), last=episodes.last)))

    def has_enough(self, stop: Stop, chunk: Chunk) -> bool:
        return self.reports[0].cannot_go_on(self.sides)

    def result(self, status: Status = "finished") -> Comparison:
        (report,), (first, *others) = self.reports, self.sides
        report.check_cuts(self.sides, status)
        policy = report.start(first)
        baseline = report.start(others[0]) if others else self._as_logged(first)
        unseen, warnings = report.review(first, policy.bounds, status)
        if others:
            warnings += report.review(others[0], baseline.bounds, status)[1]
        bounds, low, high = self._interval(self.starts(), None if others else first.start.frontier)
        return conclude(
            report,
            self._names,
            (policy, baseline),
            (low[0], high[0]),
            self._history(),
            status,
            warnings,
            episodes=first.episodes,
            steps=first.steps,
            sample=frames.sample_frame(first.sample),
            unseen=unseen,
            notes=self.notes(),
            **weight_fields(first.start, policy.value),
            **report.bounds.range_fields(bounds),
        )

    def _as_logged(self, estimates: Estimates) -> Start:
        plain, (report,) = estimates.start.first.without_weights(), self.reports
        bounds = report.bounds.start_range(plain)
        low, high = value_interval(plain, bounds, report.confidence)
        return Start(finite(plain.weighted_mean()[0]), low[0], high[0], bounds)

    def _interval(
        self, starts: Sequence[Moments], frontier: Frontier | None = None
    ) -> tuple[Range, Floats, Floats]:
        (report,) = self.reports
        if len(starts) == 1:  # the logging policy's weights are all 1
            starts = starts[0], starts[0].without_weights(), starts[0]
        bounds = report.bounds.start_range(starts[0]).joined(report.bounds.start_range(starts[1]))
        given = bounds, report.confidence, frontier, report.max_weight
        return bounds, *self.sides[0].start.bound_difference(starts, *given)

    def _history(self) -> Differences:
        pasts = self.pasts()
        episodes, values, moments = pasts[0]
        baseline = pasts[1][1] if len(pasts) > 1 else moments.without_weights().weighted_mean()
        _, low, high = self._interval([past[2] for past in pasts])
        return episodes, values - baseline, low, high
