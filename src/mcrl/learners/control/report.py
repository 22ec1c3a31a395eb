"""From agents to control's result: the policy, the learning curve and how good it is."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Generic, TypeVar

import numpy as np
import polars as pl

from mcrl.core.arrays import Array, Floats
from mcrl.core.errors import McrlError
from mcrl.learners import frames
from mcrl.learners.common_fields import header, stop_warnings
from mcrl.learners.control.improver import Improver
from mcrl.learners.control.yardsticks import Yardsticks
from mcrl.models import solver
from mcrl.models.horizon import with_horizon
from mcrl.models.model import Model
from mcrl.policies.policy import Policy
from mcrl.policies.rules import Rule
from mcrl.results.types import Comparison, Control, Prediction
from mcrl.run.learner import Status
from mcrl.sources.base import LearnedRule
from mcrl.sources.tails import STOPPED_EARLY
from mcrl.sources.task import Task
from mcrl.sources.training import Trainer

AnyAgent = TypeVar("AnyAgent", bound=Improver)

_OF_EITHER = (
    "return_range",
    "range_origin",
    "rests_on",
    "max_weight",
    "weight_origin",
    "reward_name",
    "sample",
)
_OF_PREDICTION = (
    "value",
    "low",
    "high",
    "exact",
    "horizon",
    "history",
    "trajectories",
    "quantiles",
    "cut_share",
)
_OF_COMPARISON = (
    *("estimator", "ess", "mean_weight", "largest_weight", "estimates", "verdict", "difference"),
    *("overlap", "balance"),
)
_CURVE = {"run": pl.Int64, "episodes": pl.Int64, "mean_return": pl.Float64, "exact": pl.Float64}


class ControlReport(Generic[AnyAgent]):
    """Args:
    real: The task itself, where the trainer's is a stand-in for it.
    """

    def __init__(
        self,
        trainer: Trainer,
        real: Task | None = None,
        confidence: float = 0.95,
        batch: int | None = None,
    ) -> None:
        self.trainer, self._real, self._confidence, self._batch = trainer, real, confidence, batch
        self.task, model = real or trainer.task, trainer.model
        if model is not None and real is not None and real.horizon is not None:
            model = with_horizon(model, real.horizon)
        self.model = model if model and solver.is_cheap(model, self.task.gamma) else None
        # Only a finished run plays fresh episodes, so that saving and Ctrl-C are quick.
        self.run_values: list[float | None] = []
        self.evaluation: Prediction | Comparison | None = None
        self.endless: str | None = None  # why the policy has no value
        self.yardsticks = Yardsticks()

    def rule(self, agent: AnyAgent, snapshot: Array | None = None) -> Rule:
        """The policy to evaluate: as it is, or as it was at that snapshot."""
        raise NotImplementedError

    def probabilities(self, agent: AnyAgent, snapshot: Array | None, model: Model) -> Floats:
        """The same, over the model's states."""
        raise NotImplementedError

    def what_to_try(self, agent: AnyAgent) -> str:
        raise NotImplementedError

    def _add_policy(self, result: Control, agent: AnyAgent) -> None:
        raise NotImplementedError

    def exact(self, agent: AnyAgent, snapshot: Array | None = None) -> float | None:
        if self.model is None:
            return None
        return self.exact_for(self.probabilities(agent, snapshot, self.model))

    def exact_for(self, policy: Floats) -> float | None:
        assert self.model is not None
        with suppress(McrlError):  # the values may be too large for a float
            values = solver.evaluate(self.model, policy, self.task.gamma)
            return solver.start_value(self.model, values)
        return None

    def control(self, runs: Sequence[AnyAgent], best: AnyAgent, status: Status) -> Control:
        result = Control(
            episodes=best.episodes,
            steps=best.steps,
            confidence=self._confidence,
            ends=self.endless is None,
            run_values=self.run_values,
            curve=_curve_frame(runs),
            **header(self.trainer, status, self.task),
        )
        self._add_evaluation(result, status)
        self._add_policy(result, best)
        if status != "running":
            self._add_optimum(result, best)
        self.yardsticks.add_to(result, self.what_to_try(best))
        self._add_remarks(result, best)
        return result

    def _add_evaluation(self, result: Control, status: Status) -> None:
        if (evaluation := self.evaluation) is None:
            result.warnings += stop_warnings(self.trainer, status, "policy")
            if self.endless is not None:
                mend = "It is kept as it is. More --episodes may also mend it."
                result.warnings.append(f"{self.endless} {mend}")
            return
        _copy_evaluation(result, evaluation)

    def _add_optimum(self, result: Control, agent: AnyAgent) -> None:
        if self.model is None:
            return
        if result.exact is None:
            result.exact = self.exact(agent)
        with suppress(McrlError):  # there may be none, as where a loop pays without end
            best_values, _ = solver.optimise(self.model, result.gamma)
            result.optimum = solver.start_value(self.model, best_values)
        if result.optimum is not None and result.exact is not None:
            gap = result.optimum - result.exact
            result.gap = gap if gap > 1e-12 * abs(result.optimum) else 0.0

    def _add_remarks(self, result: Control, best: AnyAgent) -> None:
        task = self.task
        if task.horizon is None and task.gamma == 1 and best.curve.is_mostly_cut():
            result.warnings.append(
                "Most of the latest episodes were cut before they ended, so what they would "
                "have earned is unknown. If episodes are meant to be that long, raise "
                "--max-steps or pass --horizon."
            )
        if self._batch is not None:
            result.notes.append(f"The policy was frozen for batches of {self._batch:,} episodes.")


def tree_result(learned: LearnedRule, policy: Policy, evaluation: Comparison) -> Control:
    table, episodes = learned.table, learned.learned_from
    result = Control(
        **{name: getattr(evaluation, name) for name in ("source", "path", "gamma", "horizon")},
        method="decision tree",
        episodes=len(episodes),
        steps=episodes.steps,
        confidence=evaluation.confidence,
        policy=policy,
        table=table,
        rules=[_in_words(row) for row in table.to_dicts()],
        curve=pl.DataFrame(schema=_CURVE),
        notes=["In a new case, a blank counts as above every threshold, and as no category."],
    )
    _copy_evaluation(result, evaluation)
    return result


def _in_words(leaf: dict[str, Any]) -> str:
    when = [f"at decision {leaf['step'] + 1}"] if "step" in leaf else []
    when += [f"if {leaf['rule']}" if leaf["rule"] else "always"]
    text = f"{', '.join(when)}: {leaf['action']}"
    return text[0].upper() + text[1:]


def _copy_evaluation(result: Control, evaluation: Prediction | Comparison) -> None:
    is_compared = isinstance(evaluation, Comparison)
    for name in (*_OF_EITHER, *(_OF_COMPARISON if is_compared else _OF_PREDICTION)):
        setattr(result, name, getattr(evaluation, name))
    if isinstance(evaluation, Comparison) and evaluation.table is not None:
        _, result.value, result.low, result.high = evaluation.table.row(0)
        result.comparison, evaluation.horizon = evaluation, result.horizon
    result.evaluation_episodes = evaluation.episodes
    result.notes += [f"Of the evaluation: {n}" for n in evaluation.notes if STOPPED_EARLY in n]
    result.warnings = list(dict.fromkeys(result.warnings + evaluation.warnings))


def _curve_frame(runs: Sequence[Improver]) -> pl.DataFrame:
    curves = [run.curve.as_array() for run in runs]
    numbers = np.repeat(np.arange(len(curves)), list(map(len, curves)))
    episodes, count, total, _, exact = np.concatenate(curves).T
    kept = count > 0
    return pl.DataFrame(
        [
            pl.Series("run", numbers[kept]),
            pl.Series("episodes", episodes[kept].astype(np.int64)),
            frames.number_column("mean_return", total[kept] / count[kept]),
            frames.number_column("exact", exact[kept]),
        ]
    )
