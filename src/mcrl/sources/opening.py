"""From whatever the user passed as a source to a `Source`."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium

from mcrl.core.errors import McrlError
from mcrl.core.generators import global_states, starting_from
from mcrl.core.labels import show
from mcrl.core.seeds import derive
from mcrl.core.user_code import blame, is_reference, load_reference, name_of
from mcrl.options.arguments import Subject
from mcrl.sources.base import Source
from mcrl.sources.logged.in_memory import open_episodes
from mcrl.sources.logged.opening import open_log
from mcrl.sources.open_playable import open_environment, open_model, open_simulator, open_vector
from mcrl.sources.request import Request
from mcrl.sources.stepped import gym_world

# Each gives a source, or None if the object is not of its kind.
OPENERS: list[Callable[[Any, Request], Source | None]] = [
    open_episodes,
    open_log,
    open_model,
    open_simulator,
    open_environment,
    open_vector,
]


def open_source(options: Subject, seed: int, *, is_seed_given: bool = True) -> Source:
    """Given no seed, a function that makes the source finds the global generators as they are."""
    given: Any = options.source
    name, as_they_stand = "", callable(given) and not is_seed_given
    is_made = not (callable(given) or isinstance(given, str | os.PathLike))
    states = {} if is_made else global_states(derive(seed, "source"), as_they_stand=as_they_stand)
    if is_reference(given):
        name, (given, states) = given, _load(given, states)
    if source := _opened(given, Request(options, name)):
        return source
    given, request = _made(given, Request(options, name), dict(options.env_args or {}), states)
    if source := _opened(given, request):
        return source
    raise McrlError(
        f"{show(given)} is not a source. Give a Gymnasium id, an environment, a vector of them or "
        "a function that makes either, a Model, a Simulator, file.py:name, a log, or a list of "
        "episodes."
    )


def _opened(given: Any, request: Request) -> Source | None:
    return next(filter(None, (opener(given, request) for opener in OPENERS)), None)


def _made(
    given: Any, request: Request, env_args: dict[str, Any], states: dict[str, Any]
) -> tuple[Any, Request]:
    """What a Gymnasium id, or a function, makes."""
    if isinstance(given, str | os.PathLike):
        if os.path.isfile(name := os.fspath(given)):
            raise McrlError(
                f"Cannot tell what kind of file {name} is. A log ends in .csv, .tsv, .parquet, "
                ".json, .jsonl or .xlsx."
            )
        env, again = _Maker(partial(gym_world.make, name, env_args), states)()
        return env, Request(request.options, name, _Maker(again, states), is_id=True)
    if not callable(given) or isinstance(given, gymnasium.Env):
        return given, request
    name, factory = request.name or name_of(given), _Maker(partial(given, **env_args), states)
    try:
        return factory(), Request(request.options, name, factory)
    except McrlError:
        raise
    except Exception as error:
        raise blame(error, f"Calling {name} to make the source failed.") from error


@dataclass(frozen=True)
class _Maker:
    """Makes a source from fixed states of the global generators, so that whatever it draws at
    random is the same on every worker."""

    make: Callable[[], Any]
    states: dict[str, Any]

    def __call__(self) -> Any:
        with starting_from(self.states, self.make):
            return self.make()


# The global generators that each file's own code has seeded or drawn from, as it left them.
_left_by_file: dict[str, dict[str, Any]] = {}


def _load(reference: str, states: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    with starting_from(states, None) as moved:
        given = load_reference(reference)
    moved.pop("entropy", None)
    return given, states | _left_by_file.setdefault(getattr(given, "__module__", reference), moved)
