"""The work of `control` on a simulator: learn, then evaluate on fresh episodes."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from mcrl.api import frames, learned, sampling
from mcrl.api.control_setup import Setup, choose_method, set_up
from mcrl.api.options import Options
from mcrl.api.prediction import estimate
from mcrl.api.session import Session, settle
from mcrl.core.chunks import Chunk
from mcrl.core.errors import McrlError, NeverEndsError
from mcrl.core.labels import Label, Timed
from mcrl.core.seeds import derive
from mcrl.engine.agent import Agent, Agents
from mcrl.engine.pools import Pool, Workers
from mcrl.engine.run import Status
from mcrl.engine.training import PlayJob, TrainingJob
from mcrl.models import solver
from mcrl.policies.policy import Policy
from mcrl.policies.rules import UNIFORM, FeatureRule, TableRule
from mcrl.results.types import Control, Prediction
from mcrl.sources.base import Wants
from mcrl.sources.stepped import SteppedSource

_LONGEST_STEPPED_EVALUATION = 100_000
_EVALUATED = ("value", "low", "high", "exact", "return_range", "range_origin", "horizon")
_PICTURED = ("history", "sample", "trajectories")


def learn_by_playing(session: Session) -> Control:
    options = session.options
    options.refuse(
        "to a simulator, where fresh episodes evaluate the policy", "holdout", "max_weight"
    )
    method = choose_method(session)
    behavior = None if options.behavior is None else Policy(options.behavior)
    setup = set_up(session, behavior)
    agents = Agents(
        Agent(method, derive(session.seed, "run", run), setup.legal) for run in range(options.runs)
    )
    episodes, judge = options.episodes or setup.default_episodes, _Judge(session, setup)
    job = TrainingJob(setup.trainer, options.batch is not None)
    spreads_batches = job.batched and options.runs == 1
    stepped = session.source.path == "stepped"

    def advance(chunks: Iterator[Chunk]) -> Iterator[tuple[Chunk, list[Agent]]]:
        for chunk in chunks:
            if spreads_batches:
                later = [
                    job((agents[0], chunk), lambda pieces: (each for _, each in pool.map(pieces)))
                ]
            else:
                later = [agent for _, agent in pool.map([(agent, chunk) for agent in agents])]
            for agent in later:
                judge.mark_curve(agent)
            yield chunk, later

    def identity() -> dict[str, Any]:
        short = replace(session.task, gamma=min(options.gamma, 0.9))
        sampler = session.source.sampler(short, behavior or Policy(), None, Wants())
        return sampling.identify(session, [sampler], behavior=behavior)

    with Pool(
        PlayJob(setup.trainer) if spreads_batches else job,
        options.where if spreads_batches or options.runs > 1 else Workers(1),
        threaded=not stepped,
        may_copy=stepped and options.runs > 1 and not session.source.shared,
    ) as pool:
        run = session.run(
            agents,
            lambda status: judge.report(agents, status, pool.description),
            identity,
            episodes,
        )
        chunks = setup.schedule.chunks(episodes, run.next_chunk)
        return run.complete(advance(chunks), session.progress("Learning", episodes))


@dataclass
class _Judge:
    session: Session
    setup: Setup

    def __post_init__(self) -> None:
        model = self.setup.model
        self.model = model if model and solver.is_cheap(model, self.session.task.gamma) else None

    def exact(self, agent: Agent) -> float | None:
        if self.model is None:
            return None
        values = solver.evaluate(self.model, learned.policy_matrix(agent), self.session.task.gamma)
        return solver.start_value(self.model, values)

    def mark_curve(self, agent: Agent) -> None:
        """Solve the policy each time that the run passes a power of two."""
        curve = agent.curve
        if self.model is not None and len(curve) > 1 and curve[-1, 1] == 0:
            done, since = int(curve[-2, 0]), int(curve[-2, 1])
            if done.bit_length() > (done - since).bit_length():
                curve[-2, 4] = math.nan if (value := self.exact(agent)) is None else value

    def report(self, agents: Agents, status: Status, workers: str) -> Control:
        session, setup, finished = self.session, self.setup, status == "finished"
        run_values = []
        if len(agents) > 1 and finished:
            run_values = [self._score(agent, run) for run, agent in enumerate(agents)]
        # The best of several scores flatters its run, so the one that is kept is evaluated anew.
        agent = agents[int(np.argmax([-math.inf if v is None else v for v in run_values] or [0]))]
        rule, unlearned = self._rule(agent)
        evaluation, warnings, ends = None, [], True
        if finished or (status == "interrupted" and self.model is not None):
            try:
                evaluation = self._evaluate(rule, "evaluation")
            except NeverEndsError as error:
                ends = False
                warnings.append(
                    f"{str(error).replace('The policy', 'The learned policy', 1)} It is kept as it "
                    "is. More --episodes may also mend it."
                )
        if not finished:
            warnings.append(
                "The run was stopped before it had finished: this is the policy so far."
            )

        states = setup.states or (agent.index.labels if agent.index else [])
        shown = agent.legal if setup.needed is None else agent.legal & setup.needed[:, None]
        table = learned.q_frame(session, agent, states, session.source.actions, shown)
        if setup.states is None and evaluation is not None:
            unlearned += _met_only_later(evaluation, table)
        fields, more = learned.unlearned_fields(session, unlearned, "acts at random")
        result = Control(
            method=str(session.options.method),
            episodes=agent.episodes,
            steps=agent.steps,
            confidence=session.options.confidence,
            interrupted=not finished,
            ends=ends,
            run_values=run_values,
            policy=self._policy(rule, bool(unlearned)),
            table=table,
            curve=learned.curve_frame(agents),
            chart=frames.chart_frame(
                session, setup.states, session.source.actions, self._charted(agent)
            ),
            **fields,
            **session.describe(workers),
        )
        if evaluation is not None:
            for name in (*_EVALUATED, *_PICTURED):
                setattr(result, name, getattr(evaluation, name))
            result.evaluation_episodes = evaluation.episodes
            warnings += evaluation.warnings
        result.warnings += warnings + more + self._cut_warnings(agent)
        if session.options.batch is not None:
            result.notes.append(
                f"The policy was frozen for batches of {session.options.batch:,} episodes."
            )
        self._add_optimum(result, status)
        return result

    def _rule(self, agent: Agent) -> tuple[TableRule, list[Label]]:
        setup, actions = self.setup, self.session.source.actions
        states = setup.states or (agent.index.labels if agent.index else [])
        best, legal, answers = agent.best_tried().tolist(), agent.legal, dict[Label, Any]()
        unlearned = []
        for row, (state, action) in enumerate(zip(states, best, strict=True)):
            if action >= 0:
                answers[state] = actions[action]
            elif allowed := [actions[each] for each in np.flatnonzero(legal[row])]:
                if setup.needed is None or setup.needed[row]:
                    unlearned.append(state)
                else:
                    allowed = allowed[:1]  # no episode comes here, so any action will do
                answers[state] = dict.fromkeys(allowed, 1 / len(allowed))
        return TableRule(answers, UNIFORM if setup.states is None else None), unlearned

    def _policy(self, rule: TableRule, has_gaps: bool) -> Policy:
        source = self.session.source
        if isinstance(source, SteppedSource) and source.features is not None:
            return learned.learned_policy(
                self.session, FeatureRule(rule, source.features), source.actions
            )
        rule.lists_otherwise = has_gaps
        return learned.learned_policy(self.session, rule, source.actions)

    def _charted(self, agent: Agent) -> Any:
        if self.session.source.layout is None:
            return None
        return learned.policy_matrix(agent) * (agent.best_tried() >= 0)[:, None]

    def _evaluate(self, rule: TableRule, *purpose: Any) -> Prediction:
        session, given = self.session, self.session.options
        stepped = session.source.path == "stepped"
        options = Options(
            policy=Policy(rule),
            gamma=given.gamma,
            episodes=given.evaluation_episodes,
            precision=given.precision,
            confidence=given.confidence,
            return_range=given.return_range,
            workers=given.workers,
            executor=given.executor,
            scheduler=given.scheduler,
            progress=given.progress,
        )
        # Learning's cut is no part of the task. An episode this long, though, is taken for a loop.
        task = replace(session.task, max_steps=None)
        if stepped and task.tail() is None:
            task = replace(task, max_steps=max(_LONGEST_STEPPED_EVALUATION, given.max_steps or 0))
        fresh = Session("predict", options, session.source, task, derive(session.seed, *purpose))
        return settle(fresh, partial(estimate, title="Evaluating"))

    def _score(self, agent: Agent, run: int) -> float | None:
        if self.model is not None:
            return self.exact(agent)
        with suppress(NeverEndsError):
            return self._evaluate(self._rule(agent)[0], "score", run).value
        return None

    def _add_optimum(self, result: Control, status: Status) -> None:
        if self.model is None or status == "running":
            return
        with suppress(McrlError):  # there may be none, as where a loop pays without end
            result.optimum = solver.start_value(
                self.model, solver.optimise(self.model, result.gamma)[0]
            )
        if result.optimum is not None and result.exact is not None:
            gap = result.optimum - result.exact
            result.gap = gap if gap > 1e-12 * abs(result.optimum) else 0.0

    def _cut_warnings(self, agent: Agent) -> list[str]:
        _, count, _, cut, _ = agent.curve[-3:].sum(axis=0)
        task = self.session.task
        if task.horizon is not None or task.gamma < 1 or 2 * cut <= count:
            return []
        return [
            "Most of the latest episodes were cut before they ended, so Q counts only the rewards "
            "up to the cut. If episodes are meant to be that long, raise --max-steps or pass --horizon."
        ]


def _met_only_later(evaluation: Prediction, learned_table: pl.DataFrame) -> list[Label]:
    """The states of the evaluation that learning never met."""
    assert evaluation.table is not None
    columns = learned_table.columns[: learned_table.columns.index("action")]
    if not set(columns) <= set(evaluation.table.columns):
        return []
    known = set(learned_table.select(columns).iter_rows())
    rows = [
        row
        for row in evaluation.table.select(columns).unique(maintain_order=True).iter_rows()
        if row not in known
    ]

    def label(cells: tuple[Any, ...]) -> Label:
        return cells[0] if len(cells) == 1 else cells

    return [Timed(row[0], label(row[1:])) if columns[0] == "step" else label(row) for row in rows]
