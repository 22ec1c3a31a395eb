"""A predictor's side of a user's own loop: episodes as they are handed in, and values by label."""

import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from mcrl.core.chunks import Chunk
from mcrl.core.episode_lists import CheckedEpisode
from mcrl.core.episodes import Episodes
from mcrl.core.labels import Label
from mcrl.estimators.base import Estimator, Prior
from mcrl.learners.changes import Changes, key_by_key, visit_by_visit
from mcrl.learners.estimates import Estimates
from mcrl.learners.live_values import LiveValues
from mcrl.learners.value_report import ValueReport
from mcrl.learners.value_table import ValueTable
from mcrl.learners.weight_checks import check_largest_weight
from mcrl.sources.logged.intake import Admitted, Intake

_MOST_WAITING = 512  # episodes


class Inbox:
    """A single episode is checked at once. To share the cost of a call to the rules, it is learned
    from later, with others, but always before anything is looked at."""

    def __init__(
        self, intake: Intake, estimates: Estimates, table: ValueTable, report: ValueReport
    ) -> None:
        self._intake, self._estimates, self._table, self._report = intake, estimates, table, report
        self.waiting: list[tuple[Admitted, weakref.ref[Changes]]] = []
        self._has_bounds = report.bounds.declared is not None or report.max_weight is not None

    def add(self, episode: CheckedEpisode) -> Changes:
        admitted, changes = self._intake.admit(episode), Changes(self.catch_up)
        if self._has_bounds and not self._is_plainly_within_bounds(*admitted):
            self._check_bounds([self._intake.joined([admitted])])
        self.waiting.append((admitted, weakref.ref(changes)))
        if len(self.waiting) > _MOST_WAITING:
            self.catch_up()
        return changes

    def add_all(self, episodes: Episodes) -> Changes:
        table, batches = self._table, self._intake.admit_all(episodes)
        if self._has_bounds:
            self._check_bounds(batches)
        self.catch_up()
        labels = list(
            dict.fromkeys(key for each in batches for key in table.labelled_keys(each)[1])
        )
        rows = table.rows_for(labels)
        before = table.estimator.take(rows)
        for batch in batches:
            self._learn(batch)
        after = table.estimator.take(rows)
        return Changes(partial(key_by_key, before, after, labels, self._report.prior_at(labels)))

    def catch_up(self) -> None:
        """Learn from the episodes that wait: singly, where somebody still holds the changes."""
        waiting, self.waiting, together = self.waiting, [], list[Admitted]()
        for admitted, reference in waiting:
            if (changes := reference()) is None:
                together.append(admitted)
                continue
            if together:
                self._learn(self._intake.joined(together))
            episode, together = self._intake.joined([admitted]), []
            keys, labels = self._table.labelled_keys(episode)
            rows = self._table.rows_for(labels)
            before = self._table.estimator.take(rows), labels, self._report.prior_at(labels)
            changes.work_out = partial(visit_by_visit, *before, episode, keys)
            self._learn(episode)
        if together:
            self._learn(self._intake.joined(together))

    def view(self, read: Callable[[Estimator, Prior | None], Any]) -> LiveValues:
        """`read` takes an estimator with the one row of a key, and that key's prior."""
        table = self._table

        def keys() -> Iterable[Label]:
            self.catch_up()
            visited = table.labels_of(np.flatnonzero(table.estimator.first.count))
            self._report.prior_at(visited)  # so that each is listed under its own label
            return dict.fromkeys([*self._report.priors.listed, *visited])

        def look_up(key: Label) -> Any:
            self.catch_up()
            if (row := table.index.ids.get(key)) is None:
                return read(table.estimator.for_table(1), self._report.prior_at([key]))
            return read(table.estimator.take(np.array([row])), self._report.prior_at([key]))

        return LiveValues(keys, look_up, table.estimator.how.by_action)

    def __getstate__(self) -> dict[str, Any]:
        self.catch_up()
        return vars(self)

    def _learn(self, episodes: Episodes) -> None:
        if not self._estimates.episodes:  # the start begins where its first state does
            keys, labels = self._table.labelled_keys(episodes)
            value = self._report.priors.one(labels[keys[0]]).value
            self._estimates.initial = 0.0 if math.isnan(value) else value
        self._estimates.update(episodes)

    def _is_plainly_within_bounds(self, episode: CheckedEpisode, chances: Sequence[float]) -> bool:
        """A quick look, which spares most episodes the full check."""
        low, high = self._report.bounds.declared or (-math.inf, math.inf)
        gamma, heaviest = self._intake.task.gamma, self._report.max_weight or math.inf
        total = sum(reward * gamma**t for t, reward in enumerate(episode.rewards))
        weight = math.prod(aim / b for aim, b in zip(chances, episode.propensities, strict=False))
        return bool(low <= total <= high and weight <= heaviest)

    def _check_bounds(self, batches: list[Episodes]) -> None:
        trial = Estimates(self._estimates.start, None).fresh(Chunk(1, 1, 0))
        for batch in batches:
            trial.update(batch)
        self._report.bounds.start_range(trial.start.first)
        check_largest_weight(trial.start, self._report.max_weight)
