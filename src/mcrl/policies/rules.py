"""The forms that a policy takes. Each gives an answer for a state.

An answer is an action, a dict from actions to probabilities, one probability for each action,
UNIFORM, or None where the policy does not cover the state.
"""

import enum
from collections.abc import Callable, Mapping
from typing import Any

from mcrl.core.arrays import Array
from mcrl.core.labels import Label, Matcher, Timed, parts, to_label


class Special(enum.Enum):
    UNIFORM = "uniform"


UNIFORM = Special.UNIFORM


class Rule:
    """The uniform policy, and the base of the others."""

    timed = False  # whether answers depend on the step

    @property
    def uses_uniform(self) -> bool:
        """Whether its answers depend on which actions the source has."""
        return type(self) is Rule

    def answer(self, state: Label, observation: Any) -> Any:
        return UNIFORM


class TableRule(Rule):
    def __init__(self, answers: Mapping[Any, Any], otherwise: Any = None) -> None:
        self.states = [to_label(state) for state in answers]
        self.answers = list(answers.values())
        self.otherwise = otherwise  # the answer for any other state
        self.lists_otherwise = True  # whether the policy's table says so
        self.timed = bool(self.states) and isinstance(self.states[0], Timed)
        self._matcher = Matcher(self.states)

    @property
    def uses_uniform(self) -> bool:
        return self.otherwise is UNIFORM

    def answer(self, state: Label, observation: Any) -> Any:
        found = self._matcher.find(state)
        return self.otherwise if found is None else self.answers[found]


class ArrayRule(Rule):
    """Indexed by the state itself, or by its position among `states` where those are given."""

    def __init__(self, array: Array, states: Any = None) -> None:
        self.array, self.states = array, states
        self._matcher: Matcher | None = None

    def answer(self, state: Label, observation: Any) -> Any:
        index: tuple[Any, ...] = parts(state)
        if self.states is not None:
            self._matcher = self._matcher or Matcher(self.states)
            index = (self._matcher.find(state),)
        inside = len(index) <= self.array.ndim and all(
            isinstance(at, int) and 0 <= at < size
            for at, size in zip(index, self.array.shape, strict=False)
        )
        return self.array[tuple(map(int, index))] if inside else None


class FunctionRule(Rule):
    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function

    def answer(self, state: Label, observation: Any) -> Any:
        return self.function(observation)


class FeatureRule(Rule):
    """A table over bins or features, which takes raw observations."""

    def __init__(self, table: TableRule, features: Callable[[Any], Label]) -> None:
        self.table, self.features, self.timed = table, features, table.timed

    def answer(self, state: Label, observation: Any) -> Any:
        label = self.features(observation)
        return self.table.answer(
            Timed(state.step, label) if isinstance(state, Timed) else label, None
        )
