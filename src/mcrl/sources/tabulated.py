"""Policies as matrices over numbered states, for the compiled samplers."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcrl.core.arrays import Flags, Floats
from mcrl.core.errors import McrlError
from mcrl.core.figures import counted
from mcrl.core.labels import Label, Timed
from mcrl.policies.binding import Binding, plain
from mcrl.policies.rules import TableRule
from mcrl.sources.base import NeedsStepping
from mcrl.sources.faults import never_taken, no_legal_action

_REPEATED_STATES = 2000
_REPEATED_CALLS = 4000
_REPEAT_SECONDS = 0.25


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

    def notes(self) -> list[str]:
        """Surplus states do no harm, but may mean that the policy was made for another task."""
        rule = self.binding.rule
        if not isinstance(rule, TableRule) or isinstance(self.states[0], Timed):
            return []
        surplus = len(rule.states) - len(self.states)
        return [
            f"{self.binding.title} lists {counted(surplus, 'state')} more than the task has."
        ] * (surplus > 0)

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
    policy = Tabulated(binding, states, legal, binding.matrix(states, legal))
    if binding.sees_observations and _answers_vary(policy):
        raise NeedsStepping(
            f"{binding.title} draws its own random numbers, so it cannot be compiled and the seed "
            "does not repeat the run. Have it return probabilities instead."
        )
    return policy


def ratios_of(target: Tabulated, behavior: Tabulated, visited: Flags) -> Floats:
    """π/b for each pair, NaN where the target has no row. `visited` states must be supported."""
    unsupported = (target.matrix > 0) & (behavior.matrix == 0) & visited[:, None]
    if unsupported.any():
        state, action = np.argwhere(unsupported)[0]
        raise never_taken(target.binding.actions[action], target.states[state])
    ratios = np.divide(
        target.matrix, behavior.matrix, out=np.zeros_like(target.matrix), where=behavior.matrix > 0
    )
    ratios[~target.covered] = np.nan
    return ratios


def _answers_vary(policy: Tabulated) -> bool:
    """A table of one draw from a random function would be a different policy."""
    covered = np.flatnonzero(policy.covered)
    some = [policy.states[row] for row in covered[:: len(covered) // _REPEATED_STATES + 1].tolist()]
    rule = policy.binding.rule
    asked = [(state if rule.timed else plain(state), plain(state)) for state in some]
    deadline = time.monotonic() + _REPEAT_SECONDS
    first = [rule.answer(*question) for question in asked]
    for _ in range(_REPEATED_CALLS // max(len(some), 1)):
        for question, before in zip(asked, first, strict=True):
            again = rule.answer(*question)
            if again is not before and _content(again) != _content(before):
                return True
        if time.monotonic() > deadline:
            break
    return False


def _content(answer: Any) -> Any:
    return answer.tolist() if hasattr(answer, "tolist") else answer
