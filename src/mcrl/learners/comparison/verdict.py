"""From a difference and its interval to a verdict and a sentence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from mcrl.core.figures import figure, finite, interval, roughly
from mcrl.covariates.estimates import MOST_ODDS
from mcrl.learners import frames
from mcrl.learners.common_fields import header
from mcrl.learners.comparison.advice import advice_for
from mcrl.learners.comparison.side_by_side import SideBySide
from mcrl.learners.prediction.estimates import Estimates
from mcrl.learners.prediction.start_intervals import Start
from mcrl.policies.policy import Policy
from mcrl.report.data import ComparisonData, RankingData, Verdict
from mcrl.results.types import Comparison
from mcrl.run.learner import Status


def names_of(policy: Policy | None, baseline: Policy | None) -> tuple[str, str]:
    """What the sentence calls the two."""
    first = own_name(policy) or "the new policy"
    second = "the logging policy" if baseline is None else own_name(baseline) or "the baseline"
    return (first, second) if first != second else ("the new policy", "the baseline")


def own_name(policy: Policy | None) -> str:
    """Empty for a policy that is known only by its form, such as "a dict" or "<lambda>"."""
    return "" if policy is None or policy.name.startswith(("a ", "an ", "<")) else policy.name


@dataclass(frozen=True)
class Versus:
    """Is the first policy better than the second or, if there is only one, the logging policy?"""

    names: tuple[str, str]

    def result(self, learner: SideBySide, status: Status) -> Comparison:
        report, other = learner.reports[0], _baseline_of(learner)
        sides = learner.sides[: learner.policies]
        policy, baseline = (learner.value(each, report.confidence) for each in (0, other))
        unseen, warnings = learner.review(status)
        gap = learner.difference(0, other, learner.confidence)
        rows = np.array([each[:3] for each in (policy, baseline, gap)], float)
        columns = map(frames.number_column, ("value", "low", "high"), rows.T)
        result = Comparison(
            difference=gap.value,
            low=finite(gap.low),
            high=finite(gap.high),
            verdict=verdict_of(gap),
            value=policy.value,
            baseline_value=baseline.value,
            lift=lift_of(gap, baseline),
            undoing_cost=undoing_cost(gap, sides),
            undoing_odds=report.undoing_odds(gap),
            confidence=report.confidence,
            episodes=learner.episodes,
            table=pl.DataFrame([pl.Series("name", [*self.names, "difference"]), *columns]),
            history=frames.history_frame(*learner.history(0, other), [learner.episodes, *gap[:3]]),
            unseen=unseen[0],
            notes=learner.notes(),
            **header(report.sampler, status),
            **report.grounds(sides, gap),
            **learner.fields(0, other),
        )
        report.add_method(result, gap)
        result.warnings += warnings + report.warnings(sides[0], gap, status)
        if result.verdict == "undecided":
            result.advice = advice_for(result, gap, learner, sides[0], unseen)
        result.sentence = self._sentence(result)
        return result

    def rows(self, learner: SideBySide, confidence: float) -> list[dict[str, Any]]:
        gap = learner.difference(0, other := _baseline_of(learner), confidence)
        values = (learner.value(each, confidence).value for each in (0, other))
        names = ("value", "baseline_value", "difference", "low", "high", "verdict")
        return [dict(zip(names, (*values, *map(finite, gap[:3]), verdict_of(gap)), strict=True))]

    def is_decided(self, learner: SideBySide, confidence: float) -> bool:
        return verdict_of(learner.difference(0, 1, confidence)) != "undecided"

    def half_width(self, learner: SideBySide, confidence: float) -> float:
        _, low, high, *_ = learner.difference(0, 1, confidence)
        return (high - low) / 2

    def _sentence(self, result: Comparison) -> str:
        (policy, baseline), low, high = self.names, result.low, result.high
        amount = figure(result.difference, low, high)
        if result.difference is not None:
            amount += " per episode"
        what = f"the difference in {result.reward_name}" if result.reward_name else "the difference"
        ending = f"than {baseline}: {what} is {amount} ({interval(low, high, result.confidence)})."
        if result.verdict == "undecided":
            return f"It is undecided whether {policy} is better or worse {ending}"
        return f"{as_subject(policy)} is {result.verdict} {ending}{proviso(result)}"


def verdict_of(gap: Start) -> Verdict:
    return "better" if gap.low > 0 else "worse" if gap.high < 0 else "undecided"


def lift_of(gap: Start, baseline: Start) -> float | None:
    """As a share of the baseline's value, where that is clearly not 0."""
    if gap.value is None or not baseline.value or not baseline.low * baseline.high > 0:
        return None
    return finite(gap.value / abs(baseline.value))


def undoing_cost(gap: Start, sides: Sequence[Estimates]) -> float | None:
    """What has not shown in n episodes, or clusters, is rarer than about 3 in n. So to undo a
    verdict, it would have to be worth n / 3 times the interval's distance from 0."""
    if verdict_of(gap) == "undecided" or not gap.bounds.assumed[0] or gap.default:
        return None
    size = min(side.start.first.effective_size()[0] for side in sides)
    size = min(
        [size, *(own.weighed.effective_size for side in sides if (own := side.extras.clusters))]
    )
    return finite(min(abs(gap.low), abs(gap.high)) * size / 3)


def proviso(result: ComparisonData | RankingData) -> str:
    words, cost = "", result.undoing_cost
    if (odds := result.undoing_odds) is not None:
        factor = f"over {MOST_ODDS:g}" if odds >= MOST_ODDS else f"{odds:.3g}"
        words = (
            " That rests on there being no hidden cause of both action and reward: one that "
            f"changed the odds of an action by a factor of {factor} could undo it."
        )
    if cost is not None:
        surprise = "an outcome too rare to have shown"
        words += (
            f" So could {surprise}, if it cost over {roughly(cost)}."
            if words
            else f" To undo that, {surprise} would have to cost over {roughly(cost)}."
        )
    return words


def as_subject(name: str) -> str:
    is_ours = name.startswith("the ") and name.endswith((" policy", " baseline"))
    return f"T{name[1:]}" if is_ours else name


def _baseline_of(learner: SideBySide) -> int | None:
    return 1 if learner.policies > 1 else None
