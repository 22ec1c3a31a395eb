"""The exact answer, by dynamic programming."""

import secrets
import time
from contextlib import closing

import numpy as np

from mcrl.api.job import task_of, verb
from mcrl.core.arrays import Floats
from mcrl.learners import frames
from mcrl.models import solver
from mcrl.models.model import Model
from mcrl.options.verbs import SolveOptions
from mcrl.policies.policy import Policy, policies_of
from mcrl.policies.rules import Origin, TableRule
from mcrl.results.types import Solution
from mcrl.sources.base import Needs
from mcrl.sources.opening import open_source


@verb(SolveOptions)
def solve(options: SolveOptions) -> Solution:
    """A policy's exact value or, without one, the optimum and a policy that reaches it.

    The source must have a known model: a `Model`, or an environment that mcrl compiles.
    """
    began, task = time.monotonic(), task_of(options)
    with closing(open_source(options, secrets.randbelow(2**32), is_seed_given=False)) as source:
        model, about, notes = source.model_for(task), source.about, list[str]()
        if (policy := policies_of(options, "policy")["policy"]) is None:
            inner, policy, matrix = _optimum(model, task.gamma)
        else:
            matrix, notes = source.probabilities(task, policy)
            inner = solver.evaluate(model, matrix, task.gamma)

        by_action = options.values == "action"
        worth = solver.action_values(model, inner, task.gamma) if by_action else inner
        worth = solver.by_observation(model, matrix, worth, by_action).ravel()
        keys = np.flatnonzero(model.legal if by_action else model.legal.any(axis=1))
        actions, laps = model.actions if by_action else None, None
        if frames.shows_trajectories(about):
            laps = frames.trajectories_frame(source.sampler(task, policy, None, Needs()), 0)
        return Solution(
            source=about.name,
            path="exact",
            gamma=task.gamma,
            horizon=task.horizon,
            value=solver.start_value(model, inner),
            optimal=options.policy is None,
            policy=policy,
            table=frames.numbered_frame(
                model.states, actions, keys, model.state_names, {"value": worth[keys]}
            ),
            layout=about.layout,
            chart=frames.chart_frame(about, model.states, model.actions, matrix),
            trajectories=laps,
            notes=notes + source.notes(task),
            settings=options.settings(),
            seconds=time.monotonic() - began,
        )


def _optimum(model: Model, gamma: float) -> tuple[Floats, Policy, Floats]:
    """The inner states' values, the policy, and its probabilities."""
    inner, best = solver.optimise(model, gamma)
    acting = {model.states[s]: model.actions[a] for s, a in enumerate(best.tolist()) if a >= 0}
    rule = TableRule(acting, origin=Origin(learned=True, counts_steps=True))
    policy = Policy(rule, actions=model.actions, state_names=model.state_names, name="optimal")
    return inner, policy, np.equal.outer(best, np.arange(len(model.actions))).astype(float)
