"""A log's episodes, weighted towards each policy. Each of its parts is a chunk."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Protocol

import numpy as np
import polars as pl

from mcrl.core.arrays import Ints
from mcrl.core.chunks import Chunk
from mcrl.core.episodes import AnyEpisodes, Episodes, Sampling, pairs_met
from mcrl.core.labels import Index, Observe, Timed, plain
from mcrl.core.shown import NOTHING_SHOWN, Shown
from mcrl.logs import LoggedEpisodes
from mcrl.policies.bins import Grid
from mcrl.policies.rules import ColumnRule, FunctionRule, Rule
from mcrl.sources.audit import Audit
from mcrl.sources.base import TITLES, About, KnownRule, Needs, Sampler
from mcrl.sources.logged import coverage
from mcrl.sources.logged.answers import Answers
from mcrl.sources.logged.holdout import HELD_OUT_NOTE, Share, held_out_of
from mcrl.sources.logged.logging_rule import lacks_mass, rule_for_any_policy
from mcrl.sources.logged.policy_reading import PolicyReading
from mcrl.sources.logged.weigher import Pairs, Weigher
from mcrl.sources.task import Task


class Part(Protocol):
    def load(self) -> LoggedEpisodes: ...


class LogSampler(Sampler):
    """`actions` lists all of the log's where a policy needs that, and is otherwise empty.

    Args:
        targets: By their titles.
    """

    is_finite = True
    are_propensities_given = True
    columns: Sequence[str] = ()  # the names of the targets that are columns, as the parts have them
    has_densities = False  # or may have, so that a propensity says nothing of the other actions
    grid: Grid | None = None  # of --bins. Policies are asked about the states as they were logged
    # Gives the parts with their states and actions after all, or none if those are faulty.
    read_again: Callable[[], Iterable[LoggedEpisodes]] | None = None

    def __init__(
        self,
        about: About,
        parts: Sequence[Part],
        task: Task,
        behavior: Rule | None,
        targets: Mapping[str, Rule],
        needs: Needs,
        observe: Observe,
    ) -> None:
        self.about, self.parts, self.task, self.needs = about, parts, task, needs
        self.targets, self._observe = len(targets), observe
        self._answers: dict[str, Answers] = {}
        self._surveys: dict[int, coverage.Survey] = {}
        self.titles, first = list(targets), cache(lambda: parts[0].load())
        given = ({TITLES["behavior"]: behavior} if behavior else {}) | dict(targets)
        self._readings = [PolicyReading(rule, title, first) for title, rule in given.items()]
        read = [each.rule for each in self._readings]
        self.behavior, self._targets = read.pop(0) if behavior else None, read
        self.share = self._held_out()
        self._is_narrowed = self.share is not None
        self.depends_on_step = any(rule.timed for rule in self._targets)
        self.code = [rule.code for rule in self.rules]

    def _held_out(self) -> Share | None:
        return held_out_of(
            dict(zip(self.titles, self._targets, strict=True)), [_Loading(self.parts)]
        )

    @property
    def rules(self) -> list[Rule]:
        return [rule for rule in (self.behavior, *self._targets) if rule is not None]

    def chunks(self, episodes: int | None, begin: int = 0) -> Iterator[Chunk]:
        for number in range(begin, len(self.parts)):
            yield Chunk(number, number, 1, parts=len(self.parts), part=self.parts[number])

    def resumes_at(self, number: int, episodes: int) -> bool:
        return True

    def length(self, episodes: int | None) -> int:
        return len(self.parts)

    def is_tiny(self, chunk: Chunk) -> bool:
        return chunk.parts == 1

    def __getstate__(self) -> dict[str, Any]:
        """A chunk carries its own part."""
        return vars(self) | {
            "parts": (),
            "_answers": {},
            "_observe": None,
            "read_again": None,
            "_surveys": {},
        }

    def digest(self) -> str:
        """A function is known only by how it acts: here, on the log's first part."""
        hashed = hashlib.sha256()
        if any(isinstance(rule, FunctionRule) for rule in self.rules):
            for episodes in self.batches(0, next(self.chunks(None))):
                hashed.update(episodes.propensities.tobytes())
                for weighing in episodes.sampling.weighings:
                    hashed.update(weighing.ratios.tobytes())
        return hashed.hexdigest()

    def review(
        self, target: int, audit: Audit, whole: bool
    ) -> tuple[pl.DataFrame | None, list[str]]:
        unseen, warnings = self._survey(target, audit).review(whole, self.about.state_names)
        certain = [] if target or self.has_densities else audit.shown.certain()
        if whole and certain and self.read_again is not None:
            certain = Shown.joined(
                [NOTHING_SHOWN, *(Pairs(p).shown for p in self.read_again())]
            ).certain()
        return unseen, warnings + coverage.propensity_warnings(certain)

    def known_rule(self, target: int, audit: Audit) -> KnownRule | None:
        if self.behavior is not None or not isinstance(rule := self._targets[target], ColumnRule):
            return None if self.behavior else self._survey(target, audit).known_rule
        # Only a small log is read again, to see the actions. A large one's mean weight tells much.
        if self.read_again is None or len(self.parts) > 1:
            return rule_for_any_policy(audit.shown)
        if (logged := next(iter(self.read_again()), None)) is None:
            return rule_for_any_policy(audit.shown)
        column = self.columns.index(rule.name)
        known = rule_for_any_policy(Pairs(logged).shown)
        return (
            None
            if known and lacks_mass(known, logged, logged.target_propensities[column])
            else known
        )

    def _survey(self, target: int, audit: Audit) -> coverage.Survey:
        if (known := self._surveys.get(target)) is None or known.shown is not audit.shown:
            rule, is_given = self._targets[target], self.behavior is None
            known = coverage.Survey(rule, self.titles[target], audit, self._observe, is_given)
        self._surveys[target] = known
        return known

    def notes(self) -> list[str]:
        notes = [note for reading in self._readings for note in reading.notes]
        if self._is_narrowed:
            notes.append(HELD_OUT_NOTE)
        if any(rule.uses_uniform for rule in self.rules):
            notes.append(
                f"Uniform means each of the {len(self.actions):,} actions that the log shows."
            )
        return notes

    def batches(self, seed: int, chunk: Chunk) -> Iterator[Episodes]:
        logged: LoggedEpisodes = chunk.part.load()
        for reading in self._readings:
            reading.check(logged)
        episodes, rows = self._episodes(logged, chunk.number)
        if not len(episodes):
            return
        weigher = Weigher(logged, episodes, rows, self.behavior, self.needs, self._answers)
        else_as_logged = self.share is not None and self.share.else_as_logged
        weighings = tuple(
            weigher.by_column(self.columns.index(target.name))
            if isinstance(target, ColumnRule)
            else weigher.towards(target, title, else_as_logged)
            for target, title in zip(self._targets, self.titles, strict=True)
        )
        kept = slice(None) if self.share is None else self.share.members(chunk.number, logged)
        sampling = Sampling(
            weighings,
            unlisted=weigher.unlisted,
            shown=weigher.shown,
            clusters=None if logged.clusters is None else logged.clusters[kept],
            segments=None if logged.segments is None else logged.segments[kept],
            segment_labels=logged.segment_labels,
        )
        if self.grid is not None and len(episodes.states):
            episodes = binned(episodes, self.grid, logged.observe)
        yield replace(episodes, propensities=weigher.propensities, sampling=sampling)

    def _episodes(self, logged: LoggedEpisodes, number: int) -> tuple[Episodes, Any]:
        """The part's share up to the horizon, and which of its rows those are."""
        episodes: Episodes = with_a_state(logged)
        rows: Any = slice(None)
        horizon = None if self.task.inferred else self.task.horizon
        if horizon is not None or self.share is not None:
            kept = np.minimum(episodes.lengths, horizon or episodes.steps).astype(np.int64)
            if self.share is not None:
                kept *= self.share.members(number, logged)
            episodes, rows = shortened(episodes, kept)
        if len(episodes.states) and (self.task.horizon or any(rule.timed for rule in self.rules)):
            episodes = timed(episodes)
        if self.actions and len(episodes.actions):
            numbers = Index(self.actions).ids
            actions = np.array([numbers[label] for label in episodes.action_labels], np.uint32)
            episodes = replace(
                episodes, actions=actions[episodes.actions], action_labels=self.actions
            )
        return episodes, rows


def columns_among(rules: Iterable[Rule]) -> list[str]:
    return list(dict.fromkeys(rule.name for rule in rules if isinstance(rule, ColumnRule)))


def with_a_state(episodes: AnyEpisodes) -> AnyEpisodes:
    """Actions that were logged without states are all taken in one."""
    if len(episodes.states) or not len(episodes.actions):
        return episodes
    return without_states(episodes)


def without_states(episodes: AnyEpisodes) -> AnyEpisodes:
    return episodes.but(states=np.zeros_like(episodes.actions), state_labels=[None])


def binned(episodes: Episodes, grid: Grid, observe: Observe) -> Episodes:
    labels = episodes.state_labels
    cells = (
        Timed(label.step, grid(seen)) if isinstance(label, Timed) else grid(seen)
        for label, seen in zip(labels, observe(list(map(plain, labels))), strict=True)
    )
    numbers = (index := Index()).add_all(list(cells)).astype(np.uint32)
    return episodes.but(states=numbers[episodes.states], state_labels=index.labels)


def shortened(episodes: Episodes, kept: Ints) -> tuple[Episodes, Ints]:
    """So many of each episode's first steps, and which steps those are."""
    lengths = episodes.lengths
    rows = np.flatnonzero(episodes.step_numbers() < np.repeat(kept, lengths))
    starts = np.concatenate([[0], kept[kept > 0].cumsum()]).astype(np.uint32)
    return episodes.of_steps(rows, starts, (episodes.cut & (kept == lengths))[kept > 0]), rows


def timed(episodes: Episodes) -> Episodes:
    """With the step as a part of each state."""
    labels = episodes.state_labels
    states, pairs = pairs_met(episodes.step_numbers(), episodes.states, len(labels))
    timed_labels = [Timed(step, labels[state]) for step, state in pairs]
    return replace(episodes, states=states, state_labels=timed_labels)


@dataclass
class _Loading:
    parts: Sequence[Part]

    def __iter__(self) -> Iterator[LoggedEpisodes]:
        return (part.load() for part in self.parts)
