"""What the two learners of a comparison share: estimates of the start that move together."""

import copy
from collections.abc import Sequence
from typing import Self

from mcrl.core.arrays import Floats
from mcrl.core.chunks import Chunk
from mcrl.core.stored import Tree
from mcrl.learners.estimates import Estimates
from mcrl.learners.value_report import ValueReport
from mcrl.stats.moments import Moments


class SideBySide:
    sides: list[Estimates]
    reports: Sequence[ValueReport]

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

    def starts(self) -> list[Moments]:
        return [side.start.first for side in self.sides]

    def pasts(self) -> list[tuple[Floats, Floats, Moments]]:
        return [side.history.points(side.start.first.width) for side in self.sides]

    def notes(self) -> list[str]:
        notes = [note for report in self.reports for note in report.sampler.notes()]
        return list(
            dict.fromkeys(notes + [note for side in self.sides for note in side.audit.notes()])
        )
