"""Acting by a policy in Python, one step at a time."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np

from mcrl.core.labels import Label, show, to_label
from mcrl.core.user_code import blame, unshared
from mcrl.logs.literals import from_literal
from mcrl.policies.binding import Binding, Choice
from mcrl.policies.rules import UNCOVERED, UNIFORM, ConstantRule, FunctionRule, Rule
from mcrl.sources.faults import draws_its_own, never_taken
from mcrl.sources.stepped.stepper import Act, Stepper, as_it_is
from mcrl.sources.stepped.world import Legal, World

_DOUBLE_CHECKED_STEPS = 100  # in each chunk, to notice a function that draws at random


@dataclass(slots=True)
class Plan:
    """How to act in one state."""

    actions: list[int]
    ladder: list[float]
    behavior: Choice
    target: Choice | None
    unlisted: list[str]  # the titles of the policies whose catch-all gave their answer


@cache
def _certain(action: int) -> Plan:
    return Plan(actions=[action], ladder=[], behavior={action: 1.0}, target=None, unlisted=[])


class PolicyActor:
    """Each policy is asked once a step, as in the user's own loop.

    Args:
        weighed: Whether probabilities are needed. `taken` then holds each step's.
        kept: How many of a function's it holds anyway, which lets it draw for itself too. Later
            steps are held as if their actions had been certain.
    """

    def __init__(
        self, behavior: Binding, target: Binding | None, weighed: bool, kept: float = 0
    ) -> None:
        self.behavior, self.target = behavior, target
        self.taken: list[Plan] = []
        self.unlisted = Counter[str]()  # the steps at which each policy's catch-all answered
        self._checks_left = _DOUBLE_CHECKED_STEPS if weighed or target is not None else 0
        self._keep, self._room = bool(kept or self._checks_left), math.inf
        if not self._checks_left and behavior.sees_observations:
            self._room = kept
        # One object that is given in both roles must not hear of each step twice.
        self._is_one = target is not None and is_same_function(behavior.rule, target.rule)
        self._bindings = [behavior] if target is None or self._is_one else [behavior, target]
        self._functions = [each for each in self._bindings if each.sees_observations]
        self._catching = [each for each in self._bindings if each.rule.has_catch_all]
        self.to_reset = [each for each in self._functions if each.rule.reset is not None]
        self._plans: dict[Any, Plan] | None = None if self._functions else {}
        self._heeds_state = any(each.rule.needs_states for each in self._bindings)
        self.act: Act = self._act
        if type(behavior.rule) is FunctionRule and not self._keep:
            self.act = _act_by_function(behavior.rule.function, behavior)
        elif type(behavior.rule) is Rule and not self._keep:
            self.act = _act_uniformly(len(behavior.actions))

    def clear(self) -> None:
        self.taken.clear()
        self.unlisted.clear()

    def last_choice(self) -> Choice:
        """The latest step's probabilities, which are then dropped from `taken`."""
        return self.taken.pop().behavior

    def _act(
        self, state: int, label: Label, observation: Any, step: int, unit: float, legal: Legal
    ) -> int:
        plans, state = self._plans, state if self._heeds_state else 0
        key = state if legal is None else (state, legal)
        if plans is None:
            plan = self._plan(label, observation, legal)
        elif (plan := plans.get(key)) is None:  # type: ignore[assignment]
            plan = plans[key] = self._plan(label, observation, legal)
        action = plan.actions[bisect_right(plan.ladder, unit)]
        if self._keep:
            self.taken.append(plan if len(self.taken) < self._room else _certain(action))
        for title in plan.unlisted:
            self.unlisted[title] += 1
        return action

    def _plan(self, label: Label, observation: Any, legal: Legal) -> Plan:
        checks = self._checks_left > 0
        self._checks_left -= checks
        # A function may change what it is given, so each gets a copy if there are several calls.
        shared = checks or len(self._functions) + len(self._catching) > 1

        def seen() -> Any:
            return unshared(observation) if shared and self._functions else observation

        choice = self.behavior.require(label, seen(), legal)
        aim = choice if self._is_one else None
        if self.target is not None and not self._is_one:
            aim = self.target.choice(label, seen(), legal)
        for action in (aim or {}).keys() - choice.keys():
            raise never_taken(
                self.behavior.actions[action], label if label is not None else observation
            )
        for binding in self._functions if checks else ():
            before = choice if binding is self.behavior else aim
            if not binding.has_memory and binding.choice(label, seen(), legal) != before:
                raise draws_its_own(binding.title, observation)
        unlisted = [each.title for each in self._catching if each.falls_through(label, seen())]
        return Plan(list(choice), list(accumulate(choice.values()))[:-1], choice, aim, unlisted)


class FreeActor(PolicyActor):
    """Where actions are not listed. Each is handed to the stepper as it is taken.

    Args:
        labelled: Whether episodes must hold their actions. If not, all have the number 0.
    """

    def __init__(self, binding: Binding, stepper: Stepper, labelled: bool, seed: int) -> None:
        super().__init__(binding, None, weighed=False)
        self._stepper, self._labelled, self.act = stepper, labelled, self._act_freely
        self._rng = np.random.default_rng(seed)
        self.clear()

    def clear(self) -> None:
        super().clear()
        self._stepper.action_labels = self._labels = list[Label]([] if self._labelled else [None])

    def _act_freely(
        self, state: int, label: Label, observation: Any, step: int, unit: float, legal: Legal
    ) -> int:
        stepper, binding = self._stepper, self.behavior
        if self._catching and binding.falls_through(label, observation):
            self.unlisted[binding.title] += 1
        answer = binding.answer(label, observation, legal)
        action = free_action(stepper.world, binding, answer, label, legal, self._rng)
        labels = self._labels
        if self._labelled:
            labels.append(to_label(action))
        stepper.natives.clear()
        stepper.natives[len(labels) - 1] = action
        return len(labels) - 1


def free_action(
    world: World,
    binding: Binding,
    answer: Any,
    state: Label,
    legal: Legal,
    rng: np.random.Generator,
) -> Any:
    """What a policy's answer stands for, where actions are not listed."""
    assert world.free is not None
    if answer is UNCOVERED:
        raise binding.uncovered(state)
    if answer is UNIFORM:
        return world.free.draw(rng, legal)
    if isinstance(binding.rule, ConstantRule) and isinstance(answer, str):  # such as 0.5 or [1, 0]
        answer = from_literal(answer)
    return world.free.checked(answer, binding.title, legal)


def is_same_function(one: Rule, other: Rule) -> bool:
    are_functions = isinstance(one, FunctionRule) and isinstance(other, FunctionRule)
    return are_functions and (one.code[0] == other.code[0]) is True


def _act_uniformly(count: int) -> Act:
    return lambda state, label, observation, step, unit, legal: (
        int(unit * count) if legal is None else legal[int(unit * len(legal))]
    )


def _act_by_function(function: Callable[[Any], Any], binding: Binding) -> Act:
    """The commonest stepped policy is a function that gives an action, so that is kept short."""
    numbers = {action: n for n, action in enumerate(binding.actions) if type(action) is int}
    reader = Binding(FunctionRule(as_it_is), binding.actions, binding.title)

    def act(
        state: int, label: Label, observation: Any, step: int, unit: float, legal: Legal
    ) -> int:
        try:
            answer = function(observation)
        except Exception as error:
            raise blame(error, f"{binding.title} failed in state {show(observation)}.") from error
        if type(answer) is int and answer in numbers and legal is None:
            return numbers[answer]
        choice = reader.require(observation if label is None else label, answer, legal)
        return list(choice)[bisect_right(list(accumulate(choice.values()))[:-1], unit)]

    return act
