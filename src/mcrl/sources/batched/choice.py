"""Whether a run steps many environments together, and which."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from mcrl.core.errors import McrlError
from mcrl.core.generators import Generators
from mcrl.core.limits import MAX_ENTRIES
from mcrl.core.user_code import unshared
from mcrl.policies.memory import REMEMBERS, Snapshot
from mcrl.policies.rules import FunctionRule, Rule
from mcrl.sources.batched.copies import Copies, why_copies_fail
from mcrl.sources.batched.lanes import Lanes
from mcrl.sources.batched.rounds import MOST_CELLS
from mcrl.sources.batched.vector_lanes import OwnVectorLanes, VectorLanes
from mcrl.sources.batched.vector_world import VectorWorld
from mcrl.sources.stepped.stepper import Move
from mcrl.sources.stepped.world import World
from mcrl.sources.task import Task

# Enough that the cost of a call, to a network or to NumPy, is small beside that of its rows.
_USUAL_COPIES, _USUAL_WIDTH = 128, 4096
_TRIAL_STEPS = 30


class Chosen(NamedTuple):
    lanes: Lanes | None = None  # None is one environment, and one episode at a time
    why_not: str = ""  # where more were wanted


def choose_lanes(
    world: World, rules: Mapping[str, Rule], task: Task, move: Move | None, envs: int | None
) -> Chosen:
    """`rules` are by their titles, and `envs` is the option."""
    is_batched = any(rule.batched for rule in rules.values())
    if not (isinstance(world, VectorWorld) or is_batched or (envs or 1) > 1):
        return Chosen()
    for title, rule in rules.items():
        if why_not := _why_alone(world, rule):
            return Chosen(None, f"{title} {why_not}")
    if isinstance(world, VectorWorld):
        return Chosen(VectorLanes(world))
    longest = task.horizon or 2 * (task.tail() or 1)
    affordable = max(
        1, min(MOST_CELLS // 4 // longest, MAX_ENTRIES // 8 // (len(world.actions) or 1))
    )
    if world.own_vector is not None and move is None and envs != 1 and _has_own_vector(world):
        width = envs or min(_USUAL_WIDTH, affordable)
        return Chosen(OwnVectorLanes(world.own_vector, width, world.honours_masks))
    if envs != 1 and (why_not := why_copies_fail(world)):
        if envs is not None:
            raise McrlError(
                f"--envs cannot be used on this environment: {why_not}. Pass --envs 1, or a vector "
                "of environments that each have a process of their own."
            )
        return Chosen(None, f"This environment cannot be stepped in copies: {why_not}")
    return Chosen(Copies(world, envs or min(_USUAL_COPIES, affordable), move))


def _why_alone(world: World, rule: Rule) -> str:
    """A function that is asked about one observation at a time must not remember the last."""
    if not isinstance(rule, FunctionRule):
        return ""
    if rule.reads_environment():
        return "reads the environment"
    if rule.batched:
        return ""
    before = Snapshot(rule.code)
    if rule.reset is None and not before.holds_iterator:
        observations = world.survey(_TRIAL_STEPS, unshared)
        before = Snapshot(rule.code)
        with Generators().seeded(0, {"": rule.code}), suppress(Exception):  # the run reports it
            for observation in observations:
                rule.function(observation)
        if not before.has_changed():
            return ""
        before.restore()
    return REMEMBERS


def _has_own_vector(world: World) -> bool:
    """It may not take the arguments that the environment does, or may lack a library."""
    assert world.own_vector is not None
    with suppress(Exception):
        vector = world.own_vector(2)
        vector.close()
        spaces = vector.single_observation_space, vector.single_action_space
        return bool(spaces == (world.observation_space, world.action_space))
    return False
