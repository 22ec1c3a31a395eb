"""Training an agent on a compiled source."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mcrl.core.arrays import Floats, Ids
from mcrl.core.chunks import Chunk, stop_if_abandoned
from mcrl.core.episodes import Trace
from mcrl.core.errors import McrlError
from mcrl.core.jit import kernel
from mcrl.core.seeds import Bits, derive
from mcrl.engine.agent import Agent
from mcrl.engine.experience import Experience
from mcrl.methods.control import Rule, SoftGreedy, Values, learn
from mcrl.sources.play import CUT, STUCK, FixedActor, Stage, open_episode, play, play_episode
from mcrl.sources.stepping import Cutoff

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
    values: Values,
    policy: SoftGreedy,
    rule: Rule,
    seed: Bits,
    first: int,
    most: int,
    window: int,
    limit: int,
    trace: Trace,
) -> tuple[int, int, float, int, int]:
    """Returns the episodes and steps played, their total return, how many were cut, and any state
    in which there was no action to take."""
    anywhere = policy.exploration.at_start_only
    episodes = steps = cut = 0
    total = 0.0
    opening = open_episode(world, seed, first, anywhere)
    while episodes < most and steps < _STEPS_PER_CALL:
        end, ending = play_episode(world, actor, opening, limit, trace, 0)
        if ending == STUCK and (end > 0 or not anywhere):
            return episodes, steps, total, cut, int(trace.states[end])
        episodes += 1
        if episodes < most:  # now, so that the wait for it overlaps with learning
            opening = open_episode(world, seed, first + episodes, anywhere)
        total += learn(values, policy, rule, trace, 0, end, window)
        steps += end
        cut += ending == CUT
    return episodes, steps, total, cut, -1


@dataclass
class CompiledTrainer:
    PIECE = 4096  # episodes that repay a trip to a worker

    stage: Stage
    cutoff: Cutoff
    behavior: Floats | None
    fault: Callable[[int], McrlError]

    def __post_init__(self) -> None:
        self._limit = self.cutoff.window + self.cutoff.tail
        self._fixed = None if self.behavior is None else FixedActor.of(self.behavior)

    def train(self, agent: Agent, chunk: Chunk) -> None:
        learning = agent.values, agent.policy, agent.method.rule, Bits(derive(agent.seed))
        while left := chunk.first + chunk.size - agent.episodes:
            stop_if_abandoned()
            lengths = agent.episodes, left, self.cutoff.window, self._limit
            *counts, stuck = self.stage.run(
                _play_and_learn, self._actor(agent), *learning, *lengths, Trace.of(self._limit)
            )
            if stuck >= 0:
                raise self.fault(stuck)
            agent.count(*counts)

    def play(self, agent: Agent, numbers: range) -> list[Experience]:
        anywhere, batches = agent.method.exploration.at_start_only, []
        while numbers:
            trace, starts, endings = play(
                self.stage,
                self._actor(agent),
                derive(agent.seed),
                numbers,
                self._limit,
                anywhere=anywhere,
            )
            if endings[-1] == STUCK and (starts[-1] > starts[-2] or not anywhere):
                raise self.fault(int(trace.states[starts[-1]]))
            kept = Trace._make(column[: starts[-1]].copy() for column in trace)
            counted = np.full(len(endings), self.cutoff.window)
            batches.append(Experience(kept, starts.copy(), counted, int((endings == CUT).sum())))
            numbers = numbers[len(endings) :]
        return batches

    def _actor(self, agent: Agent) -> Handover:
        window = self.cutoff.window if agent.method.rule.off_policy else self._limit
        return Handover(self._fixed or agent.policy, agent.arrays["greedy"], window)
