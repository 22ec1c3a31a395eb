"""The same question for each segment of a log, with intervals that hold for all of them at once."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
import polars as pl

from mcrl.core.chunks import Chunk
from mcrl.core.episodes import Episodes
from mcrl.core.errors import McrlError
from mcrl.core.labels import Label
from mcrl.core.shown import NOTHING_SHOWN
from mcrl.logs import label_column
from mcrl.report.data import EstimateData
from mcrl.stats.intervals import shared_level

MOST_SEGMENTS = 1000
_UNSAMPLED = Chunk(1, 10**9, 0)  # which keeps neither a history nor a sample


class Whole(Protocol):
    """A learner that has seen the whole log."""

    def for_segment(self) -> Any:
        """An empty one for the start alone."""

    def segment_rows(self, segment: Any, confidence: float) -> list[dict[str, Any]]: ...


def add_segments(
    result: EstimateData, whole: Whole, column: str, learn_first: Callable[[Any], None]
) -> None:
    learn_first(segments := _Segments(whole.for_segment(), column))
    count, labels, rows = len(segments.learners), list[Label](), list[dict[str, Any]]()
    for label, learner in segments.learners.items():
        for row in whole.segment_rows(learner, shared_level(result.confidence, count)):
            labels.append(label)
            rows.append({"episodes": learner.episodes} | row)
    frame = pl.DataFrame(rows, infer_schema_length=None).cast({pl.Null: pl.Float64})
    frame.insert_column(0, label_column("segment", labels))
    result.segments = frame.sort("segment", maintain_order=True)
    if count > 1:
        result.notes.append(
            f"The {count:,} segments' intervals are widened, so that all hold together."
        )


class _Segments:
    def __init__(self, blank: Any, column: str) -> None:
        self._blank, self._column = blank.fresh(_UNSAMPLED), column
        self.learners: dict[Label, Any] = {}

    def fresh(self, chunk: Chunk) -> "_Segments":
        return _Segments(self._blank, self._column)

    def update(self, episodes: Episodes) -> None:
        how = episodes.sampling
        assert how.segments is not None
        ordered = episodes.in_order(np.argsort(how.segments, kind="stable"))
        ordered = ordered.but(sampling=ordered.sampling._replace(shown=NOTHING_SHOWN))
        ends = np.bincount(how.segments).cumsum().tolist()
        for label, (begin, end) in zip(how.segment_labels, pairwise([0, *ends]), strict=False):
            if begin < end:
                self._learner_of(label).update(ordered.between(begin, end))

    def trim(self) -> None:
        for learner in self.learners.values():
            learner.trim()

    def merge(self, other: "_Segments") -> None:
        for label, learner in other.learners.items():
            self._learner_of(label).merge(learner)

    def _learner_of(self, label: Label) -> Any:
        if label not in self.learners:
            if len(self.learners) == MOST_SEGMENTS:
                raise McrlError(
                    f"The column {self._column!r} has over {MOST_SEGMENTS:,} values, which is the "
                    "limit for --by. Group them first."
                )
            self.learners[label] = self._blank.fresh(_UNSAMPLED)
        return self.learners[label]
