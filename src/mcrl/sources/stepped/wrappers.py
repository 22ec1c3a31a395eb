"""What an environment's wrappers do, as far as their classes show it."""

import inspect
import math
from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from mcrl.core.bytecode import names_in, passes_on, times_read

_SEEDING = {"np_random_seed", "default_rng", "RandomState", "Random", "manual_seed"}


def wrappers(env: Any) -> Iterator[Any]:
    """From the outermost."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


def layers(env: Any) -> list[Any]:
    """The wrappers, and then the environment itself."""
    outer = list(wrappers(env))
    return [*outer, outer[-1].env if outer else env]


def time_limits(env: Any) -> list[Any]:
    return [wrapper for wrapper in wrappers(env) if isinstance(wrapper, TimeLimit)]


def first_to_matter(env: Any, is_copy: bool) -> Any:
    """The environment less the outer wrappers that would only pass calls on. Each costs a
    thirtieth of a cheap step. Nobody can look at a copy's count of steps, or need check it."""
    for wrapper in wrappers(env):
        kind, base = type(wrapper), gymnasium.Wrapper
        is_idle = (
            kind is OrderEnforcing
            or (kind is PassiveEnvChecker and (is_copy or wrapper.checked_step))
            or (kind is TimeLimit and is_copy)
            or (kind.step is base.step and kind.reset is base.reset)
        )
        if not is_idle or vars(wrapper).keys() & {"step", "reset"}:
            break
        env = wrapper.env
    return env


def keeps_labels(env: Any) -> bool:
    """Whether the wrappers pass observations and actions on as they are."""
    return all(
        not isinstance(wrapper, gymnasium.ObservationWrapper | gymnasium.ActionWrapper)
        and wrapper.observation_space is env.unwrapped.observation_space
        and wrapper.action_space is env.unwrapped.action_space
        for wrapper in wrappers(env)
    )


def is_gymnasiums(function: Any) -> bool:
    return str(getattr(function, "__module__", "")).startswith("gymnasium.")


def only_passes_seed_on(env: Any) -> bool:
    """Whether no `reset` has a use of its own for the seed, such as a fallback for None."""
    holders = [holder for layer in layers(env) for holder in (layer, *type(layer).__mro__)]
    resets = [vars(holder)["reset"] for holder in holders if "reset" in vars(holder)]
    return all(is_gymnasiums(reset) or _reads_seed_once(reset) for reset in resets)


def _reads_seed_once(reset: Any) -> bool:
    if not inspect.isfunction(reset) or hasattr(reset, "__wrapped__"):
        return False
    if not names_in(reset.__code__).mentioned.isdisjoint(_SEEDING):
        return False
    holders = ("seed", inspect.getfullargspec(reset).varkw)
    return all(times_read(reset.__code__, name) <= 1 for name in holders if name)


def may_change_actions(wrapper: Any) -> bool:
    """Whether its own `step` may hand the environment another action than it was given."""
    step = type(wrapper).step
    if is_gymnasiums(step) or not inspect.isfunction(step) or step.__code__.co_argcount < 2:
        return False
    return not passes_on(step.__code__, step.__code__.co_varnames[1], "step")


class MovedLimit(int):
    """A time limit that reads as the user set it, but is reached only at `falls_at`."""

    falls_at = math.inf

    def __le__(self, elapsed: int) -> bool:  # which `elapsed >= limit` calls
        return elapsed >= self.falls_at

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)
