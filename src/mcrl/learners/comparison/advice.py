"""What would help to decide, with the most useful first."""

import math
from collections.abc import Sequence

import polars as pl
from scipy.special import ndtri

from mcrl.core.figures import roughly
from mcrl.learners.comparison.side_by_side import SideBySide
from mcrl.learners.prediction.estimates import Estimates
from mcrl.learners.prediction.start_intervals import Start
from mcrl.learners.prediction.weight_checks import warns_of_poor_overlap
from mcrl.report.data import EstimateData
from mcrl.stats.intervals import FEWEST_FOR_ASSUMED_RANGE, are_zeros_and_ones

_POWER = 0.8
# More episodes than are worth suggesting: always, or where that is also 100 times as many.
_ALWAYS_TOO_MANY, _OFTEN_TOO_MANY = 1e9, 1e6
_WORTH_A_BOUND = 1.5  # times the usual interval's width, past which a bound would help much

_MARKOV = "--markov, if the state tells all that matters: steps are then weighed singly."
_MAX_RATE = (
    "A highest rate, if no context and action can have a mean return above it: --max-rate M."
)
_MAX_WEIGHT = (
    "A weight bound, if the way the log was made limits an episode's weight: --max-weight W."
)
_OVERLAP = (
    "Better overlap: log episodes under a policy that takes the new one's actions more often."
)
_RANGE = "A declared range, if returns have known bounds: --return-range LO HI."


def advice_for(
    result: EstimateData,
    gap: Start,
    learner: SideBySide,
    first: Estimates,
    unseen: Sequence[pl.DataFrame | None],
) -> list[str]:
    """Args:
    first: The side that `gap` is the lead of.
    unseen: The actions of either side that the episodes lack.
    """
    report = learner.reports[0]
    sampler, is_one_step = report.sampler, first.steps == first.episodes
    lacks_actions = any(each is not None and len(each) > 0 for each in unseen)
    is_poor = warns_of_poor_overlap(result.warnings)
    is_binary = are_zeros_and_ones(first.start.first)[0]
    # What would help more than further episodes, and what would help less.
    better, lesser = list[str](), list[str]()

    has_steps_to_join = sampler.is_finite and sampler.has_states and not is_one_step
    if is_poor and has_steps_to_join and not (report.markov_fault or sampler.by_covariates):
        better.append(_MARKOV)
    rests_on_weights = sampler.targets and not (gap.default or gap.fitted)
    if rests_on_weights and result.max_weight is None and not lacks_actions:
        is_loose = not gap.high - gap.low < _WORTH_A_BOUND * _usual_width(first, learner.confidence)
        if is_one_step and is_binary and first.extras.heaviest is None:
            (better if is_loose else lesser).append(_MAX_RATE)
        (better if is_loose and not is_poor else lesser).append(_MAX_WEIGHT)
    if lacks_actions:
        better.insert(0, _OVERLAP)
    elif is_poor:
        better.append(_OVERLAP)
    if result.range_origin == "assumed" and not gap.fitted and not is_binary:
        (better if math.isnan(gap.low) else lesser).append(_RANGE)
    clusters = len(first.extras.clusters.weighed.episodes) if first.extras.clusters else 0
    return better + _more_episodes(gap, result, clusters, lacks_actions, bool(better)) + lesser


def _usual_width(side: Estimates, confidence: float) -> float:
    """About that of a normal interval for the policy's value."""
    start = side.start.first
    variance = max(start.spread()[0] / start.count[0], 0.0) / max(start.effective_size()[0], 1)
    return float(2 * ndtri((1 + confidence) / 2) * variance**0.5)


def _more_episodes(
    gap: Start, result: EstimateData, clusters: int, lacks_actions: bool, has_remedy: bool
) -> list[str]:
    difference, low, high, *_ = gap
    count, units = clusters or result.episodes, "clusters" if clusters else "episodes"
    if difference is None or not low <= high:
        too_few = count < FEWEST_FOR_ASSUMED_RANGE
        return [f"More {units}: there are too few for an interval."] if too_few else []
    # The end that lies across 0 draws in as 1 / √n. For it to clear 0 more often than not, the
    # difference must be some standard errors greater still.
    reach = difference - low if difference > 0 else high - difference
    reach *= 1 + ndtri(_POWER) / ndtri((1 + result.confidence) / 2)
    times = (reach / difference) ** 2 - 1 if reach < 1e9 * abs(difference) else math.inf
    more = result.episodes * times
    if more >= _ALWAYS_TOO_MANY or (more > _OFTEN_TOO_MANY and times > 100):
        how = " in this way" if has_remedy else ""
        return [
            f"The difference is too small to detect{how}: more {units} would only narrow the "
            "interval."
        ]
    proviso = " and they show the missing actions" if lacks_actions else ""
    return [
        f"About {roughly(max(10, count * times))} more {units} would decide it four times in "
        f"five, if the difference is as estimated{proviso}."
    ]
