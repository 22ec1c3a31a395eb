"""What would help to decide, with the most useful first."""

from scipy.special import ndtri

from mcrl.core.figures import roughly
from mcrl.learners.side_by_side import SideBySide
from mcrl.learners.start_intervals import Start
from mcrl.learners.weight_checks import POOR_OVERLAP
from mcrl.report.data import EstimateData
from mcrl.stats.intervals import FEWEST_FOR_ASSUMED_RANGE, are_zeros_and_ones

_POWER = 0.8
_OUT_OF_REACH = 1e6  # more episodes, if that is also 100 times as many
_FOR_ANYONE = 1e9
_WORTH_A_BOUND = 1.5  # times the usual interval's width


def advice_for(result: EstimateData, gap: Start, learner: SideBySide) -> list[str]:
    sampler, first = learner.reports[0].sampler, learner.sides[0]
    lacks_actions = result.unseen is not None and len(result.unseen) > 0
    is_poor = any(warning.startswith(POOR_OVERLAP) for warning in result.warnings)
    is_log, is_one_step = sampler.is_finite, first.steps == first.episodes
    before, after = list[str](), list[str]()  # more episodes
    if (
        is_poor
        and is_log
        and sampler.has_states
        and not is_one_step
        and not (learner.reports[0].markov_fault or sampler.by_covariates)
    ):
        before.append(
            "--markov, if the state tells all that matters: steps are then weighed singly."
        )
    if (
        sampler.targets
        and result.max_weight is None
        and not (lacks_actions or gap.default or gap.fitted)
    ):
        is_loose = not gap.high - gap.low < _WORTH_A_BOUND * _usual_width(learner)
        if (
            is_one_step
            and first.extras.heaviest is None
            and are_zeros_and_ones(first.start.first)[0]
        ):
            (before if is_loose else after).append(
                "A highest rate, if no context and action can have a mean return above it: "
                "--max-rate M."
            )
        (before if is_loose and not is_poor else after).append(
            "A weight bound, if the way the log was made limits an episode's weight: "
            "--max-weight W."
        )
    if lacks_actions or is_poor:
        overlap = (
            "Better overlap: log episodes under a policy that takes the new one's actions more "
            "often."
        )
        before.insert(0 if lacks_actions else len(before), overlap)
    if (
        result.range_origin == "assumed"
        and not gap.fitted
        and not are_zeros_and_ones(first.start.first)[0]
    ):
        (after if gap.low == gap.low else before).append(
            "A declared range, if returns have known bounds: --return-range LO HI."
        )
    clusters = len(first.extras.clusters.weighed.episodes) if first.extras.clusters else 0
    return before + _more_episodes(gap, result, clusters, lacks_actions, bool(before)) + after


def _usual_width(learner: SideBySide) -> float:
    """About that of a normal interval for the first policy's value."""
    start = learner.sides[0].start.first
    count, total, squares = start.sums(0)[:, 0]
    variance = max(squares / count - (total / count) ** 2, 0.0) / max(start.effective_size()[0], 1)
    return float(2 * ndtri((1 + learner.confidence) / 2) * variance**0.5)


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
    times = (reach / difference) ** 2 - 1 if reach < 1e9 * abs(difference) else float("inf")
    if (more := result.episodes * times) >= _FOR_ANYONE or (more > _OUT_OF_REACH and times > 100):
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
