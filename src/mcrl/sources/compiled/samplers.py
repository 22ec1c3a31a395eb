"""Samplers whose states are numbered and whose episodes come from compiled code."""

import hashlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from mcrl.core.arrays import Array, Flags, Floats, Ids, Ints
from mcrl.core.chunks import Chunk, Schedule
from mcrl.core.episodes import (
    NO_FLAGS,
    NO_FLOATS,
    NO_INTS,
    Chance,
    Columns,
    Episodes,
    Sampling,
    Weighing,
)
from mcrl.core.gather import gather
from mcrl.core.seeds import Bits, derive
from mcrl.models.model import Model
from mcrl.sources.base import About, Needs, Sampler
from mcrl.sources.compiled.chain import Chain, Walk
from mcrl.sources.compiled.lanes import play_in_lanes
from mcrl.sources.compiled.play import (
    CUT,
    STUCK,
    CertainActor,
    FixedActor,
    ModelStage,
    Stage,
    list_draws,
    play,
)
from mcrl.sources.compiled.tabulated import Tabulated, ratios_of
from mcrl.sources.compiled.timed import Untimed
from mcrl.sources.task import Task
from mcrl.sources.weighing import covering

_PILOT_STEPS = 1 << 13
_STEPS_IN_A_SECOND = 1e8
_LONG_ENOUGH_FOR_LANES = 3


class CompiledSampler(Sampler):
    """Args:
    visited: The states in which the behaviour must support the target.
    """

    compiled = True

    def __init__(
        self,
        about: About,
        task: Task,
        behavior: Tabulated,
        target: Tabulated | None,
        visited: Flags,
        needs: Needs,
    ) -> None:
        self.about, self.task, self.needs = about, task, needs
        self.behavior, self.target, self.targets = behavior, target, int(target is not None)
        self.states, self.actions = behavior.states, behavior.binding.actions
        self.acting, self.evaluated = behavior.matrix, (target or behavior).matrix
        self.ratios = None if target is None else ratios_of(target, behavior, visited)
        self.partly_covered = target is not None and not target.covered[visited].all()
        self.tail, self.window = task.tail(), task.window
        self._most_ratio = (
            1.0 if self.ratios is None else np.nanmax(self.ratios[visited], initial=1)
        )
        # Without one, a bound on each ratio bounds no weight, and episodes need not be measured.
        self.has_set_length = task.horizon is not None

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
        if self.tails is not None:
            return notes + self.tails.notes()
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
        affordable = (n for n in (100_000, 10_000) if n * steps_per_episode <= _STEPS_IN_A_SECOND)
        self.default_episodes = next(affordable, 1_000)
        # Chunks take milliseconds, and are long enough to repay a table of this many states.
        states = len(self.behavior.states)
        most_steps = min(max(1 << 21, 8 * states), 1 << 22)
        largest = max(1, int(most_steps / steps_per_episode))
        repaying = int(min(states, most_steps) / steps_per_episode)
        self.schedule = Schedule(max(min(256, largest // 8 + 1), repaying), largest)

    def finish(self, episodes: Episodes, ratios: Floats, longest: int, cut: int) -> Episodes:
        if cut and self.tail is None:
            raise self.task.outlasted(self.behavior.binding.title)
        unlisted = {}
        for policy in (self.behavior, self.target):
            if policy is not None and policy.unlisted is not None:
                fell = np.count_nonzero(gather("unlisted", policy.unlisted, episodes.states))
                unlisted[policy.binding.title] = int(fell), episodes.steps
        sampling = episodes.sampling._replace(
            weighings=() if self.target is None else (self._weigh(self.target, episodes, ratios),),
            counted=np.full(len(episodes), self.window) if longest > self.window else None,
            unlisted=unlisted,
        )
        labels = self.behavior.states
        return episodes.but(state_labels=labels, action_labels=self.actions, sampling=sampling)

    def _weigh(self, target: Tabulated, episodes: Episodes, ratios: Floats) -> Weighing:
        weighing, step = (
            covering(episodes, ratios) if self.partly_covered else (Weighing(ratios), None)
        )
        if step is not None:
            raise target.fault(int(episodes.states[step]))
        most = float(self._most_ratio) if self.has_set_length else np.inf
        return weighing._replace(target=target.matrix, target_rows=episodes.states, most=most)


class ChainSampler(CompiledSampler):
    """A model under a fixed policy."""

    def fold(self, model: Model, reached: Flags, untimed: Untimed | None) -> None:
        self._untimed, rows = untimed, np.arange(len(model.states))
        self._timed = untimed and partial(Chain, model, self.behavior.matrix, reached)
        if untimed is not None:
            model, reached, rows, _ = untimed
        self.chain = chain = Chain(model, self.behavior.matrix[rows], reached)
        self._is_cut = chain.stopped if untimed is None else chain.goes_on
        self.columns: dict[str, Array] = {}
        self.pays_throughout = self.target is not None and chain.pays_before_the_end
        if self.target is not None and not self.has_set_length:
            lengths = self._walk(Bits(0), _PILOT_STEPS, _PILOT_STEPS).episodes.lengths
            self.has_set_length = bool((lengths == lengths.max()).sum() > 1 + len(lengths) // 10)
            self.pays_throughout &= self.has_set_length or self.task.gamma < 1
        if self.needs.rewards or self.pays_throughout:
            self.columns["rewards"] = chain.reward
        if self.needs.actions:
            self.columns["actions"] = chain.action
        if self.needs.propensities:
            self.columns["propensities"] = self.behavior.matrix[rows[chain.state], chain.action]
        if self.ratios is not None:
            self.columns["ratios"] = self.ratios[rows[chain.state], chain.action]

    def _walk(self, stream: Bits, episodes: int, steps: int) -> Walk:
        walk = self.chain.walk(stream, episodes, steps, self.window, self.limit, self.task.gamma)
        if self._untimed is None:
            return walk
        self._untimed.renumber(walk.episodes.states, walk.episodes.last)
        sampling = walk.episodes.sampling._replace(revisits=False)
        return walk._replace(episodes=walk.episodes.but(sampling=sampling), cut=0)

    def pilot(self) -> float:
        # The chunks of saved runs were sized by the timed chain, whose draws fall differently.
        chain, self._timed = self._timed() if self._timed else self.chain, None
        cuts = self.window, self.limit, self.task.gamma
        _, outcomes, episodes, *_ = chain.walk(Bits(0), _PILOT_STEPS, _PILOT_STEPS, *cuts)
        self.chain.paid_an_episode = np.count_nonzero(chain.reward[outcomes]) / len(episodes)
        return episodes.steps / len(episodes)

    def batches(self, seed: int, chunk: Chunk) -> Iterator[Episodes]:
        stream, left = Bits(derive(seed, chunk.number)), chunk.size
        while left:
            steps = int(1.02 * left * self.steps_per_episode) + 64
            stream, outcomes, episodes, longest, cut = self._walk(stream, left, steps)
            columns = {name: gather(name, each, outcomes) for name, each in self.columns.items()}
            ratios = columns.pop("ratios", NO_FLOATS)
            if self._is_cut is not None:
                columns["cut"] = self._is_cut[outcomes[episodes.starts[1:] - 1]]
            left -= len(episodes)
            yield self.finish(episodes.but(**columns), ratios, longest, cut)


class PlayedSampler(CompiledSampler):
    """Any compiled world under a fixed policy, one episode at a time."""

    takes_tails = True

    def play_on(self, stage: Stage) -> None:
        """Each kind of actor is compiled apart, and a model's lanes hide the wait for a draw."""
        self.stage, self._is_model = stage, isinstance(stage, ModelStage)
        matrix, covered = self.behavior.matrix, self.behavior.covered
        self.actor: Any
        if not self._is_model and (matrix.max(axis=1) == covered).all():
            self.actor = CertainActor(np.where(covered, matrix.argmax(axis=1), -1))
        else:
            self.actor = FixedActor.of(matrix)

    def _play(
        self, seed: int, numbers: range, limits: Ints, whole: bool
    ) -> tuple[Columns, Ids, Array]:
        given, played = (self.stage, self.actor, seed, numbers), None
        # Lanes only cost time where an episode may or may not end at almost any step.
        if self._is_model and not 1 < self.steps_per_episode < _LONG_ENOUGH_FOR_LANES:
            length = min(self.steps_per_episode, self.tails.mean_limit if self.tails else np.inf)
            own = limits if len(limits) else np.array([self.limit])
            played = play_in_lanes(*given, own, length, only_rewards=not whole)
        return played or play(*given, self.limit, limits=limits)

    def pilot(self) -> float:
        episodes = steps = 0
        while episodes < 64 and steps < _PILOT_STEPS:
            _, starts, endings = self._play(0, range(episodes, 2 * episodes + 1), NO_INTS, False)
            episodes, steps = episodes + len(endings), steps + int(starts[-1])
        return max(1.0, steps / episodes)

    def batches(self, seed: int, chunk: Chunk) -> Iterator[Episodes]:
        left = range(chunk.first, chunk.first + chunk.size)
        is_whole = self.needs.states or self.needs.chance or self.behavior.unlisted is not None
        limits = NO_INTS if self.tails is None else self.tails.limits(seed, chunk)
        while left:
            columns, starts, endings = self._play(derive(seed), left, limits, is_whole)
            if endings[-1] == STUCK:
                raise self.behavior.fault(int(columns.states[starts[-1]]))
            states, actions, rewards, propensities = columns.up_to(starts[-1])
            ratios, cut = NO_FLOATS, endings == CUT
            if self.ratios is not None:
                pairs = states * np.uint32(len(self.actions)) + actions
                ratios = gather("ratios", self.ratios.ravel(), pairs)
            at_horizon = self.task.horizon is not None
            episodes = Episodes(
                starts=starts,
                states=states,
                actions=actions,
                rewards=rewards,
                propensities=propensities,
                cut=cut if at_horizon else NO_FLAGS,
                sampling=Sampling(),
            )
            if chunk.first < self.watched:
                draws = np.empty(len(episodes)), np.empty(episodes.steps)
                list_draws(Bits(derive(seed)), left[0], starts, *draws)
                chance = Chance(*draws, self.behavior.matrix, states)
                episodes = episodes.but(sampling=Sampling(chance=chance))
            if self.tails is not None:
                episodes = self.tails.completed(episodes, limits)
            left, limits = left[len(endings) :], limits[len(endings) :]
            outlasted = 0 if at_horizon else int(cut.sum())
            yield self.finish(episodes, ratios, int(episodes.lengths.max()), outlasted)
