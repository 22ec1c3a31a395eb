"""A fixed policy's episodes, played in many lanes at once."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mcrl.core.chunks import Chunk, Schedule
from mcrl.core.episodes import NO_FLOATS, Episodes, Weighing
from mcrl.core.errors import McrlError
from mcrl.core.gather import gather
from mcrl.core.limits import MAX_REWARD
from mcrl.core.seeds import derive
from mcrl.policies.batched import BatchRule
from mcrl.sources.batched.actor import BatchActor
from mcrl.sources.batched.lanes import Lanes
from mcrl.sources.batched.rounds import Played, Round, Tape
from mcrl.sources.stepped.sampler import SteppedSampler
from mcrl.sources.stepped.stepper import Stepper
from mcrl.sources.task import SHORTEST_WINDOW, Cutoff

_FIRST_EPISODES = 64
# A round ends with its lanes waiting for the longest episodes, so a chunk gives each many.
_EPISODES_A_LANE, _IF_WAITING_COSTS, _MOST_A_LANE = 4, 16, 32


class BatchedSampler(SteppedSampler):
    """Args:
    first_chunk: The least that its episodes may be, where the user has chosen the lanes.
    """

    def __init__(self, lanes: Lanes, first_chunk: int | None, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.lanes, self._tape = lanes, Tape()
        self.can_be_watched = False
        smallest = max(first_chunk or min(_FIRST_EPISODES, lanes.most), lanes.fewest)
        each = _IF_WAITING_COSTS if lanes.steps_idle_lanes else _EPISODES_A_LANE
        self.schedule = Schedule(smallest, _MOST_A_LANE * lanes.most, each * lanes.most)
        if self.cutoff.tail and not self.task.max_steps:
            window = max(self.cutoff.tail, SHORTEST_WINDOW) if self.has_states else 1
            self.cutoff = replace(self.cutoff, window=window)
        rules = (each.rule for each in (self.behavior, self.target) if each is not None)
        self._in_waves = (self.needs.paired and not lanes.can_pair) or any(
            isinstance(rule, BatchRule) and rule.rows_begin_together for rule in rules
        )

    def notes(self) -> list[str]:
        return super().notes() + [self.lanes.description] * (self.lanes.most > 1)

    def close(self) -> None:
        self.lanes.close()
        super().close()

    def batches(self, seed: int, chunk: Chunk) -> Iterator[Episodes]:
        left = range(chunk.first, chunk.first + chunk.size)
        cutoff = self.cutoff_for(seed, chunk)
        while left:
            stepper = Stepper(self.world, self.label, self.task.horizon is not None)
            round, actor = self._play(seed, left, cutoff, stepper if self.has_states else None)
            for played in round.batches():
                yield self.completed(self._episodes(played, actor, stepper), cutoff, played.first)
                actor.unlisted.clear()
            left = left[len(round) :]

    def _play(
        self, seed: int, numbers: range, cutoff: Cutoff, stepper: Stepper | None
    ) -> tuple[Round, BatchActor]:
        lanes, bindings = self.lanes, (self.behavior, self.target)
        must_end = not cutoff.tail and self.task.horizon is None
        # A saved run knows its policy by single episodes, whose rewards alone may be the same.
        needs = replace(self.needs, actions=True) if len(numbers) == 1 else self.needs
        actor = BatchActor(self.world, bindings, needs, stepper, self._tape, derive(seed))
        # The user's things are put back before each yield, after which we may never go on.
        with (
            self.world.running(),
            lanes.running(len(numbers), cutoff) as width,
            self.generators.seeded(derive(seed, numbers[0]), self.code),
        ):
            refills = lanes.can_refill and not self._in_waves
            round = Round(lanes, width, numbers, cutoff, refills, must_end)
            lanes.begin(seed, numbers[0])
            if (steps := round.play(actor.act, self._tape)) is not None:
                raise self.task.outlasted(self.behavior.title, steps)
        return round, actor

    def _episodes(self, played: Played, actor: BatchActor, stepper: Stepper) -> Episodes:
        tape, cells, is_free = self._tape.columns, played.cells, self.world.free is not None
        columns: dict[str, Any] = {"states": np.zeros(len(cells), np.uint32)}
        columns |= {"actions": columns["states"], "propensities": NO_FLOATS}
        columns |= {name: gather(name, tape[name], cells) for name in actor.written}
        aims = columns.pop("aims", NO_FLOATS)
        episodes = Episodes(
            starts=played.starts,
            cut=played.truncated | (played.stopped & self.cutoff.is_horizon),
            state_labels=stepper.labels if self.has_states else [None],
            action_labels=actor.free_labels if is_free else self.actions,
            **columns,
        )
        check_rewards(episodes, played.first)
        weighings: tuple[Weighing, ...] = ()
        if self.target is not None:
            weighings = (
                self.weighing(self.target, episodes, aims)._replace(most=actor.most_ratio),
            )
        if "target rows" in tape:
            rows = np.arange(len(cells), dtype=np.uint32)
            weighings = (
                weighings[0]._replace(target=tape["target rows"][cells], target_rows=rows),
            )
        episodes = self.with_free_actions(episodes) if is_free else episodes
        counted = np.full(len(episodes), self.cutoff.window)
        return self.sampled(episodes, counted, actor.unlisted, weighings)


def check_rewards(episodes: Episodes, first: int) -> None:
    rewards = episodes.rewards
    if not -MAX_REWARD <= rewards.min() <= rewards.max() <= MAX_REWARD:
        t = int(np.argmin(np.abs(rewards) <= MAX_REWARD))
        episode = int(np.searchsorted(episodes.starts, t, "right")) - 1
        raise McrlError(
            f"Episode {first + episode + 1:,}, step {t - episodes.starts[episode]:,}: the reward "
            f"was {rewards[t]}. Each must be a number of size at most {MAX_REWARD:g}."
        )
