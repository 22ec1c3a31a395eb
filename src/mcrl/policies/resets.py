"""What to call before each episode for a policy that is code, and whether it reads an environment.

An agent's `reset()` may clear an episode's memory, or forget all that was learned. Trying it could
destroy the user's work, so its code is read instead.
"""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any

from mcrl.core.bytecode import Names, names_in
from mcrl.core.errors import McrlError
from mcrl.core.labels import show_some
from mcrl.core.references import is_users, is_users_class, references, slots
from mcrl.core.user_code import name_of

# What a policy may read of a known environment, since no step changes it.
_FIXED = {"action_space", "observation_space", "unwrapped", "env", "spec", "metadata", "model"}
_FIXED |= {"P", "desc", "nrow", "ncol", "shape", "nS", "nA", "locs", "encode", "decode"}
_FIXED |= {"action_mask", "natural", "sab", "initial_state_distrib", "start_state_index"}
_RANDOM = {"random", "rng", "np_random", "choice", "sample", "integers", "normal", "rand", "randn"}


def is_env(value: Any) -> bool:
    gymnasium = sys.modules.get("gymnasium")
    return gymnasium is not None and issubclass(type(value), gymnasium.Env)


def reset_of(function: Callable[[Any], Any]) -> Callable[[], Any] | None:
    """Its own `reset`, or those of the objects in which it keeps its memory."""
    code = _Code(function)
    if callable(own := getattr(function, "reset", None)):
        if _has_reset(function) and (lost := code.effect_of_reset(function).forgets):
            raise _unclear(function, function, lost)
        return own  # type: ignore[no-any-return]
    resets = []
    for owner in code.resettable:
        effect = code.effect_of_reset(owner)
        if effect.sets or (effect.clears and effect.costs):
            raise _unclear(function, owner, effect.sets or effect.costs)
        resets += [owner.reset] if effect.clears else []
    return _Together(resets) if resets else None


def reads_environment(function: Any) -> bool:
    """Whether it holds an environment, and names something in it that a step may change."""
    code = _Code(function)
    layers = [layer for env in code.environments for layer in (env, env.unwrapped)]
    names = {name for layer in layers for name in dir(layer) if not name.startswith("__")}
    # Some attributes appear only at the first reset.
    members = [each for layer in layers for each in vars(type(layer)).values()]
    names |= _joined(each for each in members if type(each) is FunctionType).assigned
    return bool(layers) and not code.acting.mentioned.isdisjoint(
        names - _FIXED | {"_elapsed_steps"}
    )


@dataclass(frozen=True)
class _Together:
    resets: list[Callable[[], Any]]

    def __call__(self) -> None:
        for reset in self.resets:
            reset()


@dataclass(frozen=True)
class _Effect:
    """The attributes that a `reset` changes, by what they are to the policy."""

    clears: set[str]  # it changes them as it acts: they are its memory
    forgets: set[str]  # it reads them, and they were trained
    sets: set[str]  # it reads them, and no method but `reset` is seen to change them
    costs: set[str]  # another method builds them up, whether or not it reads them


class _Code:
    """The user's functions and objects within reach of a policy, short of any environment's."""

    def __init__(self, function: Any) -> None:
        self.environments: list[Any] = []

        def follow(value: Any) -> bool:
            self.environments += [value] if is_env(value) else []
            return not is_env(value)

        found = list(references({"": function}, follow).objects.values())
        functions = [each for each in found if type(each) is FunctionType]
        functions = [each for each in functions if is_users(each.__code__.co_filename)]
        self._methods = list(filter(_is_method, functions))
        self.resettable = list(filter(_has_reset, found))
        # Methods count only if they are named, held, or are what calling an object runs.
        bound = {name_of(each) for each in found if type(each) is MethodType} - {"reset"}
        named = {"__call__", "forward", *bound}
        self._acting = self._called([each for each in functions if not _is_method(each)], named)
        self.acting = _joined(self._acting)

    def effect_of_reset(self, owner: Any) -> _Effect:
        own = [each for kind in type(owner).__mro__ for each in vars(kind).values()]
        own = [each for each in self._methods if any(each is member for member in own)]
        resetting = self._called([each for each in own if each.__name__ == "reset"], set(), own)
        others = [each for each in own if each not in (*resetting, *self._acting)]
        trained = _joined(each for each in others if each.__name__ != "__init__").changed
        reset = _joined(resetting)
        changed = {name for name in reset.changed if _is_data(name, owner, resetting)}
        clears = changed & self.acting.advanced
        read = changed & self.acting.mentioned - clears
        if reset.mentioned.isdisjoint(_RANDOM):  # then only the user can have filled in a table
            trained |= {
                name
                for name in read - self.acting.changed
                if _is_table(getattr(owner, name, resetting[0].__globals__.get(name)))
            }
        return _Effect(clears, read & trained, read - trained, changed & trained - clears)

    def _called(
        self, first: list[FunctionType], named: set[str], among: list[FunctionType] | None = None
    ) -> list[FunctionType]:
        called, methods = first[:], among or self._methods
        while True:
            named = named | _joined(called).mentioned
            more = [each for each in methods if each.__name__ in named and each not in called]
            if not more:
                return called
            called += more


def _has_reset(value: Any) -> bool:
    return callable(getattr(type(value), "reset", None)) and is_users_class(type(value))


def _is_table(value: Any) -> bool:
    return isinstance(value, dict) or len(getattr(value, "shape", ())) > 1


def _is_method(function: FunctionType) -> bool:
    holder, _, name = function.__qualname__.rpartition(".")
    return bool(holder) and not holder.endswith(">") and not name.startswith("<")


def _joined(functions: Iterable[FunctionType]) -> Names:
    names = [names_in(each.__code__) for each in functions]
    mentioned, assigned, advanced, changed = (
        frozenset[str]().union(*(frozenset(each[part]) for each in names)) for part in range(4)
    )
    return Names(mentioned, assigned, advanced, changed)


def _is_data(name: str, owner: Any, functions: list[FunctionType]) -> bool:
    """And not a method, a module or a library's function that the same statement names."""
    if name in getattr(owner, "__dict__", ()) or name in slots(owner):
        return True
    for holder in (*map(vars, type(owner).__mro__), *(each.__globals__ for each in functions)):
        if name in holder:
            return not (callable(holder[name]) or isinstance(holder[name], type(sys)))
    return any(name in names_in(each.__code__).assigned for each in functions)


def _unclear(function: Any, owner: Any, names: set[str]) -> McrlError:
    return McrlError(
        f"The policy {name_of(function)} relies on a {type(owner).__name__}, whose reset() changes "
        f"{show_some(sorted(names))}. That may begin an episode, or forget what was learned. Pass "
        "mcrl.Policy(function, reset=its.reset) to have it called before each episode, or "
        "mcrl.Policy(function, reset=False) to leave it alone."
    )
