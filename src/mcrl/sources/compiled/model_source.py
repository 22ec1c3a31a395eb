"""A model as a source: checked from its graph, then sampled by compiled code."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mcrl.core.arrays import Flags, Floats, Ints
from mcrl.core.errors import McrlError, NeverEndsError
from mcrl.core.labels import Label, Matcher, show, show_some
from mcrl.core.stored import Tree
from mcrl.models.graph import can_end, reachable, steps_to_end
from mcrl.models.horizon import starting_at, with_horizon
from mcrl.models.model import Model
from mcrl.policies.policy import Policy
from mcrl.sources.base import TITLES, About, Holdout, Needs, Sampler
from mcrl.sources.batched.gradient_trainer import GradientTrainer
from mcrl.sources.compiled.play import ModelStage
from mcrl.sources.compiled.samplers import ChainSampler, PlayedSampler
from mcrl.sources.compiled.source import CompiledSource
from mcrl.sources.compiled.tabulated import NeedsEnvironment, NeedsStepping, Tabulated
from mcrl.sources.compiled.timed import untimed
from mcrl.sources.compiled.trainer import CompiledTrainer
from mcrl.sources.stepped.source import SteppedSource
from mcrl.sources.task import SHORTEST_WINDOW, Task
from mcrl.sources.training import Trainer

# With a discount, episodes longer than this on average are cut like those that never end.
_ENDLESS_IN_EFFECT = 100_000


class ModelSource(CompiledSource):
    """`step_env` steps the environment or, given one, a model with the user's start built in."""

    starts_anywhere = True

    def __init__(
        self, model: Model, name: str, env: Any, step_env: Callable[[Any], SteppedSource]
    ) -> None:
        super().__init__()
        self.about = About(name, "compiled", model.state_names, model.layout)
        self._model, self._env, self._step_env = model, env, step_env
        self.states, self.actions = model.states, model.actions
        self._models: dict[Any, Model] = {}

    def identity(self) -> Tree:
        return {"source": self._model.fingerprint()}

    def in_python(self, task: Task, reason: NeedsStepping) -> SteppedSource:
        """Only a model can be told where to start."""
        if task.start is None or isinstance(reason, NeedsEnvironment):
            self._env = None  # which is now the other's to close
            return self._step_env(None)
        return self._step_env(self.model_for(Task(start=task.start)))

    def close(self) -> None:
        super().close()
        if not self.shared and self._env is not None:
            self._env.close()

    def table_for(self, task: Task) -> tuple[Sequence[Label], Flags]:
        model = self.model_for(task)
        return model.states, model.legal

    def model_for(self, task: Task) -> Model:
        if (key := (task.horizon, task.start)) not in self._models:
            model = self._model if task.start is None else self._starting_at(task.start)
            self._models[key] = model if task.horizon is None else with_horizon(model, task.horizon)
        return self._models[key]

    def probabilities(self, task: Task, policy: Policy) -> tuple[Floats, list[str]]:
        try:
            tabulated = self.tabulated(policy, task, TITLES["policy"])
        except NeedsStepping as reason:
            raise McrlError(
                f"{reason}, so it has no exact value. Estimate it with predict, or give it as a "
                "dict from each state to its action or probabilities."
            ) from None
        _check_policy(self.model_for(task), tabulated, task)
        if (unlisted := tabulated.unlisted) is None:
            return tabulated.matrix, []
        share = f"{np.count_nonzero(unlisted):,} of {len(unlisted):,} states"
        return tabulated.matrix, [f"The policy answers from its catch-all in {share}."]

    def playing(
        self, task: Task, policy: Policy, title: str, target: Policy | None, needs: Needs
    ) -> Sampler:
        model, acting = self.model_for(task), self.tabulated(policy, task, title)
        depth, ends = _check_policy(model, acting, task)
        aim = None if target is None else self.tabulated(target, task, TITLES["policy"])
        if aim is not None:
            _check_policy(model, aim, task)
        reached = depth >= 0
        visited = np.zeros(len(model.states), np.bool_)
        visited[model.observed[reached]] = True

        sampler: ChainSampler | PlayedSampler
        if needs.paired or needs.chance:
            sampler = PlayedSampler(self.about, task, acting, aim, visited, needs)
            sampler.play_on(ModelStage(model, reached, runs_on=True))
        else:
            sampler = ChainSampler(self.about, task, acting, aim, visited, needs)
            policies = [each.matrix for each in (acting, aim) if each is not None]
            whole = self.model_for(Task(start=task.start))
            sampler.fold(model, reached, untimed(whole, model, *policies) if task.horizon else None)
        sampler.model = model
        may_shorten = sampler.tail is not None and task.max_steps is None
        length = sampler.pilot() if ends or not may_shorten else np.inf
        if may_shorten and length > _ENDLESS_IN_EFFECT:
            sampler.window = max(sampler.tail or 0, SHORTEST_WINDOW, 2 * int(depth.max()))
            length = sampler.pilot()
        sampler.plan(length)
        return sampler

    def trainer(self, task: Task, behavior: Policy | None, holdout: Holdout) -> Trainer:
        model = self.model_for(task)
        reached, ends = reachable(model) >= 0, bool(can_end(model)[model.start > 0].all())
        if not ends and task.tail() is None:
            raise NeverEndsError(
                f"No policy ends every episode of {self.about.name}, so without a discount none "
                "has a value. Pass --horizon to make the first steps the task, or a --gamma "
                "below 1."
            )
        needed = model.legal.sum(axis=1) > 0
        if task.start is None:
            needed &= np.bincount(model.observed[reached], minlength=len(needed)) > 0
        acting = self.tabulated(behavior or Policy(), task, TITLES["behavior"])
        stage, window = ModelStage(model, reached), 10 * int(steps_to_end(model)[reached].max())
        trainer = CompiledTrainer(self.about, task, stage, window, acting, needed, ends=ends)
        trainer.model = model
        return trainer if behavior is None else trainer.following_behavior()

    def gradient_trainer(self, task: Task) -> GradientTrainer:
        trainer = super().gradient_trainer(task)
        trainer.model = self.model_for(task)
        return trainer

    def _starting_at(self, start: Label) -> Model:
        if (found := Matcher(self._model.states).find(start)) is None:
            raise McrlError(
                f"--start is {show(start)}, which is not a state of {self.about.name}. "
                f"Its states are {show_some(self._model.states)}."
            )
        return starting_at(self._model, found)


def _check_policy(model: Model, policy: Tabulated, task: Task) -> tuple[Ints, bool]:
    """Returns how soon it reaches each inner state, and whether its episodes always end."""
    depth = reachable(model, policy.matrix)
    uncovered = (depth >= 0) & ~policy.covered[model.observed]
    if uncovered.any():
        raise policy.fault(_nearest(model, depth, uncovered))
    trapped = (depth >= 0) & ~can_end(model, policy.matrix)
    if trapped.any() and task.tail() is None:
        raise NeverEndsError(
            f"{policy.binding.title} never ends once it reaches state "
            f"{show(model.states[_nearest(model, depth, trapped)])}, so without a discount "
            "it has no value. Pass --horizon to make the first steps the task, or a --gamma "
            "below 1."
        )
    return depth, not trapped.any()


def _nearest(model: Model, depth: Ints, among: Flags) -> int:
    candidates = np.flatnonzero(among)
    return int(model.observed[candidates[depth[candidates].argmin()]])
