"""The exact answer, by dynamic programming."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mcrl.api import frames
from mcrl.api.options import Options
from mcrl.api.session import Session, conduct
from mcrl.core.errors import McrlError
from mcrl.core.files import PathLike
from mcrl.models import solver
from mcrl.policies.policy import Policy
from mcrl.policies.rules import Origin, TableRule
from mcrl.results.types import Solution
from mcrl.sources.base import NeedsStepping, Wants
from mcrl.sources.model_source import ModelSource, checked_policy


def solve(
    source: Any,
    policy: Any = None,
    *,
    gamma: float = 1.0,
    values: str = "state",
    horizon: int | None = None,
    start: Any = None,
    env_args: Mapping[str, Any] | None = None,
    table: PathLike | None = None,
    policy_out: PathLike | None = None,
    plot: PathLike | None = None,
    plot_kind: str | None = None,
) -> Solution:
    """A policy's exact value or, without one, the optimum and a policy that reaches it.

    The source must have a known model: a `Model`, or an environment that mcrl compiles. The
    options are those of `predict`.
    """
    return conduct("solve", Options(**locals()), _solve)


def _solve(session: Session) -> Solution:
    source, options, task = session.source, session.options, session.task
    if not isinstance(source, ModelSource):
        raise McrlError(
            f"No model of {source.name} is known, so it cannot be solved exactly. Estimate with "
            "predict or control, or vouch for an environment's table with Model.from_gymnasium."
        )
    model = source.model_for(task)
    if options.policy is None:
        inner, best = solver.optimise(model, task.gamma)
        matrix = np.equal.outer(best, np.arange(len(model.actions))).astype(float)
        acting = [
            (model.states[s], model.actions[a]) for s, a in enumerate(best.tolist()) if a >= 0
        ]
        policy = Policy(
            TableRule(dict(acting), origin=Origin(learned=True, counts_steps=True)),
            actions=model.actions,
            state_names=model.state_names,
            name="optimal",
        )
    else:
        policy = Policy(options.policy)
        try:
            tabulated, *_ = checked_policy(model, source.bind(policy, task, "The policy"), task)
        except NeedsStepping as reason:
            raise McrlError(
                f"{reason}, so it has no exact value. Estimate it with predict, or give it as a "
                "dict from each state to its action or probabilities."
            ) from None
        matrix = tabulated.matrix
        if (unlisted := tabulated.unlisted) is not None:
            session.notes.append(
                f"The policy answers from its catch-all in {np.count_nonzero(unlisted):,} of "
                f"{len(unlisted):,} states."
            )
        inner = solver.evaluate(model, matrix, task.gamma)

    by_action = options.values == "action"
    worth = solver.action_values(model, inner, task.gamma) if by_action else inner
    worth = solver.by_observation(model, matrix, worth, by_action).ravel()
    keys = np.flatnonzero(model.legal if by_action else model.legal.any(axis=1))
    actions = model.actions if by_action else None
    trajectories = None
    if source.layout is not None and source.layout.kind == "racetrack":
        sampler = source.sampler(task, policy, None, Wants())
        trajectories = frames.trajectories_frame(replace(session, seed=0), sampler)
    fields = session.describe()
    fields.update(path="exact", seed=None, settings=options.settings())
    return Solution(
        value=solver.start_value(model, inner),
        optimal=options.policy is None,
        policy=policy,
        table=frames.numbered_frame(
            model.states, actions, keys, model.state_names, {"value": worth[keys]}
        ),
        chart=frames.chart_frame(session, model.states, model.actions, matrix),
        trajectories=trajectories,
        **fields,
    )
