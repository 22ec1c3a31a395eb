"""A model as a source: checked from its graph, then sampled by compiled code."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mcrl.core.arrays import Flags, Ints
from mcrl.core.errors import McrlError, NeverEndsError
from mcrl.core.labels import Matcher, show, show_some
from mcrl.models.graph import can_end, reachable
from mcrl.models.horizon import starting_at, with_horizon
from mcrl.models.model import Model
from mcrl.policies.binding import Binding
from mcrl.policies.policy import Policy
from mcrl.sources.base import NeedsEnvironment, NeedsStepping, Sampler, Source, Task, Wants
from mcrl.sources.compiled import ChainSampler, PlayedSampler
from mcrl.sources.play import ModelStage
from mcrl.sources.tabulated import Tabulated, tabulate

# With a discount, episodes longer than this on average are cut like those that never end.
_ENDLESS_IN_EFFECT = 100_000
SHORTEST_WINDOW = 200


class ModelSource(Source):
    path = "compiled"
    starts_anywhere = True
    model: Model

    def __init__(
        self, model: Model, name: str, env: Any, in_python: Callable[[Any], Source]
    ) -> None:
        self.model, self.name, self._env, self._in_python = model, name, env, in_python
        self.states, self.actions = model.states, model.actions
        self.state_names, self.layout = model.state_names, model.layout

    def identity(self) -> Any:
        return self.model.fingerprint()

    def stepped(self, task: Task, reason: NeedsStepping) -> Source:
        """Only a model can be told where to start."""
        if task.start is None or isinstance(reason, NeedsEnvironment):
            return self._in_python(None)
        self.close()
        return self._in_python(self.model_for(Task(start=task.start)))

    def close(self) -> None:
        if not self.shared:
            self._env.close()

    def model_for(self, task: Task) -> Model:
        """The model with the task's start and horizon built in."""
        model = self.model
        if task.start is not None:
            found = Matcher(model.states).find(task.start)
            if found is None:
                raise McrlError(
                    f"--start {show(task.start)} is not a state of {self.name}. "
                    f"Its states are {show_some(model.states)}."
                )
            model = starting_at(model, found)
        return model if task.horizon is None else with_horizon(model, task.horizon)

    def sampler(
        self,
        task: Task,
        behavior: Policy,
        target: Policy | None,
        wants: Wants,
        title: str = "The policy",
    ) -> Sampler:
        model = self.model_for(task)
        acting, evaluated = self.bind_both(task, behavior, target, title)
        policy, depth, ends = checked_policy(model, acting, task)
        aim = None if evaluated is None else checked_policy(model, evaluated, task)[0]
        reached = depth >= 0
        visited = np.zeros(len(model.states), np.bool_)
        visited[model.observed[reached]] = True

        sampler: ChainSampler | PlayedSampler
        if wants.paired:
            sampler = PlayedSampler(task, policy, aim, visited, wants)
            sampler.cast(ModelStage(model, reached))
        else:
            sampler = ChainSampler(task, policy, aim, visited, wants)
            sampler.fold(model, reached)
        sampler.model = model
        may_shorten = sampler.tail is not None and task.max_steps is None
        length = sampler.pilot() if ends or not may_shorten else np.inf
        if may_shorten and length > _ENDLESS_IN_EFFECT:
            sampler.window = max(sampler.tail or 0, SHORTEST_WINDOW, 2 * int(depth.max()))
            length = sampler.pilot()
        sampler.plan(length)
        return sampler


def checked_policy(model: Model, binding: Binding, task: Task) -> tuple[Tabulated, Ints, bool]:
    """The policy, how soon it reaches each inner state, and whether its episodes always end."""
    policy = tabulate(binding, model.states, model.legal)
    depth = reachable(model, policy.matrix)
    uncovered = (depth >= 0) & ~policy.covered[model.observed]
    if uncovered.any():
        raise policy.fault(_nearest(model, depth, uncovered))
    trapped = (depth >= 0) & ~can_end(model, policy.matrix)
    if trapped.any() and task.tail() is None:
        raise NeverEndsError(
            f"{binding.title} never ends once it reaches state "
            f"{show(model.states[_nearest(model, depth, trapped)])}, so without a discount "
            "it has no value. Pass --horizon to make the first steps the task, or a --gamma "
            "below 1."
        )
    return policy, depth, not trapped.any()


def _nearest(model: Model, depth: Ints, among: Flags) -> int:
    candidates = np.flatnonzero(among)
    return int(model.observed[candidates[depth[candidates].argmin()]])
