"""A user's simulator, compiled with Numba into the loops that play episodes."""

import ctypes
import hashlib
import itertools
import math
import threading
from collections.abc import Callable
from functools import lru_cache
from types import CellType
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import literal_unroll

from mcrl.core.arrays import Array
from mcrl.core.chunks import stop_if_abandoned
from mcrl.core.errors import McrlError
from mcrl.core.jit import inline, kernel, uncached
from mcrl.core.labels import Label
from mcrl.core.limits import MAX_REWARD
from mcrl.core.references import ATOMS, namespace, references
from mcrl.core.seeds import Bits, draw, to_unit
from mcrl.core.user_code import blame, name_of
from mcrl.sources.faults import bad_reward
from mcrl.sources.simulator import Simulator
from mcrl.sources.stepped.simulator_world import SimulatorWorld
from mcrl.sources.task import Task

_TRAIL_STEPS = 1 << 14
# The trail: enough to replay a failed episode.
_EPISODE, _SEED, _ANYWHERE, _STEPS, _ACTIONS = range(5)
_names = itertools.count()
_worlds: dict[Any, Any] = {}  # kept for good, as Numba keeps their machine code
# Spelled out, or users' code would inherit the kernels' lean settings. With its bounds checked,
# a wrong index cannot give a wrong number.
_jit = numba.njit(boundscheck=True, error_model="python", _nrt=True)


class _World(NamedTuple):
    rng: np.random.Generator
    noise: Array  # the generator's state
    trail: Array
    horizon: int  # or 0


class SimulatorStage:
    def __init__(self, simulator: Simulator, task: Task) -> None:
        self.simulator, self.start, self.horizon = simulator, task.start, task.horizon or 0
        self._constants = constants_of(simulator)

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        stop_if_abandoned()
        kind = compile_world(self.simulator, self.start, self._constants)
        world = _world_of(kind, self.horizon, threading.get_ident())
        trail = world.trail
        try:
            return uncached(function)(world, *arguments)
        except numba.core.errors.NumbaError as error:
            raise McrlError(
                f"Numba cannot join up {self.simulator.name}: reset, step and start_anywhere must "
                f"all give states of one type.\n{_essence(error)}"
            ) from error
        except Exception as error:
            failure = error
        raise self._replay(trail) or blame(failure, _where(trail))

    def _replay(self, trail: Array) -> McrlError | None:
        """Compiled code leaves no traceback, so run the failed episode again in Python."""
        world = SimulatorWorld(self.simulator)
        _reseed(_state_of(world.rng), trail[_SEED])
        try:
            if trail[_ANYWHERE]:
                state = world.draw_start()
            else:
                state = world.reset(None)[0] if self.start is None else world.enter(self.start)
            for number in trail[_ACTIONS:][: trail[_STEPS]].tolist():
                before, action = state, world.actions[number]
                state, reward, *_ = world.stepper()(action)
                if not abs(reward) <= MAX_REWARD:
                    return bad_reward(reward, before, action)
        except McrlError as error:
            return error
        except Exception as error:
            return blame(error, _where(trail))
        return None


@lru_cache(maxsize=256)
def _world_of(kind: Any, horizon: int, thread: int) -> Any:
    """Each thread keeps its own, as making one and finding its type take 10,000 steps' time."""
    rng, trail = _generator(), np.zeros(_ACTIONS + _TRAIL_STEPS, np.uint64)
    world = kind(rng, _state_of(rng), trail, horizon)
    world._numba_type_ = numba.typeof(world)
    return world


def constants_of(simulator: Simulator) -> str:
    """A digest of the numbers outside its functions, which Numba builds into the machine code."""
    found, digest = references({"": simulator}), hashlib.sha256()
    values = [namespace(owner).get(name) for owner, name in found.variables.values()]
    for value in found.objects.values():
        values += [value.cell_contents] if isinstance(value, CellType) else []
    while values:
        if isinstance(value := values.pop(), tuple):
            values += value
        elif isinstance(value, np.ndarray):
            digest.update(value.tobytes())
        elif isinstance(value, ATOMS) and value is not None:
            digest.update(repr(value).encode())
    return digest.hexdigest()


def compile_world(simulator: Simulator, start: Label | None, constants: str) -> Any:
    """A named tuple's class whose methods `begin` and `advance` call the compiled functions."""
    key = simulator._token, start, constants
    if key not in _worlds:
        _worlds[key] = _world_class(simulator, start)
    return _worlds[key]


def _world_class(simulator: Simulator, start: Label | None) -> Any:
    shape, actions = simulator.shape or (), np.array(simulator.action_labels, np.int64)
    rng = numba.typeof(_generator())
    reset = _compile(simulator.reset if start is None else lambda rng: start, rng)
    state_type = numba.types.unliteral(reset.nopython_signatures[0].return_type)
    step, size = _compile(simulator.step, state_type, numba.int64, rng), math.prod(shape)
    is_tuple, anywhere = isinstance(simulator.states, tuple), reset
    if callable(simulator.start_anywhere):
        anywhere = _compile(simulator.start_anywhere, rng)
    elif simulator.start_anywhere:
        anywhere = _any_tuple(shape) if is_tuple else _jit(lambda rng: rng.integers(0, shape[0]))
    as_tuple = inline((lambda state: state) if is_tuple else (lambda state: (state,)))

    @inline
    def number(state: Any) -> int:
        position = axis = 0
        cells = as_tuple(state)
        for cell in literal_unroll(cells):
            if not 0 <= cell < shape[axis] or cell != int(cell):
                raise ValueError("a state is out of range")
            position = position * shape[axis] + int(cell)
            axis += 1  # noqa: SIM113 (literal_unroll cannot be enumerated)
        return position

    def begin(world: Any, episode: int, explore: bool, bits: Bits) -> Any:
        _reseed(world.noise, bits)
        world.trail[_SEED], world.trail[_ANYWHERE], world.trail[_STEPS] = bits, explore, 0
        world.trail[_EPISODE] = episode
        state = anywhere(world.rng) if explore else reset(world.rng)
        # Under a horizon the step is part of the state, so an exploring start draws it too.
        elapsed = int(to_unit(bits) * world.horizon) if explore else 0
        return (0, elapsed, state), elapsed * size + number(state)

    def advance(world: Any, inner: Any, action: int, bits: Bits) -> Any:
        t, elapsed, state = inner
        if t < _TRAIL_STEPS:
            world.trail[_ACTIONS + t], world.trail[_STEPS] = action, t + 1
        state, reward, ended = step(state, actions[action], world.rng)
        if not abs(reward) <= MAX_REWARD:
            raise ValueError("a reward is not a finite number")
        clock = elapsed + t + 1 if world.horizon else 0
        seen = 0 if ended else clock * size + number(state)
        is_over = bool(ended) or (elapsed > 0 and clock == world.horizon)
        return (t + 1, elapsed, state), seen, float(reward), is_over

    # Numba tells named tuples apart by their class's name.
    return type(f"World{next(_names)}", (_World,), {"begin": begin, "advance": advance})


def _compile(function: Any, *types: Any) -> Any:
    try:
        compiled = _jit(getattr(function, "py_func", function))
        compiled.compile(types)
    except Exception as error:
        raise McrlError(
            f"Numba cannot compile {name_of(function)}. Use only numbers, tuples, NumPy and rng in "
            "it, mark the functions that it calls with @numba.njit, or drop compile=True.\n"
            + _essence(error)
        ) from error
    return compiled


def _where(trail: Array) -> str:
    return f"The simulator failed in episode {int(trail[_EPISODE]) + 1:,}."


def _essence(error: Exception) -> str:
    lines = [line for line in str(error).splitlines() if line.strip()]
    return "\n".join([line for line in lines if not line.startswith(("Failed in", "During"))][:14])


def _any_tuple(shape: tuple[int, ...]) -> Any:
    if not shape:
        return _jit(lambda rng: ())
    count, rest = shape[0], _any_tuple(shape[1:])
    return _jit(lambda rng: (rng.integers(0, count),) + rest(rng))  # noqa: RUF005


def _generator() -> np.random.Generator:
    return np.random.Generator(np.random.SFC64(0))


def _state_of(rng: np.random.Generator) -> Array:
    """SFC64's state in place: three words, a counter, and a spare half-word with its flag.

    Numba cannot seed a Generator, and every episode needs a seed of its own.
    """
    address: Any = rng.bit_generator.ctypes.state_address
    return np.ctypeslib.as_array((ctypes.c_uint64 * 5).from_address(address))


@kernel
def _reseed(state: Array, bits: Bits) -> None:
    for word in range(3):
        bits, state[word] = draw(bits)
    state[3], state[4] = 1, 0
