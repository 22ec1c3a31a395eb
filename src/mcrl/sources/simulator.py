"""A user's own simulator: two plain functions."""

import numbers
from collections.abc import Callable, Collection, Iterable, Sequence, Set
from dataclasses import KW_ONLY, dataclass, field
from typing import Any
from uuid import UUID, uuid4

import numpy as np

from mcrl.core.errors import McrlError
from mcrl.core.generators import Generators
from mcrl.core.labels import Index, Label, show, to_label
from mcrl.core.limits import MAX_REWARD
from mcrl.core.user_code import blame, without_addresses
from mcrl.sources.faults import bad_reward
from mcrl.sources.stepped.simulator_world import SimulatorWorld

_CHECKED_STEPS = 40


@dataclass(frozen=True, eq=False)
class Simulator:
    """A task that is too large or awkward to write as a table.

    Args:
        reset: `reset(rng)` gives the first state.
        step: `step(state, action, rng)` gives `(next_state, reward, ended)`. Both functions must
            take all their randomness from `rng`, a NumPy `Generator`, and keep nothing between
            calls.
        actions: How many there are, or their labels.
        states: Optional unless compiled. A count, for states 0, 1, 2…; a tuple of counts, for
            states that are tuples of such numbers; or a list of labels.
        legal_actions: `legal_actions(state)` gives the actions that may be taken there.
        return_range: `(low, high)`, bounds on the return that the interval can rely on.
        start_anywhere: For exploring starts: a function of `rng` that gives a random state, or
            True to draw from those `states` that have a legal action.
        compile: Compile `reset` and `step` with Numba. States and actions must then be whole
            numbers, or for states tuples of them.
        state_names: Column names for the parts of a state.
        name: What to call the task in results.
    """

    reset: Callable[[np.random.Generator], Any]
    step: Callable[[Any, Any, np.random.Generator], tuple[Any, float, bool]]
    actions: int | Sequence[Label]
    _: KW_ONLY
    states: int | tuple[int, ...] | Sequence[Label] | None = None
    legal_actions: Callable[[Any], Iterable[Label]] | None = None
    return_range: tuple[float, float] | None = None
    start_anywhere: Callable[[np.random.Generator], Any] | bool = False
    compile: bool = False
    state_names: Sequence[str] = ()
    name: str = "simulator"
    # Copies share it, so that a worker compiles the simulator once and not for every job.
    _token: UUID = field(default_factory=uuid4, init=False, repr=False)

    def __post_init__(self) -> None:
        left_out = [role for role in ("legal_actions", "states") if getattr(self, role) is None]
        for role in (each for each in ("reset", "step", "legal_actions") if each not in left_out):
            if not callable(getattr(self, role)):
                raise McrlError(f"A Simulator's {role} must be a function.")
        for role in (each for each in ("actions", "states") if each not in left_out):
            given = getattr(self, role)
            is_listed = isinstance(given, Collection) and not isinstance(given, str | Set)
            if not (is_listed or isinstance(given, numbers.Integral)):
                raise McrlError(
                    f"A Simulator's {role} must be a count or a list of labels, not {show(given)}."
                )
        if self.return_range is not None and not _is_range(self.return_range):
            raise McrlError(
                f"A Simulator's return_range is {show(self.return_range)}, but must be a low and "
                "a higher number."
            )
        actions = self.action_labels
        if not actions or len(Index(actions)) < len(actions):
            raise McrlError(
                "A Simulator's actions must be a count of 1 or more, or distinct labels."
            )
        if self.shape is not None and min(self.shape, default=0) < 1:
            raise McrlError(f"A Simulator cannot have states={self.states}: counts start at 1.")
        if self.start_anywhere is True and self.states is None:
            raise McrlError(
                "start_anywhere=True draws from `states`. Declare them, or give a function."
            )
        whole_actions = all(type(action) is int for action in actions)
        if self.compile and (self.shape is None or not whole_actions):
            raise McrlError(
                "A compiled Simulator needs `states` as a count or a tuple of counts, and actions "
                "that are whole numbers."
            )

    @property
    def action_labels(self) -> Sequence[Label]:
        if isinstance(self.actions, numbers.Integral):
            return range(int(self.actions))
        return [to_label(action) for action in self.actions]  # type: ignore[union-attr]

    @property
    def shape(self) -> tuple[int, ...] | None:
        """The count of each part of a state, where states were declared by counts."""
        counts: Any = self.states if isinstance(self.states, tuple) else (self.states,)
        whole = all(isinstance(count, numbers.Integral) for count in counts)
        return tuple(map(int, counts)) if whole else None

    def check(self) -> None:
        """Raise an `McrlError` that explains what is wrong with the simulator, if anything is.

        Every run does this first. It plays a few steps twice from one seed, and compiles.
        """
        world = SimulatorWorld(self)
        with Generators().seeded(0, {"world": self}):
            trials = _trial(world), _trial(world)
        for first, again in zip(*trials, strict=False):
            if repr(first) != repr(again):
                raise McrlError(
                    f"{self.name} gave {first[1]} and then {again[1]} for {first[0]} with the same "
                    "generator. It uses randomness that ignores the generator (random, np.random) "
                    "or keeps something between calls. Draw only from the rng that is passed in."
                )
        if self.compile:
            from mcrl.sources.compiled.simulator_stage import compile_world, constants_of

            compile_world(self, None, constants_of(self))


def _is_range(ends: Any) -> bool:
    try:
        low, high = ends
        return float(low) < float(high)
    except (TypeError, ValueError):
        return False


def _trial(world: SimulatorWorld) -> list[tuple[str, str]]:
    """What was asked and what came back, over a few steps of random play from a fixed seed."""
    choices, calls = np.random.default_rng(0), []
    state, ended, step = None, True, world.stepper()
    try:
        for count in range(_CHECKED_STEPS):
            if ended:
                state, _ = world.reset(None if count else 0)
                calls.append(("reset", _describe(state)))
                if world.draws_starts and choices.random() < 0.5:
                    state = world.draw_start()
                    calls.append(("start_anywhere", _describe(state)))
            legal = world.legal(state)
            legal = tuple(range(len(world.actions))) if legal is None else legal
            if ended := not legal:
                continue
            action = world.actions[choices.choice(legal)]
            label, before = to_label(state), _describe(state)
            state, reward, ended, _, _ = step(action)
            if not (
                isinstance(reward, numbers.Real | np.bool_) and abs(float(reward)) <= MAX_REWARD
            ):
                raise bad_reward(reward, label, action)
            answer = f"({_describe(state)}, {reward}, {ended})"
            calls.append((f"action {show(action)} in state {before}", answer))
    except McrlError:
        raise
    except Exception as error:
        where = f"{world.simulator.name} failed its check, under random play. Any seed repeats it."
        raise blame(error, where) from error
    return calls


def _describe(state: Any) -> str:
    return without_addresses(to_label(state))
