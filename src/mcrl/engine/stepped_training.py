"""Training an agent on a source that is stepped in Python."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcrl.core.chunks import Chunk
from mcrl.core.episodes import Trace
from mcrl.core.errors import McrlError
from mcrl.core.labels import Label, show
from mcrl.engine.agent import Agent
from mcrl.engine.experience import Experience
from mcrl.policies.binding import Binding, plain
from mcrl.sources.base import Wants
from mcrl.sources.faults import no_legal_action, not_soft
from mcrl.sources.stepped import PolicyActor
from mcrl.sources.stepping import Cutoff, Move, Stepper
from mcrl.sources.worlds import World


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
        anywhere = agent.method.exploration.at_start_only
        move = actor.explore if anywhere else self.move
        with self.world.running():
            stepper.seed(agent.seed, numbers.start)
            for number in numbers:
                # Under a horizon the step is part of the state, so it is drawn too.
                elapsed = stepper.draw(self.cutoff.window) if anywhere and self.timed else 0
                stepper.play(actor.act, self.cutoff, number, move, elapsed)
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
        self.world, self.move = trainer.world, trainer.move
        self.agent, self.stepper = agent, stepper
        self.policy, self.propensities = agent.policy, list[float]()
        self.behavior: PolicyActor | None = None
        if trainer.behavior is not None:
            wants = Wants(propensities=True)
            self.behavior = PolicyActor(self.world, trainer.behavior, None, wants)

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
