"""From whatever the user passed as a source to a `Source`."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium

from mcrl.core.errors import McrlError
from mcrl.core.generators import global_states, starting_from
from mcrl.core.labels import Label, parts, show, to_label
from mcrl.core.seeds import derive
from mcrl.core.user_code import blame, is_reference, load_reference, name_of, without_addresses
from mcrl.logs import Log, is_log, read_log
from mcrl.models.model import Model
from mcrl.sources import gym_world
from mcrl.sources.base import Source
from mcrl.sources.compiled_simulator import CompiledSimulatorSource
from mcrl.sources.features import Features, make_grid
from mcrl.sources.log_source import LogSource
from mcrl.sources.model_source import ModelSource
from mcrl.sources.simulator import Simulator, SimulatorWorld
from mcrl.sources.stepped import SteppedSource
from mcrl.sources.worlds import World
from mcrl.sources.wrappers import time_limits
from mcrl.tasks.envs import ModelEnv
from mcrl.tasks.known import known_model

_OF_LOGS = ("columns", "one_step", "sheets", "encoding", "ids_per_file", "complete")


@dataclass(frozen=True)
class Reading:
    """The options that say how to take a source."""

    env_args: Mapping[str, Any] | None = None
    columns: Mapping[str, Any] | None = None
    one_step: bool = False
    sheets: Any = None
    encoding: str | None = None
    ids_per_file: bool = False
    complete: bool = False
    bins: Any = None
    features: Any = None
    set_state: Any = None
    masks: bool = True

    def refuse(self, source: str, *names: str) -> None:
        for name in names:
            value, default = getattr(self, name), getattr(Reading, name)
            if value is not default and not (isinstance(value, dict) and not value):
                option = {
                    "env_args": "env-arg",
                    "columns": "column",
                    "masks": "no-masks",
                    "sheets": "sheet",
                }.get(name, name)
                raise McrlError(f"--{option.replace('_', '-')} does not apply to {source}.")

    def read_log(self, given: Any) -> Log:
        return read_log(given, **{name: getattr(self, name) for name in _OF_LOGS})

    @property
    def relabels(self) -> bool:
        return self.bins is not None or self.features is not None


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


def open_source(given: Any, reading: Reading, seed: int, *, is_seed_given: bool = True) -> Source:
    """Given no seed, a function that makes the source finds the global generators as they are."""
    name, as_they_stand = "", callable(given) and not is_seed_given
    is_made = not (callable(given) or isinstance(given, str | os.PathLike))
    states = {} if is_made else global_states(derive(seed, "source"), as_they_stand=as_they_stand)
    if is_reference(given):
        name, (given, states) = given, _load(given, states)
    if is_log(given):
        reading.refuse("a log", "env_args", "bins", "features", "set_state", "masks")
        return LogSource(reading.read_log(given))

    factory: Callable[[], Any] | None = None
    env_args = dict(reading.env_args or {})
    if isinstance(given, str | os.PathLike):
        name = os.fspath(given)
        if os.path.isfile(name):
            raise McrlError(
                f"Cannot tell what kind of file {name} is. A log ends in .csv, .tsv, .parquet, "
                ".json, .jsonl or .xlsx."
            )
        given, again = _Maker(partial(gym_world.make, name, env_args), states)()
        factory = _Maker(again, states)
    elif callable(given) and not isinstance(given, gymnasium.Env):
        name, factory = name or name_of(given), _Maker(partial(given, **env_args), states)
        try:
            given = factory()
        except McrlError:
            raise
        except Exception as error:
            raise blame(error, f"Calling {name} to make the source failed.") from error
    else:
        reading.refuse("a source that is already made", "env_args")
    reading.refuse("a simulator", *_OF_LOGS)

    if isinstance(given, Model | Simulator):
        reading.refuse(f"a {type(given).__name__}, whose other actions have no outcome", "masks")
    if isinstance(given, Model):
        return _open_env(ModelEnv(given), None, name or given.name, env_args, reading)
    if isinstance(given, Simulator):
        return _open_simulator(given, name, reading)
    if isinstance(given, gymnasium.vector.VectorEnv):
        raise McrlError(
            "Pass one environment, not a vector of them. --workers runs it in parallel."
        )
    if isinstance(given, gymnasium.Env):
        name = name or (given.spec.id if given.spec else type(given.unwrapped).__name__)
        try:
            return _open_env(given, factory, name, env_args, reading)
        except BaseException:
            if factory is not None:
                given.close()
            raise
    raise McrlError(
        f"{show(given)} is not a source. Give a Gymnasium id, an environment or a function that "
        "makes one, a Model, a Simulator, file.py:name, or a log."
    )


def _open_env(
    env: Any, factory: Callable[[], Any] | None, name: str, env_args: Any, reading: Reading
) -> Source:
    limit = min((wrapper._max_episode_steps for wrapper in time_limits(env)), default=None)
    identity = [type(env.unwrapped).__name__, without_addresses(sorted(env_args.items()))]

    def in_python(started: Model | None = None) -> Source:
        """`started` is the environment's model, with the start that the user chose built in."""
        if started is None:
            set_state = _function(reading.set_state, "--set-state")
            world = gym_world.GymWorld(env, factory, set_state, reading.masks)
        else:
            world = gym_world.GymWorld(ModelEnv(started), None, lambda env, _: env.reset())
        source = _stepped(world, name, identity, reading)
        source.time_limit, source.shared = limit, factory is None
        source.starts_anywhere = world.can_be_put and not reading.relabels
        return source

    model = None if reading.relabels or reading.set_state is not None else known_model(env)
    if model is None or not (reading.masks or model.legal[model.legal.any(axis=1)].all()):
        return in_python()
    source = ModelSource(model, name, env, in_python)
    source.time_limit, source.shared = limit, factory is None
    return source


def _open_simulator(simulator: Simulator, name: str, reading: Reading) -> Source:
    reading.refuse("a Simulator, which can start in any state as it is", "set_state")
    simulator.check()

    def in_python() -> Source:
        world = SimulatorWorld(simulator)
        if simulator.states is None:
            world.not_discrete = _why_not_discrete(world.examples(1)[0])
        source = _stepped(world, name or simulator.name, repr(simulator.states), reading)
        source.return_range, source.starts_anywhere = simulator.return_range, world.draws_starts
        return source

    if not simulator.compile or reading.relabels:
        return in_python()
    source = CompiledSimulatorSource(simulator, in_python)
    source.name = name or source.name
    return source


def _stepped(world: World, name: str, identity: Any, reading: Reading) -> Source:
    if reading.bins is not None and reading.features is not None:
        raise McrlError("Pass --bins or --features, not both.")
    features: Callable[[Any], Label] | None = None
    if reading.bins is not None:
        features = make_grid(reading.bins, world)
        identity = [identity, features.edges]
    elif reading.features is not None:
        features = Features(_function(reading.features, "--features"))
    return SteppedSource(world, name, features, identity)


def _function(given: Any, option: str) -> Any:
    function = load_reference(given) if is_reference(given) else given
    if function is not None and not callable(function):
        raise McrlError(f"{option} must be a function, or file.py:name for one, not {show(given)}.")
    return function


def _why_not_discrete(state: Any) -> str:
    for part in parts(to_label(state)):
        if isinstance(part, float):
            return "continuous (they hold floats, and `states` does not list them)"
        kind = type(part)
        by_identity = kind.__hash__ is object.__hash__ and part is not None
        if kind.__hash__ is None or by_identity:
            return f"not labels (a {kind.__name__} does not hash by its value)"
    return ""
