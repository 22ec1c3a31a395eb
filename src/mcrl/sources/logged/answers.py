"""Asking a policy what it would do at each step of a log."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mcrl.core.arrays import Array, Ids, Ints
from mcrl.core.episodes import Episodes
from mcrl.core.generators import Generators
from mcrl.core.labels import Index, Label, Observe, plain
from mcrl.core.user_code import unshared
from mcrl.policies.binding import Binding, Choice
from mcrl.policies.memory import Unsteady, steady_answers
from mcrl.policies.rules import Rule
from mcrl.sources.faults import draws_its_own

_MOST_KEPT = 200_000
_REPLAYED_EPISODES = 200


class Asked(NamedTuple):
    choices: list[Choice | None]
    by_step: bool = False  # or else by state

    def rows(self, episodes: Episodes) -> Ids:
        """Each step's place among the choices."""
        return np.arange(episodes.steps, dtype=np.uint32) if self.by_step else episodes.states


class Answers:
    """One policy's choices. Parts mostly share their states and actions, so a table's answers are
    kept from one part to the next."""

    def __init__(self, rule: Rule, title: str, actions: Sequence[Label]) -> None:
        self.binding = Binding(rule, actions, title, open_actions=True)
        self.numbers = Index(actions).ids
        self._known: dict[Label, Choice | None] = {}
        self._lock = threading.Lock()

    def ask(self, episodes: Episodes, observe: Observe) -> Asked:
        states = episodes.state_labels
        with self._lock:
            if self.binding.sees_observations:
                return self._ask_function(episodes, observe([plain(state) for state in states]))
            if len(self._known) > _MOST_KEPT:
                self._known.clear()
            new = [state for state in states if state not in self._known]
            self._known.update(zip(new, self.binding.logged_choices(new, observe), strict=True))
            return Asked([self._known[state] for state in states])

    def _ask_function(self, episodes: Episodes, observations: list[Any]) -> Asked:
        binding, states = self.binding, episodes.state_labels

        def ask(some: Ints) -> Array:
            choices = np.empty(len(some), object)
            seen = [unshared(observations[at]) for at in some.tolist()]
            choices[:] = binding.choices([states[at] for at in some.tolist()], seen)
            return choices

        try:
            return Asked(steady_answers(binding.rule, ask, len(states)).tolist())
        except Unsteady as reason:
            varies_at = reason.varies_at
        has_reset = binding.rule.reset is not None
        if varies_at is not None and not has_reset:
            raise draws_its_own(binding.title, states[varies_at])
        with Generators().seeded(0, {"": binding.rule.code}):
            choices = self._replay(episodes, observations, len(episodes))
            again = self._replay(episodes, observations, _REPLAYED_EPISODES)
        # Without a reset, nothing but the state may settle an answer.
        first: dict[int, Choice | None] = {}
        for t, state in enumerate(Asked(choices).rows(episodes).tolist()):
            varies = (
                not has_reset and choices[t] and first.setdefault(state, choices[t]) != choices[t]
            )
            if varies or (t < len(again) and again[t] != choices[t]):
                raise draws_its_own(binding.title, states[state])
        return Asked(choices, by_step=True)

    def _replay(
        self, episodes: Episodes, observations: list[Any], most: int
    ) -> list[Choice | None]:
        """A policy with memory hears each episode from its start, for as long as it could have
        played it. What it would do after that has no weight."""
        numbers = [self.numbers[action] for action in episodes.action_labels]
        end = int(episodes.starts[min(most, len(episodes))])
        columns = (
            array[:end].tolist() for array in (episodes.states, episodes.actions, episodes.last)
        )
        choices: list[Choice | None] = []
        begins = follows = True
        for state, action, last in zip(*columns, strict=True):
            if begins:
                self.binding.reset()
            choice: Choice | None = {}
            if begins or follows:
                choice = self._choice(episodes.state_labels[state], observations[state])
            choices.append(choice)
            begins, follows = last, numbers[action] in (choice or {})
        return choices

    def _choice(self, state: Label, observation: Any) -> Choice | None:
        return self.binding.choice(state, unshared(observation), None)
