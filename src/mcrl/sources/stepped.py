"""Sources that are stepped in Python: any environment, and simulators that are not compiled."""

import dataclasses
import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from mcrl.core.chunks import Chunk
from mcrl.core.episodes import Episodes
from mcrl.core.errors import McrlError
from mcrl.core.generators import Generators
from mcrl.core.labels import Label, plain, show, to_label
from mcrl.core.seeds import derive
from mcrl.core.user_code import unshared
from mcrl.policies.binding import Binding
from mcrl.policies.bins import Grid
from mcrl.policies.policy import Policy
from mcrl.policies.rules import UNIFORM, FeatureRule, Rule, TableRule
from mcrl.sources.actors import PolicyActor
from mcrl.sources.base import Sampler, Source, Task, Wants, mark_uncovered
from mcrl.sources.features import Features
from mcrl.sources.model_source import SHORTEST_WINDOW
from mcrl.sources.rehearsal import rehearse
from mcrl.sources.stepping import Cutoff, Move, Stepper, as_it_is
from mcrl.sources.worlds import World

_BATCH_STEPS = 1 << 15


class SteppedSource(Source):
    path = "stepped"

    def __init__(
        self, world: World, name: str, features: Callable[[Any], Label] | None, identity: Any
    ) -> None:
        self.world, self.name, self.features, self._identity = world, name, features, identity
        self.actions, self.action_names = world.actions, world.action_names
        if features is None:
            self.states, self.state_names = world.states, world.state_names
            self.observation_space = world.observation_space

    def identity(self) -> Any:
        return self._identity

    def close(self) -> None:
        self.world.close()

    @cached_property
    def features_digest(self) -> str:  # type: ignore[override]
        return self.features.digest(self.world) if isinstance(self.features, Features) else ""

    def bind(self, policy: Policy, task: Task, title: str) -> Binding:
        binding = super().bind(policy, task, title)
        rule, grid = binding.rule, self.features
        if isinstance(rule, FeatureRule) and rule.features == grid:  # so it is labelled only once
            return Binding(rule.table, self.actions, title)
        if not isinstance(grid, Grid) or not policy.is_table_file:
            return binding
        if isinstance(rule, FeatureRule) and isinstance(own := rule.features, Grid):
            if not own.matches(grid):
                bins = f"--bins {own.counts}" if own.counts != grid.counts else "other edges"
                raise McrlError(
                    f"{title} was learned with {bins}, and these bins are {grid.counts}. Leave "
                    "--bins out: the file carries its own."
                )
            return binding
        if rule.table is not None:
            self._check_cells(rule.table, grid, title)
        return binding

    def _check_cells(self, table: TableRule, grid: Grid, title: str) -> None:
        """For a table that does not carry its bins. One that was learned with these has rows for
        the cells that random play meets first."""
        listed = TableRule(dict.fromkeys(map(plain, table.states)))
        if strangers := [state for state in listed.states if not grid.has_cell(state)]:
            problem = f"lists state {show(strangers[0])}, which is no cell of"
        elif (
            table.otherwise is UNIFORM
            and listed.states
            and all(listed.row_of(cell) is None for cell in self._commonest_cells(grid))
        ):
            problem = "has no row for the commonest cells of"
        else:
            return
        raise McrlError(
            f"{title} {problem} --bins {grid.counts}. Pass the bins that it was made for."
        )

    def _commonest_cells(self, grid: Grid) -> list[Label]:
        return [cell for cell, _ in Counter(self.world.survey(300, grid)).most_common(3)]

    def require_states(self, why: str) -> Callable[[Any], Label]:
        """The function that labels an observation."""
        if self.features is None and self.world.not_discrete:
            raise McrlError(
                f"The observations of {self.name} are {self.world.not_discrete}, and {why}. "
                "Pass --bins to cut them into a grid, or --features to label them."
            )
        return self.features or as_it_is

    def mover(self, task: Task) -> Move | None:
        if task.start is None:
            return None
        if not self.world.can_be_put:
            raise McrlError(
                f"--start cannot be used on {self.name}: Gymnasium has no call that sets the "
                "state. Pass --set-state, a function of (env, state) that does."
            )
        world, start = self.world, task.start
        return lambda unit, observation, info: world.put(start, info)

    def sampler(
        self,
        task: Task,
        behavior: Policy,
        target: Policy | None,
        wants: Wants,
        title: str = "The policy",
    ) -> Sampler:
        acting, evaluated = self.bind_both(task, behavior, target, title)
        bindings = [acting, evaluated] if evaluated else [acting]
        label: Callable[[Any], Label] | None = None
        if any(not b.sees_observations and type(b.rule) is not Rule for b in bindings):
            label = self.require_states("a policy that is a table needs states")
        elif self.features or not self.world.not_discrete:
            label = self.require_states("")
        elif isinstance(rule := bindings[-1].rule, FeatureRule):
            label = rule.features
        elif wants.propensities:
            label = to_label
        if isinstance(label, Features) and any(b.sees_observations for b in bindings):
            label = _on_a_copy(label)
        move = self.mover(task)
        for binding in bindings if evaluated is not None or wants.propensities else ():
            rehearse(self.world, label or _no_label, move, binding)
        return SteppedSampler(self.world, label, move, task, acting, evaluated, wants)


class SteppedSampler(Sampler):
    runs_users_code = holds_environment = True

    def __init__(
        self,
        world: World,
        label: Callable[[Any], Label] | None,
        move: Move | None,
        task: Task,
        behavior: Binding,
        target: Binding | None,
        wants: Wants,
    ) -> None:
        self.world, self.move, self.task, self.wants = world, move, task, wants
        self.behavior, self.target, self.actions = behavior, target, world.actions
        self.has_states, self.label = label is not None, label or _no_label
        tail = task.tail()
        is_horizon = task.horizon is not None and not task.inferred
        self.cutoff = Cutoff(task.window + task.inferred, is_horizon=is_horizon)
        self.generators = Generators(world.turns)
        if tail is not None:
            patience = math.inf if task.max_steps else max(tail, SHORTEST_WINDOW)
            self.cutoff = dataclasses.replace(self.cutoff, tail=tail, patience=patience)

    def notes(self) -> list[str]:
        if self.has_states:
            return []
        return [
            f"The observations are {self.world.not_discrete}, so only the start has a value. "
            "Pass --bins or --features for a table."
        ]

    @property
    def code(self) -> dict[str, Any]:
        policies = self.behavior.rule.code, self.target and self.target.rule.code
        return {"world": self.world.code, "features": self.label, "policies": policies}

    def close(self) -> None:
        self.world.close()

    def copy_digest(self) -> str | None:
        with self.world.turns.trial():
            return super().copy_digest()

    def batches(self, seed: int, chunk: Chunk) -> Iterator[Episodes]:
        timed = self.task.horizon is not None and self.has_states
        stepper = Stepper(self.world, self.label, timed)
        actor = PolicyActor(self.behavior, self.target, self.wants.propensities)
        stepper.seed(seed, chunk.number)
        left = range(chunk.first, chunk.first + chunk.size)
        while left:
            # The user's things are put back before each yield, after which we may never go on.
            with self.world.running(), self.generators.seeded(derive(seed, left[0]), self.code):
                stepper.play(
                    actor.act, self.cutoff, self._batch(left, seed, stepper, actor), self.move
                )
            left = left[len(stepper.counted) :]
            yield self._finish(stepper, actor)
            stepper.clear()
            actor.taken.clear()
            actor.unlisted.clear()

    def _batch(
        self, numbers: range, seed: int, stepper: Stepper, actor: PolicyActor
    ) -> Iterator[int]:
        """Gives each episode's number when all is ready for it, until the batch is full."""
        paired, must_end = self.wants.paired, not self.cutoff.tail and self.task.horizon is None
        for number in numbers:
            if paired:
                stepper.seed(seed, "episode", number)
                if stepper.rewards:
                    self.generators.reseed(derive(seed, number))
            for binding in actor.to_reset:
                binding.reset()
            yield number
            if must_end and stepper.stopped[-1]:
                stepper.checked_rewards()  # a bad one would be the likelier cause
                raise self.task.outlasted(self.behavior.title)
            if len(stepper.rewards) >= _BATCH_STEPS:
                return

    def _finish(self, stepper: Stepper, actor: PolicyActor) -> Episodes:
        episodes = stepper.episodes()
        if self.cutoff.is_horizon:
            episodes.cut = np.logical_or(stepper.truncated, stepper.stopped)
        for binding in (self.behavior, self.target):
            if binding is not None and binding.rule.has_catch_all:
                episodes.unlisted[binding.title] = actor.unlisted[binding.title], episodes.steps
        taken = list(zip(actor.taken, stepper.actions, strict=False))
        if taken:
            episodes.propensities = np.array([plan.behavior[action] for plan, action in taken])
        if self.target is None:
            return episodes
        chances = [np.nan if p.target is None else p.target.get(a, 0.0) for p, a in taken]
        episodes.ratios = np.divide(chances, episodes.propensities)  # type: ignore[arg-type]
        if (step := mark_uncovered(episodes)) is not None:
            raise self.target.uncovered(stepper.labels[stepper.states[step]])
        if self.wants.target_rows:
            episodes.target = np.zeros((len(taken), len(self.actions)))
            episodes.target_rows = np.arange(len(taken), dtype=np.uint32)
            for t, plan in enumerate(actor.taken):
                for action, chance in (plan.target or {}).items():
                    episodes.target[t, action] = chance
        return episodes


def _on_a_copy(features: Features) -> Callable[[Any], Label]:
    """The policy must see the observation as it came, whatever `features` does to it."""
    return lambda observation: features(unshared(observation))


def _no_label(observation: Any) -> Label:
    return None
