"""Policies as matrices over numbered states, for the compiled samplers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcrl.core.arrays import Flags, Floats, Ints
from mcrl.core.errors import McrlError
from mcrl.core.figures import counted
from mcrl.core.labels import Label, Timed, plain
from mcrl.methods.importance import importance_ratios
from mcrl.policies.binding import Binding
from mcrl.policies.memory import DRAWS, Unsteady, steady_answers
from mcrl.policies.rules import FunctionRule, TableRule
from mcrl.sources.faults import never_taken, no_legal_action


class NeedsStepping(Exception):
    """The job cannot be compiled after all. The message says why."""

    def __init__(self, reason: str, mend: str = "") -> None:
        super().__init__(reason)
        self.mend = mend  # what would let it be compiled, where that is worth a warning


class NeedsEnvironment(NeedsStepping):
    """It is the user's own environment that must be stepped, and not its model."""


@dataclass(frozen=True)
class Tabulated:
    binding: Binding
    states: Sequence[Label]
    legal: Flags
    matrix: Floats

    @property
    def covered(self) -> Flags:
        covered: Flags = self.matrix @ np.ones(self.matrix.shape[1]) > 0
        return covered

    @cached_property
    def unlisted(self) -> Flags | None:
        """The states that fall to its catch-all, if it has one."""
        if not self.binding.rule.has_catch_all:
            return None
        return np.array([self.binding.falls_through(state, plain(state)) for state in self.states])

    def notes(self) -> list[str]:
        """Surplus states do no harm, but may mean that the policy was made for another task."""
        rule = self.binding.rule
        if not isinstance(rule, TableRule) or isinstance(self.states[0], Timed):
            return []
        if (surplus := len(rule.states) - len(self.states)) <= 0:
            return []
        return [f"{self.binding.title} lists {counted(surplus, 'state')} more than the task has."]

    def fault(self, state: int) -> McrlError:
        """Why a state that was reached has no row."""
        label, legal = self.states[state], np.flatnonzero(self.legal[state]).tolist()
        if not legal:
            return no_legal_action(label)
        try:
            self.binding.choice(label, plain(label), legal)
        except McrlError as error:
            return error
        return self.binding.uncovered(label)


def tabulate(binding: Binding, states: Sequence[Label], legal: Flags) -> Tabulated:
    if not binding.sees_observations:
        return Tabulated(binding, states, legal, binding.matrix(states, legal))
    if isinstance(rule := binding.rule, FunctionRule) and rule.reads_environment():
        raise NeedsEnvironment(f"{binding.title} reads the environment, not only the observation")

    def ask(some: Ints) -> Floats:
        return binding.matrix([states[row] for row in some.tolist()], legal[some])

    try:
        matrix = steady_answers(binding.rule, ask, len(states))
    except Unsteady as reason:
        is_slip = str(reason) == DRAWS and not binding.rule.draws_actions
        mend = "Have it return probabilities, and it can be compiled." if is_slip else ""
        raise NeedsStepping(f"{binding.title} {reason}", mend) from None
    return Tabulated(binding, states, legal, matrix)


def ratios_of(target: Tabulated, behavior: Tabulated, visited: Flags) -> Floats:
    """π/b for each pair, NaN where the target has no row. `visited` states must be supported."""
    unsupported = (target.matrix > 0) & (behavior.matrix == 0) & visited[:, None]
    if unsupported.any():
        state, action = np.argwhere(unsupported)[0]
        raise never_taken(target.binding.actions[action], target.states[state])
    ratios = importance_ratios(target.matrix, behavior.matrix)
    ratios[~target.covered] = np.nan
    return ratios
