"""From a difference and its interval to a verdict, a sentence and advice."""

from typing import Any

import numpy as np
import polars as pl

from mcrl.api import frames, sampling
from mcrl.api.diagnostics import POOR_OVERLAP
from mcrl.api.reporter import Start
from mcrl.api.session import Session
from mcrl.core.arrays import Floats
from mcrl.core.figures import figure, finite, interval
from mcrl.engine.run import Status
from mcrl.results.types import Comparison
from mcrl.stats.intervals import FEWEST_FOR_ASSUMED_RANGE

History = tuple[Floats, Floats, Floats, Floats]  # episodes, difference, low, high


def conclude(
    session: Session,
    names: tuple[str, str],
    sides: tuple[Start, Start],
    ends: tuple[float, float],
    history: History,
    status: Status,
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
        confidence=session.options.confidence,
        interrupted=status != "finished",
        table=pl.DataFrame([pl.Series("name", [*names, "difference"]), *columns]),
        history=frames.history_frame(*history, [fields["episodes"], difference, low, high]),
        **fields,
    )
    result.warnings += sampling.status_warnings(session, status, result.low, result.high)
    if result.low is None:
        result.warnings.append(sampling.no_interval_warning(result.episodes, session.on_log))
    if low > 0 or high < 0:
        result.verdict = "better" if low > 0 else "worse"
    else:
        result.advice = _advice(session, result)
    result.sentence = _sentence(result, *names)
    return result


def _sentence(result: Comparison, policy: str, baseline: str) -> str:
    low, high = result.low, result.high
    amount = figure(result.difference, low, high) + " per episode" * (result.difference is not None)
    ending = (
        f"than {baseline}: the difference is {amount} ({interval(low, high, result.confidence)})."
    )
    if result.verdict == "undecided":
        return f"It is undecided whether {policy} is better or worse {ending}"
    subject = policy.capitalize() if policy.startswith("the ") else policy
    return f"{subject} is {result.verdict} {ending}"


def _advice(session: Session, result: Comparison) -> list[str]:
    lacks_actions = result.unseen is not None and len(result.unseen) > 0
    advice = _more_episodes(result, lacks_actions)
    if lacks_actions or any(warning.startswith(POOR_OVERLAP) for warning in result.warnings):
        advice.append(
            "Better overlap: log episodes under a policy that takes the new one's actions more "
            "often."
        )
    if result.range_origin == "assumed":
        advice.append("A declared range, if returns have known bounds: --return-range LO HI.")
    if session.on_log and session.options.max_weight is None and not lacks_actions:
        advice.append(
            "A weight bound, if the way the log was made limits an episode's weight: "
            "--max-weight W."
        )
    return advice


def _more_episodes(result: Comparison, lacks_actions: bool) -> list[str]:
    difference, low, high = result.difference, result.low, result.high
    if difference is None or low is None or high is None:
        too_few = result.episodes < FEWEST_FOR_ASSUMED_RANGE
        return ["More episodes: there are too few for an interval."] * too_few
    # The end that lies across 0 draws in as 1 / √n.
    reach = difference - low if difference > 0 else high - difference
    if reach >= 1000 * abs(difference):
        return ["More episodes would narrow the interval, but the two look alike."]
    more = result.episodes * ((reach / difference) ** 2 - 1)
    proviso = " and they show the missing actions" * lacks_actions
    return [
        f"About {max(10, float(f'{more:.2g}')):,.0f} more episodes would decide it, if the "
        f"difference is as estimated{proviso}."
    ]
