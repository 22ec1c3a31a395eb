"""From a difference and its interval to a verdict, a sentence and advice."""

from mcrl.api.diagnostics import POOR_OVERLAP
from mcrl.api.session import Session
from mcrl.core.figures import figure, interval
from mcrl.results.types import Comparison


def pronounce(session: Session, result: Comparison, names: tuple[str, str]) -> Comparison:
    low, high, (policy, baseline) = result.low, result.high, names
    amount = f"{figure(result.difference, low, high)} per episode ({interval(low, high, result.confidence)})"
    if low is not None and high is not None and (low > 0 or high < 0):
        result.verdict = "better" if low > 0 else "worse"
        subject = policy.capitalize() if policy.startswith("the ") else policy
        result.sentence = (
            f"{subject} is {result.verdict} than {baseline}: the difference is {amount}."
        )
    else:
        result.sentence = (
            f"It is undecided whether {policy} is better or worse than {baseline}: "
            f"the difference is {amount}."
        )
        result.advice = _advice(session, result)
    return result


def _advice(session: Session, result: Comparison) -> list[str]:
    advice, difference = [], result.difference
    lacks_actions = result.unseen is not None and len(result.unseen) > 0
    if difference is not None and result.low is not None and result.high is not None:
        reach = difference - result.low if difference > 0 else result.high - difference
        if reach < 1000 * abs(difference):
            more = result.episodes * ((reach / difference) ** 2 - 1)
            advice.append(
                f"About {max(10, float(f'{more:.2g}')):,.0f} more episodes would decide it, if the "
                f"difference is as estimated{' and they show the missing actions' * lacks_actions}."
            )
        else:
            advice.append("More episodes would narrow the interval, but the two look alike.")
    elif result.episodes < 10:
        advice.append("More episodes: there are too few for an interval.")
    if lacks_actions or any(warning.startswith(POOR_OVERLAP) for warning in result.warnings):
        advice.append(
            "Better overlap: log episodes under a policy that takes the new one's actions more often."
        )
    if result.range_origin == "assumed":
        advice.append("A declared range, if returns have known bounds: --return-range LO HI.")
    if session.on_log and session.options.max_weight is None and not lacks_actions:
        advice.append(
            "A weight bound, if the way the log was made limits an episode's weight: --max-weight W."
        )
    return advice
