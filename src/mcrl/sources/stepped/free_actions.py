"""Actions that are continuous, or too many to list: checking them, and drawing them uniformly.

Under a mask, the legal actions of such a space are given as the positions of the flags that are
set, where each value of each part has one.
"""

import copy
import math
from collections.abc import Mapping
from functools import cached_property
from operator import le
from typing import Any

import numpy as np
from gymnasium import spaces

from mcrl.core.arrays import Array, Flags, Ints
from mcrl.core.errors import BadAction, IllegalAction, McrlError
from mcrl.core.labels import show, to_label
from mcrl.core.stacks import without_tensor

Positions = tuple[int, ...] | None
_ROUNDING = 1e-6  # of a range: by so much, scaling an action to its bounds may pass them


class FreeActions:
    """Of any space. `free_actions` picks the subclass that knows it best."""

    density: float | None = None  # of the uniform policy

    def __init__(self, space: Any) -> None:
        self.space = space

    def checked(self, answer: Any, title: str, legal: Positions = None) -> Any:
        """A fresh action, in the form that `step` takes."""
        try:
            return self._read(answer, legal)
        except (TypeError, ValueError, OverflowError) as error:
            fault = error.args[0] if isinstance(error, _Outside) else "is no action of"
            shown = show(
                answer if isinstance(answer, Mapping) else to_label(without_tensor(answer))
            )
            kind = IllegalAction if fault is _MASKED else BadAction
            mend = " Clip it to the bounds." if fault is _BEYOND else ""
            raise kind(f"{title} gives {shown}, which {fault} {self.space}.{mend}") from None

    def all_sound(self, answers: Any, count: int) -> Array | None:
        """A fresh stack of these actions, if one look shows that all are in the space."""
        return None

    def draw(self, rng: np.random.Generator, legal: Positions = None) -> Any:
        self._own_space._np_random = rng
        return self._own_space.sample()

    def check_can_draw(self) -> None:
        pass

    def flags(self, legal: tuple[int, ...]) -> Flags:
        raise NotImplementedError

    @cached_property
    def _own_space(self) -> Any:
        return copy.deepcopy(self.space)

    def _read(self, answer: Any, legal: Positions) -> Any:
        if answer not in self.space:
            raise ValueError
        return copy.deepcopy(answer)


class _Outside(ValueError):
    """Its message stands between the action and the space."""


_BEYOND, _MASKED = "is outside", "is ruled out by the mask of"


class _Arrays(FreeActions):
    """Numbers between bounds, in an array or alone."""

    def __init__(self, space: Any, low: Any, high: Any) -> None:
        self.space, self._is_whole = space, np.dtype(space.dtype).kind != "f"
        self._bounds = [np.broadcast_to(np.array(end, float), space.shape) for end in (low, high)]
        self._is_bounded = bool(np.isfinite(self._bounds).all())
        largest = float(np.finfo(float if self._is_whole else space.dtype).max)
        self._low, self._high = (np.clip(end, -largest, largest) for end in self._bounds)
        self._lows, self._highs = self._low.ravel().tolist(), self._high.ravel().tolist()
        self._sizes = (self._bounds[1] - self._bounds[0]).ravel() + self._is_whole
        if self._is_bounded and 1e-100 < (volume := math.prod(self._sizes.tolist())) < 1e100:
            self.density = 1 / volume

    def all_sound(self, answers: Any, count: int) -> Array | None:
        if type(answers) is not np.ndarray or answers.shape != (count, *self.space.shape):
            return None
        is_sound = answers.dtype.kind in ("iub" if self._is_whole else "iuf")
        is_sound = is_sound and bool(((answers >= self._low) & (answers <= self._high)).all())
        return answers.astype(self.space.dtype) if is_sound else None

    def draw(self, rng: np.random.Generator, legal: Positions = None) -> Any:
        if legal is not None:
            parts = np.split(self.flags(legal), self._firsts[1:])
            drawn = np.reshape([rng.choice(np.flatnonzero(p)) for p in parts], self.space.shape)
        elif not self._is_bounded:
            return super().draw(rng)
        else:
            drawn = (rng.random(len(self._sizes)) * self._sizes).reshape(self.space.shape)
            drawn = np.floor(drawn) if self._is_whole else drawn
        return np.array(self._low + drawn, self.space.dtype)[()]

    def check_can_draw(self) -> None:
        if not self._is_bounded:
            raise McrlError(f"No policy is uniform on {self.space}, as it has no bounds.")

    def flags(self, legal: tuple[int, ...]) -> Flags:
        return np.isin(np.arange(int(self._sizes.sum())), legal)

    @cached_property
    def _firsts(self) -> Ints:
        """The position of each part's first flag."""
        firsts: Ints = (self._sizes.cumsum() - self._sizes).astype(np.int64)
        return firsts

    def _read(self, answer: Any, legal: Positions) -> Any:
        array, shape = np.asarray(without_tensor(answer)), self.space.shape
        if array.dtype.kind not in "biuf":
            raise ValueError
        if array.shape != shape and not (array.shape == () and shape == (1,)):
            raise _Outside(f"has the shape {array.shape}, and not the {shape} of")
        cells = array.ravel().tolist()
        if not (all(map(le, self._lows, cells)) and all(map(le, cells, self._highs))):
            array = self._clipped(array)
        action = array.astype(self.space.dtype).reshape(shape)
        if self._is_whole and (action != array).any():
            raise _Outside("is not whole, as it must be in")
        if legal is not None:
            positions = self._firsts + (action - self._low).ravel().astype(np.int64)
            if not self.flags(legal)[positions].all():
                raise _Outside(_MASKED)
        return action[()]

    def _clipped(self, array: Array) -> Array:
        if not np.isfinite(array).all():
            raise _Outside("is NaN or infinite, and so not in")
        clipped: Array = np.clip(array, self._low, self._high)
        room = (
            _ROUNDING * np.where(np.isfinite(self._sizes), self._sizes, 1.0) * (not self._is_whole)
        )
        if (np.abs(array - clipped).ravel() > room).any():
            raise _Outside(_BEYOND)
        return clipped


class _Parts(FreeActions):
    """A Tuple or a Dict."""

    def __init__(self, space: Any) -> None:
        self.space, self._is_dict = space, isinstance(space, spaces.Dict)
        members = space.spaces.items() if self._is_dict else enumerate(space.spaces)
        self._parts = {key: free_actions(member) for key, member in members}
        if None not in (densities := [part.density for part in self._parts.values()]):
            self.density = math.prod(filter(None, densities))

    def draw(self, rng: np.random.Generator, legal: Positions = None) -> Any:
        return self._joined([part.draw(rng) for part in self._parts.values()])

    def check_can_draw(self) -> None:
        for part in self._parts.values():
            part.check_can_draw()

    def _read(self, answer: Any, legal: Positions) -> Any:
        keys = answer.keys() if isinstance(answer, Mapping) else range(len(answer))
        if set(keys) != self._parts.keys():
            raise ValueError
        return self._joined([part._read(answer[key], None) for key, part in self._parts.items()])

    def _joined(self, values: list[Any]) -> Any:
        return dict(zip(self._parts, values, strict=True)) if self._is_dict else tuple(values)


def free_actions(space: Any) -> FreeActions:
    match space:
        case spaces.Box():
            return _Arrays(space, space.low, space.high)
        case spaces.Discrete():
            return _Arrays(space, space.start, space.start + space.n - 1)
        case spaces.MultiDiscrete():
            return _Arrays(space, space.start, space.start + space.nvec - 1)
        case spaces.MultiBinary():
            return _Arrays(space, 0, 1)
        case spaces.Tuple() | spaces.Dict():
            return _Parts(space)
    return FreeActions(space)
