"""Episodes as flat arrays: the one form in which they pass from every source to every learner."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import InitVar, dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar, overload

import numpy as np

from mcrl.core.arrays import Array, Flags, Floats, Ids, Ints
from mcrl.core.episode_lists import (
    CheckedEpisode,
    Episode,
    flattened,
    looks_like_episodes,
    read_episode,
    read_episodes,
)
from mcrl.core.figures import counted
from mcrl.core.labels import Label
from mcrl.core.scratch import scratch
from mcrl.core.shown import NOTHING_SHOWN, Shown
from mcrl.core.user_code import unshared

GIVEN_EPISODES = "the episodes given"  # what results and messages call those of a user
NO_IDS: Ids = np.empty(0, np.uint32)
NO_INTS: Ints = np.empty(0, np.int64)
NO_FLOATS: Floats = np.empty(0)
NO_FLAGS: Flags = np.empty(0, np.bool_)


class Columns(NamedTuple):
    """The four columns of `Episodes`, as kernels take them."""

    states: Ids
    actions: Ids
    rewards: Floats
    propensities: Floats

    def up_to(self, end: int) -> "Columns":
        return Columns._make(column[:end] for column in self)

    @staticmethod
    def with_room(steps: int) -> "Columns":
        return Columns(
            scratch("played states", steps, np.uint32),
            scratch("played actions", steps, np.uint32),
            scratch("played rewards", steps),
            scratch("played propensities", steps),
        )


class Weighing(NamedTuple):
    """How each step is weighed towards one target policy."""

    ratios: Floats  # π(A|S) / b(A|S); 0 where the target does not cover S
    unknown: Flags = NO_FLAGS  # from here the target reaches a state that it does not cover
    target: Floats = NO_FLOATS  # rows of π(·|S), where they are needed
    target_rows: Ids = NO_IDS  # each step's row of `target`
    most: float = np.inf  # the largest ratio of any action in these states, where that is known


class Chance(NamedTuple):
    """What was left to chance, for control variates. A draw is given by where it fell among all
    that were possible, from 0 to 1. It is NaN where none was seen."""

    resets: Floats  # each episode's first draw, before its first state
    steps: Floats  # the first draw after each action
    policy: Floats  # rows of π(·|S)
    rows: Ids  # each step's row of `policy`


class Sampling(NamedTuple):
    """What a source tells a learner of its episodes, beside the steps."""

    weighings: tuple[Weighing, ...] = ()  # off-policy, one for each target
    counted: Ints | None = None  # for each episode, the visits that are not too near a cut
    played_by: int = 0  # which of the policies that are compared
    # For each policy with a catch-all, by its title: the steps that fell to it, out of how many.
    unlisted: Mapping[str, tuple[int, int]] = {}
    shown: Shown = NOTHING_SHOWN  # by a log
    beyond: Floats | None = None  # for each episode, what a short tail adds to the start's return
    chance: Chance | None = None
    # On a log, for each episode: its cluster's key, and its segment's place among the labels.
    clusters: Ints | None = None
    segments: Ids | None = None
    segment_labels: Sequence[Label] = ()
    # For control: each state's legal actions. None if the agent gave the states their numbers.
    legal: Flags | None = None
    masks_vary: bool = False

    # What a fast sampler has worked out on its way.
    last: Flags | None = None
    returns: Floats | None = None
    revisits: bool = True  # false where no episode can hold a state twice

    from_source: bool = True  # or else from a user, so that they have yet to be checked


FROM_USER = Sampling(from_source=False)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Episodes(Sequence[Episode]):
    """Whole episodes laid end to end. Entry t holds S(t), A(t) and the reward R(t+1) for them.

    `sample` gives one, and `Episodes([episode, ...])` makes one from sequences of (state, action,
    reward) or (state, action, reward, propensity). Iterating gives such episodes again.

    Attributes:
        starts: Where each episode begins, and then where the last one stops.
        states, actions: Each step's position in `state_labels` and in `action_labels`.
        observations: What the environment gave for each state, where that is not its label.
        propensities: b(A|S), the probability with which each action was taken.
        cut: For each episode, whether it was stopped before its end.

    A column that is not known is empty.
    """

    episodes: InitVar[Iterable[Iterable[Sequence[Any]]] | None] = field(default=None, kw_only=False)
    starts: Ids = field(default_factory=lambda: np.zeros(1, np.uint32))
    states: Ids = field(default_factory=lambda: NO_IDS)
    actions: Ids = field(default_factory=lambda: NO_IDS)
    rewards: Floats = field(default_factory=lambda: NO_FLOATS)
    propensities: Floats = field(default_factory=lambda: NO_FLOATS)
    cut: Flags = field(default_factory=lambda: NO_FLAGS)
    state_labels: Sequence[Label] = ()
    action_labels: Sequence[Label] = ()
    observations: Sequence[Any] = ()
    lists_propensities: bool = False  # whether a step is given with its fourth item
    sampling: Sampling = FROM_USER

    def __post_init__(self, episodes: Iterable[Iterable[Sequence[Any]]] | None) -> None:
        if episodes is not None:
            vars(self).update(flattened(read_episodes(episodes)))
            self.locked()

    def __len__(self) -> int:
        return len(self.starts) - 1

    @overload
    def __getitem__(self, at: int) -> Episode: ...
    @overload
    def __getitem__(self, at: slice) -> "Episodes": ...
    def __getitem__(self, at: int | slice) -> "Episode | Episodes":
        chosen = range(len(self))[at]
        if isinstance(chosen, int):
            return self._episode(chosen)
        if chosen.step != 1:
            return Episodes(map(self._episode, chosen))
        return self.between(chosen.start, chosen.start + len(chosen))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if not self.sampling.from_source:
            self.locked()

    def __iter__(self) -> Iterator[Episode]:
        return map(self._episode, range(len(self)))

    def __repr__(self) -> str:
        return f"<Episodes: {counted(len(self), 'episode')}, {counted(self.steps, 'step')}>"

    @property
    def steps(self) -> int:
        return int(self.starts[-1])

    @property
    def lengths(self) -> Ids:
        return np.diff(self.starts)

    @cached_property
    def last(self) -> Flags:
        """Whether each step is its episode's last."""
        if self.sampling.last is not None:
            return self.sampling.last
        last = np.zeros(self.steps, np.bool_)
        last[self.starts[1:] - 1] = True
        return last

    @property
    def cut_or_not(self) -> Flags:
        """`cut`, with a flag for each episode also where that column is empty."""
        return self.cut if len(self.cut) else np.zeros(len(self), np.bool_)

    @property
    def columns(self) -> Columns:
        return Columns(self.states, self.actions, self.rewards, self.propensities)

    def step_numbers(self) -> Ids:
        """Each step's position in its own episode."""
        return np.arange(self.steps, dtype=np.uint32) - np.repeat(self.starts[:-1], self.lengths)

    def between(self, begin: int, end: int) -> "Episodes":
        """Episodes `begin` to `end − 1`, sharing these arrays."""
        starts, how = self.starts[begin : end + 1], self.sampling
        steps = slice(starts[0], starts[-1])
        if how.from_source:
            how = how._replace(
                weighings=tuple(
                    Weighing(ratios[steps], unknown[steps], target, rows[steps], most)
                    for ratios, unknown, target, rows, most in how.weighings
                ),
                counted=None if how.counted is None else how.counted[begin:end],
                beyond=None if how.beyond is None else how.beyond[begin:end],
                clusters=None if how.clusters is None else how.clusters[begin:end],
                segments=None if how.segments is None else how.segments[begin:end],
                unlisted=how.unlisted if begin == 0 else {},
                last=self.last[steps],
                returns=None if how.returns is None else how.returns[steps],
            )
        return self.of_steps(steps, starts - starts[0], self.cut[begin:end]).but(sampling=how)

    def in_order(self, order: Ints) -> "Episodes":
        """A log's, with each one's weighings, cluster and segment."""
        lengths, how = self.lengths[order].astype(np.int64), self.sampling
        starts = np.append(0, lengths.cumsum())
        steps = np.arange(starts[-1]) + np.repeat(self.starts[order] - starts[:-1], lengths)

        def by_step(column: Array) -> Array:
            return column[steps] if len(column) else column

        how = how._replace(
            weighings=tuple(
                Weighing(ratios[steps], by_step(unknown), target, by_step(rows), most)
                for ratios, unknown, target, rows, most in how.weighings
            ),
            clusters=None if how.clusters is None else how.clusters[order],
            segments=None if how.segments is None else how.segments[order],
        )
        return self.of_steps(steps, starts.astype(np.uint32), self.cut_or_not[order]).but(
            sampling=how
        )

    def of_steps(self, steps: slice | Array, starts: Ids, cut: Flags) -> "Episodes":
        """Some of the steps, as episodes that begin at `starts`."""
        columns = self.columns._asdict().items()
        kept = {name: column[steps] if len(column) else column for name, column in columns}
        return replace(self, starts=starts, cut=cut, sampling=FROM_USER, **kept)

    def but(self, **changes: Any) -> Self:
        """The same episodes with other fields. Each batch passes here, so it is kept quick."""
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), **changes)
        return changed

    def locked(self) -> "Episodes":
        """For a user, who must not be able to change it."""
        for array in (self.starts, self.cut, *self.columns):
            array.flags.writeable = not len(array)  # the empty ones are shared
        return self

    def _episode(self, number: int) -> Episode:
        steps = slice(self.starts[number], self.starts[number + 1])
        states, actions, rewards, propensities = (each[steps].tolist() for each in self.columns)
        if self.observations:
            states = [unshared(self.observations[state]) for state in states]
        else:
            states = [self.state_labels[state] for state in states]
        columns = [states, [self.action_labels[action] for action in actions], rewards]
        if self.lists_propensities:
            columns.append(propensities)
        is_cut = bool(len(self.cut) and self.cut[number])
        return Episode(zip(*columns, strict=True), propensities, is_cut)


AnyEpisodes = TypeVar("AnyEpisodes", bound=Episodes)


def one_or_many(given: Any) -> Episodes | CheckedEpisode:
    """What a user hands to a learner's `update`."""
    if type(given) is not list:
        if isinstance(given, Episodes):
            return given
        given = list(given) if isinstance(given, Iterator) else given
    return Episodes(given) if looks_like_episodes(given) else read_episode(given)
