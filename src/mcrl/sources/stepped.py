"""Sources that are stepped in Python: any environment, and simulators that are not compiled."""

import dataclasses
import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any

import numpy as np

from mcrl.core.chunks import Chunk
from mcrl.core.episodes import Episodes
from mcrl.core.errors import McrlError
from mcrl.core.labels import Label, show, to_label
from mcrl.core.user_code import blame
from mcrl.policies.binding import Binding, Choice
from mcrl.policies.policy import Policy
from mcrl.policies.rules import FeatureRule, FunctionRule, Rule
from mcrl.sources.base import Sampler, Source, Task, Wants, mark_uncovered
from mcrl.sources.faults import draws_its_own, never_taken, no_legal_action
from mcrl.sources.model_source import SHORTEST_WINDOW
from mcrl.sources.stepping import Act, Cutoff, Move, Stepper, as_it_is
from mcrl.sources.worlds import World

_BATCH_STEPS = 1 << 15
_DOUBLE_CHECKED_STEPS = 100  # in each chunk, to notice a function that draws at random


class SteppedSource(Source):
    path = "stepped"

    def __init__(
        self, world: World, name: str, features: Callable[[Any], Label] | None, identity: Any
    ) -> None:
        self.world, self.name, self.features, self._identity = world, name, features, identity
        self.actions = world.actions
        if features is None:
            self.states, self.state_names = world.states, world.state_names
            self.observation_space = world.observation_space

    def identity(self) -> Any:
        return self._identity

    def close(self) -> None:
        self.world.close()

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
        return lambda unit, observation: world.put(start)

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
        return SteppedSampler(self.world, label, self.mover(task), task, acting, evaluated, wants)


@dataclasses.dataclass(slots=True)
class _Plan:
    """How to act in one state."""

    actions: list[int]
    ladder: list[float]
    behavior: Choice
    target: Choice | None


class SteppedSampler(Sampler):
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
        self.cutoff = Cutoff(task.window + task.inferred)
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

    def batches(self, seed: int, chunk: Chunk) -> Iterator[Episodes]:
        timed = self.task.horizon is not None and self.has_states
        stepper = Stepper(self.world, self.label, timed)
        actor = PolicyActor(self.world, self.behavior, self.target, self.wants)
        numbers = range(chunk.first, chunk.first + chunk.size)
        with self.world.running():
            stepper.seed(seed, chunk.number)
            for number in numbers:
                if self.wants.paired:
                    stepper.seed(seed, "episode", number)
                stepper.play(actor.act, self.cutoff, number, self.move)
                if stepper.stopped[-1] and not self.cutoff.tail and self.task.horizon is None:
                    stepper.checked_rewards()  # a bad one would be the likelier cause
                    raise self.task.outlasted(self.behavior.title)
                if len(stepper.rewards) >= _BATCH_STEPS or number == numbers[-1]:
                    yield self._finish(stepper, actor)
                    stepper.clear()
                    actor.taken.clear()

    def _finish(self, stepper: Stepper, actor: "PolicyActor") -> Episodes:
        episodes = stepper.episodes()
        if self.task.horizon is not None and not self.task.inferred:
            episodes.cut = np.logical_or(stepper.truncated, stepper.stopped)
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


class PolicyActor:
    """Acts by a policy. Where probabilities are needed, `taken` holds each step's."""

    def __init__(
        self, world: World, behavior: Binding, target: Binding | None, wants: Wants
    ) -> None:
        self.legal, self.behavior, self.target = world.legal, behavior, target
        self.taken: list[_Plan] = []
        self._checked = 0
        self._keep = target is not None or wants.propensities
        self._functions = [b for b in (behavior, target) if b and b.sees_observations]
        # With features, one label can stand for observations with different legal actions.
        self._plans: dict[int, _Plan] | None = None if self._functions or world.legal else {}
        self.act: Act = self._act
        if isinstance(behavior.rule, FunctionRule) and not (self._keep or world.legal):
            self.act = _act_by_function(behavior.rule.function, behavior)
        elif type(behavior.rule) is Rule and not (self._keep or world.legal):
            self.act = _act_uniformly(len(world.actions))

    def _act(self, state: int, label: Label, observation: Any, step: int, unit: float) -> int:
        plans = self._plans
        if plans is None:
            legal = self.legal and self.legal(observation)
            if legal == []:
                raise no_legal_action(label)
            choice = self.behavior.require(label, observation, legal)
            if len(choice) == 1 and not self._keep:
                return next(iter(choice))
            plan = self._plan(choice, label, observation, legal)
        elif (plan := plans.get(state)) is None:  # type: ignore[assignment]
            choice = self.behavior.require(label, observation, None)
            plan = plans[state] = self._plan(choice, label, observation, None)
        if self._keep:
            self.taken.append(plan)
        return plan.actions[bisect_right(plan.ladder, unit)]

    def last_choice(self) -> Choice:
        """The latest step's probabilities, which are then dropped from `taken`."""
        return self.taken.pop().behavior

    def _plan(self, choice: Choice, label: Label, observation: Any, legal: Any) -> _Plan:
        aim = None if self.target is None else self.target.choice(label, observation, legal)
        for action in (aim or {}).keys() - choice.keys():
            raise never_taken(
                self.behavior.actions[action], label if label is not None else observation
            )
        if self._keep and self._checked < _DOUBLE_CHECKED_STEPS:
            self._checked += 1
            for binding in self._functions:
                before = choice if binding is self.behavior else aim
                if binding.choice(label, observation, legal) != before:
                    raise draws_its_own(binding.title, observation)
        return _Plan(list(choice), list(accumulate(choice.values()))[:-1], choice, aim)


def _act_uniformly(count: int) -> Act:
    return lambda state, label, observation, step, unit: int(unit * count)


def _act_by_function(function: Callable[[Any], Any], binding: Binding) -> Act:
    """The commonest stepped policy is a function that gives an action, so that is kept short."""
    numbers = {action: n for n, action in enumerate(binding.actions) if type(action) is int}
    reader = Binding(FunctionRule(as_it_is), binding.actions, binding.title)

    def act(state: int, label: Label, observation: Any, step: int, unit: float) -> int:
        try:
            answer = function(observation)
        except Exception as error:
            raise blame(error, f"{binding.title} failed in state {show(observation)}.") from error
        if type(answer) is int and answer in numbers:
            return numbers[answer]
        choice = reader.require(label, answer, None)
        return list(choice)[bisect_right(list(accumulate(choice.values()))[:-1], unit)]

    return act


def _no_label(observation: Any) -> Label:
    return None
