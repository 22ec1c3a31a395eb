"""All that prediction keeps of the episodes so far. It merges, and it can be stored."""

import numpy as np

from mcrl.core.arrays import Floats
from mcrl.core.chunks import Chunk
from mcrl.core.episodes import Episodes
from mcrl.core.stored import Tree, checked
from mcrl.estimators.base import Estimator, Prior
from mcrl.estimators.scores import Scores, Visits, start_visits
from mcrl.learners.prediction.extras import Extras
from mcrl.learners.prediction.history import History
from mcrl.learners.prediction.value_fit import Gathered, ValueFit
from mcrl.learners.prediction.value_table import ValueTable
from mcrl.sources.audit import Audit

_SAMPLE_SIZE = 10_000
_THE_START = np.arange(1)


class Estimates:
    """Args:
    table: An empty one, or None if only the start's value is wanted.
    """

    def __init__(
        self,
        estimator: Estimator,
        table: ValueTable | None,
        initial: float = 0.0,
        extras: Extras | None = None,
    ) -> None:
        self.start, self.table, self.initial = estimator.for_start(), table, initial
        self.extras = extras or Extras()
        self.fit: Gathered | None = None  # in place of the table
        self.episodes = self.steps = 0
        self.audit, self.history = Audit(), History(tracks=not estimator.has_interval)
        self.sample: Floats = np.empty((0, 2))  # some episodes' returns and weights, for pictures
        self._is_sampled, self._parts = True, 0

    def fresh(self, chunk: Chunk) -> "Estimates":
        table = self.table and ValueTable(self.start, self.table.size)
        fresh = Estimates(self.start, table, self.initial, self.extras.fresh())
        fresh.fit = self.fit and self.fit.fresh()
        fresh.history = self.history.for_chunk(chunk.first)
        fresh._is_sampled, fresh._parts = chunk.first < _SAMPLE_SIZE, chunk.parts
        return fresh

    def update(self, episodes: Episodes) -> Scores:
        how = self.start.how
        scores = Scores(episodes, how.gamma, how.target)  # each step's return, and its weight
        if self.fit is not None:  # first, as the user's basis may fail
            self.fit.update(scores)
        self._update_start(scores)
        self.extras.update(scores, self.start.first)
        if self.table is not None:
            self.table.update(scores)
        self.episodes += len(episodes)
        self.steps += episodes.steps
        self.audit.add(episodes)
        return scores

    def start_value(self) -> Floats:
        """As an array of one. Only a constant step size remembers where it began."""
        return self.start.values(None if self.start.has_interval else Prior(self.initial))

    def trim(self) -> None:
        self.start = self.start.sums_only()
        if self.table is not None:
            self.table.trim(self.steps)

    def merge(self, other: "Estimates") -> None:
        if isinstance(self.fit, ValueFit) and other.fit is not None:
            self.fit.merge(other.fit)
        self.history.extend(self._carried_on(other.history.rows))
        self.start.merge(_THE_START, other.start)
        if self.table is not None and other.table is not None:
            self.table.merge(other.table)
        self.audit.merge(other.audit)
        self.extras.merge(other.extras)
        if len(other.sample):
            self.sample = np.concatenate([self.sample, other.sample])[: 2 * _SAMPLE_SIZE]
        self.episodes += other.episodes
        self.steps += other.steps
        if self.episodes and self.history.is_due(self.episodes):
            self._add_point(self.episodes)

    def signature(self) -> object:
        """Enough to tell whether two chunks came out the same."""
        return self.steps, self.start.first.rows.tobytes()

    def store(self) -> Tree:
        return {
            "episodes": self.episodes,
            "steps": self.steps,
            "start": self.start.store(),
            "frontier": self.start.frontier and self.start.frontier.store(),
            "sample": self.sample,
            "extras": self.extras.store(),
            "history": self.history.as_array(self.start.first.width),
            **self.audit.store(),
            **({} if self.table is None else self.table.store()),
            **({"fit": self.fit.store()} if isinstance(self.fit, ValueFit) else {}),
        }

    def restore(self, tree: Tree) -> None:
        self.episodes, self.steps = int(tree["episodes"]), int(tree["steps"])
        self.start.restore(tree["start"])
        if self.start.frontier is not None:
            self.start.frontier.restore(tree["frontier"])
        if self.table is not None:
            self.table.restore(tree)
        if isinstance(self.fit, ValueFit):
            self.fit.restore(tree["fit"])
        self.audit.restore(tree)
        self.audit.steps = self.steps
        self.extras.restore(tree.get("extras", {}))
        self.sample = checked(tree["sample"], np.float64, None, 2)
        width = 2 + self.start.first.width
        self.history.extend(list(checked(tree["history"], np.float64, None, width)))

    def _update_start(self, scores: Scores) -> None:
        episodes = scores.episodes
        keys, openings, _ = start_visits(episodes)
        for stretch, is_point in self.history.stretches(self.episodes, len(episodes)):
            self.start.update(scores, Visits(keys, openings[stretch], openings[stretch]))
            if is_point:
                self._add_point(self.episodes + stretch.stop)
        if self._is_sampled and len(self.sample) < _SAMPLE_SIZE:
            stride = max(1, len(episodes) * self._parts // _SAMPLE_SIZE)
            chosen = openings[::stride][: 2 * _SAMPLE_SIZE]
            self.sample = np.concatenate([self.sample, scores.at(chosen)])

    def _add_point(self, episodes: int) -> None:
        self.history.add(episodes, self.start_value()[0], self.start.first.rows[0])

    def _carried_on(self, later: list[Floats]) -> list[Floats]:
        """A later stretch's history as part of ours, where that can be worked out."""
        if not self.episodes or not later:
            return later
        rows = np.array(later)
        if (left := self.start.share_left(rows[:, 0])) is None:
            return []
        rows[:, 0] += self.episodes
        rows[:, 1] += left * (self.start_value()[0] - self.initial)
        return list(rows)
