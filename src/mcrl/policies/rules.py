"""The forms that a policy takes. Each gives an answer for a state.

An answer is an action, a dict from actions to probabilities, one probability for each action, a
`RankedActions`, UNIFORM, or UNCOVERED where the policy says nothing of the state.
"""

import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from mcrl.core.arrays import Array
from mcrl.core.errors import McrlError
from mcrl.core.labels import Label, Matcher, Timed, parts, to_label
from mcrl.policies.resets import reads_environment


class Special(enum.Enum):
    UNIFORM = "uniform"
    UNCOVERED = "uncovered"


UNIFORM, UNCOVERED = Special.UNIFORM, Special.UNCOVERED


@dataclass(frozen=True)
class RankedActions:
    """The first of these actions that is legal or, if none is, any legal one at random."""

    actions: tuple[Label, ...]

    @property
    def ranks(self) -> dict[Label, float]:
        return {action: rank for rank, action in enumerate(self.actions, 1)}


@dataclass(frozen=True)
class Origin:
    """What must be known of a table, beside its rows, to read it rightly."""

    learned: bool = False  # mcrl made it here, so its labels are spelled as the source's are
    counts_steps: bool = False  # its steps are known to be those taken so far, from 0
    features: str = ""  # the digest of the function that gave its states
    log: str = ""  # the trace of the log that it was learned from


class Rule:
    """The uniform policy, and the base of the others."""

    timed = False  # whether answers depend on the step
    batched = False  # whether it answers for a stack of observations at once
    draws_actions = False  # whether it is meant to, so that their probabilities are unknown
    is_continuous = False  # whether its actions are known to be
    reset: Callable[[], Any] | None = None  # called before each episode, if it has memory
    table: "TableRule | None" = None  # in which answers are looked up

    @property
    def uses_uniform(self) -> bool:
        """Whether its answers depend on which actions the source has."""
        return type(self) is Rule

    @property
    def needs_states(self) -> bool:
        if isinstance(self, TableRule):
            return bool(self.states)
        return type(self) not in (Rule, ConstantRule, ColumnRule)

    @property
    def has_catch_all(self) -> bool:
        return self.table is not None and bool(self.table.states) and self.table.has_otherwise

    @property
    def code(self) -> Any:
        """Whatever of the user's it calls."""
        return None

    def key(self, state: Label, observation: Any) -> Label:
        """What is looked up in its table."""
        return state

    def answer(self, state: Label, observation: Any) -> Any:
        return UNIFORM


@dataclass(eq=False)
class ConstantRule(Rule):
    """One action everywhere."""

    action: Label

    def answer(self, state: Label, observation: Any) -> Any:
        return self.action


@dataclass(eq=False)
class ColumnRule(Rule):
    """Known only by a log's column of its probabilities of the logged actions."""

    name: str  # or "" for the column whose role is target_propensity

    def answer(self, state: Label, observation: Any) -> Any:
        raise self.misplaced()

    def misplaced(self) -> McrlError:
        return McrlError(
            f"column:{self.name} gives only the probabilities of a log's own actions. It can be "
            "--policy or --baseline on a log in a file or a frame, and nothing else."
        )


class TableRule(Rule):
    def __init__(
        self, answers: Mapping[Any, Any], otherwise: Any = None, origin: Origin | None = None
    ) -> None:
        self.states = [to_label(state) for state in answers]
        self.answers = list(answers.values())
        self.otherwise = otherwise  # the answer for any other state
        self.lists_otherwise = True  # whether the policy's table says so
        self.origin = origin or Origin()
        self.timed = bool(self.states) and isinstance(self.states[0], Timed)
        self._matcher = Matcher(self.states)

    @property
    def table(self) -> "TableRule":  # type: ignore[override]
        return self

    @property
    def has_otherwise(self) -> bool:
        return self.otherwise is not None

    @property
    def uses_uniform(self) -> bool:
        return any(answer is UNIFORM for answer in (self.otherwise, *self.answers))

    def row_of(self, state: Label) -> int | None:
        return self._matcher.find(state)

    def answer(self, state: Label, observation: Any) -> Any:
        if (row := self._matcher.find(state)) is not None:
            return self.answers[row]
        return self.otherwise if self.has_otherwise else UNCOVERED

    @property
    def steps(self) -> set[int]:
        return {int(float(state.step)) for state in self.states if isinstance(state, Timed)}

    def counted_from(self, first: int) -> "TableRule":
        """With its steps counted from 0, where its own rows call an episode's first `first`."""
        timed = (state for state in self.states if isinstance(state, Timed))
        states = [Timed(int(float(step)) - first, state) for step, state in timed]
        answers = dict(zip(states, self.answers, strict=True))
        return TableRule(answers, self.otherwise, replace(self.origin, counts_steps=True))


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
        return self.array[tuple(map(int, index))] if inside else UNCOVERED


@dataclass(eq=False)
class FunctionRule(Rule):
    function: Callable[[Any], Any]
    reset: Callable[[], Any] | None = None

    @property
    def code(self) -> Any:
        return self.function, self.reset

    def reads_environment(self) -> bool:
        return reads_environment(self.function)

    def answer(self, state: Label, observation: Any) -> Any:
        return self.function(observation)


class FeatureRule(Rule):
    """A table over bins or features, which takes raw observations."""

    table: TableRule
    may_get_cells = True  # from a log of whole numbers, which was recorded with its bins

    def __init__(self, table: TableRule, features: Callable[[Any], Label]) -> None:
        self.table, self.features, self.timed = table, features, table.timed

    @property
    def uses_uniform(self) -> bool:
        return self.table.uses_uniform

    @property
    def code(self) -> Any:
        return self.features

    def key(self, state: Label, observation: Any) -> Label:
        label = self.features(observation)
        return Timed(state.step, label) if isinstance(state, Timed) else label

    def answer(self, state: Label, observation: Any) -> Any:
        return self.table.answer(self.key(state, observation), None)
