"""Whether a policy that is a function answers from the observation alone.

Only then can a table of its answers stand in for it. It is asked to find out, and afterwards its
variables are put back as they were, so that the asking leaves no trace in the run.
"""

import io
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from operator import is_
from types import CellType
from typing import Any

import numpy as np

from mcrl.core.arrays import Array, Ints
from mcrl.core.generators import Generators
from mcrl.core.references import ATOMS, namespace, references, slots
from mcrl.policies.resets import is_env
from mcrl.policies.rules import Rule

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


def steady_answers(rule: Rule, ask: Callable[[Ints], Array], count: int) -> Array:
    """The answers for all `count` states, once they are shown to depend on nothing else.

    Args:
        ask: Gives the answers for some of the states, in that order.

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
        if before.holds_iterator or rule.reset is not None:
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
    return answers


class Snapshot:
    """The variables within reach of some code, as they are now. An environment's are left out."""

    def __init__(self, code: Any) -> None:
        found = references({"": code}, lambda value: not is_env(value))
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
    if _is_tensor(value):
        is_small = value.nbytes <= _LARGEST_ARRAY and not value.requires_grad
        return value.clone() if is_small else None
    if kind is CellType:
        with suppress(ValueError):
            return [value.cell_contents]
    held = slots(value)
    return [*held, *held.values()] or None


def _put_back(value: Any, content: Any) -> None:
    if isinstance(value, np.ndarray) or _is_tensor(value):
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
    if _is_tensor(before):
        return now is not None and bool(now.equal(before) or before.isnan().any())
    if isinstance(before, set) or now is None:
        return bool(now == before)
    return len(now) == len(before) and (all(map(is_, now, before)) or all(map(_same, now, before)))


def _same(one: Any, other: Any) -> bool:
    return one is other or (
        type(one) is type(other) and issubclass(type(one), ATOMS) and bool(one == other)
    )


def _is_tensor(value: Any) -> bool:
    return issubclass(type(value), getattr(sys.modules.get("torch"), "Tensor", ()))
