"""What control reports of a table: Q, its greedy policy, and the states that learned nothing."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from mcrl.core.arrays import Array, Floats
from mcrl.core.figures import counted
from mcrl.core.labels import Label, Timed, show_some
from mcrl.core.stored import checked
from mcrl.learners import frames
from mcrl.learners.control.report import ControlReport
from mcrl.logs import state_columns
from mcrl.models.graph import can_end, reachable
from mcrl.models.model import Model
from mcrl.policies.counted_table import FEWEST_IN_A_LOG, CountedTable
from mcrl.policies.policy import Policy
from mcrl.policies.q_table import QTable
from mcrl.policies.rules import Rule
from mcrl.results.types import Control, Prediction

if TYPE_CHECKING:
    from mcrl.learners.control.agent import Agent


class TableReport(ControlReport["Agent"]):
    def rule(self, agent: "Agent", snapshot: Array | None = None) -> Rule:
        return self.trainer.rule_to_evaluate(_table_of(agent, snapshot))

    def probabilities(self, agent: "Agent", snapshot: Array | None, model: Model) -> Floats:
        matrix = _table_of(agent, snapshot).greedy_matrix()
        return matrix if self._real is None else matrix[model.states.positions]  # type: ignore[attr-defined]

    def what_to_try(self, agent: "Agent") -> str:
        if self._real is not None and not self.trainer.always_lists_otherwise:
            return "more --episodes, or --by-step, which does not favour the sooner rewards"
        if isinstance(agent.table, CountedTable):
            return "more --episodes or, if the state does not tell all that matters, no --markov"
        if self.trainer.always_lists_otherwise:
            return "more --episodes, other --bins or --features, or neither, for --method reinforce"
        return "more --episodes, or --markov if the state tells all that matters"

    def policy(self, table: QTable, met_later: Sequence[Label]) -> tuple[Policy, list[Label]]:
        """The greedy policy, and the states that learned nothing."""
        trainer, (rule, unlearned) = self.trainer, self.trainer.rule(table, met_later)
        names = trainer.about.state_names
        policy = Policy(rule, actions=trainer.actions, state_names=names, name="the learned policy")
        policy.action_names = tuple(trainer.action_names)
        return policy, unlearned

    def _add_policy(self, result: Control, agent: "Agent") -> None:
        trainer, table, met_later = self.trainer, agent.table.settled(), list[Label]()
        result.method = table.method.name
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

    def _add_remarks(self, result: Control, best: "Agent") -> None:
        super()._add_remarks(result, best)
        if isinstance(best.table, CountedTable):
            result.notes.append(
                "The policy was planned on a model learned from the steps seen, which assumes that "
                "the state tells all that matters. Q is that model's. The policy's value was "
                "measured on other episodes, without the assumption."
            )
            if self.trainer.held_out is not None:
                result.notes.append(
                    f"Actions that the log shows under {FEWEST_IN_A_LOG} times in a state have no "
                    "value there."
                )
        if self._real is not None:
            result.notes.append(
                f"The policy ignores the step. It was learned with a discount of "
                f"{self.trainer.task.gamma:.6g}, which Q reflects, and evaluated with the horizon. "
                "--by-step learns an action for every step, from far more episodes."
            )
        elif self.task.gamma < 1 and self.model is not None and _is_trapped(self.model, best):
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


def _table_of(agent: "Agent", snapshot: Array | None) -> QTable:
    table = agent.table.settled()
    return table if snapshot is None else table.choosing(checked(snapshot, np.int64, None))


def _is_trapped(model: Model, agent: "Agent") -> bool:
    policy = agent.table.settled().greedy_matrix()
    return bool(((reachable(model, policy) >= 0) & ~can_end(model, policy) & can_end(model)).any())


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
