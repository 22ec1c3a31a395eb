"""Playing episodes for an agent and having it learn from them, in order.

A trainer's `train` improves the policy after every episode. Its `play` leaves the agent as it is
and hands the episodes back, so that workers can play a batch while the policy is frozen.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mcrl.core.arrays import Flags, Floats, Ids, Ints
from mcrl.core.chunks import Chunk
from mcrl.core.episodes import Trace
from mcrl.core.errors import McrlError
from mcrl.core.jit import kernel
from mcrl.core.labels import Label, show
from mcrl.core.limits import check_pairs
from mcrl.core.seeds import Bits, derive
from mcrl.engine.agent import Agent
from mcrl.methods.control import Rule, SoftGreedy, Values, learn
from mcrl.policies.binding import Binding, plain
from mcrl.sources.base import Wants
from mcrl.sources.faults import no_legal_action, not_soft
from mcrl.sources.play import CUT, STUCK, FixedActor, Stage, play, play_episode
from mcrl.sources.stepped import PolicyActor
from mcrl.sources.stepping import Cutoff, Move, Stepper
from mcrl.sources.worlds import World

_STEPS_PER_CALL = 1 << 21  # so that Ctrl-C is heard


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


@dataclass
class Experience:
    """Episodes to learn from. With `labels`, states are positions in that list."""

    trace: Trace
    starts: Ids
    counted: Ints  # how many of each episode's visits count
    cut: int
    labels: Sequence[Label] | None = None
    legal: Flags | None = None

    def teach(self, agent: Agent) -> None:
        trace = self.trace
        if agent.index is not None and self.labels is not None and self.legal is not None:
            ids = np.array([agent.index.add(label) for label in self.labels], np.uint32)
            check_pairs(len(agent.index), agent.width)
            agent.meet(self.legal[ids >= agent.size])
            trace = trace._replace(states=ids[trace.states])
        total = _learn_all(
            agent.values, agent.policy, agent.method.rule, trace, self.starts, self.counted
        )
        agent.count(len(self.counted), len(trace.states), total, self.cut)


@kernel
def _learn_all(
    values: Values, policy: SoftGreedy, rule: Rule, trace: Trace, starts: Ids, counted: Ints
) -> float:
    total = 0.0
    for episode in range(len(counted)):
        begin, end = np.int64(starts[episode]), np.int64(starts[episode + 1])
        total += learn(values, policy, rule, trace, int(begin), int(end), begin + counted[episode])
    return total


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
    while episodes < most and steps < _STEPS_PER_CALL:
        end, ending = play_episode(world, actor, seed, first + episodes, anywhere, limit, trace, 0)
        if ending == STUCK and (end > 0 or not anywhere):
            return episodes, steps, total, cut, int(trace.states[end])
        total += learn(values, policy, rule, trace, 0, end, window)
        episodes += 1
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
            kept = Trace(*(column[: starts[-1]].copy() for column in trace))
            counted = np.full(len(endings), self.cutoff.window)
            batches.append(Experience(kept, starts.copy(), counted, int((endings == CUT).sum())))
            numbers = numbers[len(endings) :]
        return batches

    def _actor(self, agent: Agent) -> Handover:
        window = self.cutoff.window if agent.method.rule.off_policy else self._limit
        return Handover(self._fixed or agent.policy, agent.arrays["greedy"], window)


@dataclass
class SteppedTrainer:
    PIECE = 8

    world: World
    label: Callable[[Any], Label]
    timed: bool
    cutoff: Cutoff
    behavior: Binding | None
    move: Move | None  # to the one start that the user chose

    def train(self, agent: Agent, chunk: Chunk) -> None:
        for experience in self._episodes(agent, range(chunk.first, chunk.first + chunk.size), 1):
            experience.teach(agent)

    def play(self, agent: Agent, numbers: range) -> list[Experience]:
        twin = agent.copy(only_to_act=True)
        (experience,) = self._episodes(twin, numbers, len(numbers))
        assert twin.index is not None
        met, states = np.unique(experience.trace.states, return_inverse=True)
        labels = twin.index.labels
        experience.trace = experience.trace._replace(states=states.astype(np.uint32))
        experience.labels, experience.legal = [labels[state] for state in met], twin.legal[met]
        return [experience]

    def _episodes(self, agent: Agent, numbers: range, at_a_time: int) -> Iterator[Experience]:
        stepper = Stepper(self.world, self.label, self.timed, agent.index)
        actor = _LearningActor(self, agent, stepper)
        move = actor.explore if agent.method.exploration.at_start_only else self.move
        with self.world.running():
            stepper.seed(agent.seed, numbers.start)
            for number in numbers:
                stepper.play(actor.act, self.cutoff, number, move)
                if len(stepper.counted) == at_a_time:
                    yield Experience(
                        Trace(
                            np.array(stepper.states, np.uint32),
                            np.array(stepper.actions, np.uint32),
                            stepper.checked_rewards(),
                            np.array(actor.propensities),
                        ),
                        np.array(stepper.starts, np.uint32),
                        np.array(stepper.counted),
                        sum(stepper.stopped) + sum(stepper.truncated),
                    )
                    stepper.clear()
                    actor.propensities.clear()


class _LearningActor:
    """Acts for an agent in Python, by the same `choose` that compiled code runs."""

    def __init__(self, trainer: SteppedTrainer, agent: Agent, stepper: Stepper) -> None:
        self.world, self.agent, self.stepper, self.move = (
            trainer.world,
            agent,
            stepper,
            trainer.move,
        )
        self.policy, self.propensities = agent.policy, list[float]()
        self.behavior = trainer.behavior and PolicyActor(
            self.world, trainer.behavior, None, Wants(propensities=True)
        )

    def act(self, state: int, label: Label, observation: Any, step: int, unit: float) -> int:
        legal = self.world.legal and self.world.legal(observation)
        if state == self.agent.size:
            row = np.full((1, self.agent.width), legal is None)
            row[0, legal or []] = True
            self.agent.meet(row)
            self.policy = self.agent.policy
        elif (
            legal is not None
            and legal != self.policy.legal[state, : self.policy.legal_count[state]].tolist()
        ):
            raise McrlError(
                f"State {show(label)} stands for observations with different legal actions. "
                "Choose bins or features that tell them apart."
            )
        action, propensity = self.policy.choose(state, step, unit)
        if action < 0:
            raise no_legal_action(label)
        if self.behavior is not None:
            action = self.behavior.act(state, label, observation, step, unit)
            choice = self.behavior.last_choice()
            for missing in set(legal or range(self.agent.width)) - choice.keys():
                raise not_soft(self.world.actions[missing], label)
            propensity = choice[action]
        if step >= self.stepper.window and self.agent.method.rule.off_policy:
            action, propensity = int(self.policy.greedy[state]), 1.0
        self.propensities.append(propensity)
        return action

    def explore(self, unit: float, observation: Any) -> Any:
        """A random start: the simulator's own, or else any state that has been met. One start in
        ten is an ordinary one, so that states which only begin episodes are met too."""
        if self.world.draws_starts:
            for _ in range(1000):
                observation = self.world.draw_start()
                if self.world.legal is None or self.world.legal(observation):
                    break
            return observation
        met = self.stepper.labels
        if unit >= 0.9 or not met:
            return observation if self.move is None else self.move(unit, observation)
        return self.world.put(plain(met[int(unit / 0.9 * len(met))]))


Trainer = CompiledTrainer | SteppedTrainer
Spread = Callable[[list[tuple[Agent, range]]], Iterable[list[Experience]]]


@dataclass
class PlayJob:
    trainer: Trainer

    def __call__(self, item: tuple[Agent, range]) -> list[Experience]:
        return self.trainer.play(*item)


@dataclass
class TrainingJob:
    """Takes a copy of an agent through one chunk. In batches, a chunk is a batch, and `spread`
    plays its pieces wherever it likes: they are the same for any number of workers."""

    trainer: Trainer
    batched: bool

    def __call__(self, item: tuple[Agent, Chunk], spread: Spread | None = None) -> Agent:
        agent, chunk = item[0].copy(), item[1]
        if self.batched:
            frozen, numbers = (
                agent.copy(only_to_act=True),
                range(chunk.first, chunk.first + chunk.size),
            )
            size = max(min(self.trainer.PIECE, chunk.size // 2), chunk.size // 256, 1)
            pieces = [(frozen, numbers[at : at + size]) for at in range(0, chunk.size, size)]
            for batches in spread(pieces) if spread else map(PlayJob(self.trainer), pieces):
                for experience in batches:
                    experience.teach(agent)
        else:
            self.trainer.train(agent, chunk)
        agent.close_curve_point()
        return agent
