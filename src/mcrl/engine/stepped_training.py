"""Training an agent on a source that is stepped in Python."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcrl.core.chunks import Chunk
from mcrl.core.episodes import Trace
from mcrl.core.generators import Generators
from mcrl.core.labels import Label, plain
from mcrl.core.seeds import derive
from mcrl.engine.agent import Agent
from mcrl.engine.experience import Experience
from mcrl.policies.binding import Binding
from mcrl.sources.actors import PolicyActor
from mcrl.sources.faults import not_soft
from mcrl.sources.stepping import Cutoff, Move, Stepper
from mcrl.sources.worlds import Legal, World


@dataclass
class SteppedTrainer:
    PIECE = 8

    world: World
    label: Callable[[Any], Label]
    timed: bool
    cutoff: Cutoff
    behavior: Binding | None
    move: Move | None  # to the one start that the user chose

    def __post_init__(self) -> None:
        self.generators = Generators(self.world.turns)

    def train(self, agent: Agent, chunk: Chunk) -> None:
        numbers = range(chunk.first, chunk.first + chunk.size)
        self._play(agent, numbers, 1, lambda experience: experience.teach(agent))

    def play(self, agent: Agent, numbers: range) -> list[Experience]:
        twin, played = agent.copy(only_to_act=True), list[Experience]()
        self._play(twin, numbers, len(numbers), played.append)
        (experience,) = played
        assert twin.index is not None
        met, states = np.unique(experience.trace.states, return_inverse=True)
        labels = twin.index.labels
        experience.trace = experience.trace._replace(states=states.astype(np.uint32))
        experience.labels, experience.legal = [labels[state] for state in met], twin.legal[met]
        experience.masks_vary = twin.masks_vary
        return played

    def _play(
        self, agent: Agent, numbers: range, at_a_time: int, use: Callable[[Experience], None]
    ) -> None:
        stepper = Stepper(self.world, self.label, self.timed, agent.index)
        actor = _LearningActor(self, agent, stepper)
        anywhere = agent.method.exploration.at_start_only
        move = actor.explore if anywhere else self.move
        stepper.seed(agent.seed, numbers.start)

        def episodes() -> Iterator[int]:
            for number in numbers:
                if self.behavior is not None:
                    self.behavior.reset()
                yield number
                if len(stepper.counted) == at_a_time:
                    use(_experience(stepper, actor.propensities))
                    stepper.clear()
                    actor.propensities.clear()

        with self.world.running(), self._seeded(derive(agent.seed, numbers.start)):
            # Under a horizon the step is part of the state, so an exploring start draws it too.
            stepper.play(
                actor.act, self.cutoff, episodes(), move, at_any_step=anywhere and self.timed
            )

    def _seeded(self, seed: int) -> Any:
        policy = self.behavior and self.behavior.rule.code
        code = {"world": self.world.code, "features": self.label, "policy": policy}
        return self.generators.seeded(seed, code)


def _experience(stepper: Stepper, propensities: list[float]) -> Experience:
    trace = Trace(
        np.array(stepper.states, np.uint32),
        np.array(stepper.actions, np.uint32),
        stepper.checked_rewards(),
        np.array(propensities),
    )
    cut = sum(stepper.stopped) + sum(stepper.truncated)
    return Experience(trace, np.array(stepper.starts, np.uint32), np.array(stepper.counted), cut)


class _LearningActor:
    """Acts for an agent in Python, by the same `choose` that compiled code runs."""

    def __init__(self, trainer: SteppedTrainer, agent: Agent, stepper: Stepper) -> None:
        self.world, self.move = trainer.world, trainer.move
        self.agent, self.stepper = agent, stepper
        self.policy, self.propensities = agent.policy, list[float]()
        self.behavior: PolicyActor | None = None
        if trainer.behavior is not None:
            self.behavior = PolicyActor(trainer.behavior, None, weighed=True)

    def act(
        self, state: int, label: Label, observation: Any, step: int, unit: float, legal: Legal
    ) -> int:
        agent = self.agent
        if state == agent.size:
            agent.meet(self._flags(legal))
            self.policy = agent.policy
        policy, row = self.policy, state
        if not self._are_as_known(state, legal):
            agent.allow(np.array([state]), self._flags(legal))
            policy, row = agent.among(state, legal or range(agent.width)), 0
        action, propensity = policy.choose(row, step, unit)
        if self.behavior is not None:
            action = self.behavior.act(state, label, observation, step, unit, legal)
            choice = self.behavior.last_choice()
            for missing in set(legal or range(agent.width)) - choice.keys():
                raise not_soft(self.world.actions[missing], label)
            propensity = choice[action]
        if step >= self.stepper.window and agent.method.rule.off_policy:
            action, propensity = int(policy.greedy[row]), 1.0
        self.propensities.append(propensity)
        return action

    def explore(self, unit: float, observation: Any, info: Any) -> tuple[Any, Any]:
        """A random start: the simulator's own, or else any state that has been met. One start in
        ten is an ordinary one, so that states which only begin episodes are met too."""
        if self.world.draws_starts:
            for _ in range(1000):
                observation = self.world.draw_start()
                if self.world.legal(observation, None) != ():
                    break
            return observation, None
        met = self.stepper.labels
        if unit >= 0.9 or not met:
            return (observation, info) if self.move is None else self.move(unit, observation, info)
        return self.world.put(plain(met[int(unit / 0.9 * len(met))]), info)

    def _are_as_known(self, state: int, legal: Legal) -> bool:
        count = int(self.policy.legal_count[state])
        if legal is None:
            return bool(count == self.agent.width)
        return bool(list(legal) == self.policy.legal[state, :count].tolist())

    def _flags(self, legal: Legal) -> Any:
        row = np.full((1, self.agent.width), legal is None)
        row[0, list(legal or ())] = True
        return row
