"""Whether a policy that is a function answers from the observation alone.

Only then can a table of its answers stand in for it. It is asked to find out, and afterwards its
variables are put back as they were, so that the asking leaves no trace in the run.
"""

import copy
import io
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from types import CellType
from typing import Any

import cloudpickle
import numpy as np

from mcrl.core.arrays import Array, Ints
from mcrl.core.generators import Generators
from mcrl.core.references import ATOMS, namespace, references, slots
from mcrl.policies.rules import FunctionRule, Rule

_REPEATED_STATES = 2000
_REPEATED_CALLS = 4000
_REPEAT_SECONDS = 0.25
_LARGEST_ARRAY = 1 << 24  # in bytes; a larger one is taken for fixed data
_ABSENT = object()


class Unsteady(Exception):
    """No table can stand in for the function. The message completes "The policy …"."""

    def __init__(self, reason: str, *, varies_at: int | None = None) -> None:
        super().__init__(reason)
        self.varies_at = varies_at  # a state that was given two answers


DRAWS, REMEMBERS = "draws its own random numbers", "keeps something between calls"
LOOKS_AROUND = "reads the environment, and not only the observation"


def function_rule(function: Callable[[Any], Any], reset: Any = None) -> FunctionRule:
    """`reset` is the user's word on what to call before each episode: a function, or False."""
    if reset is not None:
        return FunctionRule(function, reset or None, declares_memory=bool(reset))
    if callable(own := getattr(function, "reset", None)):
        return FunctionRule(function, own, declares_memory=True)
    owner: Any = getattr(function, "__self__", None)
    if _has_reset(owner) and _is_as_if_reset(owner):
        return FunctionRule(function, owner.reset)
    return FunctionRule(function, reset_is_settled=False)


def resettable_objects(rule: Rule) -> list[Any]:
    """Objects that the function calls, whose `reset` may be meant for the start of an episode."""
    if not isinstance(rule, FunctionRule) or rule.reset_is_settled:
        return []
    return list(filter(_has_reset, references({"": rule.function}, _is_no_env).objects.values()))


def steady_answers(
    rule: Rule, ask: Callable[[Ints], Array], count: int, move_on: Callable[[], None] | None = None
) -> Array:
    """The answers for all `count` states, once they are shown to depend on nothing else.

    Args:
        ask: Gives the answers for some of the states, in that order.
        move_on: Plays the environment a little further, in case the function looks at it.

    Raises:
        Unsteady
    """
    generators, order = Generators(), np.random.default_rng(0)
    some = order.permutation(count)[:_REPEATED_STATES]

    def first_to_vary(states: Ints) -> int | None:
        differs = (ask(states) != answers[states]).reshape(len(states), -1).any(axis=1)
        return int(states[differs][0]) if differs.any() else None

    with generators.seeded(0, {"": rule.code}):
        before = Snapshot(rule.code)
        if before.holds_iterator or getattr(rule, "declares_memory", False):
            raise Unsteady(REMEMBERS)
        answers = ask(np.arange(count))
        settled = Snapshot(rule.code)  # by now any cache is full
        varies_at, changed = None, False
        deadline = time.monotonic() + _REPEAT_SECONDS
        # Stopping on several states shows a variable that holds the latest one.
        for states in [some[:1], some[-1:], *[some] * (_REPEATED_CALLS // len(some))]:
            varies_at = first_to_vary(order.permutation(states))
            changed = changed or settled.has_changed()
            if varies_at is not None or (states is some and time.monotonic() > deadline):
                break
        draws = bool(generators.drawn_from())
        if draws or changed or varies_at is not None:
            before.restore()
            raise Unsteady(DRAWS if draws else REMEMBERS, varies_at=varies_at)
        for _ in range(8 if move_on is not None and before.holds_env else 0):
            move_on()  # type: ignore[misc]
            if first_to_vary(some[:100]) is not None:
                raise Unsteady(LOOKS_AROUND)
    return answers


class Snapshot:
    """The variables within reach of some code, as they are now. An environment's are left out."""

    def __init__(self, code: Any) -> None:
        self.holds_env = False

        def follow(value: Any) -> bool:
            self.holds_env |= not _is_no_env(value)
            return _is_no_env(value)

        found = references({"": code}, follow)
        values = list(found.objects.values())
        # Where an iterator has got to can be neither seen nor put back.
        self.holds_iterator = any(
            hasattr(type(value), "__next__") and not issubclass(type(value), io.IOBase)
            for value in values
        )
        held = ((value, _content(value)) for value in values)
        self._contents = [(value, content) for value, content in held if content is not None]
        self._variables = [
            (owner, name, namespace(owner).get(name, _ABSENT))
            for owner, name in found.variables.values()
        ]

    def has_changed(self) -> bool:
        return bool(self._changed_variables() or self._changed_contents())

    def restore(self) -> None:
        for owner, name, value in self._changed_variables():
            if isinstance(owner, type):
                setattr(owner, name, value)
            elif value is _ABSENT:
                del namespace(owner)[name]
            else:
                namespace(owner)[name] = value
        for value, content in self._changed_contents():
            _put_back(value, content)

    def _changed_variables(self) -> list[tuple[Any, str, Any]]:
        return [
            (owner, name, value)
            for owner, name, value in self._variables
            if not _same(namespace(owner).get(name, _ABSENT), value)
        ]

    def _changed_contents(self) -> list[tuple[Any, Any]]:
        return [each for each in self._contents if not _same_content(_content(each[0]), each[1])]


def _content(value: Any) -> Any:
    """A shallow copy of what a container holds, or None for what is no container."""
    kind = type(value)
    if issubclass(kind, dict):
        return [*dict.keys(value), *dict.values(value)]
    if issubclass(kind, list | deque | bytearray):
        return list(value)
    if issubclass(kind, set):
        return set(value)
    if issubclass(kind, np.ndarray):
        return value.copy() if value.flags.writeable and value.nbytes <= _LARGEST_ARRAY else None
    if kind is CellType:
        with suppress(ValueError):
            return [value.cell_contents]
    held = slots(value)
    return [*held, *held.values()] or None


def _put_back(value: Any, content: Any) -> None:
    if isinstance(value, np.ndarray):
        value[...] = content
    elif isinstance(value, CellType):
        (value.cell_contents,) = content
    elif isinstance(value, list | deque | bytearray | set):
        value.clear()
        value.update(content) if isinstance(value, set) else value.extend(content)
    else:
        if isinstance(value, dict):
            value.clear()
        half = len(content) // 2
        for name, item in zip(content[:half], content[half:], strict=True):
            if isinstance(value, dict):
                value[name] = item
            else:
                object.__setattr__(value, name, item)


def _same_content(now: Any, before: Any) -> bool:
    if isinstance(before, np.ndarray):
        return now is not None and bool(now.tobytes() == before.tobytes())
    if isinstance(before, set) or now is None:
        return bool(now == before)
    return len(now) == len(before) and all(map(_same, now, before))


def _same(one: Any, other: Any) -> bool:
    return one is other or (
        type(one) is type(other) and issubclass(type(one), ATOMS) and bool(one == other)
    )


def _is_no_env(value: Any) -> bool:
    gymnasium = sys.modules.get("gymnasium")
    return gymnasium is None or not issubclass(type(value), gymnasium.Env)


def _has_reset(value: Any) -> bool:
    kind = type(value)
    is_ours = kind.__module__.startswith("mcrl.")
    return _is_no_env(value) and callable(getattr(kind, "reset", None)) and not is_ours


def _is_as_if_reset(owner: Any) -> bool:
    """Whether its `reset` would change nothing now. Some forget all that was learned."""
    try:
        with Generators().seeded(0):
            twin = copy.deepcopy(owner)
            before = cloudpickle.dumps(twin)
            twin.reset()
            return bool(cloudpickle.dumps(twin) == before)
    except Exception:
        return False
