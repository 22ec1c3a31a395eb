"""A Gymnasium environment, made, described and stepped."""

import copy
import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from mcrl.core.errors import McrlError
from mcrl.core.generators import Generators
from mcrl.core.labels import Label, to_label
from mcrl.core.seeds import derive
from mcrl.core.user_code import blaming, without_addresses
from mcrl.sources.stepped.masks import NO_MASKS, Masks
from mcrl.sources.stepped.normalisers import Normalisers
from mcrl.sources.stepped.world import Legal, World
from mcrl.sources.stepped.wrappers import (
    MovedLimit,
    first_to_matter,
    keeps_labels,
    only_passes_seed_on,
    time_limits,
    wrappers,
)
from mcrl.tasks.envs import ModelEnv

# np.random.seed, and many simulators written in C, refuse a wide seed.
_WIDE_SEEDS, _NARROW_SEEDS = 2**63, 2**31
_WHILE_RUNNING = ("_masks", "_core", "_stepped", "_limits", "_generator", "_normalisers")


def make(name: str, env_args: Mapping[str, Any]) -> tuple[Any, Callable[[], Any]]:
    """The environment of an id, and a way to make it again where the id is not registered."""
    try:
        with warnings.catch_warnings():
            # Gymnasium only warns of an outdated id that it still has, and warns before it raises.
            warnings.filterwarnings("ignore", ".*(out of date|latest versioned)")
            env: Any = gymnasium.make(name, **env_args)
    except McrlError:
        raise
    except (gymnasium.error.Error, ImportError) as error:
        raise McrlError(
            f"Cannot make {name!r}: {error} (A source is a Gymnasium id such as FrozenLake-v1, "
            "file.py:name, or a log file.)"
        ) from error
    except Exception as error:
        cause = str(error).split(" was raised from the environment creator")[0]
        raise McrlError(
            f"Cannot make {name!r} with the arguments {dict(env_args)}: "
            f"{type(error).__name__}: {cause}. Check each --env-arg."
        ) from error
    return env, partial(gymnasium.make, env.spec)


class GymWorld(World):
    """An environment, stepped with its time limits lifted.

    Args:
        factory: Makes a copy for a worker. Without one the environment itself is pickled.
        set_state: The user's function of (env, state) that moves the environment there.
        masks: Whether its action masks are honoured.
    """

    def __init__(
        self,
        env: Any,
        factory: Callable[[], Any] | None,
        set_state: Callable[..., Any] | None,
        masks: bool = True,
    ) -> None:
        self._env, self._factory, self._set_state = env, factory, set_state
        self.honours_masks, self._is_ours = masks, factory is not None
        self._seeds, self._seed = _WIDE_SEEDS, 0
        self._generator: Any = None  # the one that unseeded resets go on with, if they do
        self._is_prepared = self._is_copy = False
        self.warnings = Normalisers(wrappers(env)).warnings()
        self.can_be_put = set_state is not None
        self.illegal_mend = "" if type(env) is ModelEnv else NO_MASKS
        self.describe(env.observation_space, env.action_space)
        self._copies_actions = not (self.free or _is_immutable(self.native_actions[0]))
        if isinstance(env.unwrapped, ModelEnv) and keeps_labels(env):
            self.states, self.state_names = (
                env.unwrapped.model.states,
                env.unwrapped.model.state_names,
            )

    def __getstate__(self) -> dict[str, Any]:
        """A worker closes its copy, even of an environment that the user made."""
        kept = {name: value for name, value in vars(self).items() if name not in _WHILE_RUNNING}
        kept |= {"_is_prepared": False, "_is_ours": True}
        return kept | ({"_env": None} if self._factory else {})

    def copy(self) -> "GymWorld":
        twin = copy.copy(self)  # by way of `__getstate__`
        twin._env = self._factory() if self._factory else copy.deepcopy(self._env)
        twin._generator, twin._is_copy = None, True
        return twin

    @property
    def code(self) -> Any:
        return self._env, self._factory, self._set_state

    @property
    def game(self) -> Any:
        return self.code[:1]

    def reset(self, seed: int | None) -> tuple[Any, Any]:
        """Seeding every episode would cost a tenth of a short one. So that is done only where the
        environment does not keep to Gymnasium's generator, and might fall back on a fixed seed."""
        if seed is None:
            if self._generator is not None:
                outcome: tuple[Any, Any] = self._stepped.reset(seed=None)
                if self._core._np_random is self._generator:
                    return outcome
                self._generator = None
            self._seed = derive(self._seed) >> 1
            return self._reset_with(self._seed)
        before, self._seed = self._core._np_random, seed
        outcome = self._reset_with(seed)
        keeps_to_it = self._passes_seed_on and self._core._np_random is not before
        self._generator = self._core._np_random if keeps_to_it else None
        return outcome

    def _reset_with(self, seed: int) -> tuple[Any, Any]:
        # All the wrappers hear of this one, as `set_state` may step through them.
        try:
            outcome: tuple[Any, Any] = self._env.reset(seed=seed % self._seeds)
        except (ValueError, OverflowError, TypeError):
            if self._seeds == _NARROW_SEEDS or self._takes_wide_seeds():
                raise
            self._seeds = _NARROW_SEEDS
            outcome = self._env.reset(seed=seed % self._seeds)
        if self.watcher:
            self._core._np_random = self.watcher.adopt(self._core._np_random, seed % self._seeds)
        return outcome

    def _takes_wide_seeds(self) -> bool:
        """If it takes any, its failure had another cause."""
        for number in range(3):
            with suppress(ValueError, OverflowError, TypeError):
                self._env.reset(seed=derive(number) >> 1)
                return True
        return False

    def repeats_unless_seeded(self) -> bool:
        """Whether `reset`, given no seed, falls back on a fixed one."""

        def outcome(seed: int | None) -> str:
            seen = [self._env.reset(seed=seed)[0]]
            with suppress(Exception):  # the action may be masked
                for _ in range(20):
                    seen.append((step := self.stepper()(self.native_actions[0]))[:2])
                    if step[2] or step[3]:
                        break
            return without_addresses(to_label(seen))

        with self.running(), Generators().seeded(0, {"": self.code}):
            seeded, unseeded = zip(*((outcome(n), outcome(None)) for n in range(16)), strict=True)
        return len(set(unseeded)) == 1 < len(set(seeded))

    def stepper(self) -> Callable[[Any], tuple[Any, Any, Any, Any, Any]]:
        step: Callable[[Any], tuple[Any, Any, Any, Any, Any]] = self._stepped.step
        if not self._copies_actions:
            return step
        if isinstance(self.native_actions[0], np.ndarray):
            return lambda action: step(action.copy())
        return lambda action: step(copy.deepcopy(action))

    def restricts_actions(self) -> bool:
        return self._masks is not None and not self._masks.only_in_info

    def legal(self, observation: Any, info: Any) -> Legal:
        return None if self._masks is None else self._masks.legal(observation, info)

    def put(self, state: Label, info: Any) -> tuple[Any, Any]:
        assert self._set_state is not None
        given = self._set_state(self._env, state)
        if (
            isinstance(given, tuple)
            and len(given) == 2
            and _is_info(given[1], self.observation_space)
        ):
            return given
        if self._masks is not None and self._masks.in_info(info) is not None:
            raise McrlError(
                "The environment's action mask is in info, which --set-state leaves out of date. "
                "Have it return (observation, info) as reset does or, to ignore the masks, pass "
                "--no-masks."
            )
        return state if given is None else given, info

    def timer(self) -> Callable[[int], None] | None:
        """Wrappers outside a time limit may act on `truncated`, so it must fall at the horizon."""
        limits = self._limits
        for wrapper in limits:
            wrapper._max_episode_steps.falls_at, wrapper._elapsed_steps = math.inf, 0

        def cut_next(steps: int) -> None:
            for wrapper in limits:
                # Inside a wrapper that skips frames, each step is several.
                stride = round(wrapper._elapsed_steps / steps) if steps else 1
                wrapper._max_episode_steps.falls_at = wrapper._elapsed_steps + stride

        return cut_next if limits else None

    def examples(self, count: int) -> list[Any]:
        """From the space, so that they do not depend on the environment's arguments."""
        try:
            space = copy.deepcopy(self.observation_space)
            space.seed(0)
            return [_near_zero(space, space.sample(), number) for number in range(count)]
        except NotImplementedError:
            return super().examples(count)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Lift every time limit, and put it back: the environment may be the user's own."""
        if self._env is None and self._factory is not None:
            with blaming(lambda: "A worker could not make the environment."):
                self._env = self._factory()
        if not self._is_prepared:
            self._prepare()
        limits = [(wrapper, wrapper._max_episode_steps) for wrapper in self._limits]
        try:
            for wrapper, steps in limits:
                wrapper._max_episode_steps = MovedLimit(steps)
            self._stepped = first_to_matter(self._env, self._is_copy)
            with (
                self._normalisers.frozen(),
                self._masks.listening() if self._masks else nullcontext(),
            ):
                yield
        finally:
            for wrapper, steps in limits:
                wrapper._max_episode_steps = steps

    def _prepare(self) -> None:
        self._masks = Masks(self._env) if self.honours_masks else None
        self._core, self._is_prepared = self._env.unwrapped, True
        self._limits, self._normalisers = time_limits(self._env), Normalisers(wrappers(self._env))
        self._passes_seed_on = only_passes_seed_on(self._env)

    def close(self) -> None:
        if self._is_ours and self._env is not None:
            self._is_ours = False
            self._env.close()


def _near_zero(space: Any, sample: Any, number: int) -> Any:
    """A Box's bounds are often far wider than its observations, so most samples are drawn in."""
    if isinstance(space, spaces.Dict):
        return {name: _near_zero(space[name], part, number) for name, part in sample.items()}
    if not isinstance(space, spaces.Box) or number % 8 == 0:
        return sample
    drawn = space.np_random.normal(size=space.shape) * 4.0 ** (number % 8 - 3)
    return np.clip(drawn, space.low, space.high).astype(space.dtype)


def _is_immutable(action: Any) -> bool:
    if isinstance(action, tuple):
        return all(map(_is_immutable, action))
    return not isinstance(action, np.ndarray | dict)


def _is_info(value: Any, space: Any) -> bool:
    """A pair that ends in a dict may also be an observation."""
    return isinstance(value, dict) and not (
        isinstance(space, spaces.Tuple) and isinstance(space.spaces[-1], spaces.Dict)
    )
