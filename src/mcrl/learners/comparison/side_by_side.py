"""Several policies' estimates of the start, which move together, for `compare` and `rank`."""

import copy
from collections.abc import Sequence
from itertools import combinations
from typing import Any, Protocol, Self

from mcrl.core.arrays import Floats
from mcrl.core.chunks import Chunk
from mcrl.core.stored import Tree
from mcrl.learners.prediction.estimates import Estimates
from mcrl.learners.prediction.start_intervals import Start
from mcrl.learners.prediction.value_report import ValueReport
from mcrl.run.learner import Status
from mcrl.stats.moments import Moments

Differences = tuple[Floats, Floats, Floats, Floats]  # episodes, difference, low, high


class Question(Protocol):
    """What is asked of the policies: a verdict on two, or a ranking of many."""

    def result(self, learner: "SideBySide", status: Status) -> Any: ...

    def rows(self, learner: "SideBySide", confidence: float) -> list[dict[str, Any]]:
        """The answer's numbers, for a segment."""

    def is_decided(self, learner: "SideBySide", confidence: float) -> bool: ...

    def half_width(self, learner: "SideBySide", confidence: float) -> float: ...


class SideBySide:
    """Its sides are one for each policy, and then one for each pair of them. A policy is known by
    its number, and the logging policy as None."""

    sides: list[Estimates]
    reports: Sequence[ValueReport]
    question: Question
    policies: int
    whole: "SideBySide | None" = None  # if it has only a segment's episodes

    def value(self, policy: int | None, confidence: float) -> Start:
        raise NotImplementedError

    def difference(self, policy: int, baseline: int | None, confidence: float) -> Start:
        raise NotImplementedError

    def history(self, policy: int, baseline: int | None) -> Differences:
        raise NotImplementedError

    def fields(self, policy: int, baseline: int | None) -> dict[str, Any]:
        """Those of a comparison that depend on how the episodes were had."""
        raise NotImplementedError

    def review(self, status: Status) -> tuple[list[Any], list[str]]:
        """Each policy's actions that the episodes lack, and warnings."""
        return [None] * self.policies, []

    @property
    def confidence(self) -> float:
        """That of a difference's interval."""
        return self.reports[0].confidence

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return list(combinations(range(self.policies), 2))

    def pair(self, one: int, other: int) -> Estimates:
        return self.sides[self.place_of(one, other)]

    def place_of(self, one: int, other: int) -> int:
        first, second = sorted((one, other))
        before = first * self.policies - first * (first + 1) // 2
        return self.policies + before + second - first - 1

    def result(self, status: Status = "finished") -> Any:
        self.reports[0].check_cuts(self.sides, status)
        return self.question.result(self, status)

    def for_segment(self) -> Self:
        return self

    def segment_rows(self, segment: Self, confidence: float) -> list[dict[str, Any]]:
        segment.reports, segment.whole = self.reports, self
        return self.question.rows(segment, confidence)

    @property
    def episodes(self) -> int:
        return self.sides[0].episodes

    @property
    def found_horizon(self) -> int | None:
        return self.reports[0].found_horizon(self.sides)

    def fresh(self, chunk: Chunk) -> Self:
        fresh = copy.copy(self)
        fresh.sides, fresh.reports = [side.fresh(chunk) for side in self.sides], ()
        return fresh

    def trim(self) -> None:
        for side in self.sides:
            side.trim()

    def merge(self, other: Self) -> None:
        for ours, theirs in zip(self.sides, other.sides, strict=True):
            ours.merge(theirs)

    def signature(self) -> object:
        return [side.signature() for side in self.sides]

    def store(self) -> Tree:
        return {"summaries": [side.store() for side in self.sides]}

    def restore(self, tree: Tree) -> None:
        for side, stored in zip(self.sides, tree["summaries"], strict=True):
            side.restore(stored)
        if (
            len({(side.episodes, *(row[0] for row in side.history.rows)) for side in self.sides})
            > 1
        ):
            raise ValueError("its counts disagree")

    @staticmethod
    def past(side: Estimates) -> tuple[Floats, Floats, Moments]:
        return side.history.points(side.start.first.width)

    def notes(self) -> list[str]:
        notes = [note for report in self.reports for note in report.sampler.notes()]
        return list(
            dict.fromkeys(notes + [note for side in self.sides for note in side.audit.notes()])
        )
