"""Training an agent on a compiled source."""

from typing import Any, NamedTuple, Self

import numpy as np

from mcrl.core.arrays import Flags, Ids
from mcrl.core.chunks import Chunk, Schedule, stop_if_abandoned
from mcrl.core.episodes import Columns, Episodes, Sampling
from mcrl.core.jit import kernel
from mcrl.core.seeds import Bits, derive
from mcrl.methods.novelty import Novelty
from mcrl.policies.q_table import Learning, QTable, learn_episode
from mcrl.sources.base import About
from mcrl.sources.compiled.play import (
    CUT,
    STUCK,
    FixedActor,
    Stage,
    open_episode,
    play,
    play_episode,
)
from mcrl.sources.compiled.tabulated import Tabulated
from mcrl.sources.faults import not_soft
from mcrl.sources.task import Task
from mcrl.sources.training import TableTrainee, Trainer, learning_cutoff

_STEPS_PER_CALL = 1 << 19  # so that Ctrl-C is heard


class Handover(NamedTuple):
    """Visits past the window are not counted. From there off-policy control acts greedily, since
    it learns nothing from what comes before an exploring action."""

    actor: Any
    greedy: Ids
    window: int

    def choose(self, state: int, step: int, unit: float) -> tuple[int, float]:
        action, propensity = self.actor.choose(state, step, unit)
        if step >= self.window and action >= 0:
            return int(self.greedy[state]), 1.0
        return action, propensity


@kernel
def _play_and_learn(
    world: Any,
    actor: Handover,
    learning: Learning,
    novelty: Novelty | None,
    seed: Bits,
    first: int,
    most: int,
    window: int,
    limit: int,
    columns: Columns,
) -> tuple[int, int, float, int, int]:
    """Returns the episodes and steps played, their total return, how many were cut, and any state
    in which there was no action to take."""
    anywhere = learning.policy.exploration.at_start_only
    episodes = steps = cut = 0
    total = 0.0
    opening = open_episode(world, seed, first, anywhere)
    while episodes < most and steps < _STEPS_PER_CALL:
        end, ending = play_episode(world, actor, opening, limit, columns, 0)
        if ending == STUCK and (end > 0 or not anywhere):
            return episodes, steps, total, cut, int(columns.states[end])
        episodes += 1
        if episodes < most:  # now, so that the wait for it overlaps with learning
            opening = open_episode(world, seed, first + episodes, anywhere)
        total += learn_episode(learning, novelty, columns, 0, end, window, ending == CUT)
        steps += end
        cut += ending == CUT
    return episodes, steps, total, cut, -1


class CompiledTrainer(Trainer):
    """Playing and learning are fused, in one kernel that calls the rule of `methods.control`.

    Args:
        window: How long an episode should be allowed, at the least.
        acting: The behaviour, or else the uniform policy.
        ends: Whether episodes can end.
    """

    piece = 4096

    def __init__(
        self,
        about: About,
        task: Task,
        stage: Stage,
        window: int,
        acting: Tabulated,
        needed: Flags,
        *,
        ends: bool,
    ) -> None:
        self.about, self.task, self.needed = about, task, needed
        self.states, self.actions, self.legal = acting.states, acting.binding.actions, acting.legal
        for state, action in np.argwhere(acting.legal & (acting.matrix == 0) & needed[:, None])[:1]:
            if not acting.covered[state]:
                raise acting.fault(state)
            raise not_soft(self.actions[action], acting.states[state])
        # Each chunk copies the tables, so it must be long enough to repay that.
        self.schedule = Schedule(max(256, len(needed) // 8), max(500_000, len(needed) // 8))
        self.default_episodes = 1_000_000 if ends else 100_000
        cutoff = learning_cutoff(task, window)
        self._window, self._limit = cutoff.window, cutoff.window + cutoff.tail
        self._stage, self._acting = stage, acting
        self._fixed: FixedActor | None = None

    def following_behavior(self) -> Self:
        self._fixed = FixedActor.of(self._acting.matrix)
        return self

    def serve_planning(self) -> None:
        super().serve_planning()
        self._limit = self._window

    def train(self, agent: TableTrainee, chunk: Chunk) -> None:
        table = agent.table
        if self.is_for_planning:
            for number in range(chunk.first, chunk.first + chunk.size):
                stop_if_abandoned()
                agent.update(*self.play(table, agent.seed, range(number, number + 1)))
            return
        learning = table.learning, table.novelty, Bits(derive(agent.seed))
        while left := chunk.first + chunk.size - agent.episodes:
            stop_if_abandoned()
            lengths = agent.episodes, left, self._window, self._limit
            *counts, stuck = self._stage.run(
                _play_and_learn,
                self._actor(table),
                *learning,
                *lengths,
                Columns.with_room(self._limit),
            )
            if stuck >= 0:
                raise self._acting.fault(stuck)
            agent.count(*counts)

    def play(self, table: QTable, seed: int, numbers: range) -> list[Episodes]:
        anywhere, actor, batches = table.method.exploration.at_start_only, self._actor(table), []
        while numbers:
            columns, starts, endings = play(
                self._stage, actor, derive(seed), numbers, self._limit, anywhere=anywhere
            )
            if endings[-1] == STUCK and (starts[-1] > starts[-2] or not anywhere):
                raise self._acting.fault(int(columns.states[starts[-1]]))
            kept = {name: each[: starts[-1]].copy() for name, each in columns._asdict().items()}
            sampling = Sampling(counted=np.full(len(endings), self._window))
            batches.append(
                Episodes(starts=starts.copy(), cut=endings == CUT, sampling=sampling, **kept)
            )
            numbers = numbers[len(endings) :]
        return batches

    def _actor(self, table: QTable) -> Handover:
        window = self._window if table.method.updating.off_policy else self._limit
        return Handover(self._fixed or table.actor, table.policy.greedy, window)
