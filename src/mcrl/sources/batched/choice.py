"""Whether a run steps many environments together, and which."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from mcrl.core.errors import McrlError
from mcrl.core.generators import Generators
from mcrl.core.labels import to_label
from mcrl.core.limits import MAX_ENTRIES
from mcrl.core.stacks import without_tensor
from mcrl.core.user_code import unshared
from mcrl.policies.batched import BatchRule, ModelRule, in_rows
from mcrl.policies.memory import REMEMBERS, Snapshot
from mcrl.policies.rules import FunctionRule, Rule
from mcrl.sources.batched.copies import Copies, why_copies_fail
from mcrl.sources.batched.lanes import Lanes, stack_for
from mcrl.sources.batched.rounds import MOST_CELLS
from mcrl.sources.batched.vector_lanes import OwnVectorLanes, UsersVectorLanes
from mcrl.sources.batched.vector_world import VectorWorld
from mcrl.sources.stepped.stepper import Move
from mcrl.sources.stepped.world import World
from mcrl.sources.task import Task

# Enough that the cost of a call, to a network or to NumPy, is small beside that of its rows.
_USUAL_COPIES, _USUAL_WIDTH = 128, 4096
_TRIAL_STEPS, _ROWS, _CALLS = 30, 16, 150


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
    return _choose(world, task, move, envs)


def lanes_for(world: World, task: Task, move: Move | None) -> Lanes:
    """For a policy of mcrl's own. An environment that cannot be copied is the only lane."""
    return _choose(world, task, move, None).lanes or Copies(world, 1, move)


def _choose(world: World, task: Task, move: Move | None, envs: int | None) -> Chosen:
    if isinstance(world, VectorWorld):
        return Chosen(UsersVectorLanes(world))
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
    if isinstance(rule, BatchRule):
        return "draws one random number for a whole stack" if _shares_draws(world, rule) else ""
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


def _shares_draws(world: World, rule: BatchRule) -> bool:
    """As an ε-greedy policy does that explores in every row or in none. Episodes that are played
    together would then depend on each other."""
    if isinstance(rule, ModelRule) and not rule.draws_actions:
        return False
    generators, first = Generators(), world.survey(1, unshared)
    before = None if isinstance(rule, ModelRule) else Snapshot(rule.code)

    def ask(rows: int) -> list[str]:
        seen = stack_for(world.observation_space, first * rows)
        given, _ = rule.ask(seen, None, np.ones(rows, np.bool_), None)
        return [repr(to_label(without_tensor(answer))) for answer in in_rows(given, rows)]

    shares = False
    with suppress(Exception), generators.seeded(0, {"": rule.code}):  # the run reports a fault
        states = generators.states()
        ask(_ROWS)
        if generators.have_moved_from(states):
            shares = _draws_as_much(generators, states, ask) or _rows_move_together(
                [ask(_ROWS) for _ in range(_CALLS)]
            )
    if before is not None:
        before.restore()
    return shares


def _draws_as_much(
    generators: Generators, start: dict[str, Any], ask: Callable[[int], Any]
) -> bool:
    """For few rows as for many. A new generator may be made for each call, which shows nothing."""
    generators.restore(start)
    ask(_ROWS)
    after_few = generators.states()
    generators.restore(start)
    ask(4 * _ROWS)
    return not generators.have_moved_from(after_few) and "entropy" not in generators.drawn_from()


def _rows_move_together(calls: list[list[str]]) -> bool:
    """Whether the count of the commonest answer varies between calls more than by chance."""
    commonest, _ = Counter(answer for call in calls for answer in call).most_common(1)[0]
    counts = np.array([call.count(commonest) for call in calls])
    share = counts.mean() / _ROWS
    return bool(counts.var() > 3 * _ROWS * share * (1 - share) > 0 and np.ptp(counts) > 3)


def _has_own_vector(world: World) -> bool:
    """It may not take the arguments that the environment does, or may lack a library."""
    assert world.own_vector is not None
    with suppress(Exception):
        vector = world.own_vector(2)
        vector.close()
        spaces = vector.single_observation_space, vector.single_action_space
        return bool(spaces == (world.observation_space, world.action_space))
    return False
