"""A fixed policy's episodes, stepped in Python."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mcrl.core.arrays import Floats, Ids, Ints
from mcrl.core.chunks import Chunk
from mcrl.core.episodes import NO_FLOATS, Chance, Episodes, Sampling, Weighing
from mcrl.core.generators import Generators
from mcrl.core.labels import Index, Label, to_label
from mcrl.core.seeds import derive
from mcrl.methods.importance import importance_ratios
from mcrl.policies.binding import Binding, Choice
from mcrl.sources.base import About, Needs, Sampler
from mcrl.sources.stepped.actors import FreeActor, Plan, PolicyActor
from mcrl.sources.stepped.draws import Watcher
from mcrl.sources.stepped.stepper import Move, Stepper
from mcrl.sources.stepped.world import World
from mcrl.sources.task import SHORTEST_WINDOW, Cutoff, Task
from mcrl.sources.weighing import covering

_BATCH_STEPS = 1 << 15
_MOST_ACTIONS_ON_TRIAL = 100
_CHANCES_ON_TRIAL = 500_000  # that are held at once, which bounds the memory


class SteppedSampler(Sampler):
    runs_users_code = holds_environment = takes_tails = True
    threaded = False

    def __init__(
        self,
        about: About,
        world: World,
        label: Callable[[Any], Label] | None,
        move: Move | None,
        task: Task,
        behavior: Binding,
        target: Binding | None,
        needs: Needs,
    ) -> None:
        self.world, self.move, self.task, self.needs = world, move, task, needs
        self.about, self.targets = about, int(target is not None)
        self.behavior, self.target, self.actions = behavior, target, world.actions
        self.action_space = world.action_space
        self.has_states, self.label = label is not None, label or no_label
        has_table = label not in (None, to_label) and len(self.actions) <= _MOST_ACTIONS_ON_TRIAL
        self.can_be_watched = has_table and target is None
        tail = task.tail()
        is_horizon = task.given_horizon is not None
        self.cutoff = Cutoff(task.window + task.inferred, is_horizon=is_horizon)
        self.generators = Generators(world.turns)
        if tail is not None:
            patience = math.inf if task.max_steps else max(tail, SHORTEST_WINDOW)
            self.cutoff = replace(self.cutoff, tail=tail, patience=patience)
            if label is to_label and not task.max_steps:  # every state is new
                self.cutoff = Cutoff(int(patience), tail)

    def notes(self) -> list[str]:
        notes = self.tails.notes() if self.tails else []
        if not self.has_states and self.needs.states:
            notes.append(
                f"The observations are {self.world.not_discrete}, so only the start has a value. "
                "Pass --bins or --features for a table."
            )
        if self.needs.recorded and not self.needs.propensities:
            notes.append(
                "The probability or density of each action is not known, so the log has no "
                "propensities."
            )
        return notes

    @property
    def code(self) -> dict[str, Any]:
        policies = self.behavior.rule.code, self.target and self.target.rule.code
        return {"world": self.world.code, "features": self.label, "policies": policies}

    def close(self) -> None:
        self.world.close()

    def copy_digest(self) -> str | None:
        with self.world.turns.trial():
            return super().copy_digest()

    def batches(self, seed: int, chunk: Chunk) -> Iterator[Episodes]:
        timed = self.task.horizon is not None and self.has_states
        stepper = Stepper(self.world, self.label, timed)
        is_watched, cutoff = chunk.first < self.watched, self.cutoff_for(seed, chunk)
        room = math.inf if self.needs.chance else _CHANCES_ON_TRIAL / max(len(self.actions), 1)
        kept = room if is_watched else 0
        actor = PolicyActor(self.behavior, self.target, self.needs.propensities, kept)
        if self.world.free:
            own_seed = derive(seed, chunk.number, "actions")
            actor = FreeActor(self.behavior, stepper, self.needs.actions, own_seed)
        stepper.seed(seed, chunk.number)
        stepper.watcher = Watcher(derive(seed, chunk.number, "draws")) if is_watched else None
        left = range(chunk.first, chunk.first + chunk.size)
        while left:
            # The user's things are put back before each yield, after which we may never go on.
            with (
                self.world.running(),
                self.world.watched_by(stepper.watcher),
                self.generators.seeded(derive(seed, left[0]), self.code),
            ):
                stepper.play(actor.act, cutoff, self._batch(left, seed, stepper, actor), self.move)
            played, left = left[: len(stepper.counted)], left[len(stepper.counted) :]
            yield self.completed(self._finish(stepper, actor), cutoff, played[0])
            stepper.clear()
            actor.clear()
            if self.label is to_label:
                stepper.index, stepper.labels = Index(), []

    def cutoff_for(self, seed: int, chunk: Chunk) -> Cutoff:
        if self.tails is None:
            return self.cutoff
        limits = self.tails.limits(seed, chunk)
        return Cutoff(self.tails.longest, 1, limit_of=lambda numbers: limits[numbers - chunk.first])

    def completed(self, episodes: Episodes, cutoff: Cutoff, first: int) -> Episodes:
        if self.tails is None or cutoff.limit_of is None:
            return episodes
        return self.tails.completed(episodes, cutoff.limit_of(first + np.arange(len(episodes))))

    def _batch(
        self, numbers: range, seed: int, stepper: Stepper, actor: PolicyActor
    ) -> Iterator[int]:
        """Gives each episode's number when all is ready for it, until the batch is full."""
        paired, must_end = self.needs.paired, not self.cutoff.tail and self.task.horizon is None
        for number in numbers:
            if paired:
                stepper.seed(seed, "episode", number)
                if stepper.rewards:
                    self.generators.reseed(derive(seed, number))
            for binding in actor.to_reset:
                binding.reset()
            yield number
            if must_end and stepper.stopped[-1]:
                stepper.checked_rewards()  # a bad one would be the likelier cause
                raise self.task.outlasted(self.behavior.title)
            if len(stepper.rewards) >= _BATCH_STEPS:
                return

    def _finish(self, stepper: Stepper, actor: PolicyActor) -> Episodes:
        taken = list(zip(actor.taken, stepper.actions, strict=False))
        propensities = [plan.behavior[action] for plan, action in taken]
        episodes = stepper.episodes(propensities, stops_are_cuts=self.cutoff.is_horizon)
        if self.world.free:
            episodes = self.with_free_actions(episodes)
        weighings = () if self.target is None else (self._weigh(self.target, episodes, taken),)
        episodes = self.sampled(episodes, np.array(stepper.counted), actor.unlisted, weighings)
        if stepper.watcher is None:
            return episodes
        chance = Chance(*stepper.watcher.take(), *self._rows([p.behavior for p in actor.taken]))
        return episodes.but(sampling=episodes.sampling._replace(chance=chance))

    def _rows(self, choices: list[Choice | None]) -> tuple[Floats, Ids]:
        """The probabilities of each distinct choice, and each step's row of those."""
        distinct = {id(choice): choice or {} for choice in choices}
        matrix = np.zeros((len(distinct), len(self.actions)))
        for row, choice in zip(matrix, distinct.values(), strict=True):
            row[list(choice)] = list(choice.values())
        return matrix, Index(distinct).add_all(list(map(id, choices))).astype(np.uint32)

    def sampled(
        self,
        episodes: Episodes,
        counted: Ints,
        unlisted: Counter[str],
        weighings: tuple[Weighing, ...],
    ) -> Episodes:
        """With what a learner is told of them."""
        bindings = (each for each in (self.behavior, self.target) if each is not None)
        catching = [binding.title for binding in bindings if binding.rule.has_catch_all]
        sampling = Sampling(
            weighings=weighings,
            counted=counted if (episodes.lengths > counted).any() else None,
            unlisted={title: (unlisted[title], episodes.steps) for title in catching},
        )
        return episodes.but(sampling=sampling)

    def with_free_actions(self, episodes: Episodes) -> Episodes:
        """Their labels are not shared with the next batch. Only a uniform density is known."""
        density = self.world.free and self.needs.propensities and self.world.free.density
        propensities = np.full(episodes.steps, density) if density else NO_FLOATS
        return episodes.but(action_labels=list(episodes.action_labels), propensities=propensities)

    def weighing(self, target: Binding, episodes: Episodes, chances: Floats) -> Weighing:
        """From the target's probability of each action: NaN in a state that it does not cover."""
        weighing, step = covering(episodes, importance_ratios(chances, episodes.propensities))
        if step is not None:
            raise target.uncovered(episodes.state_labels[episodes.states[step]])
        return weighing

    def _weigh(
        self, target: Binding, episodes: Episodes, taken: list[tuple[Plan, int]]
    ) -> Weighing:
        chances = [np.nan if p.target is None else p.target.get(a, 0.0) for p, a in taken]
        plans = {id(plan): plan for plan, _ in taken}.values()
        most = max(c / p.behavior[a] for p in plans for a, c in (p.target or p.behavior).items())
        weighing = self.weighing(target, episodes, np.array(chances))._replace(most=most)
        if not self.needs.target_rows:
            return weighing
        matrix, rows = self._rows([plan.target for plan, _ in taken])
        return weighing._replace(target=matrix, target_rows=rows)


def no_label(observation: Any) -> Label:
    return None
