"""A `Simulator`, stepped in Python."""

import copy
import itertools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mcrl.core.errors import McrlError
from mcrl.core.labels import Index, Label, parts, show, show_some, to_label
from mcrl.core.limits import MAX_STATES
from mcrl.core.user_code import name_of
from mcrl.sources.stepped.world import Legal, World

if TYPE_CHECKING:
    from mcrl.sources.simulator import Simulator


class SimulatorWorld(World):
    """It checks all that the simulator gives."""

    can_be_put = True

    def __init__(self, simulator: "Simulator") -> None:
        self.simulator, self.shape = simulator, simulator.shape
        self.actions = self.native_actions = simulator.action_labels
        self.state_names = simulator.state_names
        self.draws_starts = bool(simulator.start_anywhere)
        self.rng = np.random.Generator(np.random.SFC64(0))
        self._numbers = Index(self.actions).ids
        self._listed: Index | None = None
        if self.shape is None and simulator.states is not None:
            self.states = [to_label(state) for state in simulator.states]  # type: ignore[union-attr]
            self._listed = Index(self.states)
        elif self.shape is not None and not isinstance(simulator.states, tuple):
            self.states = range(self.shape[0])

    @property
    def code(self) -> Any:
        return self.simulator

    def copy(self) -> "SimulatorWorld":
        return copy.copy(self)

    def all_states(self) -> Sequence[Label]:
        assert self.shape is not None and math.prod(self.shape) <= MAX_STATES
        return self.states or list(itertools.product(*map(range, self.shape)))

    def reset(self, seed: int | None) -> tuple[Any, None]:
        if seed is not None:
            self.rng = np.random.Generator(np.random.SFC64(seed))
            self.rng = self.watcher.adopt(self.rng) if self.watcher else self.rng
        return self.enter(self.simulator.reset(self.rng), "reset"), None

    def put(self, state: Any, info: Any) -> tuple[Any, None]:
        return self.enter(state), None

    def enter(self, state: Any, origin: str = "--start") -> Any:
        if self.simulator.states is not None and not self._declared(to_label(state)):
            declared = show_some(self.states or ()) if self.shape is None else self.simulator.states
            error = McrlError(
                f"State {show(to_label(state))}, from {origin}, is out of range: "
                f"{self.simulator.name} declares states={declared}."
            )
            if self.simulator.start_anywhere is True:
                error.append(
                    "start_anywhere=True also starts in terminal states, unless legal_actions "
                    "gives them none."
                )
            raise error
        self._state = state
        return state

    def draw_start(self) -> Any:
        anywhere = self.simulator.start_anywhere
        if callable(anywhere):
            return self.enter(anywhere(self.rng), "start_anywhere")
        if self.states is not None:
            return self.enter(self.states[int(self.rng.integers(0, len(self.states)))])
        return self.enter(tuple(int(self.rng.integers(0, count)) for count in self.shape or ()))

    def stepper(self) -> Callable[[Any], tuple[Any, Any, Any, Any, Any]]:
        return self._step

    def _step(self, action: Any) -> tuple[Any, Any, Any, Any, Any]:
        before = self._state
        outcome: Any = self.simulator.step(before, action, self.rng)
        if not isinstance(outcome, (tuple, list)) or len(outcome) != 3:
            raise McrlError(
                f"{name_of(self.simulator.step)} gave {show(to_label(outcome))} for state "
                f"{show(before)}. It must give (next_state, reward, ended)."
            )
        self._state, reward, ended = outcome
        if ended:
            return before, reward, True, False, None
        if self.simulator.states is not None and not self._declared(to_label(self._state)):
            self.enter(self._state, f"action {show(action)} in state {show(to_label(before))}")
        return self._state, reward, False, False, None

    def _declared(self, state: Label) -> bool:
        if self._listed is not None:
            return state in self._listed.ids
        if self.states is not None:  # a count, which is checked at every step
            return isinstance(state, int) and 0 <= state < len(self.states)
        cells, shape = parts(state), self.shape or ()
        return (
            len(cells) == len(shape)
            and isinstance(state, tuple)
            and all(isinstance(c, int) and 0 <= c < n for c, n in zip(cells, shape, strict=True))
        )

    def restricts_actions(self) -> bool:
        return self.simulator.legal_actions is not None

    def legal(self, state: Any, info: Any = None) -> Legal:
        if self.simulator.legal_actions is None:
            return None
        given = [to_label(action) for action in self.simulator.legal_actions(state)]
        for action in given:
            if isinstance(action, bool) and not isinstance(self.actions[0], bool):
                raise McrlError(
                    "legal_actions must list the legal actions, not mark them by flags."
                )
            if action not in self._numbers:
                raise McrlError(
                    f"legal_actions gave {show(action)} for state {show(state)}. "
                    f"The actions are {show_some(self.actions)}."
                )
        return tuple(sorted({self._numbers[action] for action in given}))
