"""From agents to control's result: the policy, Q, the learning curve and how good it is."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Protocol

import numpy as np
import polars as pl

from mcrl.core.errors import McrlError
from mcrl.core.figures import counted
from mcrl.core.labels import Label, Timed, show_some
from mcrl.learners import frames
from mcrl.learners.common_fields import header, stop_warnings
from mcrl.learners.learning_curve import LearningCurve
from mcrl.logs import state_columns
from mcrl.models import solver
from mcrl.models.graph import can_end, reachable
from mcrl.models.horizon import with_horizon
from mcrl.models.model import Model
from mcrl.policies.policy import Policy
from mcrl.policies.q_table import QTable
from mcrl.results.types import Comparison, Control, Prediction
from mcrl.run.learner import Status
from mcrl.sources.base import LearnedRule
from mcrl.sources.task import Task
from mcrl.sources.training import Trainer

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


class Learned(Protocol):
    table: QTable
    curve: LearningCurve
    episodes: int
    steps: int


class ControlReport:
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
        self._rows: Any = slice(None)  # the table's row for each of the model's states
        if model is not None and real is not None and real.horizon is not None:
            model = with_horizon(model, real.horizon)
            self._rows = model.states.positions  # type: ignore[attr-defined]
        self.model = model if model and solver.is_cheap(model, self.task.gamma) else None
        # Only a finished run plays fresh episodes, so that saving and Ctrl-C are quick.
        self.run_values: list[float | None] = []
        self.evaluation: Prediction | Comparison | None = None
        self.endless: str | None = None  # why the policy has no value

    def exact(self, table: QTable) -> float | None:
        if self.model is not None:
            with suppress(McrlError):  # the values may be too large for a float
                policy = table.greedy_matrix()[self._rows]
                return solver.start_value(
                    self.model, solver.evaluate(self.model, policy, self.task.gamma)
                )
        return None

    def policy(self, table: QTable, met_later: Sequence[Label]) -> tuple[Policy, list[Label]]:
        """The greedy policy, and the states that learned nothing."""
        trainer, (rule, unlearned) = self.trainer, self.trainer.rule(table, met_later)
        names = trainer.about.state_names
        policy = Policy(rule, actions=trainer.actions, state_names=names, name="the learned policy")
        policy.action_names = tuple(trainer.action_names)
        return policy, unlearned

    def control(self, runs: Sequence[Learned], best: Learned, status: Status) -> Control:
        result = Control(
            method=best.table.method.name,
            episodes=best.episodes,
            steps=best.steps,
            confidence=self._confidence,
            ends=self.endless is None,
            run_values=self.run_values,
            curve=_curve_frame(runs),
            **header(self.trainer, status, self.task),
        )
        self._add_evaluation(result, status)
        self._add_policy(result, best.table)
        if status != "running":
            self._add_optimum(result, best.table)
        self._add_remarks(result, best)
        return result

    def _add_evaluation(self, result: Control, status: Status) -> None:
        if (evaluation := self.evaluation) is None:
            result.warnings += stop_warnings(self.trainer, status, "policy")
            if self.endless is not None:
                mend = "It is kept as it is. More --episodes may also mend it."
                result.warnings.append(f"{self.endless} {mend}")
            return
        _add_evaluation(result, evaluation)

    def _add_policy(self, result: Control, table: QTable) -> None:
        trainer, met_later = self.trainer, list[Label]()
        result.table, result.weights = frames.split_weights(self._q_frame(table))
        if not table.is_numbered and isinstance(self.evaluation, Prediction):
            met_later = _met_only_later(self.evaluation.table, result.table)
        result.policy, unlearned = self.policy(table, met_later)
        result.unlearned = pl.DataFrame(state_columns(unlearned, trainer.about.state_names))
        result.unlearned_states = len(unlearned)
        if unlearned:
            result.warnings.append(
                f"{counted(len(unlearned), 'state')} learned nothing, and there the policy "
                f"{trainer.where_unlearned}: {show_some(unlearned, 4)}."
            )
        if trainer.about.layout is not None:
            charted = table.greedy_matrix() * (table.best_tried() >= 0)[:, None]
            result.chart = frames.chart_frame(
                trainer.about, trainer.states, trainer.actions, charted
            )

    def _q_frame(self, table: QTable) -> pl.DataFrame:
        trainer, keys = self.trainer, np.flatnonzero(self.trainer.shown_pairs(table))
        numbers = {
            "value": np.where(table.tried(), table.column("Q"), np.nan).ravel()[keys],
            "visits": table.column("visits").ravel()[keys],
            "greedy": table.best_tried()[keys // table.width] == keys % table.width,
            frames.WEIGHTS: table.column("C").ravel()[keys],
        }
        states, names = trainer.states_in(table), trainer.about.state_names
        frame = frames.numbered_frame(states, trainer.actions, keys, names, numbers)
        return frame if table.is_numbered else frame.sort(frame.columns[: -len(numbers)])

    def _add_optimum(self, result: Control, table: QTable) -> None:
        if self.model is None:
            return
        if result.exact is None:
            result.exact = self.exact(table)
        with suppress(McrlError):  # there may be none, as where a loop pays without end
            best_values, _ = solver.optimise(self.model, result.gamma)
            result.optimum = solver.start_value(self.model, best_values)
        if result.optimum is not None and result.exact is not None:
            gap = result.optimum - result.exact
            result.gap = gap if gap > 1e-12 * abs(result.optimum) else 0.0

    def _add_remarks(self, result: Control, best: Learned) -> None:
        task = self.task
        if task.horizon is None and task.gamma == 1 and best.curve.is_mostly_cut():
            result.warnings.append(
                "Most of the latest episodes were cut before they ended, so Q counts only the "
                "rewards up to the cut. If episodes are meant to be that long, raise --max-steps "
                "or pass --horizon."
            )
        if self._real is not None:
            result.notes.append(
                f"The policy ignores the step. It was learned with a discount of "
                f"{self.trainer.task.gamma:.6g}, which Q reflects, and evaluated with the horizon. "
                "--by-step learns an action for every step, from far more episodes."
            )
        elif task.gamma < 1 and self.model is not None and _is_trapped(self.model, best.table):
            result.ends = False
            result.warnings.append(
                "The learned policy can go on for ever where an ending was within reach. The "
                "discount still gives it a value. If it should end, try more --episodes."
            )
        if best.table.masks_vary:
            result.notes.append(
                "The legal actions are not always the same in a state, so the policy ranks the "
                "actions and takes the best that is legal."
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
    _add_evaluation(result, evaluation)
    return result


def _in_words(leaf: dict[str, Any]) -> str:
    when = [f"at decision {leaf['step'] + 1}"] if "step" in leaf else []
    when += [f"if {leaf['rule']}" if leaf["rule"] else "always"]
    text = f"{', '.join(when)}: {leaf['action']}"
    return text[0].upper() + text[1:]


def _add_evaluation(result: Control, evaluation: Prediction | Comparison) -> None:
    is_compared = isinstance(evaluation, Comparison)
    for name in (*_OF_EITHER, *(_OF_COMPARISON if is_compared else _OF_PREDICTION)):
        setattr(result, name, getattr(evaluation, name))
    if isinstance(evaluation, Comparison) and evaluation.table is not None:
        _, result.value, result.low, result.high = evaluation.table.row(0)
        result.comparison, evaluation.horizon = evaluation, result.horizon
    result.evaluation_episodes = evaluation.episodes
    result.warnings = list(dict.fromkeys(result.warnings + evaluation.warnings))


def _is_trapped(model: Model, table: QTable) -> bool:
    policy = table.greedy_matrix()
    return bool(((reachable(model, policy) >= 0) & ~can_end(model, policy) & can_end(model)).any())


def _curve_frame(runs: Sequence[Learned]) -> pl.DataFrame:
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


def _met_only_later(evaluated: pl.DataFrame | None, Q: pl.DataFrame) -> list[Label]:
    """The states in the evaluation's table that learning never met."""
    columns = Q.columns[: Q.columns.index("action")]
    if evaluated is None or not set(columns) <= set(evaluated.columns):
        return []
    known = set(Q.select(columns).iter_rows())
    rows = [row for row in dict.fromkeys(evaluated.select(columns).iter_rows()) if row not in known]

    def label(cells: tuple[Any, ...]) -> Label:
        return cells[0] if len(cells) == 1 else cells

    return [Timed(row[0], label(row[1:])) if columns[0] == "step" else label(row) for row in rows]
