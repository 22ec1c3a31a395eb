"""A log's episodes, weighted towards each policy. Each of its parts is a chunk."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from mcrl.core.arrays import Flags, Ids
from mcrl.core.chunks import Chunk
from mcrl.core.episodes import Episodes, last_steps, pair_keys
from mcrl.core.labels import Index, Timed
from mcrl.core.seeds import derive
from mcrl.logs import LoggedEpisodes, LogPart
from mcrl.policies.rules import FunctionRule, Rule
from mcrl.sources.base import Sampler, Task, Wants
from mcrl.sources.log_weights import Answers, Weigher

_EARLY_LOOKS = [0, *(16 * 2**power for power in range(13))]  # for the convergence plot


@dataclass(frozen=True)
class Share:
    """The episodes that control holds out, or those that it learns from. In a share, a policy
    acts as the log does wherever it has no action of its own."""

    seed: int
    holdout: float
    held_out: bool

    def members(self, part: int, episodes: int) -> Flags:
        draws = np.random.default_rng(derive(self.seed, "holdout", part)).random(episodes)
        members: Flags = (draws < self.holdout) == self.held_out
        return members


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
        self.share: Share | None = None
        self._answers: dict[str, Answers] = {}
        self.parts, self.task, self.wants = parts, task, wants
        self.behavior, self.targets = behavior, targets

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
        if not any(rule.uses_uniform for rule in self.rules):
            return []
        return [f"Uniform means each of the {len(self.actions):,} actions that the log shows."]

    def batches(self, seed: int, chunk: Chunk) -> Iterator[Episodes]:
        return (versions[0] for versions in self.versions(chunk))

    def versions(self, chunk: Chunk) -> Iterator[list[Episodes]]:
        """The chunk's episodes, once for each target."""
        logged: LoggedEpisodes = chunk.part.load()
        episodes, rows = self._episodes(logged, chunk.number)
        if not len(episodes):
            return
        episodes.among = len(episodes) * chunk.size
        weigher = Weigher(logged, episodes, rows, self.behavior, self.wants, self._answers)
        versions = [
            weigher.towards(target, title, self.share is not None)
            for target, title in zip(self.targets, ("The policy", "The baseline"), strict=False)
        ]
        versions = versions or [episodes]
        ends = [end for end in _EARLY_LOOKS if end < len(episodes)] if not chunk.number else [0]
        for begin, end in zip(ends, [*ends[1:], len(episodes)], strict=True):
            yield [version.between(begin, end) for version in versions]
            versions = [replace(version, shown={}) for version in versions]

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


def _used(keys: Ids, codes: Any) -> tuple[Ids, Any]:
    present = np.bincount(keys, minlength=len(codes)) > 0
    return (present.cumsum() - 1).astype(np.uint32)[keys], codes[present]
