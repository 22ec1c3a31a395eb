"""A log's episodes, weighted towards each policy. Each of its parts is a chunk."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import Any

import numpy as np

from mcrl.core.arrays import Ids
from mcrl.core.chunks import Chunk
from mcrl.core.episodes import Episodes, last_steps, pair_keys
from mcrl.core.errors import McrlError
from mcrl.core.labels import Index, Timed
from mcrl.core.references import references
from mcrl.logs import LoggedEpisodes, LogPart
from mcrl.policies.rules import FunctionRule, Rule, TableRule
from mcrl.sources.base import Sampler, Task, Wants
from mcrl.sources.holdout import LogTrace, Share
from mcrl.sources.log_answers import Answers
from mcrl.sources.log_rules import LogRule
from mcrl.sources.log_weights import Weigher

TITLES = ("The policy", "The baseline")
_EARLY_LOOKS = [0, *(16 * 2**power for power in range(13))]  # for the convergence plot


class LogSampler(Sampler):
    """`actions` lists all of the log's where a policy needs that, and is otherwise empty."""

    def __init__(
        self,
        parts: Sequence[LogPart],
        task: Task,
        behavior: Rule | None,
        targets: list[Rule | None],
        wants: Wants,
    ) -> None:
        self._answers: dict[str, Answers] = {}
        self.parts, self.task, self.wants = parts, task, wants
        first = cache(lambda: parts[0].load())
        given = zip(("The behaviour", *TITLES), (behavior, *targets), strict=False)
        read = [None if rule is None else LogRule(rule, title, first) for title, rule in given]
        self._readings = [each for each in read if each is not None]
        self.behavior, *self.targets = (None if each is None else each.rule for each in read)
        self.share = self._held_out()
        self._is_narrowed = self.share is not None
        self.code = [rule.code for rule in self.rules]

    def _held_out(self) -> Share | None:
        """The episodes on which a policy that was learned from this log can be judged."""
        shares = set()
        for title, target in zip(TITLES, self.targets, strict=False):
            for text in _traces_in(target):
                trace = LogTrace.read(text, title)
                shares.add(trace.share_in((part.load() for part in self.parts), title))
        if len(shares := shares - {None}) > 1:
            raise McrlError(
                "Both policies were learned from this log, but from different episodes of it. "
                "Learn them with one --seed and --holdout, or compare them on a later log."
            )
        return next(iter(shares), None)

    @property
    def rules(self) -> list[Rule]:
        return [rule for rule in (self.behavior, *self.targets) if rule is not None]

    def chunks(self, episodes: int | None, begin: int = 0) -> Iterator[Chunk]:
        for number in range(begin, len(self.parts)):
            yield Chunk(number, 0, len(self.parts), part=self.parts[number])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"parts": (), "_answers": {}}  # a chunk carries its own part

    def digest(self) -> str:
        """A function is known only by how it acts: here, on the log's first part."""
        hashed = hashlib.sha256()
        if any(isinstance(rule, FunctionRule) for rule in self.rules):
            for episodes in chain.from_iterable(self.versions(next(self.chunks(None)))):
                for array in (episodes.ratios, episodes.propensities):
                    hashed.update(b"" if array is None else array.tobytes())
        return hashed.hexdigest()

    def notes(self) -> list[str]:
        notes = [note for reading in self._readings for note in reading.notes]
        if self._is_narrowed:
            notes.append("A policy was learned from this log, so only the episodes held out count.")
        if any(rule.uses_uniform for rule in self.rules):
            notes.append(
                f"Uniform means each of the {len(self.actions):,} actions that the log shows."
            )
        return notes

    def batches(self, seed: int, chunk: Chunk) -> Iterator[Episodes]:
        return (versions[0] for versions in self.versions(chunk))

    def versions(self, chunk: Chunk) -> Iterator[list[Episodes]]:
        """The chunk's episodes, once for each target."""
        logged: LoggedEpisodes = chunk.part.load()
        for reading in self._readings:
            reading.check(logged)
        episodes, rows = self._episodes(logged, chunk.number)
        if not len(episodes):
            return
        episodes.among = len(episodes) * chunk.size
        weigher = Weigher(logged, episodes, rows, self.behavior, self.wants, self._answers)
        versions = [
            weigher.towards(target, title, self.share is not None and self.share.else_as_logged)
            for target, title in zip(self.targets, TITLES, strict=False)
        ]
        versions = versions or [episodes]
        ends = [end for end in _EARLY_LOOKS if end < len(episodes)] if not chunk.number else [0]
        for begin, end in zip(ends, [*ends[1:], len(episodes)], strict=True):
            yield [version.between(begin, end) for version in versions]
            versions = [replace(version, shown={}, unlisted={}) for version in versions]

    def _episodes(self, logged: LoggedEpisodes, number: int) -> tuple[Episodes, Any]:
        """The part's share up to the horizon, and which of its rows those are."""
        episodes = Episodes(
            logged.starts,
            last_steps(logged.starts),
            logged.rewards,
            logged.states,
            logged.actions,
            logged.state_labels,
            logged.action_labels,
            cut=logged.cut,
            propensities=logged.propensities,
        )
        horizon, lengths = self.task.horizon, np.diff(logged.starts)
        rows: Any = slice(None)
        kept = lengths if horizon is None or self.task.inferred else np.minimum(lengths, horizon)
        if self.share is not None:
            kept = kept * self.share.members(number, len(kept))
        if kept is not lengths:
            rows = np.flatnonzero(episodes.step_numbers() < np.repeat(kept, lengths))
            starts = np.concatenate([[0], kept[kept > 0].cumsum()]).astype(np.uint32)
            episodes = episodes.select(rows, starts)
            episodes.last = last_steps(starts)
            episodes.cut = (logged.cut & (kept == lengths))[kept > 0]
        if not len(episodes):
            return episodes, rows
        if episodes.states is not None and (horizon or any(rule.timed for rule in self.rules)):
            steps, labels = episodes.step_numbers(), logged.state_labels
            episodes.states, codes = _used(
                *pair_keys(steps, episodes.states, int(steps.max()) + 1, len(labels))
            )
            pairs = (divmod(code, len(labels)) for code in codes.tolist())
            episodes.state_labels = [Timed(step, labels[state]) for step, state in pairs]
        if self.actions and episodes.actions is not None:
            numbers = Index(self.actions).ids
            renumbered = np.array([numbers[label] for label in logged.action_labels], np.uint32)
            episodes.actions, episodes.action_labels = renumbered[episodes.actions], self.actions
        return episodes, rows


def _traces_in(rule: Rule | None) -> set[str]:
    """Those of a learned table, or of any that a function calls."""
    if rule is None:
        return set()
    within = [rule.table, *references({"": rule.code}).objects.values()]
    return {each.origin.log for each in within if isinstance(each, TableRule)} - {""}


def _used(keys: Ids, codes: Any) -> tuple[Ids, Any]:
    present = np.bincount(keys, minlength=len(codes)) > 0
    return (present.cumsum() - 1).astype(np.uint32)[keys], codes[present]
