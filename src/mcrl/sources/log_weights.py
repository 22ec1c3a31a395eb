"""The importance ratios of a log's rows."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mcrl.core.arrays import Floats, Ids
from mcrl.core.episodes import Episodes, pair_keys
from mcrl.core.errors import McrlError
from mcrl.core.jit import kernel
from mcrl.core.labels import Index, Label, Observe, show
from mcrl.core.limits import check_pairs
from mcrl.logs import LoggedEpisodes
from mcrl.policies.binding import Binding, Choice
from mcrl.policies.rules import Rule
from mcrl.sources.base import Wants, mark_uncovered
from mcrl.sources.chain import gather
from mcrl.sources.faults import draws_its_own, never_taken

_LARGEST_RATIO = 1e100  # so that the product of two policies' ratios fits in a float
_REPEATED_CALLS = 1000
_MOST_KEPT = 200_000


class Answers:
    """One policy's choices in a log's states. Parts mostly share their states and actions, so a
    table's answers are kept from one part to the next."""

    def __init__(self, rule: Rule, title: str, actions: Sequence[Label]) -> None:
        self.binding = Binding(rule, actions, title, open_actions=True)
        self.numbers = Index(actions).ids
        self._known: dict[Label, Choice | None] = {}
        self._lock = threading.Lock()

    def choices(self, states: Sequence[Label], observe: Observe) -> list[Choice | None]:
        with self._lock:
            if self.binding.sees_observations:
                return self._ask_function(states, observe)
            if len(self._known) > _MOST_KEPT:
                self._known.clear()
            new = [state for state in states if state not in self._known]
            self._known.update(zip(new, self.binding.logged_choices(new, observe), strict=True))
            return [self._known[state] for state in states]

    def _ask_function(self, states: Sequence[Label], observe: Observe) -> list[Choice | None]:
        choices = self.binding.logged_choices(states, observe)
        # Asked again, a function that draws at random will soon give another answer.
        for _ in range(_REPEATED_CALLS // len(states) + 1):
            again = self.binding.logged_choices(states, observe)
            for state, first, second in zip(states, choices, again, strict=True):
                if first != second:
                    raise draws_its_own(self.binding.title, state)
        return choices


class Weigher:
    """Looks up each state-action pair of one part once, and spreads the answers over its rows."""

    def __init__(
        self,
        logged: LoggedEpisodes,
        episodes: Episodes,
        rows: Any,
        behavior: Rule | None,
        wants: Wants,
        kept: dict[str, Answers],
    ) -> None:
        self._kept = kept
        self.logged, self.episodes, self.rows = logged, episodes, rows
        self.behavior, self.wants = behavior, wants
        has_pairs = episodes.states is not None and episodes.actions is not None
        if has_pairs and (episodes.propensities is not None or behavior is not None):
            self._find_pairs()
        if behavior is not None:
            episodes.propensities = self._propensities_of(behavior)

    def _find_pairs(self) -> None:
        episodes = self.episodes
        assert episodes.states is not None and episodes.actions is not None
        states, actions = episodes.state_labels, episodes.action_labels
        self.keys, codes = pair_keys(episodes.states, episodes.actions, len(states), len(actions))
        self.size = len(codes)
        largest, given = np.zeros(self.size), episodes.propensities
        # Without a column any number between 0 and 1 will do, to mark a pair as shown.
        _largest_by_key(
            self.keys, np.full(episodes.steps, 0.5) if given is None else given, largest
        )
        self.used = np.flatnonzero(largest)
        self.states, self.actions = (
            ids.tolist() for ids in np.divmod(codes[self.used], len(actions))
        )
        labels = zip(
            map(states.__getitem__, self.states),
            map(actions.__getitem__, self.actions),
            strict=True,
        )
        episodes.shown = dict(zip(labels, largest[self.used].tolist(), strict=True))

    def _propensities_of(self, behavior: Rule) -> Floats:
        episodes = self.episodes
        assert episodes.states is not None and episodes.actions is not None
        answers = self._answers(behavior, "The behaviour")
        choices = answers.choices(episodes.state_labels, self.logged.observe)
        chances = self._chances(answers, choices).copy()
        if not (chances > 0).all():
            t = int(np.argmin(chances > 0))
            raise McrlError(
                f"{self._place(t, 'action')}: the behaviour never takes action "
                f"{show(episodes.action_labels[episodes.actions[t]])} in state "
                f"{show(episodes.state_labels[episodes.states[t]])}, so it did not make this log."
            )
        return chances

    def towards(self, target: Rule | None, title: str, else_as_logged: bool) -> Episodes:
        episodes = replace(self.episodes)
        assert episodes.propensities is not None
        if target is None:
            assert self.logged.target_propensities is not None
            episodes.ratios = self.logged.target_propensities[self.rows] / episodes.propensities
        else:
            answers = self._answers(target, title)
            binding = answers.binding
            choices = answers.choices(episodes.state_labels, self.logged.observe)
            self._check_support(binding, choices)
            episodes.ratios = self._chances(answers, choices) / episodes.propensities
            if else_as_logged:
                episodes.ratios[np.isnan(episodes.ratios)] = 1.0
            elif None in choices and (t := mark_uncovered(episodes)) is not None:
                assert episodes.states is not None
                state = episodes.state_labels[episodes.states[t]]
                raise binding.uncovered(state, f" ({self._place(t, 'state')})")
            if self.wants.target_rows:
                episodes.target, episodes.target_rows = self._matrix(choices), episodes.states
        if episodes.ratios.max() > _LARGEST_RATIO:
            raise McrlError(
                f"{self._place(int(episodes.ratios.argmax()), 'propensity')}: an action this "
                "unlikely cannot have been logged. Check that it is a probability."
            )
        return episodes

    def _answers(self, rule: Rule, title: str) -> Answers:
        actions, answers = self.episodes.action_labels, self._kept.get(title)
        if answers is None or answers.numbers.keys() != set(actions):
            answers = self._kept[title] = Answers(rule, title, actions)
        return answers

    def _chances(self, answers: Answers, choices: list[Choice | None]) -> Floats:
        """Each row's probability of its logged action: NaN where its state is not covered."""
        by_key = np.zeros(self.size)
        numbers = [answers.numbers[action] for action in self.episodes.action_labels]
        by_key[self.used] = [
            np.nan if (choice := choices[state]) is None else choice.get(numbers[action], 0.0)
            for state, action in zip(self.states, self.actions, strict=True)
        ]
        return gather("chances", by_key, self.keys)

    def _check_support(self, binding: Binding, choices: list[Choice | None]) -> None:
        if self.behavior is None:
            return
        behavior = Binding(self.behavior, binding.actions, open_actions=True)
        states = self.episodes.state_labels
        supports = behavior.logged_choices(states, self.logged.observe)
        for state, choice, supported in zip(states, choices, supports, strict=True):
            for action in (choice or {}).keys() - (supported or {}).keys():
                raise never_taken(binding.actions[action], state)

    def _matrix(self, choices: list[Choice | None]) -> Floats:
        width = len(self.episodes.action_labels)
        check_pairs(len(choices), width)
        matrix = np.zeros((len(choices), width))
        for state, choice in enumerate(choices):
            for action, chance in (choice or {}).items():
                if action < width:
                    matrix[state, action] = chance
        return matrix

    def _place(self, t: int, role: str) -> str:
        return self.logged.place(t if isinstance(self.rows, slice) else int(self.rows[t]), role)


@kernel
def _largest_by_key(keys: Ids, values: Floats, largest: Floats) -> None:
    for t in range(len(keys)):
        if values[t] > largest[keys[t]]:
            largest[keys[t]] = values[t]
