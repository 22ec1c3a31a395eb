"""The learner of V or Q. `predict` drives it, and users can feed it one episode at a time."""

import copy
import weakref
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from mcrl.core.chunks import Chunk
from mcrl.core.episode_lists import looks_like_episodes, read_episode
from mcrl.core.episodes import UNCHECKED, Episodes
from mcrl.core.errors import McrlError
from mcrl.core.files import PathLike
from mcrl.core.labels import Label
from mcrl.core.stored import Tree
from mcrl.estimators.base import Estimator, Prior
from mcrl.learners import learner_files
from mcrl.learners.changes import Changes, counts_of, key_by_key, visit_by_visit
from mcrl.learners.estimates import Estimates
from mcrl.learners.live_values import LiveValues
from mcrl.learners.prediction_settings import estimator_for, needs_for, settled_for_prediction
from mcrl.learners.priors import Priors
from mcrl.learners.value_report import ValueReport
from mcrl.learners.value_table import ValueTable
from mcrl.options.groups import Interval
from mcrl.options.keywords import init_takes
from mcrl.options.verbs import PredictorOptions
from mcrl.policies.policy import as_policy
from mcrl.results.lookup import NotInResult
from mcrl.results.types import Prediction
from mcrl.run.learner import Status
from mcrl.run.stopping import Stop
from mcrl.sources.base import Sampler
from mcrl.sources.logged.in_memory import GIVEN
from mcrl.sources.logged.intake import Admitted, Intake
from mcrl.sources.task import Task

_MOST_WAITING = 512  # episodes
_NO_CHANGES = Changes(list)


class Predictor:
    """Monte Carlo prediction, of V or Q, on-policy or off-policy.

        learner = mcrl.Predictor(gamma=0.9)
        learner.update([("S0", "go", 1), ("S1", "go", -1), ("S2", "go", 5)])
        learner.V["S0"], learner.N["S0"], learner.result()

    Given a `policy`, it is off-policy, and each step needs its propensity or a `behavior`.
    """

    @init_takes(PredictorOptions)
    def __init__(self, options: PredictorOptions) -> None:
        """A learner that has seen no episode."""
        policy, behavior = as_policy(options.policy), as_policy(options.behavior)
        self._intake = Intake(
            Task(options.gamma, options.horizon), policy, behavior, needs_for(options)
        )
        self._intake.about = GIVEN._replace(state_names=options.state_names or ())
        self._options = options = settled_for_prediction(options, self._intake)
        estimator = estimator_for(options, self._intake)
        estimator.prepare(self._intake, partial(_refuse_first_pass, estimator.name))
        priors = Priors.of(options.initial, options.initial_visits, options.values == "action")
        self._begin(self._intake, estimator, options, priors, 0)

    @classmethod
    def following(
        cls, sampler: Sampler, estimator: Estimator, interval: Interval, priors: Priors, seed: int
    ) -> Self:
        """For the episodes of a source."""
        learner = cls.__new__(cls)
        learner._begin(sampler, estimator, interval, priors, seed)
        return learner

    def _begin(
        self, sampler: Sampler, estimator: Estimator, interval: Interval, priors: Priors, seed: int
    ) -> None:
        size = None if sampler.states is None else len(sampler.states)
        size = size * len(sampler.actions) if size and estimator.how.by_action else size
        table = ValueTable(estimator, size) if sampler.has_states else None
        self.estimates = Estimates(estimator, table, float(np.nan_to_num(priors.value)))
        self.report: ValueReport = ValueReport(sampler, interval, priors, seed)
        # Single episodes are checked at once, but learned from together when a value is asked for.
        self._waiting: list[tuple[Admitted, weakref.ref[Changes]]] = []

    def update(self, episodes: Episodes | Iterable[Sequence[Any]]) -> Changes:
        """Learn from one episode, which is a sequence of (state, action, reward), or from many.

        A bad episode is an error that leaves the learner as it was.
        """
        if isinstance(episodes, Episodes) and episodes.sampling is not UNCHECKED:
            self.estimates.update(episodes)
            return _NO_CHANGES
        if isinstance(episodes, Episodes) or looks_like_episodes(episodes):
            return self._update_many(episodes)
        admitted, changes = self._intake.admit(read_episode(episodes)), Changes(self._catch_up)
        self._waiting.append((admitted, weakref.ref(changes)))
        if len(self._waiting) > _MOST_WAITING:
            self._catch_up()
        return changes

    def result(self, status: Status = "finished") -> Prediction:
        """The estimate so far, with its intervals, table and plots."""
        self._catch_up()
        if not self.episodes:
            raise McrlError("There is no result before the first episode. Pass one to update().")
        result = self.report.prediction(self.estimates, status)
        result.settings = self._options.settings() if hasattr(self, "_options") else {}
        return result

    def merge(self, other: "Predictor") -> None:
        """Add what another has learned, as if its episodes came after these."""
        if hasattr(other, "_options"):
            learner_files.check_alike(self._options, other._options)
        self._catch_up()
        other._catch_up()
        self.estimates.merge(
            other.estimates if other is not self else copy.deepcopy(self.estimates)
        )

    @property
    def episodes(self) -> int:
        return self.estimates.episodes + len(self._waiting)

    @property
    def V(self) -> Mapping[Any, float]:
        """`V[state]`, or under a horizon `V[step, state]`."""
        if self.estimates.start.how.by_action:
            raise NotInResult('This learner has Q, and no V. For V, make it with values="state".')
        return self._view(lambda row, prior: float(row.values(prior)[0]))

    @property
    def Q(self) -> Mapping[Any, float]:
        """`Q[state, action]`."""
        if not self.estimates.start.how.by_action:
            raise NotInResult('This learner has V, and no Q. For Q, make it with values="action".')
        return self._view(lambda row, prior: float(row.values(prior)[0]))

    @property
    def N(self) -> Mapping[Any, int]:
        """How many returns each value has had, with its initial visits."""
        return self._view(lambda row, prior: int(counts_of(row, prior)[0]))

    @property
    def C(self) -> Mapping[Any, float]:
        """The sum of their weights. On-policy it is N."""
        return self._view(
            lambda row, prior: float((row.weight() + (prior.visits if prior else 0))[0])
        )

    def save(self, path: PathLike) -> None:
        """Write the learner to a file, from which `mcrl.load` gives it back."""
        state = self.store() | {
            "priors": self.report.priors.store(),
            "initial": self.estimates.initial,
        }
        learner_files.save(path, "Predictor", self._options, state)

    @classmethod
    def load(cls, path: PathLike, **functions: Any) -> Self:
        """A policy that was a function, which a file cannot hold, must be passed again."""
        with learner_files.opened(path, "Predictor", functions) as (options, state):
            learner = cls(**options)
            learner.report.priors = Priors.restored(state["priors"])
            learner.estimates.initial = float(state["initial"])
            learner.restore(state)
        return learner

    def __repr__(self) -> str:
        return f"<Predictor after {self.episodes:,} episodes>"

    # What a run asks of it.

    def fresh(self, chunk: Chunk) -> Self:
        fresh = type(self).__new__(type(self))
        fresh.estimates, fresh._waiting = self.estimates.fresh(chunk), []
        return fresh

    def trim(self) -> None:
        self.estimates.trim()

    def signature(self) -> object:
        return self.estimates.signature()

    @property
    def found_horizon(self) -> int | None:
        return self.report.found_horizon([self.estimates])

    def has_enough(self, stop: Stop, chunk: Chunk) -> bool:
        if self.report.cannot_go_on([self.estimates], chunk):
            return True
        if stop.precision is None or not chunk.look:
            return False
        _, low, high, bounds = self.report.start(self.estimates)
        return stop.is_precise(self.episodes, (high - low) / 2, bool(bounds.assumed[0]))

    def store(self) -> Tree:
        self._catch_up()
        return {"summaries": [self.estimates.store()]}

    def restore(self, tree: Tree) -> None:
        (stored,) = tree["summaries"]
        self.estimates.restore(stored)

    def __getstate__(self) -> dict[str, Any]:
        self._catch_up()
        return vars(self)

    # Episodes from a user.

    @property
    def _table(self) -> ValueTable:
        assert self.estimates.table is not None
        return self.estimates.table

    def _prior(self, labels: Sequence[Label]) -> Prior | None:
        return self.report.priors.at(labels) if self.report.priors else None

    def _learn(self, episodes: Episodes) -> None:
        if not self.estimates.episodes:  # the start begins where its first state does
            keys, labels = self._table.labelled_keys(episodes)
            self.estimates.initial = self.report.priors.values.get(
                labels[keys[0]], self.estimates.initial
            )
        self.estimates.update(episodes)

    def _catch_up(self) -> None:
        """Learn from the episodes that wait, singly where somebody still holds the changes."""
        waiting, self._waiting, together = self._waiting, [], list[Admitted]()
        for admitted, reference in waiting:
            if (changes := reference()) is None:
                together.append(admitted)
                continue
            if together:
                self._learn(self._intake.joined(together))
            episode, together = self._intake.joined([admitted]), []
            keys, labels = self._table.labelled_keys(episode)
            before = self._table.rows_for(labels)
            rows = self._table.estimator.take(before), labels, self._prior(labels)
            changes.work_out = partial(visit_by_visit, *rows, episode, keys)
            self._learn(episode)
        if together:
            self._learn(self._intake.joined(together))

    def _update_many(self, episodes: Any) -> Changes:
        batches = self._intake.admit_all(
            episodes if isinstance(episodes, Episodes) else Episodes(episodes)
        )
        self._catch_up()
        met = dict.fromkeys(
            label for each in batches for label in self._table.labelled_keys(each)[1]
        )
        labels, rows = list(met), self._table.rows_for(list(met))
        before = self._table.estimator.take(rows)
        for batch in batches:
            self._learn(batch)
        after = self._table.estimator.take(rows)
        return Changes(partial(key_by_key, before, after, labels, self._prior(labels)))

    def _view(self, read: Any) -> LiveValues:
        def keys() -> Iterable[Label]:
            self._catch_up()
            visited = np.flatnonzero(self._table.estimator.first.count)
            return dict.fromkeys([*self.report.priors.values, *self._table.labels_of(visited)])

        def look_up(key: Label) -> Any:
            self._catch_up()
            table, row = self._table, self._table.index.ids.get(key)
            found = (
                table.estimator.for_table(1)
                if row is None
                else table.estimator.take(np.array([row]))
            )
            return read(found, self._prior([key]))

        return LiveValues(keys, look_up, self.estimates.start.how.by_action)


def _refuse_first_pass(name: str, learner: object) -> None:
    raise McrlError(
        f"The {name} estimator must see all the episodes before it learns from any. Collect them, "
        "and pass them to predict as its source."
    )
