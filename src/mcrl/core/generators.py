"""The random generators that users' code draws from, seeded while it runs and then put back.

Those are the global ones of Python, NumPy, Numba and PyTorch, any that the code holds itself, and
the entropy from which NumPy makes a generator that is given no seed.
"""

import random
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba import _helperlib
from numpy.random import bit_generator

from mcrl.core.references import ATOMS, module_of, references
from mcrl.core.seeds import derive

_PCG_INCREMENT = np.random.PCG64(0).state["state"]["inc"]
_entropy = random.Random()
_thread = threading.local()
_turn = threading.RLock()  # at the global generators, which all threads share


class _Generator(NamedTuple):
    state: Callable[[], Any]
    restore: Callable[[Any], Any]
    seed: Callable[[int], Any]


@dataclass
class Turns:
    """Whether some code must take turns with other threads, as it must if it draws from the global
    generators. That is assumed until a trial has shown otherwise."""

    needed: bool = True
    on_trial: bool = False
    drew_from_globals: bool = False

    @contextmanager
    def trial(self) -> Iterator[None]:
        self.on_trial = True
        yield
        self.on_trial, self.needed = False, self.drew_from_globals


class Generators:
    """Those of one piece of code. They are looked for once, and again in each copy of it."""

    def __init__(self, turns: Turns | None = None) -> None:
        self._turns = turns or Turns()
        self._own: dict[str, _Generator] | None = None
        self._all: dict[str, _Generator] = {}
        self._seed = 0
        self._in_use: list[str] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Generators, (self._turns,)

    @contextmanager
    def seeded(self, seed: int, code: Mapping[str, Any] | None = None) -> Iterator[None]:
        if self._own is None:
            self._own = _own_generators(code or {})
        own = [(generator, generator.state()) for generator in self._own.values()]
        with _using_globals(self._turns.needed), borrowed_globals:
            self._all, self._seed, self._in_use = _global_generators() | self._own, seed, None
            for name, generator in self._all.items():
                generator.seed(derive(seed, name))
            try:
                yield
                if self._turns.on_trial and set(self.drawn_from()) - self._own.keys():
                    self._turns.drew_from_globals = True
            finally:
                for generator, state in own:
                    generator.restore(state)

    def drawn_from(self) -> list[str]:
        """The generators that have moved since they were seeded."""
        moved = []
        for name, generator in self._all.items():
            now = generator.state()
            generator.seed(derive(self._seed, name))
            if not _same(generator.state(), now):
                generator.restore(now)
                moved.append(name)
        return moved

    def states(self) -> dict[str, Any]:
        return {name: generator.state() for name, generator in self._all.items()}

    def restore(self, states: dict[str, Any]) -> None:
        for name, generator in self._all.items():
            generator.restore(states[name])

    def have_moved_from(self, states: dict[str, Any]) -> bool:
        return not _same(self.states(), states)

    def reseed_globals(self, seed: int) -> None:
        for name in self._all.keys() - (self._own or {}).keys():
            self._all[name].seed(derive(seed, name))

    def reseed(self, seed: int) -> None:
        """Only those found in use at the first call, since this is done for every episode."""
        if self._in_use is None:
            self._in_use = self.drawn_from()
        for name in self._in_use:
            self._all[name].seed(derive(seed, name))


def seeder_of(code: Mapping[str, Any]) -> Callable[[int], None]:
    """Seeds just the generators that this code holds, as `Generators` would."""
    own = _own_generators(code)

    def seed(number: int) -> None:
        for name, generator in own.items():
            generator.seed(derive(number, name))

    return seed


def global_states(seed: int, *, as_they_stand: bool = False) -> dict[str, Any]:
    """States for the global generators. The entropy is the seed's in either case."""
    shared = _global_generators() if as_they_stand else {}
    standing = {name: each.state() for name, each in shared.items() if name != "entropy"}
    generators = Generators()
    with generators.seeded(seed):
        return generators.states() | standing


@contextmanager
def starting_from(states: Mapping[str, Any], code: Any) -> Iterator[dict[str, Any]]:
    """Run code with the globals in these states and its own generators as they are, and put all
    back. What it yields then holds the new states of the globals that it has moved."""
    moved: dict[str, Any] = {}
    with _using_globals(True), borrowed_globals:
        shared = _global_generators()
        kept = [
            (each, each.state())
            for each in (*shared.values(), *_own_generators({"": code}).values())
        ]
        for name in shared.keys() & states.keys():
            shared[name].restore(states[name])
        try:
            yield moved
            now = {name: each.state() for name, each in _global_generators().items()}
            moved |= {
                n: state for n, state in now.items() if n in states and not _same(state, states[n])
            }
        finally:
            for generator, state in kept:
                generator.restore(state)


@contextmanager
def _using_globals(in_turn: bool) -> Iterator[None]:
    with _turn if in_turn else nullcontext():
        _thread.__dict__.setdefault("uses", []).append(in_turn)
        try:
            yield
        finally:
            _thread.uses.pop()


@contextmanager
def outer_run_set_aside() -> Iterator[None]:
    """The user's code may start a run of its own, as a policy does that looks ahead. That must
    neither move the outer run's generators nor wait for its turn to end."""
    if not (uses := getattr(_thread, "uses", [])):
        yield
        return
    states, _thread.uses = [(each, each.state()) for each in _global_generators().values()], []
    for _ in range(sum(uses)):
        _turn.release()
    try:
        yield
    finally:
        for _ in range(sum(uses)):
            _turn.acquire()
        _thread.uses = uses
        for generator, state in states:
            generator.restore(state)


class _Borrowed:
    """Keeps the global generators' states, from the first thread in to the last one out.

    That takes longer than a few short episodes, so a run holds it from one chunk to the next.
    """

    def __init__(self) -> None:
        self._lock, self._threads = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            self._threads += 1
            if self._threads == 1:
                self._states = [(each, each.state()) for each in _global_generators().values()]
                self._randbits = vars(bit_generator)["randbits"]
                vars(bit_generator)["randbits"] = _entropy.getrandbits

    def __exit__(self, *exception: Any) -> None:
        with self._lock:
            self._threads -= 1
            if not self._threads:
                vars(bit_generator)["randbits"] = self._randbits
                for generator, state in self._states:
                    generator.restore(state)


borrowed_globals = _Borrowed()


def _global_generators() -> dict[str, _Generator]:
    return {name: each for name, value in _globals().items() if (each := _generator(value))}


def _globals() -> dict[str, Any]:
    found = {"random": random.seed.__self__, "numpy": np.random.rand.__self__, "entropy": _entropy}  # type: ignore[attr-defined]
    if (torch := sys.modules.get("torch")) and hasattr(torch, "default_generator"):
        on_devices = getattr(getattr(torch, "cuda", None), "default_generators", ())
        for number, generator in enumerate([torch.default_generator, *on_devices]):
            found[f"torch {number}"] = generator
    return found


def _own_generators(code: Mapping[str, Any]) -> dict[str, _Generator]:
    def wake(value: Any) -> bool:
        if isinstance(getattr(type(value), "np_random", None), property):
            value.np_random  # noqa: B018 (Gymnasium makes a generator only when first asked for it)
        return not _is_table(value)

    shared = set(map(id, _globals().values()))
    found = references(code, wake).objects.items()
    return {
        "numba" if hasattr(value, "py_func") else f".{path}": generator
        for path, value in found
        if id(value) not in shared and (generator := _generator(value))
    }


def _is_table(value: Any, depth: int = 4) -> bool:
    """Whether a container holds plain numbers, to judge by its ends, as an environment's P does."""
    if type(value) is dict and type(next(iter(value), None)) is int:
        ends = next(iter(value.values())), next(reversed(value.values()))
    elif type(value) is list and value:
        ends = value[0], value[-1]
    elif type(value) is tuple:
        ends = value
    else:
        return False
    return all(
        issubclass(type(end), ATOMS) or (depth and _is_table(end, depth - 1)) for end in ends
    )


def _generator(value: Any) -> _Generator | None:
    kind = type(value)
    if issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
        return _Generator(value.getstate, value.setstate, value.seed)
    if issubclass(kind, np.random.RandomState):
        return _Generator(
            lambda: value.get_state(legacy=False), value.set_state, lambda n: value.seed(n >> 32)
        )
    if issubclass(kind, np.random.Generator):
        bits = value.bit_generator

        def restore(state: Any) -> None:
            bits.state = state

        def seed(number: int) -> None:
            if type(bits) is not np.random.PCG64:
                return restore(type(bits)(number).state)
            # The usual kind takes any number as its state, which is ten times as quick.
            state = {"state": number << 64 | derive(number), "inc": _PCG_INCREMENT}
            return restore(
                {"bit_generator": "PCG64", "state": state, "has_uint32": 0, "uinteger": 0}
            )

        return _Generator(lambda: bits.state, restore, seed)
    if kind.__name__ == "Generator" and module_of(kind).startswith("torch"):
        return _Generator(value.get_state, value.set_state, value.manual_seed)
    if module_of(kind).startswith("numba") and hasattr(value, "py_func"):
        return _numbas_generators()
    return None


def _numbas_generators() -> _Generator:
    """Compiled code has a `random` and an `np.random` of its own, in each thread."""
    places = _helperlib.rnd_get_py_state_ptr, _helperlib.rnd_get_np_state_ptr

    def restore(states: Any) -> None:
        for place, state in zip(places, states, strict=True):
            _helperlib.rnd_set_state(place(), state)

    def seed(number: int) -> None:
        for place, half in zip(places, divmod(number, 2**32), strict=True):
            _helperlib.rnd_seed(place(), half)

    return _Generator(lambda: [_helperlib.rnd_get_state(at()) for at in places], restore, seed)


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, dict):
        return all(_same(one[key], other[key]) for key in one)
    return bool((one == other).all() if hasattr(one, "shape") else one == other)
