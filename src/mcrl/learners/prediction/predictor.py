"""The learner of V or Q. `predict` drives it, and users can feed it one episode at a time."""

import copy
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Self

import numpy as np

from mcrl.core.chunks import Chunk
from mcrl.core.episode_lists import CheckedEpisode
from mcrl.core.episodes import Episodes, one_or_many
from mcrl.core.errors import McrlError
from mcrl.core.files import PathLike
from mcrl.core.stored import Tree
from mcrl.estimators.base import Estimator
from mcrl.learners import learner_files
from mcrl.learners.prediction.changes import Changes
from mcrl.learners.prediction.estimates import Estimates
from mcrl.learners.prediction.inbox import FitInbox, TableInbox
from mcrl.learners.prediction.settings import (
    estimator_for,
    fit_for,
    needs_for,
    settled_for_prediction,
)
from mcrl.learners.prediction.start_intervals import Side
from mcrl.learners.prediction.value_fit import ValueFit
from mcrl.learners.prediction.value_report import ValueReport
from mcrl.learners.prediction.value_table import ValueTable
from mcrl.learners.priors import Priors
from mcrl.options.keywords import init_takes
from mcrl.options.verbs import PredictorOptions
from mcrl.policies.policy import as_policy
from mcrl.results.lookup import NotInResult
from mcrl.results.types import Prediction
from mcrl.run.learner import Status
from mcrl.run.stopping import Stop
from mcrl.sources.logged.intake import Intake
from mcrl.sources.task import Task

_NO_CHANGES = Changes(list)


class Predictor:
    """Monte Carlo prediction, of V or Q, on-policy or off-policy.

        learner = mcrl.Predictor(gamma=0.9)
        learner.update([("S0", "go", 1), ("S1", "go", -1), ("S2", "go", 5)])
        learner.V["S0"], learner.N["S0"], learner.result()

    Given a `policy`, it is off-policy, and each step needs its propensity or a `behavior`.
    """

    # Only a learner that a user feeds has these.
    _options: PredictorOptions | None = None
    _inbox: TableInbox | FitInbox

    @init_takes(PredictorOptions)
    def __init__(self, options: PredictorOptions) -> None:
        """A learner that has seen no episode."""
        task, by_action = Task(options.gamma, options.horizon), options.values == "action"
        policy, behavior = as_policy(options.policy), as_policy(options.behavior)
        intake = Intake(task, policy, behavior, needs_for(options), options.state_names or ())
        self._options = options = settled_for_prediction(options, intake)
        estimator = estimator_for(options, intake)
        estimator.prepare(intake, partial(_refuse_first_pass, estimator.name))
        priors = Priors.of(
            options.initial, options.initial_visits, by_action=by_action, horizon=task.horizon
        )
        fit = fit_for(options, list)
        table = None if fit else ValueTable(estimator, None)
        self.report = ValueReport(intake, options, priors)
        self.estimates = Estimates(estimator, table, extras=self.report.new_extras())
        self.estimates.fit, given = fit, (intake, self.estimates, self.report)
        self._inbox = FitInbox(*given, fit) if fit else TableInbox(*given)

    @classmethod
    def following(
        cls, estimator: Estimator, report: ValueReport, fit: ValueFit | None = None
    ) -> Self:
        """For the episodes of the report's source."""
        sampler, learner = report.sampler, cls.__new__(cls)
        size = None if sampler.states is None else len(sampler.states)
        size = size * len(sampler.actions) if size and estimator.how.by_action else size
        table = ValueTable(estimator, size) if sampler.has_states and not fit else None
        initial = float(np.nan_to_num(report.priors.default.value))
        learner.estimates = Estimates(estimator, table, initial, report.new_extras())
        learner.report, learner.estimates.fit = report, fit
        return learner

    def update(self, episodes: Episodes | Iterable[Any]) -> Changes:
        """Learn from one episode, which is a sequence of (state, action, reward), or from many.

        A bad episode is an error that leaves the learner as it was.
        """
        given = one_or_many(episodes)
        if isinstance(given, CheckedEpisode):
            return self._inbox.add(given)
        if not given.sampling.from_source:
            return self._inbox.add_all(given)
        self.estimates.update(given)
        return _NO_CHANGES

    def result(self, status: Status = "finished") -> Prediction:
        """The estimate so far, with its intervals, table and plots."""
        if not self.episodes:
            raise McrlError("There is no result before the first episode. Pass one to update().")
        result = self.report.prediction(self._caught_up(), status)
        result.settings = {} if self._options is None else self._options.settings()
        return result

    def merge(self, other: "Predictor") -> None:
        """Add what another has learned, as if its episodes came after these."""
        if self._options is not None:
            self._check_can_merge(self._options, other)
        theirs = other._caught_up()
        self._caught_up().merge(copy.deepcopy(theirs) if other is self else theirs)

    @property
    def episodes(self) -> int:
        return self.estimates.episodes + (len(self._inbox.waiting) if self._options else 0)

    @property
    def V(self) -> Mapping[Any, float]:
        """`V[state]`, or under a horizon `V[step, state]`."""
        if self.estimates.start.how.by_action:
            raise NotInResult('This learner has Q, and no V. For V, make it with values="state".')
        return self._inbox.values()

    def value_of(self, observation: Any, step: int = 0) -> float:
        """With a `basis`, any observation has a value. `step` counts only under a horizon."""
        if isinstance(fit := self.estimates.fit, ValueFit):
            if not fit.steps:
                raise McrlError("There is no value before the first episode. Pass one to update().")
            return fit.value()(observation, step)
        return self.V[(step, observation) if self.report.sampler.task.horizon else observation]

    @property
    def Q(self) -> Mapping[Any, float]:
        """`Q[state, action]`."""
        if not self.estimates.start.how.by_action:
            raise NotInResult('This learner has V, and no Q. For Q, make it with values="action".')
        return self._inbox.values()

    @property
    def N(self) -> Mapping[Any, int]:
        """How many returns each value has had, with its initial visits."""
        return self._inbox.visits()

    @property
    def C(self) -> Mapping[Any, float]:
        """The sum of their weights. On-policy it is N."""
        return self._inbox.weights()

    def save(self, path: PathLike) -> None:
        """Write the learner to a file, from which `mcrl.load` gives it back."""
        state = self.store() | {
            "priors": self.report.priors.store(),
            "initial": self.estimates.initial,
        }
        learner_files.save(path, "Predictor", self._options or PredictorOptions(), state)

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
        fresh.estimates = self.estimates.fresh(chunk)
        return fresh

    def trim(self) -> None:
        self.estimates.trim()

    def for_segment(self) -> Estimates:
        return Estimates(
            self.estimates.start, None, self.estimates.initial, self.report.new_extras()
        )

    def segment_rows(self, segment: Estimates, confidence: float) -> list[dict[str, Any]]:
        return [self.report.intervals.value(Side(segment, self.estimates), confidence).as_dict()]

    def signature(self) -> object:
        return self.estimates.signature()

    @property
    def found_horizon(self) -> int | None:
        return self.report.found_horizon([self.estimates])

    def has_enough(self, stop: Stop, chunk: Chunk) -> bool:
        if self.report.cannot_go_on([self.estimates]):
            return True
        if stop.precision is None or not chunk.look:
            return False
        _, low, high, bounds, *_ = self.report.start(self.estimates)
        return stop.is_precise(self.episodes, (high - low) / 2, bool(bounds.assumed[0]))

    def store(self) -> Tree:
        return {"summaries": [self._caught_up().store()]}

    def restore(self, tree: Tree) -> None:
        (stored,) = tree["summaries"]
        self.estimates.restore(stored)

    def __getstate__(self) -> dict[str, Any]:
        self._caught_up()
        return vars(self)

    def _caught_up(self) -> Estimates:
        if self._options is not None:
            self._inbox.catch_up()
        return self.estimates

    def _check_can_merge(self, options: PredictorOptions, other: Any) -> None:
        if not isinstance(other, Predictor) or other._options is None:
            raise McrlError(f"merge takes another Predictor, not a {type(other).__name__}.")
        if self.estimates.fit is not None:
            raise McrlError("Learners with a basis cannot be merged. Give one all the episodes.")
        learner_files.check_alike(options, other._options)
        ours, theirs = self.report.priors, other.report.priors
        if theirs and not ours.equals(theirs):
            raise McrlError(
                "The other learner has initial values of its own, which a merge would lose. Give "
                "both the same, which then count once, or give the other none."
            )


def _refuse_first_pass(name: str, learner: object) -> None:
    raise McrlError(
        f"The {name} estimator must see all the episodes before it learns from any. Collect them, "
        "and pass them to predict as its source."
    )
