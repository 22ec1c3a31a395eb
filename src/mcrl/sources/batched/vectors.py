"""The two kinds of vector environment, Gymnasium's and that of Stable-Baselines3, in one form."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from mcrl.core.arrays import Flags
from mcrl.sources.batched.lanes import Outcome
from mcrl.sources.stepped.masks import KEYS
from mcrl.sources.stepped.wrappers import is_gymnasiums, time_limits, wrappers

_LIMIT = "_max_episode_steps"  # of Gymnasium's TimeLimit
NO_LIMIT = 2**31 - 1


def is_vector(given: Any) -> bool:
    has_all = all(hasattr(given, name) for name in ("num_envs", "reset", "step"))
    return has_all and not isinstance(given, type | gymnasium.Env)


def own_vector(spec: Any, width: int) -> Any:
    lifted = {} if spec.max_episode_steps is None else {"max_episode_steps": NO_LIMIT}
    return gymnasium.make_vec(spec, width, "vector_entry_point", **lifted)  # type: ignore[arg-type]


class Limit(NamedTuple):
    steps: int
    move: Callable[[int], Any]


class Vector:
    """It keeps the latest observations, and any masks that came in `info`."""

    mode: AutoresetMode | None  # None where it does not say
    observation_space: Any  # of one environment
    action_space: Any

    def __init__(self, env: Any) -> None:
        self.env, self.size, self.core = env, int(env.num_envs), getattr(env, "unwrapped", env)
        self.observations: Any = None
        self.info_masks: list[Any] | None = None
        members = vars(self.core).get("envs", ())
        # The environments themselves, where they are in this process.
        self.members = [each for each in members if isinstance(each, gymnasium.Env)]

    def reset(self, seed: int | None) -> None:
        raise NotImplementedError

    def step(self, actions: Any) -> Outcome:
        raise NotImplementedError

    def call(self, name: str, *arguments: Any) -> Sequence[Any]:
        """A method of each environment. Empty where they cannot be reached one by one."""
        raise NotImplementedError

    def name(self) -> str:
        spec = vars(self.core).get("spec") or next((each.spec for each in self.members), None)
        inner = self.members[0].unwrapped if self.members else self.core
        return str(spec.id if spec else type(inner).__name__)

    def rows(self) -> list[Any]:
        space = batch_space(self.observation_space, self.size)
        return [_plain(row) for row in iterate(space, self.observations)]

    def stack_of(self, actions: Sequence[Any]) -> Any:
        room: Any = create_empty_array(self.action_space, self.size)
        return concatenate(self.action_space, actions, room)

    def members_have(self, name: str) -> bool:
        """To ask an environment in another process for what it lacks would end that process."""
        answers = self.call("has_wrapper_attr", name)
        return len(answers) > 0 and all(answers)

    @cached_property
    def limits(self) -> list[Limit]:
        """Only what is sure to be a time limit: an attribute of that name may be the task's end."""
        if self.members:
            wrappers = [wrapper for each in self.members for wrapper in time_limits(each)]
            return [
                Limit(each._max_episode_steps, partial(setattr, each, _LIMIT)) for each in wrappers
            ]
        if (texts := self.call("__repr__")) and all("<TimeLimit<" in text for text in texts):
            steps, *others = set(self.call("get_wrapper_attr", _LIMIT))
            return [] if others else [Limit(steps, partial(self.call, "set_wrapper_attr", _LIMIT))]
        steps = vars(self.core).get("max_episode_steps")
        if steps is not None and (steps == NO_LIMIT or is_gymnasiums(type(self.core))):
            return [Limit(steps, partial(setattr, self.core, "max_episode_steps"))]
        return []

    def elapsed(self) -> int | None:
        """The most steps that a TimeLimit has counted."""
        counts = [each._elapsed_steps for member in self.members for each in time_limits(member)]
        if self.limits and not self.members:
            counts = list(self.call("get_wrapper_attr", "_elapsed_steps"))
        return max(counts, default=None)

    def layers(self) -> list[Any]:
        """Its wrappers, and those of the environments that can be reached."""
        outer = [self.env]
        while isinstance(outer[-1], VectorWrapper):
            outer.append(outer[-1].env)
        return [*outer, *(layer for member in self.members for layer in wrappers(member))]

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        yield

    def _keep_mask(self, lane: int, mask: Any) -> None:
        self.info_masks = self.info_masks or [None] * self.size
        self.info_masks[lane] = mask


class GymVector(Vector):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.observation_space = env.single_observation_space
        self.action_space = env.single_action_space
        # The attribute comes first, as vectors of one class of environment share their metadata.
        mode = getattr(self.core, "autoreset_mode", None) or getattr(env, "metadata", {}).get(
            "autoreset_mode"
        )
        name = re.sub("[-_ ]", "", str(getattr(mode, "value", mode))).lower()
        self.mode = next((each for each in AutoresetMode if each.value.lower() == name), None)

    def reset(self, seed: Any, only: Flags | None = None) -> None:
        options = {} if only is None else {"options": {"reset_mask": only}}
        self.observations, info = self.env.reset(seed=seed, **options)
        self._read(info, only)

    def step(self, actions: Any) -> Outcome:
        self.observations, rewards, terminated, truncated, info = self.env.step(actions)
        if info or self.info_masks:
            self._read(info, None)
        return rewards, np.asarray(terminated, np.bool_), np.asarray(truncated, np.bool_)

    def call(self, name: str, *arguments: Any) -> Sequence[Any]:
        return self.core.call(name, *arguments) if hasattr(self.core, "call") else ()

    def _read(self, info: Any, only: Flags | None) -> None:
        if only is None:
            self.info_masks = None
        for lane, own in enumerate(info) if isinstance(info, list) else ():  # by DictInfoToList
            for key in filter(own.__contains__, KEYS):
                self._keep_mask(lane, own[key])
        for key in filter(info.__contains__, KEYS) if isinstance(info, dict) else ():
            for lane in np.flatnonzero(info.get(f"_{key}", np.ones(self.size))).tolist():
                self._keep_mask(lane, info[key][lane])


class Sb3Vector(Vector):
    mode = AutoresetMode.SAME_STEP

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self._layers = [env]
        while "venv" in vars(self._layers[-1]):
            self._layers.append(self._layers[-1].venv)
        self.normalizers = [each for each in self._layers if "norm_reward" in vars(each)]

    def reset(self, seed: int | None) -> None:
        if seed is not None and hasattr(self.env, "seed"):
            self.env.seed(seed)
        self.observations = self.env.reset()
        self._read(getattr(self.core, "reset_infos", ()))

    def step(self, actions: Any) -> Outcome:
        self.observations, rewards, dones, infos = self.env.step(actions)
        dones, infos = np.asarray(dones, np.bool_), list(infos)
        truncated, after_reset = np.zeros_like(dones), getattr(self.core, "reset_infos", None)
        for lane in np.flatnonzero(dones).tolist():
            truncated[lane] = infos[lane].get("TimeLimit.truncated", False)
            infos[lane] = after_reset[lane] if after_reset else {}
        self._read(infos)
        return rewards, dones & ~truncated, truncated

    def call(self, name: str, *arguments: Any) -> Sequence[Any]:
        if self.members:
            return [each.get_wrapper_attr(name)(*arguments) for each in self.members]
        try:
            return list(self.env.env_method(name, *arguments))
        except (AttributeError, NotImplementedError):  # it holds no Gymnasium environments
            return ()

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """A VecNormalize must keep its statistics as they are, and leave the rewards alone."""
        with ExitStack() as undo:
            for layer in self.normalizers:
                undo.callback(
                    vars(layer).update, training=layer.training, norm_reward=layer.norm_reward
                )
                layer.training = layer.norm_reward = False
            yield

    def _read(self, infos: Sequence[Any]) -> None:
        self.info_masks, (key, other_key) = None, KEYS
        for lane, info in enumerate(infos):
            if key in info or other_key in info:
                self._keep_mask(lane, info.get(key, info.get(other_key)))


def as_vector(env: Any) -> Vector:
    return (
        GymVector(env)
        if isinstance(env, VectorEnv) or "single_action_space" in dir(env)
        else Sb3Vector(env)
    )


def _plain(row: Any) -> Any:
    """Numbers as one environment gives them."""
    if isinstance(row, tuple):
        return tuple(map(_plain, row))
    if isinstance(row, dict):
        return {key: _plain(part) for key, part in row.items()}
    return row.item() if isinstance(row, np.generic) else row
