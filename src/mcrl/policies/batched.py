"""Policies that answer for a stack of observations at once: functions, and trained models."""

import copy
import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from mcrl.core.arrays import Flags
from mcrl.core.errors import BadAction, McrlError
from mcrl.core.labels import Label
from mcrl.core.references import is_users
from mcrl.core.stacks import stack, unstack
from mcrl.policies.rules import FunctionRule

_MASKS = "action_masks"  # the parameter by which sb3-contrib passes them


class BatchRule(FunctionRule):
    """A function of a stack of observations. If it has memory, it keeps that for each row."""

    batched = True
    function: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], reset: Callable[[], Any] | None) -> None:
        self.function, self.reset = function, reset
        self.takes_masks = _MASKS in _parameters(function)

    @property
    def rows_begin_together(self) -> bool:
        """Whether it can be told only that every row begins an episode, and not which."""
        return self.reset is not None

    def ask(
        self, observations: Any, masks: Flags | None, begins: Flags, memory: Any
    ) -> tuple[Any, Any]:
        """The stack of answers, and the `memory` to hand it next time: None if it needs none.

        Args:
            begins: The rows that hold an episode's first observation.
        """
        if masks is None or not self.takes_masks:
            return self.function(observations), None
        return self.function(observations, action_masks=masks), None

    def answers(self, observations: Sequence[Any], masks: Flags | None = None) -> Sequence[Any]:
        """For observations that each begin an episode."""
        count = len(observations)
        given, _ = self.ask(stack(observations), masks, np.ones(count, np.bool_), None)
        return in_rows(given, count)

    def answer(self, state: Label, observation: Any, mask: Flags | None = None) -> Any:
        return self.answers([observation], None if mask is None else mask[None])[0]


class ModelRule(BatchRule):
    """An object whose `predict` is like that of a Stable-Baselines3 model."""

    def __init__(self, model: Any, deterministic: bool, reset: Callable[[], Any] | None) -> None:
        """`reset` is for a model that keeps its memory itself."""
        self.model, self.function, self.own_reset = model, model.predict, reset
        self._names = _parameters(model.predict)
        if "**" in self._names:
            self._names |= {"state", "episode_start", "deterministic", _MASKS}
        if not deterministic and "deterministic" not in self._names:
            raise McrlError(
                "The model's predict takes no `deterministic`, so it cannot be told to sample."
            )
        self.takes_masks, self.draws_actions = _MASKS in self._names, not deterministic
        self._memory: Any = None  # of the episode under way, where it is asked one step at a time
        self._is_recurrent = self._may_be_recurrent()
        self.reset = self._forget if self._is_recurrent or reset else None

    @property
    def rows_begin_together(self) -> bool:
        return bool(self.own_reset or (self._is_recurrent and "episode_start" not in self._names))

    @property
    def code(self) -> Any:
        return self.model

    @property
    def is_continuous(self) -> bool:  # type: ignore[override]
        return isinstance(getattr(self.model, "action_space", None), spaces.Box)

    def reads_environment(self) -> bool:
        """It may well hold the one that it was trained on."""
        return False

    def ask(
        self, observations: Any, masks: Flags | None, begins: Flags, memory: Any
    ) -> tuple[Any, Any]:
        offered = {
            "state": memory,
            "episode_start": begins,
            "deterministic": not self.draws_actions,
        }
        offered |= {} if masks is None else {_MASKS: masks}
        taken = {name: value for name, value in offered.items() if name in self._names}
        given = self.model.predict(observations, **taken)
        is_pair = isinstance(given, tuple) and len(given) == 2  # as an action of two parts is too
        return given if is_pair and (given[1] is None or "state" in taken) else (given, None)

    def answer(self, state: Label, observation: Any, mask: Flags | None = None) -> Any:
        masks, begins = None if mask is None else mask[None], np.array([self._memory is None])
        given, self._memory = self.ask(stack([observation]), masks, begins, self._memory)
        return in_rows(given, 1)[0]

    def _forget(self) -> None:
        self._memory = None
        if self.own_reset is not None:
            self.own_reset()

    def _may_be_recurrent(self) -> bool:
        """Only its answer shows that, and only one that knows its observations can be asked."""
        if "state" not in self._names:
            return False
        with suppress(Exception):
            example = stack([copy.deepcopy(self.model.observation_space).sample()])
            return self.model.predict(example, deterministic=True)[1] is not None
        return True


def model_in(form: Any) -> Any:
    """The object whose `predict` is the policy, if there is one."""
    if inspect.ismethod(form) and form.__name__ == "predict" and _is_like_sb3(form):
        return form.__self__
    predict = getattr(form, "predict", None)
    if not callable(predict) or isinstance(form, type):
        return None
    if not callable(form):
        return form
    # A network can be called too, but that does not give its actions. Users' own agents do.
    call = getattr(type(form).__call__, "__code__", None)
    return form if _is_like_sb3(predict) and not (call and is_users(call.co_filename)) else None


def in_rows(given: Any, count: int) -> Sequence[Any]:
    try:
        return unstack(given, count)
    except ValueError:
        shape = getattr(given, "shape", (len(given),) if isinstance(given, list | tuple) else None)
        what = f"one {type(given).__name__}" if shape is None else f"the shape {tuple(shape)}"
        raise BadAction(
            f"A batched policy must give one answer for each observation, but for a stack of "
            f"{count:,} it gave {what}."
        ) from None


def _is_like_sb3(predict: Any) -> bool:
    return {"deterministic", "state"} <= _parameters(predict)


def _parameters(function: Any) -> set[str]:
    with suppress(TypeError, ValueError):  # one that is written in C may not show them
        listed = inspect.signature(function).parameters.values()
        return {"**" if each.kind is each.VAR_KEYWORD else each.name for each in listed}
    return set()
