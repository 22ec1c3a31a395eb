"""What an answer rests on, in words: each thing assumed, declared, derived or from a model."""

from collections.abc import Sequence
from typing import Any

from mcrl.core.figures import counted, figure, finite
from mcrl.core.labels import show_some
from mcrl.covariates.cases import STEPS_RECALLED, Cases
from mcrl.learners.prediction.design import Design
from mcrl.learners.prediction.estimates import Estimates
from mcrl.learners.prediction.start_intervals import Start
from mcrl.sources.base import Sampler
from mcrl.stats.intervals import are_zeros_and_ones


def grounds_fields(
    sampler: Sampler,
    sides: Sequence[Estimates],
    designs: Sequence[Design],
    found: Start,
    range_origin: str,
) -> dict[str, Any]:
    """`sides` and `designs` are those of each policy that `found` is about."""
    extras, grounds = sides[0].extras, list[tuple[str, str]]()
    bounds = [design.max_weight for design in designs]
    max_weight = None if None in bounds else max(filter(None, bounds))
    if extras.clusters is None:
        grounds.append(("assumed", "Episodes are independent."))
    else:
        clusters = counted(len(extras.clusters.weighed.episodes), "cluster")
        grounds.append(
            (
                "declared",
                f"Episodes may depend on each other within {clusters}, but not across them.",
            )
        )
    if sampler.targets and sampler.are_propensities_given:
        grounds.append(("assumed", "The propensities are right."))
    cases = sampler.by_covariates
    if cases is not None and cases.are_estimated:
        grounds += _of_estimated_propensities(cases.cases)
    elif found.fitted is not None and max_weight is None:
        grounds.append(("assumed", "Every action of the policy can be logged in every case."))
    if found.fitted is not None:
        grounds.append(("declared", "Each covariate was settled before its row's action."))
    if found.default is not None:
        grounds.append(
            (
                "declared",
                "The state tells all that matters (--markov). Only gross failures would show.",
            )
        )
    else:
        grounds += _of_range(found, range_origin, sides[0])
        grounds += _of_weights(designs[0], max_weight, sampler) if max_weight else []
    if max_weight and found.default is None and any(each.assumes_actions for each in designs):
        grounds.append(("assumed", "A policy that is a column takes no action that the log lacks."))
    if found.steps is not None:
        grounds.append(_of_steps(found, designs[0], sampler))
    if extras.heaviest is not None:
        rate = f"{extras.heaviest.rate:g}"
        grounds.append(
            ("declared", f"No context and action has a mean return above {rate} (--max-rate).")
        )
    return {
        "rests_on": [{"origin": origin, "what": what} for origin, what in grounds],
        "max_weight": max_weight,
        "weight_origin": designs[0].origin if max_weight else None,
        "without_markov": found.default and found.default.as_dict(),
        "overlap": cases.checks.overlap if cases and cases.checks else None,
        "balance": cases.checks.balance if cases and cases.checks else None,
    }


def _of_estimated_propensities(cases: Cases) -> list[tuple[str, str]]:
    steps = len(cases.rows_by_step)
    seen = show_some(cases.known.columns, 12)
    seen += (
        "" if steps == 1 else f", and the {counted(min(steps - 1, STEPS_RECALLED), 'step')} before"
    )
    return [
        (
            "assumed",
            f"There is no hidden cause of both action and reward: nothing but {seen}. The log "
            "cannot show whether that is so.",
        ),
        (
            "assumed",
            "The models of the estimated propensities, or of the returns, are about right.",
        ),
    ]


def _of_range(found: Start, origin: str, estimates: Estimates) -> list[tuple[str, str]]:
    low, high = finite(found.bounds.low[0]), finite(found.bounds.high[0])
    if low is None or high is None:
        return []
    if origin != "assumed" and figure(low) == figure(high):
        return [(origin, f"No return but {figure(low)} is possible.")]
    span = f"Returns lie {_between(low, high, origin)}"
    if origin != "assumed":
        return [(origin, f"{span}.")]
    seen = (
        "each one seen is 0 or 1"
        if are_zeros_and_ones(estimates.start.first)[0]
        else "the range seen, with a margin"
    )
    mend = "A rare return beyond it would mislead: declare any known bounds with --return-range."
    return [(origin, f"{span}: {seen}. {mend}")]


def _of_weights(design: Design, max_weight: float, sampler: Sampler) -> list[tuple[str, str]]:
    what = "every action of the policy can be logged, and no episode's weight exceeds "
    what += f"{max_weight:,.4g}"
    if design.origin == "declared":
        return [("declared", f"{what.capitalize()} (--max-weight).")]
    is_seen = design.length not in (1, sampler.task.horizon)
    length = f" and no episode has over {design.length:,} steps" if is_seen else ""
    return [("derived", f"Since {design.how}{length}, {what}.")]


def _of_steps(found: Start, design: Design, sampler: Sampler) -> tuple[str, str]:
    assert found.steps is not None
    origin = "model" if sampler.model else "assumed"
    what = f"Each reward lies {_between(found.steps.low, found.steps.high, origin)}"
    if design.length not in (None, sampler.task.horizon):
        return "assumed", f"{what}, and no episode has over {design.length:,} steps."
    return origin, f"{what}."


def _between(low: float, high: float, origin: str) -> str:
    """An assumed end is rough, and so has few digits."""
    ends = (
        figure(end, low, high) if origin == "assumed" and end % 1 else figure(end)
        for end in (low, high)
    )
    return "from {} to {}".format(*ends)
