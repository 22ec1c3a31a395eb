"""A log's episodes, weighted towards each policy. Each of its parts is a chunk."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Protocol

import numpy as np
import polars as pl

from mcrl.core.chunks import Chunk
from mcrl.core.episodes import Episodes, Sampling
from mcrl.core.labels import Index, Label, Observe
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
from mcrl.sources.logged.reshaping import binned, first_steps, timed, with_a_state
from mcrl.sources.logged.weigher import Pairs, Weigher
from mcrl.sources.task import Task


class Part(Protocol):
    def load(self) -> LoggedEpisodes: ...


class LogSampler(Sampler):
    """Args:
    targets: By their titles.
    has_densities: Whether the propensities may be densities, which say nothing of other actions.
    grid: That of --bins. Policies are asked about the states as they were logged.
    share: The episodes that count. By default all, or those that a learned policy held out.
    read_again: Gives the parts with their states and actions, or none if those are faulty.
    columns: The targets that are columns, in the order in which the parts have them.
    """

    is_finite = True
    are_propensities_given = True
    _always_lists_actions = False  # in `actions`, and not only where a policy needs them

    def __init__(
        self,
        about: About,
        parts: Sequence[Part],
        task: Task,
        behavior: Rule | None,
        targets: Mapping[str, Rule],
        needs: Needs,
        observe: Observe,
        *,
        columns: Sequence[str],
        has_states: bool,
        read_again: Callable[[], Iterable[LoggedEpisodes]] | None,
        has_densities: bool = False,
        grid: Grid | None = None,
        share: Share | None = None,
    ) -> None:
        self.columns, self.has_states, self.read_again = columns, has_states, read_again
        self.has_densities, self.grid = has_densities, grid
        self.about, self.parts, self.task, self.needs = about, parts, task, needs
        self.targets, self._observe = len(targets), observe
        self._answers: dict[str, Answers] = {}
        self._surveys: dict[int, coverage.Survey] = {}
        self.titles, first = list(targets), cache(lambda: parts[0].load())
        given = ({TITLES["behavior"]: behavior} if behavior else {}) | dict(targets)
        self._readings = [PolicyReading(rule, title, first) for title, rule in given.items()]
        read = [each.rule for each in self._readings]
        self.behavior, self._targets = read.pop(0) if behavior else None, read
        held_out = self._held_out()
        self.share, self._was_learned_from = share or held_out, held_out is not None
        self.depends_on_step = any(rule.timed for rule in self._targets)
        self.code = [rule.code for rule in self.rules]
        has_uniform = any(rule.uses_uniform for rule in self.rules)
        if self._always_lists_actions or needs.target_rows or has_uniform:
            self.actions = actions_in(parts)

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
        if self._was_learned_from:
            notes.append(HELD_OUT_NOTE)
        if any(rule.uses_uniform for rule in self.rules):
            notes.append(
                f"Uniform means each of the {len(self.actions):,} actions that the log shows."
            )
        return notes

    def batches(self, seed: int, chunk: Chunk) -> Iterator[Episodes]:
        return self._weighed(chunk, self.needs)

    def _weighed(self, chunk: Chunk, needs: Needs) -> Iterator[Episodes]:
        logged: LoggedEpisodes = chunk.part.load()
        for reading in self._readings:
            reading.check(logged)
        episodes, rows = self._episodes(logged, chunk.number)
        if not len(episodes):
            return
        weigher = Weigher(logged, episodes, rows, self.behavior, needs, self._answers)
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
        horizon = self.task.given_horizon
        if horizon is not None or self.share is not None:
            kept = np.minimum(episodes.lengths, horizon or episodes.steps).astype(np.int64)
            if self.share is not None:
                kept *= self.share.members(number, logged)
            episodes, rows = first_steps(episodes, kept)
        if len(episodes.states) and (self.task.horizon or any(rule.timed for rule in self.rules)):
            episodes = timed(episodes)
        if self.actions and len(episodes.actions):
            numbers = Index(self.actions).ids
            actions = np.array([numbers[label] for label in episodes.action_labels], np.uint32)
            episodes = replace(
                episodes, actions=actions[episodes.actions], action_labels=self.actions
            )
        return episodes, rows


def actions_in(parts: Sequence[Part]) -> list[Label]:
    return list(dict.fromkeys(label for part in parts for label in part.load().action_labels))


def columns_among(rules: Iterable[Rule]) -> list[str]:
    return list(dict.fromkeys(rule.name for rule in rules if isinstance(rule, ColumnRule)))


@dataclass
class _Loading:
    """Loads the parts anew each time that it is iterated over."""

    parts: Sequence[Part]

    def __iter__(self) -> Iterator[LoggedEpisodes]:
        return (part.load() for part in self.parts)
