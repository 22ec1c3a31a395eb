"""Opening a model, a simulator or an environment: compiled where that is sure, or else stepped."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import gymnasium

from mcrl.core.errors import McrlError
from mcrl.core.labels import Label, parts, show, to_label
from mcrl.core.user_code import is_reference, load_reference, without_addresses
from mcrl.models.model import Model
from mcrl.options.groups import Environment, LogReading, Stepping
from mcrl.options.option import declared
from mcrl.sources.base import Source
from mcrl.sources.batched.vector_world import VectorWorld
from mcrl.sources.batched.vectors import is_vector, own_vector
from mcrl.sources.compiled.model_source import ModelSource
from mcrl.sources.compiled.simulator_source import CompiledSimulatorSource
from mcrl.sources.request import Request
from mcrl.sources.simulator import Simulator
from mcrl.sources.stepped.features import Features, make_grid
from mcrl.sources.stepped.gym_world import GymWorld
from mcrl.sources.stepped.simulator_world import SimulatorWorld
from mcrl.sources.stepped.source import SteppedSource
from mcrl.sources.stepped.world import World
from mcrl.sources.stepped.wrappers import time_limits
from mcrl.tasks.envs import ModelEnv
from mcrl.tasks.known import known_model


def open_model(given: Any, request: Request) -> Source | None:
    if not isinstance(given, Model):
        return None
    request.options.refuse("to a Model, whose other actions have no outcome", "masks")
    return _open_env(ModelEnv(given), None, request.name or given.name, request)


def open_simulator(given: Any, request: Request) -> Source | None:
    if not isinstance(given, Simulator):
        return None
    stepping, name = _stepping(request), request.name or given.name
    stepping.refuse("to a Simulator, whose other actions have no outcome", "masks")
    stepping.refuse("to a Simulator, which can start in any state as it is", "set_state")
    given.check()

    def in_python() -> SteppedSource:
        world = SimulatorWorld(given)
        if given.states is None:
            world.not_discrete = _why_not_discrete(world.examples(1)[0])
        source = open_world(world, name, repr(given.states), request)
        source.about = source.about._replace(return_range=given.return_range)
        source.starts_anywhere = world.draws_starts
        return source

    if not given.compile or _relabels(stepping):
        return in_python()
    return CompiledSimulatorSource(given, name, in_python)


def open_environment(given: Any, request: Request) -> Source | None:
    if not isinstance(given, gymnasium.Env):
        return None
    name = request.name or (given.spec.id if given.spec else type(given.unwrapped).__name__)
    with _closed_on_failure(given, request):
        return _open_env(given, request.factory, name, request)


def open_vector(given: Any, request: Request) -> Source | None:
    if not is_vector(given):
        return None
    request.options.refuse(
        "to a vector. Pass a function that makes one environment", "start", "set_state"
    )
    with _closed_on_failure(given, request):
        world = VectorWorld(given, request.factory, _stepping(request).masks)
        if vars(request.options).get("envs") not in (None, world.size):
            request.options.refuse(f"to a vector, which has its own {world.size:,}", "envs")
        name, env_args = world.vector.name(), request.options.among(Environment).get("env_args", {})
        identity = [name, world.size, without_addresses(sorted(env_args.items()))]
        source = open_world(world, request.name or name, identity, request)
    source.time_limit, source.shared = world.time_limit, request.factory is None
    return source


def open_world(world: World, name: str, identity: Any, request: Request) -> SteppedSource:
    """Any `World` as a source. `identity` is JSON, by which a saved run knows it."""
    stepping = _stepping(request)
    stepping.refuse(f"to {name}", "set_state")
    return _stepped(world, name, identity, request)


@contextmanager
def _closed_on_failure(env: Any, request: Request) -> Iterator[None]:
    try:
        yield
    except BaseException:
        if request.factory is not None:  # otherwise it is the user's to close
            env.close()
        raise


def _open_env(env: Any, factory: Callable[[], Any] | None, name: str, request: Request) -> Source:
    stepping, env_args = _stepping(request), request.options.among(Environment).get("env_args", {})
    limit = min((wrapper._max_episode_steps for wrapper in time_limits(env)), default=None)
    identity = [type(env.unwrapped).__name__, without_addresses(sorted(env_args.items()))]

    def in_python(started: Model | None = None) -> SteppedSource:
        """`started` is the environment's model, with the start that the user chose built in."""
        if started is None:
            set_state = _function(stepping.set_state, "--set-state")
            world = GymWorld(env, factory, set_state, stepping.masks)
            if request.is_id and env.spec.vector_entry_point is not None:
                world.own_vector = partial(own_vector, env.spec)
        else:
            world = GymWorld(ModelEnv(started), None, lambda env, _: env.reset())
        source = _stepped(world, name, identity, request)
        source.time_limit, source.shared = limit, factory is None
        source.starts_anywhere = world.can_be_put and not _relabels(stepping)
        return source

    model = None if _relabels(stepping) or stepping.set_state is not None else known_model(env)
    if model is None or not (stepping.masks or model.legal[model.legal.any(axis=1)].all()):
        return in_python()
    source = ModelSource(model, name, env, in_python)
    source.time_limit, source.shared = limit, factory is None
    return source


def _stepping(request: Request) -> Stepping:
    """Also refuses the options that are for other kinds of source."""
    if request.factory is None:
        request.options.refuse("to a source that is already made", "env_args")
    request.options.refuse("to a simulator", *declared(LogReading))
    return Stepping(**request.options.among(Stepping))


def _relabels(stepping: Stepping) -> bool:
    return stepping.bins is not None or stepping.features is not None


def _stepped(world: World, name: str, identity: Any, request: Request) -> SteppedSource:
    stepping = _stepping(request)
    if stepping.bins is not None and stepping.features is not None:
        raise McrlError("Pass --bins or --features, not both.")
    features: Callable[[Any], Label] | None = None
    if stepping.bins is not None:
        features = make_grid(stepping.bins, world)
        identity = [identity, features.edges]
    elif stepping.features is not None:
        features = Features(_function(stepping.features, "--features"))
    source = SteppedSource(world, name, features, identity)
    source.envs = vars(request.options).get("envs")
    return source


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
