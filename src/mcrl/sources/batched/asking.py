"""Asking one policy what it does in every lane: with one call if it is batched."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from gymnasium import spaces

from mcrl.core.arrays import Array, Flags, Floats, Ints
from mcrl.core.errors import BadAction, McrlError
from mcrl.core.labels import Label, to_label
from mcrl.core.stacks import without_tensor
from mcrl.core.user_code import blame, unshared
from mcrl.policies.batched import BatchRule, in_rows
from mcrl.policies.binding import Binding, Choice
from mcrl.policies.files import SUM_TOLERANCE
from mcrl.policies.rules import Rule
from mcrl.sources.batched.rounds import Round
from mcrl.sources.faults import bad_action
from mcrl.sources.stepped.actors import free_action
from mcrl.sources.stepped.world import Legal, World


class Turn:
    """What the lanes show at one step. Each list has an entry for every lane."""

    legal: list[Legal] | None = None
    labels: list[Label] | None = None

    def __init__(self, round: Round, world: World) -> None:
        self.round, self.world = round, world

    @cached_property
    def rows(self) -> Ints:
        """The lanes whose episodes count."""
        return np.flatnonzero(self.round.live)

    @cached_property
    def observations(self) -> dict[int, Any]:
        return dict(zip(self.rows.tolist(), self.round.lanes.each(self.rows), strict=True))

    def state(self, lane: int) -> Label:
        return None if self.labels is None else self.labels[lane]

    def legal_in(self, lane: int) -> Legal:
        return None if self.legal is None else self.legal[lane]

    def shown(self, lane: int) -> Label:
        """For a message."""
        return _Observed(self, lane) if self.labels is None else self.labels[lane]

    def located(self, error: BadAction, lane: int) -> McrlError:
        episode, step = self.round.first + int(self.round.episode[lane]), self.round.step_of(lane)
        return bad_action(error, episode, int(step), self.world.illegal_mend)


class Asker:
    """For one round.

    Args:
        copies: Whether the policy gets its own copy of the observations, as it may change them.
    """

    def __init__(self, binding: Binding, world: World, copies: bool) -> None:
        self.binding, self._world, self._copies = binding, world, copies
        self._memory: Any = None
        self._mask_of = lru_cache(maxsize=4096)(world.mask_of)
        self._is_numbered = list(world.actions) == list(range(len(world.actions)))
        self._has_plain_actions = not isinstance(world.action_space, _WITH_PARTS)
        binding.reset()

    def choices(self, turn: Turn, may_lack: bool = False) -> Array:
        """For each lane the number of an action, or else a row of probabilities.

        With `may_lack`, the row is NaN where the policy does not cover the state.
        """
        binding, width, count = self.binding, turn.round.width, len(self.binding.actions)
        if type(binding.rule) is Rule and turn.legal is None:
            return np.broadcast_to(1 / count, (width, count))
        given, asked = self._ask_all(turn)
        if turn.legal is None and (sound := self._if_all_sound(given, asked, width)) is not None:
            return _spread(sound, asked, width)

        def read(answer: Any, lane: int) -> Choice | None:
            choice = binding.read(answer, turn.shown(lane), turn.legal_in(lane))
            if choice is None and not may_lack:
                raise BadAction(binding.uncovered(turn.shown(lane)).for_command)
            return choice

        chosen = self._one_by_one(turn, given, asked, read)
        if all(choice and len(choice) == 1 for choice in chosen.values()):
            numbers = np.zeros(width, np.int64)
            numbers[list(chosen)] = [next(iter(choice or ())) for choice in chosen.values()]
            return numbers
        chances = np.zeros((width, count))
        for lane, choice in chosen.items():
            chances[lane, list(choice or range(count))] = (
                list(choice.values()) if choice else np.nan
            )
        return chances

    def free_actions(self, turn: Turn, rng: np.random.Generator) -> Any:
        """An action for each lane, where they are not listed."""
        free, width = self._world.free, turn.round.width
        assert free is not None
        given, asked = self._ask_all(turn)
        sound = free.all_sound(given, width if asked is None else len(asked))
        if sound is not None and turn.legal is None:
            return _spread(sound, asked, width)

        def read(answer: Any, lane: int) -> Any:
            where = turn.state(lane), turn.legal_in(lane)
            return free_action(self._world, self.binding, answer, *where, rng)

        actions = self._one_by_one(turn, given, asked, read)
        if turn.round.lanes.steps_idle_lanes:
            for lane in np.flatnonzero(~turn.round.live).tolist():
                actions[lane] = free.draw(rng, turn.legal_in(lane) or None)
        return [actions.get(lane) for lane in range(width)]

    def _ask_all(self, turn: Turn) -> tuple[Any, Ints | None]:
        """A batched policy's stack of answers, and the lanes that they are for, if not all."""
        rule, round = self.binding.rule, turn.round
        if not isinstance(rule, BatchRule) or not round.playing:
            return None, None
        asked = turn.rows if self._may_skip_idle_lanes(rule, round) else None
        seen, begins = round.lanes.stacked(asked), np.zeros(round.width, np.bool_)
        begins[round.new] = True
        masks = self._masks(turn, asked) if rule.takes_masks else None
        try:
            given, self._memory = rule.ask(
                unshared(seen) if self._copies else seen,
                masks,
                begins if asked is None else begins[asked],
                self._memory,
            )
            return without_tensor(given), asked
        except Exception as error:
            where = f"{self.binding.title} failed on a stack of observations, one in each row."
            raise blame(error, where) from error

    def _may_skip_idle_lanes(self, rule: BatchRule, round: Round) -> bool:
        """Memory goes by the row, and a model shows that it has any only with its first answer."""
        if rule.rows_begin_together or self._memory is not None or round.turn == 0:
            return False
        # A vector's stack comes whole, so taking some rows from it pays only if they are few.
        return round.playing < (round.width // 2 if round.lanes.steps_idle_lanes else round.width)

    def _masks(self, turn: Turn, asked: Ints | None) -> Flags | None:
        if turn.legal is None or not any(turn.legal):
            return None
        rows = turn.legal if asked is None else [turn.legal[lane] for lane in asked.tolist()]
        every = np.ones_like(self._mask_of(next(filter(None, turn.legal))))
        return np.array([self._mask_of(legal) if legal else every for legal in rows])

    def _if_all_sound(self, given: Any, asked: Ints | None, width: int) -> Array | None:
        """The usual answers, checked all at once. Any others are read one at a time."""
        count, rows = len(self.binding.actions), width if asked is None else len(asked)
        if type(given) is not np.ndarray:
            return None
        if given.shape == (rows,) and given.dtype.kind in "iub" and self._is_numbered:
            numbers = given.astype(np.int64, copy=False)
            return numbers if numbers.view(np.uint64).max() < count else None
        if given.shape == (rows, count) and given.dtype.kind == "f" and self._has_plain_actions:
            totals = given @ np.ones(count)
            if given.min() >= 0 and np.abs(totals - 1).max() <= SUM_TOLERANCE:
                chances: Floats = given / totals[:, None]
                return chances
        return None

    def _one_by_one(
        self, turn: Turn, given: Any, asked: Ints | None, read: Callable[[Any, int], Any]
    ) -> dict[int, Any]:
        """What `read` makes of each live lane's answer."""
        binding, found, answers = self.binding, {}, None
        for place, lane in enumerate(turn.rows.tolist()):
            try:
                if binding.rule.batched:
                    if answers is None:
                        answers = in_rows(given, turn.round.width if asked is None else len(asked))
                    answer = answers[lane if asked is None else place]
                else:
                    seen = turn.observations[lane]
                    seen = unshared(seen) if self._copies and binding.sees_observations else seen
                    answer = binding.answer(turn.state(lane), seen, turn.legal_in(lane))
                found[lane] = read(answer, lane)
            except BadAction as error:
                raise turn.located(error, lane) from None
        return found


_WITH_PARTS = (spaces.MultiDiscrete, spaces.MultiBinary, spaces.Tuple, spaces.Dict)


class _Observed:
    """Stands for an observation in a message, which is seldom needed."""

    def __init__(self, turn: Turn, lane: int) -> None:
        self._turn, self._lane = turn, lane

    def __repr__(self) -> str:
        return repr(to_label(self._turn.observations[self._lane]))


def _spread(answers: Array, asked: Ints | None, width: int) -> Array:
    """The idle lanes get the first answer."""
    if asked is None:
        return answers
    spread = np.repeat(answers[:1], width, axis=0)
    spread[asked] = answers
    return spread
