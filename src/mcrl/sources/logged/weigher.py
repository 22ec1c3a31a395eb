"""The importance ratios of a log's rows."""

from typing import Any

import numpy as np

from mcrl.core.arrays import Floats, Ids
from mcrl.core.episodes import Episodes, Weighing
from mcrl.core.errors import McrlError
from mcrl.core.gather import gather
from mcrl.core.jit import kernel
from mcrl.core.labels import Matcher, plain
from mcrl.core.limits import SMALLEST_PROPENSITY, check_pairs
from mcrl.core.numbering import pair_keys
from mcrl.core.shown import NOTHING_SHOWN, Shown
from mcrl.logs import LoggedEpisodes
from mcrl.methods.importance import importance_ratios
from mcrl.policies.binding import Binding, Choice
from mcrl.policies.rules import Rule
from mcrl.sources.base import TITLES, Needs
from mcrl.sources.faults import never_logged, never_taken
from mcrl.sources.logged.answers import Answers, Asked
from mcrl.sources.weighing import covering


class Pairs:
    """The state-action pairs that some episodes show, and the propensities of each."""

    def __init__(self, episodes: Episodes) -> None:
        states, actions = episodes.state_labels, episodes.action_labels
        self._keys, codes = pair_keys(episodes.states, episodes.actions, len(states), len(actions))
        # Without a column any number between 0 and 1 will do, to mark a pair as shown.
        given = (
            episodes.propensities if len(episodes.propensities) else np.full(episodes.steps, 0.5)
        )
        least, largest = np.full(len(codes), np.inf), np.zeros(len(codes))
        _extremes_by_key(self._keys, given, least, largest)
        self._size, self._used = len(codes), np.flatnonzero(largest)
        numbers = np.divmod(codes[self._used], len(actions))
        self.shown = Shown(states, actions, *numbers, least[self._used], largest[self._used])

    def by_step(self, name: str, by_pair: Floats) -> Floats:
        """In the working memory of this name."""
        by_key = np.zeros(self._size)
        by_key[self._used] = by_pair
        return gather(name, by_key, self._keys)


class Weigher:
    """Looks up each state-action pair of one part once, and spreads the answers over its rows."""

    def __init__(
        self,
        logged: LoggedEpisodes,
        episodes: Episodes,
        rows: Any,
        behavior: Rule | None,
        needs: Needs,
        kept: dict[str, Answers],
    ) -> None:
        self.logged, self.episodes, self.rows, self._kept = logged, episodes, rows, kept
        self.behavior, self.needs, self.propensities = behavior, needs, episodes.propensities
        self.unlisted: dict[str, tuple[int, int]] = {}
        self.shown = NOTHING_SHOWN
        if len(episodes.actions) and (len(self.propensities) or behavior is not None):
            self._pairs = Pairs(episodes)
            self.shown = self._pairs.shown
        elif len(self.propensities):
            ends = self.propensities.min(keepdims=True), self.propensities.max(keepdims=True)
            self.shown = Shown.of([(None, None)], *ends)  # as the pairs are not read
        if behavior is not None:
            self.propensities = self._propensities_of(behavior)

    def by_column(self, number: int) -> Weighing:
        return Weighing(self._ratios(self.logged.target_propensities[number][self.rows]))

    def towards(self, target: Rule, title: str, else_as_logged: bool) -> Weighing:
        episodes, answers = self.episodes, self._answers(target, title)
        asked = self._ask(answers, episodes)
        most = self._most_ratio(answers.binding, asked)
        weighing = Weighing(ratios := self._ratios_of(answers, asked))
        if else_as_logged:
            ratios[np.isnan(ratios)] = 1.0
        elif None in asked.choices:
            weighing, t = covering(episodes, ratios)
            if t is not None:
                state = episodes.state_labels[episodes.states[t]]
                raise answers.binding.uncovered(state, f" ({self._place(t, 'state')})")
        weighing = weighing._replace(most=most)
        if not self.needs.target_rows:
            return weighing
        return weighing._replace(
            target=self._matrix(asked.choices), target_rows=asked.rows(episodes)
        )

    def _ratios_of(self, answers: Answers, asked: Asked) -> Floats:
        chances, pairs, least = self._chances(answers, asked), self._pairs, self.shown.least
        if asked.by_step:
            return self._ratios(chances)
        # Mostly a pair has one propensity, and dividing once for each spares three passes.
        is_steady = (least == self.shown.largest).all() and least.min() > SMALLEST_PROPENSITY
        if is_steady and self.behavior is None:
            return pairs.by_step(answers.binding.title, importance_ratios(chances, least))
        return self._ratios(pairs.by_step("chances", chances))

    def _ratios(self, chances: Floats) -> Floats:
        ratios = importance_ratios(chances, self.propensities)
        if np.fmax.reduce(ratios) > 1 / SMALLEST_PROPENSITY:
            raise McrlError(
                f"{self._place(int(np.nanargmax(ratios)), 'propensity')}: an action this "
                "unlikely cannot have been logged. Check that it is a probability."
            )
        return ratios

    def _propensities_of(self, behavior: Rule) -> Floats:
        episodes, answers = self.episodes, self._answers(behavior, TITLES["behavior"])
        asked = self._ask(answers, episodes)
        self._supports = answers.binding, asked
        chances = self._chances(answers, asked)
        chances = chances if asked.by_step else self._pairs.by_step("chances", chances).copy()
        if not (chances > 0).all():
            t = int(np.argmin(chances > 0))
            action = episodes.action_labels[episodes.actions[t]]
            state = episodes.state_labels[episodes.states[t]]
            raise never_logged(self._place(t, "action"), action, state)
        return chances

    def _answers(self, rule: Rule, title: str) -> Answers:
        actions, answers = self.episodes.action_labels, self._kept.get(title)
        if answers is None or answers.numbers.keys() != set(actions):
            answers = self._kept[title] = Answers(rule, title, actions)
        return answers

    def _ask(self, answers: Answers, episodes: Episodes) -> Asked:
        """Also counts the steps that fall to a catch-all."""
        binding, states = answers.binding, episodes.state_labels
        if binding.rule.has_catch_all:
            seen = [plain(state) for state in states]
            seen = self.logged.observe(seen) if binding.sees_observations else seen
            falls = np.array(list(map(binding.falls_through, states, seen)))
            self.unlisted[binding.title] = int(falls[episodes.states].sum()), episodes.steps
        return answers.ask(episodes, self.logged.observe)

    def _chances(self, answers: Answers, asked: Asked) -> Floats:
        """The logged action's probability, for each pair or, if it was asked by step, for each
        step. NaN where the state is not covered."""
        numbers = [answers.numbers[action] for action in self.episodes.action_labels]
        rows, actions = self.shown.states, self.shown.actions
        if asked.by_step:
            rows, actions = np.arange(self.episodes.steps), self.episodes.actions.astype(np.int64)
        choices = asked.choices
        return np.array(
            [
                np.nan if (choice := choices[row]) is None else choice.get(numbers[action], 0.0)
                for row, action in zip(rows.tolist(), actions.tolist(), strict=True)
            ]
        )

    def _most_ratio(self, binding: Binding, asked: Asked) -> float:
        """Of any action, logged or not. Only a behaviour shows that, and must support them all."""
        if self.behavior is None:
            return np.inf
        (behavior, supports), episodes, most = self._supports, self.episodes, 1.0
        steps = np.arange(episodes.steps)
        if not (asked.by_step or supports.by_step):
            steps = np.unique(episodes.states, return_index=True)[1]
        theirs = list(map(Matcher(behavior.actions).find, binding.actions))
        rows = (each.rows(episodes)[steps].tolist() for each in (asked, supports))
        for t, row, supported in zip(steps.tolist(), *rows, strict=True):
            chances: Any = supports.choices[supported] or {}
            for action, chance in (asked.choices[row] or {}).items():
                if theirs[action] not in chances:
                    state = episodes.state_labels[episodes.states[t]]
                    raise never_taken(binding.actions[action], state)
                most = max(most, chance / chances[theirs[action]])
        return most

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
def _extremes_by_key(keys: Ids, values: Floats, least: Floats, largest: Floats) -> None:
    for t in range(len(keys)):
        key, value = keys[t], values[t]
        if (value > largest[key]) | (value < least[key]):
            least[key], largest[key] = min(least[key], value), max(largest[key], value)
