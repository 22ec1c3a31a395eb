"""A policy set against one source's actions, with its answers checked and numbered."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from mcrl.core.arrays import Flags, Floats
from mcrl.core.errors import BadAction, IllegalAction, McrlError
from mcrl.core.labels import Label, Matcher, Observe, plain, show, show_some, to_label
from mcrl.core.user_code import blame
from mcrl.policies.batched import BatchRule
from mcrl.policies.files import ANY_OTHER, SUM_TOLERANCE
from mcrl.policies.rules import (
    UNCOVERED,
    UNIFORM,
    ArrayRule,
    ColumnRule,
    FeatureRule,
    FunctionRule,
    RankedActions,
    Rule,
    TableRule,
)
from mcrl.policies.unlisted import Lookalikes

Choice = dict[int, float]  # the actions that a policy may take, by number, with their probabilities

# A sum this near 1 is left alone, so that a seed gives one run whatever the policy's form.
_ROUNDING = 1e-12
_LARGEST_BATCH = 1 << 14


class Binding:
    """With `open_actions`, as on a log, an action that the source has not shown is added."""

    def __init__(
        self,
        rule: Rule,
        actions: Sequence[Label],
        title: str = "The policy",
        *,
        open_actions: bool = False,
    ) -> None:
        if isinstance(rule, ColumnRule):
            raise rule.misplaced()
        self.rule, self.title, self.actions = rule, title, list(actions)
        self._known, self._open = len(self.actions), open_actions
        self._matcher = Matcher(self.actions[:])
        self._certain: dict[Label, Choice] = {}
        self._uniform = dict.fromkeys(range(self._known), 1 / max(self._known, 1))
        self.has_memory = rule.reset is not None  # or has been seen to
        self._lookalikes = (
            Lookalikes(rule.table, title) if rule.table and rule.has_catch_all else None
        )
        # None is a function's way to say nothing, unless an action has that label.
        self._none_acts = None in self.actions or (not self.actions and rule.table is not None)
        if (table := rule.table) and actions and not open_actions:  # a wrong action shows at once
            for state, answer in zip(table.states, table.answers, strict=True):
                self._interpret(answer, state, None)
            if table.has_otherwise:
                self._interpret(table.otherwise, ANY_OTHER, None)

    @property
    def sees_observations(self) -> bool:
        """Whether two observations with one label can get different answers."""
        return isinstance(self.rule, FunctionRule | FeatureRule)

    def choice(self, state: Label, observation: Any, legal: Sequence[int] | None) -> Choice | None:
        """None where the policy does not cover the state."""
        return self.read(self.answer(state, observation, legal), state, legal)

    def answer(self, state: Label, observation: Any, legal: Sequence[int] | None) -> Any:
        """What the rule says, unchecked."""
        rule, state = self.rule, state if self.rule.timed else plain(state)
        try:
            if legal is not None and isinstance(rule, BatchRule) and rule.takes_masks:
                return rule.answer(state, observation, self.mask_of(legal))
            return rule.answer(state, observation)
        except BadAction:
            raise
        except Exception as error:
            raise blame(error, f"{self.title} failed in state {show(observation)}.") from error

    def mask_of(self, legal: Sequence[int]) -> Flags:
        """For a model. A source whose actions have parts puts another function here."""
        return np.isin(np.arange(self._known), legal)

    def read(self, answer: Any, state: Label, legal: Sequence[int] | None) -> Choice | None:
        choice = self._interpret(answer, state, legal)
        if choice is not None and legal is not None:
            for action in choice.keys() - legal:
                raise IllegalAction(
                    f"{self.title} takes action {show(self.actions[action])} in state "
                    f"{show(state)}, where the legal actions are "
                    f"{show_some([self.actions[number] for number in legal])}."
                )
        return choice

    def reset(self) -> None:
        """Tell a policy with memory that an episode begins."""
        if self.rule.reset is not None:
            try:
                self.rule.reset()
            except Exception as error:
                raise blame(error, f"{self.title} failed in its reset().") from error

    def falls_through(self, state: Label, observation: Any) -> bool:
        """Whether the table's catch-all answers for the state, which must be no misspelling."""
        assert self.rule.table is not None
        key = self.rule.key(state if self.rule.timed else plain(state), observation)
        if self.rule.table.row_of(key) is not None:
            return False
        if self._lookalikes is not None:
            self._lookalikes.check(key)
        return True

    def check_rows(self, states: Iterable[Label], *, are_labels: bool) -> None:
        """Given all of the source's states, refuse a table whose catch-all hides a mistake."""
        if self._lookalikes is not None and not self.sees_observations:
            self._lookalikes.check_all(states, are_labels=are_labels)
            self._lookalikes = None

    def require(self, state: Label, observation: Any, legal: Sequence[int] | None) -> Choice:
        choice = self.choice(state, observation, legal)
        if choice is None:
            raise self.uncovered(state)
        return choice

    def logged_choices(self, states: Sequence[Label], observe: Observe) -> list[Choice | None]:
        """For a log's states. A function is given the observation that each stands for."""
        observations = [plain(state) for state in states]
        if self.sees_observations:
            observations = observe(observations)
        return self.choices(states, observations)

    def choices(self, states: Sequence[Label], observations: Sequence[Any]) -> list[Choice | None]:
        """With every action legal."""
        if not isinstance(self.rule, BatchRule):
            return [self.choice(*each, None) for each in zip(states, observations, strict=True)]
        answers = self._in_batches(self.rule, observations, None)
        return [self.read(*each, None) for each in zip(answers, states, strict=True)]

    def _in_batches(self, rule: BatchRule, seen: Sequence[Any], legal: Flags | None) -> list[Any]:
        answers: list[Any] = []
        for first in range(0, len(seen), _LARGEST_BATCH):
            rows = slice(first, first + _LARGEST_BATCH)
            try:
                answers += list(rule.answers(seen[rows], None if legal is None else legal[rows]))
            except BadAction:
                raise
            except Exception as error:
                raise blame(error, f"{self.title} failed on a stack of states.") from error
        return answers

    def numbers(self, actions: Sequence[Any]) -> list[int]:
        return [self._number(to_label(action), None) for action in actions]

    def labelled(self, answer: Any, state: Label) -> dict[Label, float]:
        """One of the rule's answers, as the probability of each action's label."""
        choice = self._interpret(answer, state, None) or {}
        return {self.actions[action]: chance for action, chance in choice.items()}

    def uncovered(self, state: Label, where: str = "") -> McrlError:
        message = f"{self.title} does not cover state {show(state)}, which it can reach{where}."
        message += " Give it an action there."
        if isinstance(self.rule, TableRule) and self.rule.states:
            message += f" It lists {show_some(self.rule.states, 3)}."
        if self.rule.timed:
            message += " Steps count from 0 in each episode."
        return McrlError(message)

    def matrix(self, states: Sequence[Label], legal: Flags) -> Floats:
        """Probabilities by state and action. A state without a valid answer has a row of zeros,
        which matters only if it can be reached: `require` then gives the reason."""
        if type(self.rule) is Rule:
            matrix: Floats = legal / np.maximum(legal.sum(axis=1, keepdims=True), 1)
            return matrix
        matrix = self._whole_array(states, legal)
        if not matrix.any():
            given = None
            if isinstance(self.rule, BatchRule):
                seen, masks = list(map(plain, states)), legal | ~legal.any(axis=1, keepdims=True)
                given = self._in_batches(self.rule, seen, masks)
            for row, state in enumerate(states):
                for action, probability in self._row(state, legal, row, given).items():
                    matrix[row, action] = probability
        matrix[((matrix > 0) & ~legal).any(axis=1)] = 0.0
        return matrix

    def _row(self, state: Label, legal: Flags, row: int, given: list[Any] | None) -> Choice:
        try:
            observation = plain(state)
            asked = state if self.rule.timed else observation
            answer = self.rule.answer(asked, observation) if given is None else given[row]
            if type(answer) is int and answer in self._certain:
                return self._certain[answer]
            asks = answer is UNIFORM or isinstance(answer, RankedActions)
            allowed = np.flatnonzero(legal[row]).tolist() if asks else None
            return self._interpret(answer, state, allowed) or {}
        except Exception:
            return {}

    def _whole_array(self, states: Sequence[Label], legal: Flags) -> Floats:
        """A sound array over a million states is too slow to take row by row."""
        rule, (height, width) = self.rule, legal.shape
        matrix: Floats = np.zeros(legal.shape)
        if isinstance(rule, ArrayRule) and rule.states is states and rule.array.dtype.kind in "iuf":
            array = rule.array.astype(float)
            if array.shape == (height,) and self.actions == list(range(width)):
                matrix[:] = np.equal.outer(array, np.arange(width))
            elif array.shape == legal.shape:
                totals = array.sum(axis=1, keepdims=True)
                sound = (np.abs(totals - 1) <= SUM_TOLERANCE) & (array >= 0).all(1, keepdims=True)
                totals[np.abs(totals - 1) <= _ROUNDING] = 1.0
                np.divide(array, totals, out=matrix, where=sound)
        return matrix

    def _interpret(self, answer: Any, state: Label, legal: Sequence[int] | None) -> Choice | None:
        if type(answer) is int and answer in self._certain:  # the usual case, at every step
            return self._certain[answer]
        if answer is UNCOVERED or (answer is None and not self._none_acts):
            return None
        if isinstance(answer, RankedActions):
            ranked = [self._number(action, state) for action in answer.actions]
            best = next((number for number in ranked if legal is None or number in legal), None)
            return self._interpret(UNIFORM, state, legal) if best is None else {best: 1.0}
        if answer is UNIFORM:
            return self._uniform if legal is None else dict.fromkeys(legal, 1 / max(len(legal), 1))
        if isinstance(answer, Mapping) and not self._is_action_with_named_parts(answer):
            numbers = [self._number(to_label(action), state) for action in answer]
            return self._distribution(numbers, list(answer.values()), state)
        label = to_label(answer.tolist() if hasattr(answer, "tolist") else answer)
        try:
            if label in self._certain:
                return self._certain[label]
        except TypeError:  # it cannot be hashed, so it is no label
            raise self._not_an_action(label, state) from None
        may_be_chances = not isinstance(answer, Mapping) and self._matcher.find(label) is None
        if may_be_chances and isinstance(label, tuple):
            if self._open:
                numbers = [self._number(action, state) for action in range(len(label))]
                return self._distribution(numbers, label, state)
            if len(label) == self._known:
                return self._distribution(range(self._known), label, state)
        return self._certain.setdefault(label, {self._number(label, state): 1.0})

    def _is_action_with_named_parts(self, answer: Mapping[Any, Any]) -> bool:
        """As a Dict space has them. Any other dict gives the probabilities of actions."""
        first = self.actions[0] if self.actions else None
        return (
            isinstance(first, tuple)
            and len(first) == len(answer)
            and all(isinstance(key, str) and self._matcher.find(key) is None for key in answer)
        )

    def _number(self, action: Label, state: Label) -> int:
        number = self._matcher.find(action)
        if number is not None:
            return number
        if not self._open:
            raise self._not_an_action(action, state)
        if action not in self._certain:
            self._certain[action] = {len(self.actions): 1.0}
            self.actions.append(action)
        return next(iter(self._certain[action]))

    def _not_an_action(self, answer: Label, state: Label) -> McrlError:
        return BadAction(
            f"{self.title} gives {show(answer)} for state {show(state)}, which is neither an "
            f"action nor one probability for each. The actions are {show_some(self.actions)}."
        )

    def _distribution(self, numbers: Sequence[int], chances: Sequence[Any], state: Label) -> Choice:
        try:
            values = [float(chance) for chance in chances]
        except (TypeError, ValueError):
            values = [np.nan]
        if len(chances) == 2 and chances[1] is None:
            raise BadAction(
                f"{self.title} gives a pair that ends in None, as a model's predict does. Pass the "
                "model itself, or give only the action."
            )
        total = sum(values)
        if not abs(total - 1) <= SUM_TOLERANCE or min(values) < 0:
            raise BadAction(
                f"{self.title} gives state {show(state)} the probabilities {show_some(chances)}. "
                f"They must not be negative and must sum to 1, not {total:.6g}."
            )
        total = 1.0 if abs(total - 1) <= _ROUNDING else total
        choice: Choice = {}
        for number, value in zip(numbers, values, strict=True):
            if value > 0:
                choice[number] = choice.get(number, 0.0) + value / total
        return choice
