"""A Gymnasium environment, made, described and stepped."""

import itertools
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from mcrl.core.errors import McrlError
from mcrl.core.labels import Label, to_label
from mcrl.core.user_code import blame
from mcrl.sources.worlds import World
from mcrl.tasks.envs import LabelSpace, ModelEnv

_MOST_ACTIONS = 100_000
_MOST_CELLS = 128  # in an observation that serves as a label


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


def time_limits(env: Any) -> list[Any]:
    return [wrapper for wrapper in _wrappers(env) if isinstance(wrapper, TimeLimit)]


def _wrappers(env: Any) -> Iterator[Any]:
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


def _first_to_matter(env: Any) -> Any:
    """The environment less the outer wrappers that would only pass calls on. Gymnasium's usual
    three cost a tenth of a cheap step."""
    for wrapper in _wrappers(env):
        kind, base = type(wrapper), gymnasium.Wrapper
        is_idle = (
            kind in (TimeLimit, OrderEnforcing)
            or (kind is PassiveEnvChecker and wrapper.checked_step)
            or (kind.step is base.step and kind.reset is base.reset)
        )
        if not is_idle or vars(wrapper).keys() & {"step", "reset"}:
            break
        env = wrapper.env
    return env


def _keeps_labels(env: Any) -> bool:
    """Whether the wrappers pass observations and actions on as they are."""
    return all(
        not isinstance(wrapper, gymnasium.ObservationWrapper | gymnasium.ActionWrapper)
        and wrapper.observation_space is env.unwrapped.observation_space
        and wrapper.action_space is env.unwrapped.action_space
        for wrapper in _wrappers(env)
    )


class GymWorld(World):
    """An environment, stepped with its time limits lifted.

    Args:
        factory: Makes a copy for a worker. Without one the environment itself is pickled.
        set_state: The user's function of (env, state) that moves the environment there.
    """

    def __init__(
        self, env: Any, factory: Callable[[], Any] | None, set_state: Callable[..., Any] | None
    ) -> None:
        self._env, self._factory, self._set_state = env, factory, set_state
        self._stepped = env
        self.can_be_put = set_state is not None
        self.native_actions = _actions(env.action_space)
        self.actions = [to_label(action) for action in self.native_actions]
        space = self.observation_space = env.observation_space
        self.not_discrete = _why_not_discrete(space)
        if isinstance(space, spaces.Discrete):
            self.states = range(int(space.start), int(space.start + space.n))
        elif isinstance(space, spaces.Dict):
            self.state_names = sorted(space.spaces)
        elif isinstance(space, spaces.Box):
            self.box = space.low.ravel().astype(float), space.high.ravel().astype(float)
        if isinstance(env.unwrapped, ModelEnv) and _keeps_labels(env):
            model = env.unwrapped.model
            self.states, self.state_names = model.states, model.state_names
            rows = (np.flatnonzero(row).tolist() for row in model.legal)
            self.legal = dict(zip(model.states, rows, strict=True)).__getitem__

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"_env": None, "_stepped": None} if self._factory else {})

    def reset(self, seed: int | None) -> Any:
        # Once in a chunk, all the wrappers hear of it, as `set_state` may step through them.
        return (self._stepped if seed is None else self._env).reset(seed=seed)[0]

    def stepper(self) -> Callable[[Any], tuple[Any, Any, Any, Any, Any]]:
        step: Callable[[Any], tuple[Any, Any, Any, Any, Any]] = self._stepped.step
        return step

    def put(self, state: Label) -> Any:
        assert self._set_state is not None
        observation = self._set_state(self._env, state)
        return state if observation is None else observation

    @contextmanager
    def running(self) -> Iterator[None]:
        """Lift every time limit, and put it back: the environment may be the user's own."""
        if self._env is None and self._factory is not None:
            try:
                self._env = self._factory()
            except Exception as error:
                raise blame(error, "A worker could not make the environment.") from error
        limits = [(wrapper, wrapper._max_episode_steps) for wrapper in time_limits(self._env)]
        try:
            for wrapper, _ in limits:
                wrapper._max_episode_steps = math.inf
            self._stepped = _first_to_matter(self._env)
            yield
        finally:
            for wrapper, steps in limits:
                wrapper._max_episode_steps = steps

    def close(self) -> None:
        if self._factory is not None and self._env is not None:
            self._env.close()


def _actions(space: Any) -> Sequence[Any]:
    match space:
        case spaces.Discrete():
            _check_count(int(space.n), space)
            return list(range(int(space.start), int(space.start + space.n)))
        case LabelSpace():
            return list(space.labels)
        case spaces.MultiDiscrete():
            ends = zip(space.start.ravel(), (space.start + space.nvec).ravel(), strict=True)
            choices: list[Sequence[Any]] = [range(*pair) for pair in ends]
        case spaces.MultiBinary():
            choices = [range(2)] * math.prod(space.shape)
        case spaces.Tuple():
            choices = [_actions(part) for part in space.spaces]
        case _:
            raise McrlError(
                f"The action space {space} is continuous, or of a kind that cannot be listed. "
                "Monte Carlo tables need discrete actions: wrap the environment, for example in "
                "gymnasium.wrappers.DiscretizeAction."
            )
    _check_count(math.prod(map(len, choices)), space)
    combinations = itertools.product(*choices)
    if isinstance(space, spaces.Tuple):
        return list(combinations)
    return [np.array(action, space.dtype).reshape(space.shape) for action in combinations]


def _check_count(count: int, space: Any) -> None:
    if count > _MOST_ACTIONS:
        raise McrlError(f"{space} has {count:,} actions, and the limit is {_MOST_ACTIONS:,}.")


def _why_not_discrete(space: Any) -> str:
    if isinstance(space, spaces.Tuple | spaces.Dict):
        members = space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces
        return next(filter(None, map(_why_not_discrete, members)), "")
    if isinstance(space, spaces.Discrete | spaces.Text | LabelSpace):
        return ""
    if isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary):
        if np.dtype(space.dtype).kind == "f":
            return f"continuous (a Box of shape {space.shape})"
        return f"huge (of shape {space.shape})" * (math.prod(space.shape) > _MOST_CELLS)
    return f"not discrete (a {type(space).__name__})"
