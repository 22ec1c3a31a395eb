"""The start's value, or the difference of two, with the best interval that what is known allows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcrl.core.errors import McrlError
from mcrl.core.figures import finite
from mcrl.covariates.estimates import Estimand, Sides
from mcrl.estimators.base import Estimator
from mcrl.estimators.markov import MarkovScores
from mcrl.learners.prediction.design import Design, design_of
from mcrl.learners.prediction.estimates import Estimates
from mcrl.learners.prediction.return_bounds import ReturnBounds
from mcrl.learners.prediction.variates import StagedVariates
from mcrl.sources.base import Sampler
from mcrl.stats import cluster_sums
from mcrl.stats.cluster_sums import Ends, Totals
from mcrl.stats.intervals import Range, holds, return_range, value_interval
from mcrl.stats.moments import LEAST, MOST, Moments
from mcrl.stats.per_decision import Steps

_ENOUGH_ALIKE = 300  # effective episodes, to show the range of a policy's returns
# Another interval replaces the default only below this share of its width. Always taking the
# narrower would favour whichever is too narrow by chance.
WORTH_TAKING = 0.97


class Start(NamedTuple):
    """A value or a difference. Without an interval, its ends are NaN."""

    value: float | None
    low: float
    high: float
    bounds: Range  # of a return
    steps: Steps | None = None  # where the interval is per-decision, what it assumes
    default: "Start | None" = None  # where it rests on --markov, the answer without that
    fitted: Estimand | None = None  # where it rests on covariates, what was asked of them
    has_variates: bool = False

    def as_dict(self) -> dict[str, float | None]:
        return {"value": self.value, "low": finite(self.low), "high": finite(self.high)}

    def is_clearly_narrower(self, other: "Start") -> bool:
        return self.high - self.low < WORTH_TAKING * (other.high - other.low)

    def by_variates(
        self, variates: StagedVariates, column: int, bounds: Range, level: float
    ) -> "Start":
        value, low, high = variates.estimate(column, bounds, level)
        return self._replace(value=value, low=low, high=high, has_variates=True)

    def narrowed(self, ends: Ends) -> "Start":
        low, high = np.fmax(self.low, ends[0]), np.fmin(self.high, ends[1])
        return self._replace(low=min(low, high), high=max(low, high))

    def widened(self, ends: Ends) -> "Start":
        return self._replace(low=np.minimum(self.low, ends[0]), high=np.maximum(self.high, ends[1]))


class Side(NamedTuple):
    """A policy's episodes, which may be a segment of the `whole`."""

    estimates: Estimates
    whole: Estimates


class StartIntervals:
    def __init__(self, sampler: Sampler, bounds: ReturnBounds, max_weight: float | None) -> None:
        self._sampler, self._bounds, self._max_weight = sampler, bounds, max_weight
        self.markov: MarkovScores | None = None  # once it has passed its checks
        self._designs: dict[int | None, tuple[int, Design]] = {}

    def design(self, whole: Estimates) -> Design:
        target = whole.start.how.target
        if self._designs.get(target, (-1,))[0] != whole.episodes:
            self._designs[target] = (
                whole.episodes,
                design_of(whole, self._sampler, self._max_weight),
            )
        return self._designs[target][1]

    def value(self, side: Side, confidence: float) -> Start:
        estimates, start, design = side.estimates, side.estimates.start, self.design(side.whole)
        bounds, value, miss = self._range(side), estimates.start_value(), (1 - confidence) / 2
        low, high = start.interval(lambda _: bounds, confidence, design.max_weight)
        if start.stays_within_returns:  # but for rounding, or the tail of a cut
            value = np.clip(value, *self._bounds.start_limits)
        found = Start(finite(value[0]), float(low[0]), float(high[0]), bounds)
        extras = estimates.extras
        if extras.per_decision is not None and (steps := self._steps([side])):
            ends = extras.per_decision.value(steps, miss)
            found = self._or_per_decision(found, ends, steps, [side])
            if found.steps and found.value is not None and start.stays_within_returns:
                found = found.widened((found.value, found.value))
        if extras.heaviest is not None:
            found = found.narrowed((0.0, self._highest_rate(estimates, miss)))
        if extras.clusters is not None:
            has_support = design.max_weight is not None or not start.how.off_policy
            found = _by_cluster(found, extras.clusters.weighed, None, has_support, confidence)
        return self._by_models(found, side, (start.how.target,), confidence)

    def as_logged(self, side: Side, confidence: float) -> Start:
        """The logging policy's, from episodes that were weighed towards another."""
        plain = side.estimates.start.first.without_weights()
        bounds = self._range(side, weighed=False)
        low, high = value_interval(plain, bounds, confidence)
        found = Start(finite(plain.weighted_mean()[0]), low[0], high[0], bounds)
        if (clusters := side.estimates.extras.clusters) is not None:
            return _by_cluster(found, clusters.as_logged, None, True, confidence)
        return found

    def difference(
        self, side: Side, other: Side | None, product: Moments | None, confidence: float
    ) -> Start:
        """Less the `other` or, without one, the logging policy. `product` is weighted by both."""
        sides, miss = [side] if other is None else [side, other], (1 - confidence) / 2
        first, ours = side.estimates.start, side.estimates.extras
        theirs = other.estimates.extras if other else None
        # With each at half the chance of a miss, the two values' intervals bound the difference.
        one = self.value(side, 1 - miss)
        two = self.value(other, 1 - miss) if other else self.as_logged(side, 1 - miss)
        one, two = one.default or one, two.default or two
        baseline = other.estimates.start.first if other else first.first.without_weights()
        bounds, max_weights = one.bounds.joined(two.bounds), self.max_weights(sides)
        sums, frontier = (first.first, baseline, product or first.first), first.frontier
        low, high = first.bound_difference(
            sums, bounds, confidence, None if other else frontier, max_weights
        )
        gap = None if one.value is None or two.value is None else one.value - two.value
        found = Start(gap, float(low[0]), float(high[0]), bounds)
        if ours.per_decision is not None and (steps := self._steps(sides)):
            baselines = theirs.per_decision if theirs else None
            ends = ours.per_decision.difference(baselines, steps, miss)
            found = self._or_per_decision(found, ends, steps, sides)
        if ours.heaviest is not None:
            found = found.narrowed((one.low - two.high, one.high - two.low))
        if ours.clusters is not None:
            others = (
                theirs.clusters.weighed if theirs and theirs.clusters else ours.clusters.as_logged
            )
            found = _by_cluster(found, ours.clusters.weighed, others, bool(max_weights), confidence)
        found = found if gap is None else found.widened((gap, gap))
        targets = first.how.target, other and other.estimates.start.how.target
        return self._by_models(found, side, targets, confidence)

    def max_weights(self, sides: Sequence[Side]) -> tuple[float, float] | None:
        """Those of a policy and of a baseline, if both are known. The logging policy's is 1."""
        one = self.design(sides[0].whole).max_weight
        other = self.design(sides[1].whole).max_weight if sides[1:] else 1.0
        return None if one is None or other is None else (one, other)

    def _range(self, side: Side, weighed: bool = True) -> Range:
        """A segment that is too small or too even to suggest a range takes the whole log's."""
        for estimates in side:
            sums = estimates.start.first
            bounds = self._bounds.start_range(sums if weighed else sums.without_weights())
            if not np.isnan(bounds.span[0]):
                break
        return bounds

    def _steps(self, sides: Sequence[Side]) -> Steps | None:
        """What per-decision bounds would rest on, where they can be had."""
        (estimates, whole), task, model = sides[0], self._sampler.task, self._sampler.model
        sums, length = whole.extras.per_decision, self.design(whole).length or math.inf
        kept = [(each.estimates.extras.per_decision, each.estimates.episodes) for each in sides]
        if not sums or any(not own or own.episodes != count for own, count in kept):
            return None
        if type(estimates.start).bound is not Estimator.bound:  # it has an interval of its own
            return None
        if estimates.extras.longest == 1 or (length == math.inf and task.gamma == 1):
            return None
        seen = return_range(sums.rewards)
        low, high = (
            (model.reward.min(), model.reward.max()) if model else (seen.low[0], seen.high[0])
        )
        if whole.extras.at_longest < whole.episodes or whole.extras.longest < length:
            low, high = np.minimum(low, 0.0), np.maximum(high, 0.0)  # as after an episode's end
        total = length if task.gamma == 1 else (1 - task.gamma**length) / (1 - task.gamma)
        steps, declared = Steps(float(low), float(high), total), self._bounds.declared
        # If the rewards seen could not fill the declared range, there are larger ones unseen.
        room = 1e-9 * (high - low) * total
        if (
            declared
            and not model
            and not low * total - room <= declared[0] < declared[1] <= high * total + room
        ):
            return None
        return steps if all(own and own.can_bound(steps) for own, _ in kept) else None

    def _or_per_decision(
        self, found: Start, ends: Ends, steps: Steps, sides: Sequence[Side]
    ) -> Start:
        """The narrower of the two. To take the better of each end would cover less than either.

        Where rewards add up and few episodes are like the policy's, the returns seen are no guide
        to its own, and an interval on their range is never taken.
        """
        starts = [side.estimates.start.first for side in sides]
        enough = min(_ENOUGH_ALIKE, starts[0].count[0] / 2)
        has_bound = self.max_weights(sides) is not None
        are_few = not has_bound and any(each.effective_size()[0] < enough for each in starts)
        add_up = np.ptp(starts[0].rows[0, [LEAST, MOST]]) > steps.high - steps.low
        is_sound = not (found.bounds.assumed[0] and are_few and add_up)
        if not ends[0] <= ends[1] or (is_sound and ends[1] - ends[0] >= found.high - found.low):
            return found
        return found._replace(low=ends[0], high=ends[1], steps=steps)

    def _highest_rate(self, estimates: Estimates, miss: float) -> float:
        start, heaviest = estimates.start.first, estimates.extras.heaviest
        assert heaviest is not None
        if estimates.steps > estimates.episodes or not holds(start, 0.0, 1.0).all():
            raise McrlError(
                "--max-rate is for logs of one step an episode, with returns between 0 and 1. "
                f"These have up to {estimates.extras.longest:,}, and run from "
                f"{start.rows[0, LEAST]:g} to {start.rows[0, MOST]:g}."
            )
        plain, unit = start.without_weights(), Range(np.zeros(1), np.ones(1), np.zeros(1, np.bool_))
        if value_interval(plain, unit, 1 - 1e-6)[0][0] > heaviest.rate:
            raise McrlError(
                f"The log's own rate is {plain.weighted_mean()[0]:.3g}, above --max-rate "
                f"{heaviest.rate:g}, which must hold for every context and action."
            )
        return heaviest.upper_bound(start, miss)

    def _by_models(self, default: Start, side: Side, targets: Sides, confidence: float) -> Start:
        """With --markov or covariates. Otherwise the default stands."""
        bounds, cases = default.bounds, self._sampler.by_covariates
        if self.markov is not None:
            found = Start(*self.markov.estimate(targets, confidence), bounds, default=default)
        elif cases is not None:
            asked = Estimand(targets, confidence, bounds, side.estimates.extras.segments)
            found = Start(*cases.estimate(asked), bounds, fitted=asked)
            is_narrower = found.is_clearly_narrower(default)
            if not (cases.are_estimated or (is_narrower and not cases.fault(asked))):
                return default
        else:
            return default
        numbers = np.array(found[:3])
        if len(targets) == 1 and not bounds.assumed[0]:
            numbers = numbers.clip(bounds.low, bounds.high)
        return found._replace(value=finite(numbers[0]), low=numbers[1], high=numbers[2])


def _by_cluster(
    found: Start, policy: Totals, baseline: Totals | None, has_support: bool, confidence: float
) -> Start:
    """Never narrower than if episodes were independent, which allows for what is rare."""
    bounds = float(found.bounds.low[0]), float(found.bounds.high[0])
    if has_support:
        ends = cluster_sums.with_full_support(policy, baseline, confidence)
    else:
        ends = cluster_sums.with_any_support(policy, baseline, bounds, confidence)
    span = bounds[1] - bounds[0]
    low, high = np.clip(ends, *(bounds if baseline is None else (-span, span)))
    return found.widened((low, high))
