"""A value function that is linear in features of the observation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from mcrl.core.arrays import Floats
from mcrl.core.episodes import NO_FLOATS
from mcrl.core.errors import McrlError
from mcrl.core.labels import Label, Timed, parts, plain, show, to_label
from mcrl.core.stacks import without_tensor
from mcrl.core.stored import Tree, checked
from mcrl.core.user_code import blame
from mcrl.methods.bases import BASES, Fourier, Tiles

MOST_FEATURES = 4096
_MOST_NUMBERS = 50  # in an observation, for tiles and cosines


@dataclass(frozen=True, eq=False)
class Basis:
    """A state is first made a point: the function's own features, or else the numbers of the state,
    with its step under a horizon. A named basis scales those from `low` to `high`."""

    name: str
    function: Callable[[Any], Any] | None = None
    low: Floats = field(default_factory=NO_FLOATS.copy)
    high: Floats = field(default_factory=NO_FLOATS.copy)

    @property
    def is_named(self) -> bool:
        return self.name in BASES

    @cached_property
    def named(self) -> Fourier | Tiles:
        return BASES[self.name](len(self.low))

    @property
    def size(self) -> int:
        return len(self.named.one) if self.is_named else len(self.low)

    def points(self, states: Sequence[Label], observe: Callable[[Any], Sequence[Any]]) -> Floats:
        rows: list[Any] = list(map(parts, states))
        if not self.is_named:
            rows = list(map(self._call, observe(list(map(plain, states)))))
        elif any(isinstance(cell, str) for row in rows for cell in row):  # as a text file has them
            seen = zip(states, observe(list(map(plain, states))), strict=True)
            rows = [
                parts(Timed(s.step, to_label(o)) if isinstance(s, Timed) else to_label(o))
                for s, o in seen
            ]
        width = len(self.low) or np.size(rows[0])
        if not _are_sound(rows, width):
            state, row = next(
                x for x in zip(states, rows, strict=True) if not _are_sound(x[1:], width)
            )
            is_timed = self.is_named and isinstance(state, Timed)
            what = f"For state {show(state)} the basis gives {show(to_label(row))}"
            what = f"The state is {show(plain(state))}" if self.is_named else what
            raise McrlError(
                f"{what}, but --basis needs a flat list of finite numbers, as many for each state "
                f"({width - is_timed:,})."
            )
        if width > (most := _MOST_NUMBERS if self.is_named else MOST_FEATURES):
            raise McrlError(
                f"--basis {self.name} has {width:,} numbers, and the limit is {most:,}."
            )
        return np.array(rows, float).reshape(len(rows), width)

    def features(self, points: Floats) -> Any:
        """A matrix, which may be sparse."""
        if not self.is_named:
            return points
        span = np.where(self.high > self.low, self.high - self.low, 1.0)
        return self.named(((points - self.low) / span).clip(0, 1))

    def _call(self, observation: Any) -> Any:
        if self.function is None:
            raise McrlError(
                "The basis was a function, which a file cannot hold. Multiply what it gives by "
                "the result's `coefficients`."
            )
        try:
            return np.array(without_tensor(self.function(observation)))  # it may reuse its array
        except Exception as error:
            raise blame(error, f"The basis failed in state {show(observation)}.") from error


def _are_sound(rows: Sequence[Any], width: int) -> bool:
    try:
        numbers = np.array(rows)
    except ValueError:  # they differ in length
        return False
    is_flat = numbers.ndim <= 2 and numbers.size == len(rows) * width > 0
    return is_flat and numbers.dtype.kind in "biuf" and bool(np.isfinite(numbers).all())


@dataclass(frozen=True, eq=False)
class LinearValue:
    basis: Basis
    w: Floats
    is_timed: bool

    def __call__(self, observation: Any, step: int = 0) -> float:
        state = Timed(step, to_label(observation)) if self.is_timed else to_label(observation)
        return float(self.at(self.basis.points([state], lambda _: [observation]))[0])

    def at(self, points: Floats) -> Floats:
        values: Floats = self.basis.features(points) @ self.w
        return values

    def store(self) -> Tree:
        basis, own = self.basis, {"w": self.w, "is_timed": self.is_timed}
        return own | {"name": basis.name, "low": basis.low, "high": basis.high}

    @classmethod
    def restored(cls, tree: Tree, function: Callable[[Any], Any] | None = None) -> Self:
        low = checked(tree["low"], np.float64, None)
        if len(low) > (_MOST_NUMBERS if tree["name"] in BASES else MOST_FEATURES) or not len(low):
            raise ValueError("its basis has too many numbers, or none")
        basis = Basis(str(tree["name"]), function, low, checked(tree["high"], np.float64, len(low)))
        return cls(basis, checked(tree["w"], np.float64, basis.size), bool(tree["is_timed"]))
