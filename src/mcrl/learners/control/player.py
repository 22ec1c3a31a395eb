"""An agent's side of a user's own loop: labels become rows, and every episode is checked."""

import math
import numbers
import random
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from mcrl.core.arrays import Ids
from mcrl.core.episode_lists import CheckedEpisode, read_episode, read_label
from mcrl.core.episodes import NO_FLOATS, Columns, Episodes
from mcrl.core.errors import McrlError
from mcrl.core.labels import Index, Label, show, show_some
from mcrl.core.limits import MAX_ACTIONS
from mcrl.core.numbering import only_met
from mcrl.core.seeds import derive
from mcrl.core.stored import Tree, checked, restore_labels, store_labels
from mcrl.learners.priors import Priors
from mcrl.policies.policy import Policy
from mcrl.policies.q_table import QTable
from mcrl.sources.base import TITLES
from mcrl.sources.faults import no_legal_action, not_soft
from mcrl.sources.logged.in_memory import GIVEN, check_sound
from mcrl.sources.logged.intake import StepByStep

Admitted = tuple[Columns, Ids]  # the steps, and where each episode begins


def actions_of(given: Any, initial: Any) -> list[Any]:
    if given is None and hasattr(initial, "policy"):
        given = initial.policy.actions
    if isinstance(given, numbers.Integral) and 0 < int(given) <= MAX_ACTIONS:
        return list(range(int(given)))
    if isinstance(given, np.ndarray) and given.ndim == 1:
        given = given.tolist()
    actions = [] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if not actions or len(set(map(read_label, actions))) < len(actions):
        raise McrlError(
            f"actions is {show(given)}, but must be a list of distinct actions, or how many there "
            f"are, up to {MAX_ACTIONS:,}."
        )
    return actions


class Player:
    """Args:
    actions: As the user gave them, and is given them back.
    """

    def __init__(
        self,
        table: QTable,
        actions: list[Any],
        priors: Priors,
        behavior: Policy | None,
        seed: int | None,
    ) -> None:
        self._table, self._actions, self._priors = table, actions, priors
        self._numbers = Index(table.actions).ids
        self._behavior = (
            StepByStep(behavior, TITLES["behavior"], table.actions) if behavior else None
        )
        self._random = random.Random(None if seed is None else derive(seed, "agent"))
        self._is_masked = False  # whether some state lacks an action
        self._step = 0
        # Since the last update: each chosen pair's propensity, or NaN if it has had several.
        self._chosen: dict[tuple[int, int], float] = {}
        self.propensity = math.nan

    def act(self, observation: Any, legal: Iterable[Any] | None) -> Any:
        state, table = read_label(observation), self._table
        allowed = None if legal is None else self._allowed(state, legal)
        chances = None if self._behavior is None else self._chances(state, observation, allowed)
        if (row := table.index.ids.get(state)) is None:
            row = self._meet(state, allowed)
        self._is_masked |= allowed is not None
        policy, place = table.acting_in(row, allowed)
        if chances is None:
            action, propensity = policy.choose(place, self._step, self._random.random())
        else:
            (action,) = self._random.choices(list(chances), list(chances.values()))
            propensity = chances[action]
        if table.method.updating.off_policy:
            is_as_before = self._chosen.setdefault((row, action), propensity) == propensity
            self._chosen[row, action] = propensity if is_as_before else math.nan
        self._step, self.propensity = self._step + 1, float(propensity)
        return self._actions[action]

    def admit(self, episode: CheckedEpisode) -> Admitted:
        actions: Any = list(map(self._numbers.get, episode.actions))
        if None in actions:
            t = actions.index(None)
            raise self._unknown(episode.actions[t], f"The episode, step {t}: ")
        ids = self._table.index.ids
        propensities = NO_FLOATS
        if self._table.method.updating.off_policy:
            propensities = np.array(episode.propensities or self._propensities(episode, actions))
        if self._table.method.limits:
            self._check_counts(episode.states, actions)
        rows = [ids[state] if state in ids else self._meet(state, None) for state in episode.states]
        ids_array = np.array([rows, actions], np.uint32)
        steps = Columns(ids_array[0], ids_array[1], np.array(episode.rewards), propensities)
        return self._admitted(steps, np.array((0, len(rows)), np.uint32))

    def admit_all(self, episodes: Episodes) -> Admitted:
        check_sound(episodes)
        states, labels = only_met(episodes.states, episodes.state_labels)
        taken, names = only_met(episodes.actions, episodes.action_labels)
        actions, ids = np.array(self._numbered(names), np.uint32)[taken], self._table.index.ids
        propensities = episodes.propensities.copy()
        if self._table.method.updating.off_policy and not len(propensities):
            each = (read_episode(episode) for episode in episodes)
            known = [self._propensities(one, self._numbered(one.actions)) for one in each]
            propensities = np.concatenate(known)
        if self._table.method.limits:
            self._check_counts([labels[state] for state in states.tolist()], actions.tolist())
        rows = [ids[state] if state in ids else self._meet(state, None) for state in labels]
        steps = Columns(
            np.array(rows, np.uint32)[states], actions, episodes.rewards.copy(), propensities
        )
        return self._admitted(steps, episodes.starts.copy())

    def pairs(self) -> Iterator[Label]:
        states, actions = self._table.index.labels, self._table.actions
        return (
            (states[row], actions[action])
            for row, action in np.argwhere(self._table.legal).tolist()
        )

    def value(self, pair: Any) -> float:
        value = self._cell("Q", pair, self._priors.default.value)
        return float(value) if math.isfinite(value) else math.nan

    def visits(self, pair: Any) -> float:
        visits = self._cell("visits", pair, self._priors.default.visits)
        return visits if math.isnan(visits) else int(visits)

    def best_value(self, state: Label) -> float:
        if (row := self._table.index.ids.get(state)) is None:
            return float(self._priors.default.value)
        policy, Q = self._table.policy, self._table.values.Q[row]
        values = Q[policy.legal[row, : policy.legal_count[row]]].tolist()
        return float(max(filter(math.isfinite, values), default=math.nan))

    def store(self) -> Tree:
        return {
            "priors": Priors(self._priors.default).store(),
            "random": np.array(self._random.getstate()[1], np.uint32),
            "step": self._step,
            "chosen": store_labels(list(self._chosen.items())),
        }

    def restore(self, tree: Tree) -> None:
        version, state, _ = self._random.getstate()
        words = checked(tree["random"], np.uint32, len(state)).tolist()
        self._random.setstate((version, tuple(words), None))
        chosen: Any = restore_labels(tree["chosen"])
        self._step, self._chosen = int(tree["step"]), dict(chosen)
        self._is_masked = not self._table.legal.all()

    def _admitted(self, steps: Columns, starts: Ids) -> Admitted:
        if self._is_masked:  # an action that was taken is legal, whatever was said before
            legal = self._table.legal_in(rows := np.unique(steps.states).astype(np.int64))
            legal[np.searchsorted(rows, steps.states), steps.actions] = True
            self._table.allow(rows, legal)
        self._step = 0
        self._chosen.clear()
        return steps, starts

    def _cell(self, name: str, pair: Any, otherwise: float) -> Any:
        row, action = self._table.index.ids.get(pair[0]), self._numbers.get(pair[1])
        if action is None:
            return math.nan
        return otherwise if row is None else self._table.arrays[name][row, action]

    def _numbered(self, actions: Iterable[Label]) -> list[int]:
        try:
            return [self._numbers[action] for action in actions]
        except KeyError as error:
            raise self._unknown(error.args[0]) from None

    def _unknown(self, action: Label, place: str = "") -> McrlError:
        return McrlError(
            f"{place}{show(action)} is not one of the agent's actions, which are "
            f"{show_some(self._table.actions)}."
        )

    def _allowed(self, state: Label, legal: Iterable[Any]) -> list[int]:
        """The legal actions' numbers. A flag for each action is a mask."""
        if not isinstance(legal, Iterable) or isinstance(legal, str):
            raise McrlError(f"legal is {show(legal)}, but must be a list of actions, or a mask.")
        if self._is_mask(legal := legal if isinstance(legal, np.ndarray) else list(legal)):
            allowed: list[int] = np.flatnonzero(legal).tolist()
        else:
            labels = tuple(map(read_label, legal))
            allowed = sorted(set(self._numbered(labels)))
            if len(allowed) < len(labels):
                raise McrlError(
                    f"legal is {show(labels)}, but must list each legal action once. If it is a "
                    "mask, pass it as booleans."
                )
        if not allowed:
            raise no_legal_action(state)
        return allowed

    def _is_mask(self, legal: Any) -> bool:
        if len(legal) != self._table.width or isinstance(self._table.actions[0], bool):
            return False
        is_gymnasiums = isinstance(legal, np.ndarray) and legal.dtype == np.int8
        return is_gymnasiums or all(isinstance(each, bool | np.bool_) for each in legal)

    def _meet(self, state: Label, allowed: Sequence[int] | None) -> int:
        table = self._table
        row = int(table.rows_for([state], table.as_flags(allowed))[0])
        if self._priors.listed or self._priors.default.visits:
            prior = self._priors.at([(state, action) for action in table.actions])
            table.start_from(row, *(np.broadcast_to(each, table.width) for each in prior))
        return row

    def meet_listed_states(self, initial: Any) -> None:
        """A result with a policy has each state's own label, and a row for each legal action."""
        policy, listed = getattr(initial, "policy", None), dict[Label, list[Label]]()
        if policy is not None and policy.rule.table is not None:
            self._priors.at(list(product(policy.rule.table.states, policy.actions)))
        pairs: Any = self._priors.listed
        for state, action in pairs:
            listed.setdefault(state, []).append(action)
        lists_legal = policy is not None and (initial.path != "log" or initial.source == GIVEN.name)
        for state, actions in listed.items():
            allowed = sorted(self._numbered(actions))
            self._meet(state, allowed if lists_legal else None)
        self._is_masked = not self._table.legal.all()

    def _chances(
        self, state: Label, observation: Any, allowed: list[int] | None
    ) -> dict[int, float]:
        assert self._behavior is not None
        if self._step == 0:
            self._behavior.binding.reset()
        answer = self._behavior.at(state, observation, allowed)
        chances = dict(zip(self._numbered(answer), answer.values(), strict=True))
        for missing in set(allowed or range(self._table.width)) - chances.keys():
            raise not_soft(self._table.actions[missing], state)
        return chances

    def _propensities(self, episode: CheckedEpisode, actions: list[int]) -> list[float]:
        rows = map(self._table.index.ids.get, episode.states)
        chosen = [self._chosen.get(pair, math.nan) for pair in zip(rows, actions, strict=True)]  # type: ignore[arg-type]
        if any(map(math.isnan, chosen)) and self._behavior is not None:
            answers = zip(self._behavior.along(episode), episode.actions, strict=True)
            chosen = [answer.get(action, math.nan) for answer, action in answers]
        if any(map(math.isnan, chosen)):
            raise McrlError(
                "Off-policy, a step that act() has not chosen since the last update needs a fourth "
                "item: the probability with which its action was taken. Keep agent.propensity "
                "after each act() for that."
            )
        return chosen

    def _check_counts(self, states: Sequence[Label], actions: list[int]) -> None:
        """As if every visit counted."""
        met = Index()
        visits = np.zeros((len(set(states)), self._table.width), np.int64)
        np.add.at(visits, (met.add_all(states), np.array(actions)), 1)
        for place, state in enumerate(met.labels):
            row = self._table.index.ids.get(state)
            visits[place] += (
                self._priors.default.visits if row is None else self._table.values.visits[row]
            )
        self._table.check_counts(visits)
