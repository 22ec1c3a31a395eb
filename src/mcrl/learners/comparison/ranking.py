"""Several policies in order, with intervals that hold together and the set that may be best."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from mcrl.core.figures import figure, finite, interval
from mcrl.learners.common_fields import header
from mcrl.learners.comparison.advice import advice_for
from mcrl.learners.comparison.side_by_side import SideBySide
from mcrl.learners.comparison.verdict import as_subject, lift_of, proviso, undoing_cost, verdict_of
from mcrl.learners.prediction.start_intervals import Start
from mcrl.results.types import Ranking
from mcrl.run.learner import Status
from mcrl.stats.intervals import shared_level

_MOST_NAMED, _ALIKE_LETTERS = 5, 16
_BESIDE_BASELINE = ("difference", "difference_low", "difference_high", "verdict")


@dataclass(frozen=True)
class Candidates:
    """Args:
    names: Those of the first policies, which are the candidates.
    baseline: Its number among the policies, or None for the logging policy.
    baseline_name: Empty if there is none.
    """

    names: tuple[str, ...]
    baseline: int | None
    baseline_name: str

    def result(self, learner: SideBySide, status: Status) -> Ranking:
        report, sides = learner.reports[0], learner.sides[: learner.policies]
        unseen, warnings = learner.review(status)
        rows = self.rows(learner, learner.confidence)
        best, *others = (self.names.index(row["name"]) for row in rows)
        level = shared_level(learner.confidence, len(others))
        leads = {other: learner.difference(best, other, level) for other in others}
        nearest = min(others, key=lambda other: leads[other].low)
        lead, own = leads[nearest], learner.fields(best, nearest)
        result = Ranking(
            best=self.names[best],
            may_be_best=[row["name"] for row in rows if row["may_be_best"]],
            **{name: rows[0][name] for name in ("value", "low", "high")},
            confidence=report.confidence,
            episodes=learner.episodes,
            steps=own["steps"],
            estimator=own.get("estimator"),
            table=pl.DataFrame(rows, infer_schema_length=None).cast({pl.Null: pl.Float64}),
            notes=[*learner.notes(), self._note()],
            **header(report.sampler, status),
            **report.grounds(sides, lead),
        )
        if default := learner.value(best, shared_level(report.confidence, len(rows))).default:
            result.without_markov = default.as_dict()
        report.add_method(result, lead)
        result.warnings = list(dict.fromkeys(result.warnings + _merged(warnings)))
        result.warnings += report.warnings(sides[best], lead, status)
        if self.baseline_name:
            baseline = learner.value(self.baseline, report.confidence)
            result.baseline, result.baseline_value = self.baseline_name, baseline.value
            if best != self.baseline:
                result.lift = lift_of(learner.difference(best, self.baseline, level), baseline)
        if result.may_be_best[1:]:
            lacking = unseen[best], unseen[nearest]
            result.advice = advice_for(result, lead, learner, sides[best], lacking)
        else:
            result.undoing_cost = undoing_cost(lead, [sides[best], sides[nearest]])
            result.undoing_odds = min(
                filter(None, map(report.undoing_odds, leads.values())), default=None
            )
        result.sentence = self._sentence(result, self.names[nearest], lead)
        return result

    def rows(self, learner: SideBySide, confidence: float) -> list[dict[str, Any]]:
        """From the highest estimate down."""
        count, beaten, rows = len(self.names), self._beaten(learner, confidence), []
        compared = count - (self.baseline is not None and self.baseline < count)
        for policy, name in enumerate(self.names):
            own = learner.value(policy, shared_level(confidence, count)).as_dict()
            row: dict[str, Any] = {"name": name, **own, "may_be_best": policy not in beaten}
            if self.baseline_name:
                gap = None
                if policy != self.baseline:
                    gap = learner.difference(
                        policy, self.baseline, shared_level(confidence, compared)
                    )
                cells = (
                    [*map(finite, gap[:3]), verdict_of(gap)] if gap else [None] * 3 + ["baseline"]
                )
                row |= dict(zip(_BESIDE_BASELINE, cells, strict=True))
            rows.append(row)
        return sorted(rows, key=lambda row: (row["value"] is None, -(row["value"] or 0)))

    def is_decided(self, learner: SideBySide, confidence: float) -> bool:
        return len(self._beaten(learner, confidence)) >= len(self.names) - 1

    def half_width(self, learner: SideBySide, confidence: float) -> float:
        level = shared_level(confidence, len(self.names))
        values = [learner.value(policy, level) for policy in range(len(self.names))]
        return float(np.max([(each.high - each.low) / 2 for each in values]))

    def _beaten(self, learner: SideBySide, confidence: float) -> set[int]:
        """The best can be wrongly beaten only in one of its own comparisons, so the chance of a
        miss is shared among those, and not among all pairs."""
        level, beaten = shared_level(confidence, len(self.names) - 1), set[int]()
        for one, other in combinations(range(len(self.names)), 2):
            verdict = verdict_of(learner.difference(one, other, level))
            beaten |= {"better": {other}, "worse": {one}}.get(verdict, set())
        return beaten

    def _note(self) -> str:
        more = ", and so do those of the differences" if self.baseline_name else ""
        return f"The intervals of all {len(self.names):,} values hold together{more}."

    def _sentence(self, result: Ranking, nearest: str, lead: Start) -> str:
        count, kept = len(self.names), result.may_be_best
        low, high = finite(lead.low), finite(lead.high)
        unit = f"in {result.reward_name} per episode" if result.reward_name else "per episode"
        amount = (
            f"{figure(lead.value, low, high)} {unit} ({interval(low, high, result.confidence)})"
        )
        best, leads = as_subject(result.best), f"leads {nearest} by {amount}."
        if kept == [result.best]:
            return f"{best} is the best of {count:,}: it {leads}{proviso(result)}"
        named = ", ".join(kept[:_MOST_NAMED]) + (", …" if kept[_MOST_NAMED:] else "")
        which = f"{len(kept):,} of the {count:,} ({named})"
        which = f"Any of the {count:,}" if len(kept) == count else which
        return f"{which} may be best. {best} looks so, and {leads}"


def _merged(warnings: list[str]) -> list[str]:
    """Of many that begin alike, one stands for the rest."""
    kinds: dict[str, list[str]] = {}
    for warning in dict.fromkeys(warnings):
        kinds.setdefault(warning[:_ALIKE_LETTERS], []).append(warning)
    merged = []
    for first, *others in kinds.values():
        more = f"{first} The like holds for {len(others):,} more candidates."
        merged += [more] if len(others) >= _MOST_NAMED else [first, *others]
    return merged
