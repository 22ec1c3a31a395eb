"""What the weights of an off-policy answer show, and what they warn of."""

from collections.abc import Iterable
from typing import Any

from mcrl.core.errors import McrlError
from mcrl.core.figures import finite
from mcrl.estimators.base import Estimator
from mcrl.learners.prediction.design import Design
from mcrl.learners.prediction.estimates import Estimates
from mcrl.learners.prediction.start_intervals import Start
from mcrl.sources.base import Sampler
from mcrl.stats import overlap
from mcrl.stats.frontier import Frontier
from mcrl.stats.intervals import FEWEST_FOR_ASSUMED_RANGE, Range

POOR_OVERLAP = "Poor overlap"


def weight_fields(estimator: Estimator, found: Start) -> dict[str, Any]:
    start = estimator.first
    name = "markov" if found.default else "doubly-robust" if found.fitted else estimator.name
    estimates = {"ordinary": start.ordinary_mean(), "weighted": start.weighted_mean()}
    return {
        "estimator": name,
        "ess": finite(start.effective_size()[0]),
        "mean_weight": finite(start.mean_weight()[0]),
        "largest_weight": finite((estimator.frontier or Frontier()).largest_weight()),
        "estimates": {name: finite(each[0]) for name, each in estimates.items()}
        | ({} if found.fitted else {estimator.name: (found.default or found).value})
        | {name: found.value},
    }


def check_largest_weight(start: Estimator, bound: float | None) -> None:
    if bound is None or start.frontier is None:
        return
    if (largest := start.frontier.largest_weight()) > bound * (1 + 1e-9):
        raise McrlError(
            f"An episode has a weight of {largest:,.6g}, above --max-weight {bound:g}. The bound "
            "must hold for the product of an episode's ratios, in every possible episode."
        )


def weight_warnings(
    estimates: Estimates, sampler: Sampler, bounds: Range, design: Design
) -> list[str]:
    """Raises where the weights prove the input wrong."""
    start, frontier, warnings = estimates.start.first, estimates.start.frontier or Frontier(), []
    title = sampler.titles[estimates.start.how.target or 0]
    title = title[0].lower() + title[1:]
    largest, mean = frontier.largest_weight(), start.mean_weight()[0]
    check_largest_weight(
        estimates.start, design.max_weight if design.origin == "declared" else None
    )
    weights = overlap.weights_of(start, frontier)
    if (clusters := estimates.extras.clusters) is not None:
        weights = overlap.weights_of_clusters(clusters.weighed)
    if sampler.are_propensities_given and weights.are_impossible(design.rounding):
        problem = (
            f"Some propensities in {sampler.about.name} are wrong: the episodes' weights average "
            f"{_weight(mean)}, and true ones average at most 1. Check that each is the probability "
            "that the logging policy gave to the logged action, unrounded, and that no episodes "
            "were filtered out by their actions."
        )
        if estimates.episodes >= FEWEST_FOR_ASSUMED_RANGE:
            raise McrlError(problem)
        warnings.append(problem)

    size = overlap.informative_size(start, bounds)
    reasons = []
    if overlap.is_poor(start, bounds, largest):
        reasons.append(
            f"the answer rests on about {size:.2g} effective episodes of {estimates.episodes:,}"
        )
    is_estimated = sampler.by_covariates is not None and sampler.by_covariates.are_estimated
    if weights.mean_is_off(design.rounding) and not is_estimated:
        reasons.append(f"the weights average {_weight(mean)}, not 1")
    if reasons:
        warnings.append(
            f"{POOR_OVERLAP} with {title}: {', and '.join(reasons)} (the largest weight is "
            f"{_weight(largest)}). Go by the interval, not the estimate."
        )
    elif size < overlap.FEWEST_THAT_DIFFER and bounds.span[0] > bounds.rounding[0]:
        warnings.append(
            f"Few episodes differ from the rest, so the answer for {title} rests on about "
            f"{size:.2g} effective episodes of {estimates.episodes:,}. Go by the interval."
        )
    return warnings


def warns_of_poor_overlap(warnings: Iterable[str]) -> bool:
    return any(warning.startswith(POOR_OVERLAP) for warning in warnings)


def _weight(weight: float) -> str:
    return f"{weight:,.5g}" if weight < 1e308 else "over 1e308"
