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
from mcrl.estimators.scores import Scores
from mcrl.learners.live_values import LiveValues
from mcrl.learners.prediction.changes import (
    Changes,
    counts_of,
    key_by_key,
    step_by_step,
    visit_by_visit,
)
from mcrl.learners.prediction.estimates import Estimates
from mcrl.learners.prediction.value_fit import ValueFit
from mcrl.learners.prediction.value_report import ValueReport
from mcrl.learners.prediction.weight_checks import check_largest_weight
from mcrl.results.lookup import NotInResult
from mcrl.sources.logged.intake import Admitted, Intake

_MOST_WAITING = 512  # episodes


class Inbox:
    def __init__(self, intake: Intake, estimates: Estimates, report: ValueReport) -> None:
        self._intake, self._estimates, self._report = intake, estimates, report
        self.waiting: list[tuple[Admitted, weakref.ref[Changes]]] = []
        self._has_bounds = report.bounds.declared is not None or report.max_weight is not None

    def catch_up(self) -> None:
        """Learn from the episodes that wait."""

    def _admit(self, episode: CheckedEpisode) -> Admitted:
        admitted = self._intake.admit(episode)
        if self._has_bounds and not self._is_plainly_within_bounds(*admitted):
            self._check_bounds([self._intake.joined([admitted])])
        return admitted

    def _admit_all(self, episodes: Episodes) -> list[Episodes]:
        batches = self._intake.admit_all(episodes)
        if self._has_bounds:
            self._check_bounds(batches)
        return batches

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


class TableInbox(Inbox):
    """A single episode is checked at once. To share the cost of a call to the rules, it is learned
    from later, with others, but always before anything is looked at."""

    def __init__(self, intake: Intake, estimates: Estimates, report: ValueReport) -> None:
        super().__init__(intake, estimates, report)
        assert estimates.table is not None
        self._table = estimates.table

    def add(self, episode: CheckedEpisode) -> Changes:
        admitted, changes = self._admit(episode), Changes(self.catch_up)
        self.waiting.append((admitted, weakref.ref(changes)))
        if len(self.waiting) > _MOST_WAITING:
            self.catch_up()
        return changes

    def add_all(self, episodes: Episodes) -> Changes:
        table, batches = self._table, self._admit_all(episodes)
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

    def values(self) -> LiveValues:
        return self._view(lambda row, prior: float(row.values(prior)[0]))

    def visits(self) -> LiveValues:
        return self._view(lambda row, prior: int(counts_of(row, prior)[0]))

    def weights(self) -> LiveValues:
        return self._view(
            lambda row, prior: float((row.weight() + (prior.weight if prior else 0))[0])
        )

    def _view(self, read: Callable[[Estimator, Prior | None], Any]) -> LiveValues:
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


class FitInbox(Inbox):
    """For a learner with a basis, which learns from each episode at once."""

    def __init__(
        self, intake: Intake, estimates: Estimates, report: ValueReport, fit: ValueFit
    ) -> None:
        super().__init__(intake, estimates, report)
        self._fit = fit

    def add(self, episode: CheckedEpisode) -> Changes:
        """Least squares would have to be solved to show its values, so only steps do."""
        episodes, fit = self._intake.joined([self._admit(episode)]), self._fit
        before = fit.value() if fit.alpha and fit.steps else None
        scores = self._learn([episodes], episode.states, episode.observations)
        after = fit.value() if fit.alpha and fit.steps else None
        states = [episodes.state_labels[state] for state in episodes.states.tolist()]
        returns, seen = scores.returns.tolist(), episode.observations
        return Changes(partial(step_by_step, states, seen, returns, before, after))

    def add_all(self, episodes: Episodes) -> Changes:
        self._learn(self._admit_all(episodes), episodes.state_labels, episodes.observations)
        return Changes(list)

    def values(self) -> LiveValues:
        fit, is_timed = self._fit, self._intake.task.horizon is not None

        def look_up(key: Any) -> float:
            if not fit.steps:
                return math.nan
            if key in fit.listed:
                return float(fit.value().at(fit.points([key]))[0])
            return fit.value()(key[1], key[0]) if is_timed else fit.value()(key)

        return LiveValues(fit.listed.keys, look_up, by_action=False)

    def visits(self) -> LiveValues:
        listed = self._fit.listed
        return LiveValues(listed.keys, lambda key: listed.get(key, (0, 0))[1], by_action=False)

    def weights(self) -> LiveValues:
        raise NotInResult("A learner with a basis keeps no C.")

    def _learn(
        self, batches: list[Episodes], states: Sequence[Label], observations: Sequence[Any]
    ) -> Scores:
        seen = dict(zip(states, observations, strict=False))
        self._fit.observe = lambda labels: [seen.get(label, label) for label in labels]
        try:
            for batch in batches[1:]:  # so that a fault in the basis leaves the learner as it was
                self._fit.points(batch.state_labels)
            return [self._estimates.update(batch) for batch in batches][-1]
        finally:
            self._fit.observe = list
