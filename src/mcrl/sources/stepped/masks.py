"""An environment's action masks, wherever it publishes them.

The places are a method `action_masks()`, a key `action_mask` in a Dict observation, and that key
in `info`. A mask has a flag for each action or, where an action has parts, for each part's values.
"""

import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.toy_text import TaxiEnv
from gymnasium.wrappers import StickyAction

from mcrl.core.bytecode import names_in
from mcrl.core.errors import McrlError
from mcrl.core.labels import Index, show, to_label
from mcrl.sources.stepped.spaces import can_list, choices_by_part, list_actions
from mcrl.sources.stepped.world import Legal
from mcrl.sources.stepped.wrappers import layers, may_change_actions

NO_MASKS = "If the environment's masks are only advice, pass --no-masks."
KEYS = ("action_mask", "action_masks")
_MOST_KEPT = 10_000
_MASKABLE = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)  # however large


class Masks:
    """Reads the mask of the outermost layer that has one. A method comes before an observation,
    and that before `info`."""

    def __init__(self, env: Any, info_is_advice: bool = False) -> None:
        self._layers = layers(env)
        # Taxi's masked actions are part of its task.
        self._is_advice = info_is_advice or isinstance(env.unwrapped, TaxiEnv)
        self._hidden: Any = None  # the wrapper that takes the mask out of the observation
        self._latest: Any = None  # the mask that it took out
        self._read: Callable[[Any], Any] | None = None
        depth = self._find_method()
        depth = self._find_in_observation() if depth is None else depth
        self.only_in_info = depth is None
        self._outer = self._layers[: len(self._layers) - 1 if depth is None else depth]
        self._reader: _Reader | None = None

    def in_info(self, info: Any) -> Any:
        if not (self.only_in_info and info) or self._is_advice:
            return None
        return info.get(KEYS[0], info.get(KEYS[1]))

    def legal(self, observation: Any, info: Any) -> Legal:
        mask = self.in_info(info) if self._read is None else self._read(observation)
        if mask is None:
            return None
        self._reader = self._reader or _Reader(self._layers, self._outer, self.only_in_info)
        return self._reader.legal(mask)

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Keep a mask that an outer wrapper, such as FlattenObservation, hides."""
        if (wrapper := self._hidden) is None:
            yield
            return
        inner, key = wrapper.env, key_in(wrapper.env.observation_space)

        def keep(observation: Any) -> Any:
            self._latest = observation[key]
            return observation

        wrapper.env = gymnasium.wrappers.TransformObservation(inner, keep, None)
        try:
            yield
        finally:
            wrapper.env = inner

    def _find_method(self) -> int | None:
        for (depth, layer), name in itertools.product(enumerate(self._layers), KEYS[::-1]):
            if (member := getattr(layer, name, None)) is not None and _takes_nothing(member):
                self._read = partial(_published, layer, name)
                return int(depth)
        return None

    def _find_in_observation(self) -> int | None:
        keys = [key_in(getattr(layer, "observation_space", None)) for layer in self._layers]
        if not any(keys):
            return None
        shown = next(depth for depth, key in enumerate(keys) if key)
        self._hidden = self._layers[shown - 1] if shown else None
        self._read = lambda observation: self._latest if shown else observation[keys[0]]
        # It comes from the innermost layer that has these very observations.
        space = self._layers[shown].observation_space
        same = (layer.observation_space is space for layer in self._layers[shown:])
        return shown + sum(1 for _ in itertools.takewhile(bool, same)) - 1


def _takes_nothing(member: Any) -> bool:
    """Taxi's `action_mask` takes a state, and so is no mask of the present one."""
    try:
        return not callable(member) or bool(inspect.signature(member).bind())
    except (TypeError, ValueError):
        return False


def _published(layer: Any, name: str, observation: Any) -> Any:
    member = getattr(layer, name)
    return member() if callable(member) else member


def key_in(space: Any) -> str | None:
    is_dict = isinstance(space, spaces.Dict)
    return next((key for key in KEYS if is_dict and key in space.spaces), None)


class _Reader:
    """Turns a mask into the outermost layer's legal actions, through any action wrappers."""

    def __init__(self, every_layer: list[Any], outer: list[Any], in_info: bool) -> None:
        self._translators = [
            layer
            for layer in outer
            if isinstance(layer, gymnasium.ActionWrapper) and type(layer) is not StickyAction
        ]
        for layer in filter(may_change_actions, outer):
            if not _handles_masks(layer):
                raise _cannot_translate(layer, "leaves the mask as it is")
        if self._translators and in_info:
            for layer in outer[: outer.index(self._translators[-1]) + 1]:
                if _handles_masks(layer):
                    raise _cannot_translate(layer, "may have rewritten the mask in info")
        space = (self._translators[-1].env if self._translators else every_layer[0]).action_space
        self._space, self._is_listed = space, can_list(space)
        if self._is_listed and can_list(outermost := every_layer[0].action_space):
            self._actions = list_actions(outermost)
        elif self._translators or not isinstance(space, _MASKABLE):
            raise McrlError(
                f"The environment has action masks, which cannot apply to its actions, "
                f"{every_layer[0].action_space}. To ignore them, pass --no-masks."
            )
        self._numbers = Index(map(to_label, list_actions(space) if self._is_listed else ())).ids
        self._sizes = [len(choices) for choices in choices_by_part(space)]
        self._known: dict[tuple[Any, bytes], tuple[int, ...]] = {}

    def legal(self, mask: Any) -> tuple[int, ...]:
        if type(mask) is not np.ndarray:
            mask = self._flattened(mask)
        key = mask.dtype, mask.tobytes()
        if (legal := self._known.get(key)) is None:
            if len(self._known) > _MOST_KEPT:
                self._known.clear()
            legal = self._known[key] = self._interpret(mask.ravel())
        if not self._translators:
            return legal
        inner = self._translated()
        if inner != self._translated():
            raise _cannot_translate(self._translators[0], "changes actions at random")
        return tuple(number for number, becomes in enumerate(inner) if becomes in legal)

    def _flattened(self, mask: Any) -> Any:
        try:
            if isinstance(mask, Mapping):
                mask = [mask[name] for name in getattr(self._space, "spaces", self._numbers)]
            if isinstance(mask, list | tuple) and mask and np.ndim(mask[0]):
                return np.concatenate([np.ravel(part) for part in mask])
            return np.asarray(mask)
        except (KeyError, TypeError, ValueError):
            raise self._no_mask(mask) from None

    def _interpret(self, flags: Any) -> tuple[int, ...]:
        if flags.dtype.kind not in "biuf" or not np.isin(flags, (0, 1)).all():
            raise self._no_mask(flags.tolist())
        if len(flags) == sum(self._sizes) and not self._is_listed:
            allowed = flags * all(map(np.any, np.split(flags, np.cumsum(self._sizes)[:-1])))
        elif len(flags) == sum(self._sizes):
            allowed = np.ones(1, np.bool_)
            for part in np.split(flags, np.cumsum(self._sizes)[:-1]):
                allowed = np.logical_and.outer(allowed, part).ravel()
        elif len(flags) == len(self._numbers):
            allowed = flags
        else:
            raise self._no_mask(flags.tolist())
        return tuple(np.flatnonzero(allowed).tolist())

    def _translated(self) -> list[int | None]:
        actions = [action.copy() if hasattr(action, "copy") else action for action in self._actions]
        for wrapper in self._translators:
            actions = [wrapper.action(action) for action in actions]
        return [self._numbers.get(to_label(action)) for action in actions]

    def _no_mask(self, mask: Any) -> McrlError:
        return McrlError(
            f"The environment's action mask is {show(mask)}. For {self._space} it must be "
            f"{sum(self._sizes):,} flags, 1 where an action is legal and 0 where it is not. "
            "To ignore it, pass --no-masks."
        )


def _handles_masks(wrapper: Any) -> bool:
    methods = filter(inspect.isfunction, vars(type(wrapper)).values())
    return any(not names_in(method.__code__).mentioned.isdisjoint(KEYS) for method in methods)


def _cannot_translate(wrapper: Any, why: str) -> McrlError:
    return McrlError(
        f"The environment has action masks and a wrapper that changes its actions, and "
        f"{type(wrapper).__name__} {why}. Give the outermost wrapper a method action_masks() for "
        "the actions that it takes or, to ignore the masks, pass --no-masks."
    )
