"""Training an agent on a source that is stepped in Python."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from mcrl.core.chunks import Chunk, Schedule
from mcrl.core.episodes import Episodes
from mcrl.core.generators import Generators
from mcrl.core.labels import Label, plain
from mcrl.core.numbering import only_met
from mcrl.core.seeds import derive
from mcrl.policies.binding import Binding
from mcrl.policies.q_table import QTable
from mcrl.policies.rules import FeatureRule, Rule, TableRule
from mcrl.sources.base import About
from mcrl.sources.faults import not_soft
from mcrl.sources.stepped.actors import PolicyActor
from mcrl.sources.stepped.stepper import Move, Stepper, as_it_is
from mcrl.sources.stepped.world import Legal, World
from mcrl.sources.task import DEFAULT_MAX_STEPS, Task
from mcrl.sources.training import TableTrainee, Trainer, learning_cutoff

_EPISODES_A_DELAY, _LONGEST_DELAY = 5_000, 32


class SteppedTrainer(Trainer):
    """`move` goes to the one start that the user chose."""

    threaded = False
    schedule = Schedule(8, 1024)
    default_episodes, default_steps, default_batch, piece = 1_000_000, 1_000_000, 256, 8

    def __init__(
        self,
        about: About,
        task: Task,
        world: World,
        label: Callable[[Any], Label],
        behavior: Binding | None,
        move: Move | None,
        time_limit: int | None,
    ) -> None:
        self.about, self.task, self.world = about, task, world
        self.actions, self.action_names = world.actions, world.action_names
        self.label, self.behavior, self.move = label, behavior, move
        self.always_lists_otherwise = label is not as_it_is
        self.cutoff = learning_cutoff(task, time_limit or 0)
        if task.horizon is None and task.max_steps is None:
            # An episode that still meets new states is not looping, however long it is.
            self.cutoff = replace(
                self.cutoff, window=DEFAULT_MAX_STEPS, patience=self.cutoff.window
            )
        self.generators = Generators(world.turns)

    def serve_planning(self) -> None:
        super().serve_planning()
        self.cutoff = replace(self.cutoff, tail=0)

    def train(self, agent: TableTrainee, chunk: Chunk) -> None:
        numbers = range(chunk.first, chunk.first + chunk.size)
        # Where old returns fade, a few more episodes by the last policy make no difference.
        together = min(1 + chunk.first // _EPISODES_A_DELAY, _LONGEST_DELAY)
        together = together if agent.table.method.updating.forgetting else 1
        self._play(agent.table, agent.seed, numbers, together, agent.update)

    def play(self, table: QTable, seed: int, numbers: range) -> list[Episodes]:
        twin, played = table.copy(only_to_act=True), list[Episodes]()
        self._play(twin, seed, numbers, len(numbers), played.append)
        (episodes,) = played
        states, labels = only_met(episodes.states, episodes.state_labels)
        legal = twin.legal_in(twin.index.add_all(labels))
        sampling = episodes.sampling._replace(legal=legal, masks_vary=twin.masks_vary)
        return [episodes.but(states=states, state_labels=labels, sampling=sampling)]

    def rule(self, table: QTable, met_later: Sequence[Label]) -> tuple[Rule, list[Label]]:
        rule, unlearned = super().rule(table, met_later)
        if self.label is as_it_is or not isinstance(rule, TableRule):
            return rule, unlearned
        return FeatureRule(rule, self.label), unlearned

    def _play(
        self,
        table: QTable,
        seed: int,
        numbers: range,
        at_a_time: int,
        use: Callable[[Episodes], None],
    ) -> None:
        timed = self.task.horizon is not None
        stepper = Stepper(self.world, self.label, timed, table.index)
        actor = _LearningActor(self, table, stepper)
        anywhere = table.method.exploration.at_start_only
        move = actor.explore if anywhere else self.move
        stepper.seed(seed, numbers.start)

        def episodes() -> Iterator[int]:
            for number in numbers:
                if self.behavior is not None:
                    self.behavior.reset()
                yield number
                if len(stepper.counted) == at_a_time or number == numbers[-1]:
                    use(stepper.episodes(actor.propensities, stops_are_cuts=True))
                    stepper.clear()
                    actor.propensities.clear()

        with self.world.running(), self._seeded(derive(seed, numbers.start)):
            # Under a horizon the step is part of the state, so an exploring start draws it too.
            stepper.play(actor.act, self.cutoff, episodes(), move, at_any_step=anywhere and timed)

    def _seeded(self, seed: int) -> Any:
        policy = self.behavior and self.behavior.rule.code
        code = {"world": self.world.code, "features": self.label, "policy": policy}
        return self.generators.seeded(seed, code)


class _LearningActor:
    """Acts for an agent in Python, by the same `choose` that compiled code runs."""

    def __init__(self, trainer: SteppedTrainer, table: QTable, stepper: Stepper) -> None:
        self.world, self.move = trainer.world, trainer.move
        self.table, self.stepper, self.propensities = table, stepper, list[float]()
        self.behavior: PolicyActor | None = None
        if trainer.behavior is not None:
            self.behavior = PolicyActor(trainer.behavior, None, weighed=True)

    def act(
        self, state: int, label: Label, observation: Any, step: int, unit: float, legal: Legal
    ) -> int:
        policy, row = self.table.acting_in(state, legal)
        action, propensity = policy.choose(row, step, unit)
        if self.behavior is not None:
            action = self.behavior.act(state, label, observation, step, unit, legal)
            choice = self.behavior.last_choice()
            for missing in set(legal or range(self.table.width)) - choice.keys():
                raise not_soft(self.world.actions[missing], label)
            propensity = choice[action]
        if step >= self.stepper.window and self.table.method.updating.off_policy:
            action, propensity = int(policy.greedy[row]), 1.0
        self.propensities.append(propensity)
        return action

    def explore(self, unit: float, observation: Any, info: Any, world: World) -> tuple[Any, Any]:
        """A random start: the simulator's own, or else any state that has been met. One start in
        ten is an ordinary one, so that states which only begin episodes are met too."""
        if world.draws_starts:
            for _ in range(1000):
                observation = world.draw_start()
                if world.legal(observation, None) != ():
                    break
            return observation, None
        met = self.stepper.labels
        if unit >= 0.9 or not met:
            return (
                (observation, info)
                if self.move is None
                else self.move(unit, observation, info, world)
            )
        return world.put(plain(met[int(unit / 0.9 * len(met))]), info)
