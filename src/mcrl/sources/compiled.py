"""Samplers whose states are numbered and whose episodes come from compiled code."""

import hashlib
from collections.abc import Iterator

import numpy as np

from mcrl.core.arrays import Array, Flags
from mcrl.core.chunks import Chunk
from mcrl.core.episodes import Episodes, last_steps
from mcrl.core.seeds import Bits, derive
from mcrl.models.model import Model
from mcrl.sources.base import Sampler, Task, Wants, compiled_schedule, mark_uncovered
from mcrl.sources.chain import Chain, Walk, gather
from mcrl.sources.play import CUT, STUCK, FixedActor, Stage, play
from mcrl.sources.tabulated import Tabulated, ratios_of

_PILOT_STEPS = 1 << 13


class CompiledSampler(Sampler):
    """Args:
    visited: The states in which the behaviour must support the target.
    """

    compiled = True

    def __init__(
        self,
        task: Task,
        behavior: Tabulated,
        target: Tabulated | None,
        visited: Flags,
        wants: Wants,
    ) -> None:
        self.task, self.wants, self.behavior, self.target = task, wants, behavior, target
        self.states, self.actions = behavior.states, behavior.binding.actions
        self.evaluated = (target or behavior).matrix
        self.ratios = None if target is None else ratios_of(target, behavior, visited)
        self.partly_covered = target is not None and not target.covered[visited].all()
        self.tail = task.tail()
        self.window = task.window

    @property
    def limit(self) -> int:
        return self.window + (self.tail or 0)

    def digest(self) -> str | None:
        if self.model is None:
            return None
        matrices = (policy.matrix for policy in (self.behavior, self.target) if policy)
        return hashlib.sha256(b"".join(matrix.tobytes() for matrix in matrices)).hexdigest()

    def notes(self) -> list[str]:
        notes = [
            note for policy in (self.behavior, self.target) if policy for note in policy.notes()
        ]
        if self.tail is None or self.steps_per_episode < self.window / 2:
            return notes
        return [
            *notes,
            f"Episodes were cut after {self.limit:,} steps. Only visits in the first "
            f"{self.window:,} count, as the rest of their returns is negligible.",
        ]

    def plan(self, steps_per_episode: float) -> None:
        """Size the chunks. The length comes from a fixed seed, so every run cuts them alike."""
        self.steps_per_episode = steps_per_episode
        self.schedule = compiled_schedule(len(self.behavior.states), steps_per_episode)

    def finish(self, episodes: Episodes, longest: int, cut: int) -> Episodes:
        if cut and self.tail is None:
            raise self.task.outlasted(self.behavior.binding.title)
        if longest > self.window:
            episodes.counted = episodes.step_numbers() < self.window
        episodes.state_labels, episodes.action_labels = self.behavior.states, self.actions
        assert episodes.states is not None
        for policy in (self.behavior, self.target):
            if policy is not None and policy.unlisted is not None:
                fell = np.count_nonzero(gather("unlisted", policy.unlisted, episodes.states))
                episodes.unlisted[policy.binding.title] = int(fell), episodes.steps
        if self.target is not None:
            episodes.target, episodes.target_rows = self.target.matrix, episodes.states
            if self.partly_covered and (step := mark_uncovered(episodes)) is not None:
                raise self.target.fault(int(episodes.states[step]))
        return episodes


class ChainSampler(CompiledSampler):
    """A model under a fixed policy."""

    def fold(self, model: Model, reached: Flags) -> None:
        self.chain = chain = Chain(model, self.behavior.matrix, reached)
        self.columns: dict[str, Array] = {"rewards": chain.reward} if self.wants.rewards else {}
        if self.wants.actions:
            self.columns["actions"] = chain.action
        if self.wants.propensities:
            self.columns["propensities"] = self.behavior.matrix[chain.state, chain.action]
        if self.ratios is not None:
            self.columns["ratios"] = self.ratios[chain.state, chain.action]

    def _walk(self, stream: Bits, episodes: int, steps: int) -> Walk:
        return self.chain.walk(stream, episodes, steps, self.window, self.limit, self.task.gamma)

    def pilot(self) -> float:
        episodes = self._walk(Bits(0), _PILOT_STEPS, _PILOT_STEPS).episodes
        return episodes.steps / len(episodes)

    def batches(self, seed: int, chunk: Chunk) -> Iterator[Episodes]:
        stream, left = Bits(derive(seed, chunk.number)), chunk.size
        while left:
            steps = int(1.02 * left * self.steps_per_episode) + 64
            stream, outcomes, episodes, longest, cut = self._walk(stream, left, steps)
            for name, column in self.columns.items():
                setattr(episodes, name, gather(name, column, outcomes))
            if self.wants.propensities and self.chain.stopped is not None:
                episodes.cut = self.chain.stopped[outcomes[episodes.starts[1:] - 1]]
            left -= len(episodes)
            yield self.finish(episodes, longest, cut)


class PlayedSampler(CompiledSampler):
    """Any compiled world under a fixed policy, one episode at a time."""

    def cast(self, stage: Stage) -> None:
        self.stage, self.actor = stage, FixedActor.of(self.behavior.matrix)

    def pilot(self) -> float:
        episodes = steps = 0
        while episodes < 64 and steps < _PILOT_STEPS:
            some = range(episodes, 2 * episodes + 1)
            _, starts, endings = play(self.stage, self.actor, 0, some, self.limit)
            episodes, steps = episodes + len(endings), steps + int(starts[-1])
        return max(1.0, steps / episodes)

    def batches(self, seed: int, chunk: Chunk) -> Iterator[Episodes]:
        left = range(chunk.first, chunk.first + chunk.size)
        while left:
            trace, starts, endings = play(self.stage, self.actor, derive(seed), left, self.limit)
            if endings[-1] == STUCK:
                raise self.behavior.fault(int(trace.states[starts[-1]]))
            states, actions, rewards, propensities = trace.up_to(starts[-1])
            episodes = Episodes(starts, last_steps(starts), rewards, states, actions)
            episodes.propensities = propensities
            if self.ratios is not None:
                pairs = states * np.uint32(len(self.actions)) + actions
                episodes.ratios = gather("ratios", self.ratios.ravel(), pairs)
            cut: Flags = endings == CUT
            if self.task.horizon is not None:
                episodes.cut, cut = cut, cut[:0]
            left = left[len(endings) :]
            yield self.finish(episodes, int(np.diff(starts).max()), int(cut.sum()))
