"""From a difference and its interval to a verdict, a sentence and advice."""

from typing import Any

import numpy as np
import polars as pl

from mcrl.core.arrays import Floats
from mcrl.core.figures import figure, finite, interval
from mcrl.learners import frames
from mcrl.learners.common_fields import header, no_interval_warning, stop_warnings
from mcrl.learners.value_report import Start, ValueReport
from mcrl.learners.weight_checks import POOR_OVERLAP
from mcrl.policies.policy import Policy
from mcrl.results.types import Comparison
from mcrl.run.learner import Status
from mcrl.stats.intervals import FEWEST_FOR_ASSUMED_RANGE

Differences = tuple[Floats, Floats, Floats, Floats]  # episodes, difference, low, high


def names_of(policy: Policy | None, baseline: Policy | None) -> tuple[str, str]:
    """What the sentence calls the two."""
    first = _own_name(policy) or "the new policy"
    second = "the logging policy" if baseline is None else _own_name(baseline) or "the baseline"
    return (first, second) if first != second else ("the new policy", "the baseline")


def _own_name(policy: Policy | None) -> str:
    """Empty for a policy that is known only by its form, such as "a dict" or "<lambda>"."""
    return "" if policy is None or policy.name.startswith(("a ", "an ", "<")) else policy.name


def conclude(
    report: ValueReport,
    names: tuple[str, str],
    sides: tuple[Start, Start],
    ends: tuple[float, float],
    history: Differences,
    status: Status,
    warnings: list[str],
    **fields: Any,
) -> Comparison:
    """The result, given the policy and the baseline and the interval of their difference."""
    (low, high), value, baseline = ends, sides[0].value, sides[1].value
    difference = None if value is None or baseline is None else value - baseline
    if difference is not None:
        low, high = np.minimum(low, difference), np.maximum(high, difference)
    rows = [*((side.value, side.low, side.high) for side in sides), (difference, low, high)]
    columns = map(frames.number_column, ("value", "low", "high"), np.array(rows, float).T)
    result = Comparison(
        difference=difference,
        low=finite(low),
        high=finite(high),
        value=value,
        baseline_value=baseline,
        confidence=report.confidence,
        table=pl.DataFrame([pl.Series("name", [*names, "difference"]), *columns]),
        history=frames.history_frame(*history, [fields["episodes"], difference, low, high]),
        **header(report.sampler, status),
        **fields,
    )
    is_weighed = bool(report.sampler.targets)
    result.warnings += warnings + stop_warnings(report.sampler, status)
    if result.low is None:
        result.warnings.append(no_interval_warning(result.episodes, is_weighed))
    if low > 0 or high < 0:
        result.verdict = "better" if low > 0 else "worse"
    else:
        result.advice = _advice(result, is_weighed and report.max_weight is None)
    result.sentence = _sentence(result, *names)
    return result


def _sentence(result: Comparison, policy: str, baseline: str) -> str:
    low, high = result.low, result.high
    amount = figure(result.difference, low, high)
    if result.difference is not None:
        amount += " per episode"
    ending = (
        f"than {baseline}: the difference is {amount} ({interval(low, high, result.confidence)})."
    )
    if result.verdict == "undecided":
        return f"It is undecided whether {policy} is better or worse {ending}"
    subject = policy.capitalize() if policy.startswith("the ") else policy
    return f"{subject} is {result.verdict} {ending}"


def _advice(result: Comparison, lacks_weight_bound: bool) -> list[str]:
    lacks_actions = result.unseen is not None and len(result.unseen) > 0
    advice = _more_episodes(result, lacks_actions)
    if lacks_actions or any(warning.startswith(POOR_OVERLAP) for warning in result.warnings):
        advice.append(
            "Better overlap: log episodes under a policy that takes the new one's actions more "
            "often."
        )
    if result.range_origin == "assumed":
        advice.append("A declared range, if returns have known bounds: --return-range LO HI.")
    if lacks_weight_bound and not lacks_actions:
        advice.append(
            "A weight bound, if the way the log was made limits an episode's weight: "
            "--max-weight W."
        )
    return advice


def _more_episodes(result: Comparison, lacks_actions: bool) -> list[str]:
    difference, low, high = result.difference, result.low, result.high
    if difference is None or low is None or high is None:
        too_few = result.episodes < FEWEST_FOR_ASSUMED_RANGE
        return ["More episodes: there are too few for an interval."] if too_few else []
    # The end that lies across 0 draws in as 1 / √n.
    reach = difference - low if difference > 0 else high - difference
    if reach >= 1000 * abs(difference):
        return ["More episodes would narrow the interval, but the two look alike."]
    more = result.episodes * ((reach / difference) ** 2 - 1)
    proviso = " and they show the missing actions" if lacks_actions else ""
    return [
        f"About {max(10, float(f'{more:.2g}')):,.0f} more episodes would decide it, if the "
        f"difference is as estimated{proviso}."
    ]
