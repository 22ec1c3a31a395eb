"""The importance ratios of a log's rows."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from mcrl.core.arrays import Floats, Ids
from mcrl.core.episodes import Episodes, pair_keys
from mcrl.core.errors import McrlError
from mcrl.core.jit import kernel
from mcrl.core.labels import Matcher, plain, show
from mcrl.core.limits import check_pairs
from mcrl.logs import LoggedEpisodes
from mcrl.policies.binding import Binding, Choice
from mcrl.policies.rules import Rule
from mcrl.sources.base import Wants, mark_uncovered
from mcrl.sources.chain import gather
from mcrl.sources.faults import never_taken
from mcrl.sources.log_answers import Answers, Asked

_LARGEST_RATIO = 1e100  # so that the product of two policies' ratios fits in a float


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
        asked = self._ask(answers, episodes)
        self._supports = answers.binding, asked
        chances = self._chances(answers, asked).copy()
        if not (chances > 0).all():
            t = int(np.argmin(chances > 0))
            raise McrlError(
                f"{self._place(t, 'action')}: the behaviour never takes action "
                f"{show(episodes.action_labels[episodes.actions[t]])} in state "
                f"{show(episodes.state_labels[episodes.states[t]])}, so it did not make this log."
            )
        return chances

    def towards(self, target: Rule | None, title: str, else_as_logged: bool) -> Episodes:
        episodes = replace(self.episodes, unlisted=dict(self.episodes.unlisted))
        assert episodes.propensities is not None
        if target is None:
            assert self.logged.target_propensities is not None
            episodes.ratios = self.logged.target_propensities[self.rows] / episodes.propensities
        else:
            answers = self._answers(target, title)
            binding, asked = answers.binding, self._ask(answers, episodes)
            self._check_support(binding, asked)
            episodes.ratios = self._chances(answers, asked) / episodes.propensities
            if else_as_logged:
                episodes.ratios[np.isnan(episodes.ratios)] = 1.0
            elif None in asked.choices and (t := mark_uncovered(episodes)) is not None:
                assert episodes.states is not None
                state = episodes.state_labels[episodes.states[t]]
                raise binding.uncovered(state, f" ({self._place(t, 'state')})")
            if self.wants.target_rows:
                episodes.target, episodes.target_rows = (
                    self._matrix(asked.choices),
                    asked.rows(episodes),
                )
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

    def _ask(self, answers: Answers, episodes: Episodes) -> Asked:
        """Also counts the steps that fall to a catch-all."""
        binding, states = answers.binding, episodes.state_labels
        if binding.rule.has_catch_all and episodes.states is not None:
            seen = [plain(state) for state in states]
            seen = self.logged.observe(seen) if binding.sees_observations else seen
            falls = np.array(list(map(binding.falls_through, states, seen)))
            episodes.unlisted[binding.title] = int(falls[episodes.states].sum()), episodes.steps
        return answers.ask(episodes, self.logged.observe)

    def _chances(self, answers: Answers, asked: Asked) -> Floats:
        """Each row's probability of its logged action: NaN where its state is not covered."""
        assert self.episodes.actions is not None
        numbers = [answers.numbers[action] for action in self.episodes.action_labels]
        questions: Iterable[tuple[int, int]] = zip(self.states, self.actions, strict=True)
        if asked.by_step:
            questions = enumerate(self.episodes.actions.tolist())
        chances = [
            np.nan if (choice := asked.choices[row]) is None else choice.get(numbers[action], 0.0)
            for row, action in questions
        ]
        if asked.by_step:
            return np.array(chances)
        by_key = np.zeros(self.size)
        by_key[self.used] = chances
        return gather("chances", by_key, self.keys)

    def _check_support(self, binding: Binding, asked: Asked) -> None:
        if self.behavior is None:
            return
        (behavior, supports), episodes = self._supports, self.episodes
        assert episodes.states is not None
        steps = np.arange(episodes.steps)
        if not (asked.by_step or supports.by_step):
            steps = np.unique(episodes.states, return_index=True)[1]
        theirs = list(map(Matcher(behavior.actions).find, binding.actions))
        rows = (each.rows(episodes)[steps].tolist() for each in (asked, supports))
        for t, row, supported in zip(steps.tolist(), *rows, strict=True):
            for action in asked.choices[row] or {}:
                if theirs[action] not in (supports.choices[supported] or {}):
                    state = episodes.state_labels[episodes.states[t]]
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
