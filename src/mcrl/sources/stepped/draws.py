"""Watching what a simulator draws from its generator, without changing any of it."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import bdtr, pdtr

from mcrl.core.arrays import Floats

Stretch = tuple[float, float]  # the chance of a lower result, and of one that is no higher
_NONE: Stretch = (math.nan, math.nan)


def _uniform(x: float, low: Any = 0.0, high: Any = 1.0, *_: Any, **__: Any) -> Stretch:
    return ((x - float(low)) / float(high - low),) * 2


def _integers(
    k: int, low: Any, high: Any = None, size: Any = None, dtype: Any = None, endpoint: bool = False
) -> Stretch:
    low, high = (0, int(low)) if high is None else (int(low), int(high))
    return (k - low) / (high + endpoint - low), (k + 1 - low) / (high + endpoint - low)


def _normal(x: float, loc: Any = 0.0, scale: Any = 1.0, *_: Any, **__: Any) -> Stretch:
    return (math.erfc(float(loc - x) / float(scale) / math.sqrt(2)) / 2,) * 2


@lru_cache(maxsize=4096)
def _poisson(k: int, lam: Any = 1.0, size: Any = None) -> Stretch:
    return pdtr(k - 1, lam) if k else 0.0, pdtr(k, lam)


@lru_cache(maxsize=4096)
def _binomial(k: int, n: Any, p: Any, size: Any = None) -> Stretch:
    return bdtr(k - 1, n, p) if k else 0.0, bdtr(k, n, p)


# From a result, and the method's arguments. NumPy's `choice` draws by `integers` or `random`.
_STRETCHES: dict[str, Callable[..., Stretch]] = {
    "random": lambda x, *_, **__: (x, x),
    "uniform": _uniform,
    "integers": _integers,
    "normal": _normal,
    "standard_normal": lambda x, *_, **__: _normal(x),
    "exponential": lambda x, scale=1.0, size=None: (-math.expm1(-x / float(scale)),) * 2,
    "geometric": lambda k, p, size=None: (1 - (1 - p) ** (k - 1), 1 - (1 - p) ** k),
    "poisson": _poisson,
    "binomial": _binomial,
}


class Watcher:
    """Notes the first single number that is drawn in each reset and in each step."""

    def __init__(self, seed: int) -> None:
        self.first: Stretch | None = _NONE  # None while one is awaited
        self._resets, self._steps = list[Stretch](), list[Stretch]()
        self._rng = np.random.default_rng(seed)
        self._is_sound, self._expected = True, list[tuple[Any, int]]()

    def adopt(self, generator: Any, seed: int | None = None) -> Any:
        """With Gymnasium's `seed`, each reset must leave it on that seed's stream. The draws from a
        few seeds of the environment's own, such as one for each level, are not uniform."""
        if type(generator) is not np.random.Generator:
            return generator
        bits = generator.bit_generator
        self._expected = [] if seed is None else [(bits, _stream(np.random.PCG64(seed)))]
        watched = _Watched(bits)
        watched.watcher = self
        return watched

    def around(self, reset: Any, step: Any) -> tuple[Any, Any]:
        def noting(function: Any, note: Callable[[Stretch], None]) -> Any:
            def call(argument: Any) -> Any:
                self.first = None
                outcome = function(argument)
                note(self.first or _NONE)
                self.first = _NONE
                return outcome

            return call

        def note_reset(stretch: Stretch) -> None:
            self._resets.append(stretch)
            self._is_sound &= all(_stream(bits) == stream for bits, stream in self._expected)

        return noting(reset, note_reset), noting(step, self._steps.append)

    def take(self) -> tuple[Floats, Floats]:
        """The draws of the resets and of the steps since it was last asked. A whole number is
        placed at random within its stretch, which makes every draw uniform."""
        draws = []
        for stretches in (self._resets, self._steps):
            low, high = np.array(stretches, float).T * (1 if self._is_sound else math.nan)
            draws.append(low + self._rng.random(len(low)) * (high - low))
            stretches.clear()
        return draws[0], draws[1]


def _stream(bits: Any) -> Any:
    """PCG64's increment, which its seed sets and no draw changes."""
    return bits.state["state"].get("inc")


class _Watched(np.random.Generator):
    watcher = Watcher(0)  # which awaits nothing, for the children that `spawn` makes


def _watching(name: str) -> Any:
    draw, stretch_of = getattr(np.random.Generator, name), _STRETCHES[name]

    def method(self: _Watched, *arguments: Any, **keywords: Any) -> Any:
        result = draw(self, *arguments, **keywords)
        if self.watcher.first is None and not getattr(result, "ndim", 0):
            try:
                number = result if type(result) in (int, float) else result.item()
                self.watcher.first = stretch_of(number, *arguments, **keywords)
            except (ZeroDivisionError, TypeError):  # its arguments leave no choice, or are arrays
                pass
        return result

    return method


for _name in _STRETCHES:
    setattr(_Watched, _name, _watching(_name))
