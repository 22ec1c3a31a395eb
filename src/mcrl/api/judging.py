"""How good a policy control has learned on a simulator, as its result."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from mcrl.api import frames, learned
from mcrl.api.control_setup import Setup
from mcrl.api.evaluation import evaluate
from mcrl.api.session import Session
from mcrl.core.errors import Interrupted, McrlError, NeverEndsError
from mcrl.core.labels import Label
from mcrl.engine.agent import Agent, Agents
from mcrl.engine.run import Status
from mcrl.models import solver
from mcrl.models.graph import can_end, reachable
from mcrl.models.horizon import TimedLabels, with_horizon
from mcrl.models.model import Model
from mcrl.policies.policy import Policy
from mcrl.policies.rules import UNIFORM, FeatureRule, Origin, TableRule
from mcrl.results.types import Control, Prediction
from mcrl.sources.stepped import SteppedSource

_EVALUATED = ("value", "low", "high", "exact", "return_range", "range_origin", "horizon")
_PICTURED = ("history", "sample", "trajectories")
_RARELY = 10  # where some state has had fewer returns, others have probably had none


class Judge:
    def __init__(self, session: Session, setup: Setup) -> None:
        self.session, self.setup, model = session, setup, setup.model
        self._rows: Any = slice(None)  # the agent's row for each of the model's states
        if model is not None and setup.stand_in is not None and session.task.horizon is not None:
            model = with_horizon(model, session.task.horizon)
            assert isinstance(model.states, TimedLabels)
            self._rows = model.states.positions
        self.model = model if model and solver.is_cheap(model, session.task.gamma) else None
        self._run_values: list[float | None] = []
        self._evaluation: Prediction | None = None
        self._endless: str | None = None

    def exact(self, agent: Agent) -> float | None:
        if self.model is None:
            return None
        policy = learned.policy_matrix(agent)[self._rows]
        values = solver.evaluate(self.model, policy, self.session.task.gamma)
        return solver.start_value(self.model, values)

    def mark_curve(self, agent: Agent) -> None:
        """Solve the policy each time that the run passes a power of two."""
        curve = agent.curve
        if self.model is not None and len(curve) > 1 and curve[-1, 1] == 0:
            done, since = int(curve[-2, 0]), int(curve[-2, 1])
            if done.bit_length() > (done - since).bit_length():
                curve[-2, 4] = math.nan if (value := self.exact(agent)) is None else value

    def report(self, agents: Agents, status: Status, workers: str) -> Control:
        """Only a finished run plays fresh episodes, so that saving and Ctrl-C are quick."""
        if status == "finished":
            self._evaluate(agents)
        session, agent = self.session, self._best(agents)
        result = Control(
            method=str(session.options.method),
            episodes=agent.episodes,
            steps=agent.steps,
            confidence=session.options.confidence,
            interrupted=status != "finished",
            ends=self._endless is None,
            run_values=self._run_values,
            curve=learned.curve_frame(agents),
            **session.describe(workers),
        )
        self._add_evaluation(result)
        self._add_policy(result, agent)
        if status != "running":
            self._add_optimum(result, agent)
        self._add_remarks(result, agent)
        return result

    def _evaluate(self, agents: Agents) -> None:
        if len(agents) > 1:
            self._run_values = [self._score(agent, run) for run, agent in enumerate(agents)]
        try:
            # The best of several scores flatters its run, so the one kept is evaluated anew.
            rule = self._rule_to_evaluate(self._best(agents))
            self._evaluation = evaluate(self.session, rule, "evaluation")
        except NeverEndsError as error:
            self._endless = str(error).replace("The policy", "The learned policy", 1)
        except Interrupted as stop:
            assert isinstance(stop.result, Prediction)
            self._evaluation = stop.result
            raise

    def _score(self, agent: Agent, run: int) -> float | None:
        if self.model is not None:
            return self.exact(agent)
        with suppress(NeverEndsError):
            return evaluate(self.session, self._rule_to_evaluate(agent), "score", run).value
        return None

    def _best(self, agents: Agents) -> Agent:
        scores = [-math.inf if value is None else value for value in self._run_values]
        return agents[int(np.argmax(scores or [0]))]

    def _states(self, agent: Agent) -> Any:
        return self.setup.states if agent.index is None else agent.index.labels

    def _rule_to_evaluate(self, agent: Agent) -> TableRule:
        """A fresh episode may bring a mask that learning never met."""
        return self._rule(agent, ranked=agent.index is not None)[0]

    def _rule(self, agent: Agent, ranked: bool) -> tuple[TableRule, list[Label]]:
        """The policy over the table's states, and those of them that learned nothing."""
        needed, source = self.setup.needed, self.session.source
        best, legal, answers = agent.best_tried().tolist(), agent.legal, dict[Label, Any]()
        actions, unlearned = source.actions, []
        rankings = learned.rankings(agent, actions) if ranked else []
        for row, (state, action) in enumerate(zip(self._states(agent), best, strict=True)):
            if action >= 0:
                answers[state] = rankings[row] if ranked else actions[action]
            elif allowed := [actions[each] for each in np.flatnonzero(legal[row]).tolist()]:
                if needed is None or needed[row]:
                    unlearned.append(state)
                else:
                    allowed = allowed[:1]  # no episode comes here, so any action will do
                answers[state] = UNIFORM if ranked else dict.fromkeys(allowed, 1 / len(allowed))
        origin = Origin(learned=True, counts_steps=True, features=source.features_digest)
        return TableRule(answers, None if agent.index is None else UNIFORM, origin), unlearned

    def _add_evaluation(self, result: Control) -> None:
        if self._evaluation is not None:
            for name in (*_EVALUATED, *_PICTURED):
                setattr(result, name, getattr(self._evaluation, name))
            result.evaluation_episodes = self._evaluation.episodes
            result.warnings += self._evaluation.warnings
        elif self._endless is not None:
            mend = "It is kept as it is. More --episodes may also mend it."
            result.warnings.append(f"{self._endless} {mend}")
        elif result.interrupted:
            result.warnings.append(
                "The run was stopped before it had finished: this is the policy so far."
            )

    def _add_policy(self, result: Control, agent: Agent) -> None:
        session, source, needed = self.session, self.session.source, self.setup.needed
        rule, unlearned = self._rule(agent, ranked=agent.masks_vary)
        shown = agent.legal if needed is None else agent.legal & needed[:, None]
        result.table = learned.q_frame(session, agent, self._states(agent), source.actions, shown)
        if agent.index is not None and self._evaluation is not None:
            unlearned += learned.met_only_later(self._evaluation.table, result.table)
        learned.add_unlearned(session, result, unlearned, "acts at random")
        result.policy = self._policy(rule, agent, bool(unlearned))
        if source.layout is not None:
            charted = learned.policy_matrix(agent) * (agent.best_tried() >= 0)[:, None]
            result.chart = frames.chart_frame(session, self.setup.states, source.actions, charted)

    def _policy(self, rule: TableRule, agent: Agent, has_gaps: bool) -> Policy:
        source = self.session.source
        if isinstance(source, SteppedSource) and source.features is not None:
            on_observations = FeatureRule(rule, source.features)
            return learned.learned_policy(self.session, on_observations, source.actions)
        returns = agent.values.visits[: agent.size].sum(axis=1)
        rule.lists_otherwise = has_gaps or bool((returns < _RARELY).any())
        return learned.learned_policy(self.session, rule, source.actions)

    def _add_optimum(self, result: Control, agent: Agent) -> None:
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

    def _add_remarks(self, result: Control, agent: Agent) -> None:
        options, task = self.session.options, self.session.task
        _, count, _, cut, _ = agent.curve[-3:].sum(axis=0)
        if task.horizon is None and task.gamma == 1 and 2 * cut > count:
            result.warnings.append(
                "Most of the latest episodes were cut before they ended, so Q counts only the "
                "rewards up to the cut. If episodes are meant to be that long, raise --max-steps "
                "or pass --horizon."
            )
        if (stand_in := self.setup.stand_in) is not None:
            result.notes.append(
                f"The policy ignores the step. It was learned with a discount of "
                f"{stand_in.gamma:.6g}, which Q reflects, and evaluated with the horizon. "
                "--by-step learns an action for every step, from far more episodes."
            )
        elif task.gamma < 1 and self.model is not None and _is_trapped(self.model, agent):
            result.ends = False
            result.warnings.append(
                "The learned policy can go on for ever where an ending was within reach. The "
                "discount still gives it a value. If it should end, try more --episodes."
            )
        if agent.masks_vary:
            result.notes.append(
                "The legal actions are not always the same in a state, so the policy ranks the "
                "actions and takes the best that is legal."
            )
        if options.batch is not None:
            result.notes.append(f"The policy was frozen for batches of {options.batch:,} episodes.")


def _is_trapped(model: Model, agent: Agent) -> bool:
    policy = learned.policy_matrix(agent)
    return bool(((reachable(model, policy) >= 0) & ~can_end(model, policy) & can_end(model)).any())
