"""A `Simulator` with compile=True as a source."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from mcrl.core.arrays import Flags
from mcrl.core.errors import McrlError
from mcrl.core.labels import Label, Timed
from mcrl.core.limits import MAX_ENTRIES, MAX_STATES
from mcrl.core.stored import Tree
from mcrl.core.user_code import blame
from mcrl.policies.policy import Policy
from mcrl.sources.base import TITLES, About, Holdout, Needs, Sampler, Source
from mcrl.sources.compiled.samplers import PlayedSampler
from mcrl.sources.compiled.simulator_stage import SimulatorStage
from mcrl.sources.compiled.source import CompiledSource
from mcrl.sources.compiled.tabulated import NeedsStepping
from mcrl.sources.compiled.trainer import CompiledTrainer
from mcrl.sources.simulator import Simulator
from mcrl.sources.stepped.simulator_world import SimulatorWorld
from mcrl.sources.stepped.source import SteppedSource
from mcrl.sources.task import SHORTEST_WINDOW, Task
from mcrl.sources.training import Trainer

_ENDLESS_STEPS = 100_000


class CompiledSimulatorSource(CompiledSource):
    def __init__(self, simulator: Simulator, name: str, step: Callable[[], SteppedSource]) -> None:
        super().__init__()
        self.about = About(name, "compiled", simulator.state_names, None, simulator.return_range)
        self.simulator, self._step = simulator, step
        self._world = SimulatorWorld(simulator)
        self.states, self.actions = self._world.states, self._world.actions
        self.starts_anywhere = self._world.draws_starts
        self._tables: dict[int | None, tuple[Sequence[Label], Flags]] = {}

    def identity(self) -> Tree:
        return {"source": [list(self.simulator.shape or ()), list(self.actions)]}

    def in_python(self, task: Task, reason: NeedsStepping) -> SteppedSource:
        return self._step()

    def table_for(self, task: Task) -> tuple[Sequence[Label], Flags]:
        if task.horizon not in self._tables:
            self._tables[task.horizon] = self._list_states(task)
        return self._tables[task.horizon]

    def _list_states(self, task: Task) -> tuple[Sequence[Label], Flags]:
        size = math.prod(self.simulator.shape or ()) * (task.horizon or 1)
        if size > MAX_STATES or size * len(self.actions) > MAX_ENTRIES:
            raise NeedsStepping(
                f"A compiled table of {size:,} states would pass the limit of {MAX_STATES:,} "
                f"states or {MAX_ENTRIES:,} pairs",
                "Declare fewer states, or pass a shorter horizon.",
            )
        states = self._world.all_states()
        legal = np.full((len(states), len(self.actions)), self.simulator.legal_actions is None)
        if self.simulator.legal_actions is not None:
            try:
                for row, state in enumerate(states):
                    legal[row, list(self._world.legal(state) or ())] = True
            except McrlError:
                raise
            except Exception as error:
                raise blame(error, f"legal_actions failed in state {state}.") from error
        if task.horizon is None:
            return states, legal
        timed = itertools.starmap(Timed, itertools.product(range(task.horizon), states))
        return list(timed), np.tile(legal, (task.horizon, 1))

    def showing_chance(self, task: Task, **policies: Policy | None) -> Source:
        reason = NeedsStepping("Control variates cannot see the draws of compiled code")
        return self.stepped(task, reason).able_to_run(task, **policies)

    def stage(self, task: Task) -> SimulatorStage:
        if task.start is not None:
            self._world.enter(task.start)
        return SimulatorStage(self.simulator, task)

    def trainer(self, task: Task, behavior: Policy | None, holdout: Holdout) -> Trainer:
        at_random = self.sampler(replace(task, max_steps=_ENDLESS_STEPS), Policy(), None, Needs())
        ends = at_random.steps_per_episode < _ENDLESS_STEPS
        window = 4 * int(at_random.steps_per_episode) if ends else 0
        acting = self.tabulated(behavior or Policy(), task, TITLES["behavior"])
        stage, needed = self.stage(task), acting.legal.sum(axis=1) > 0
        trainer = CompiledTrainer(self.about, task, stage, window, acting, needed, ends=ends)
        return trainer if behavior is None else trainer.following_behavior()

    def playing(
        self, task: Task, policy: Policy, title: str, target: Policy | None, needs: Needs
    ) -> Sampler:
        acting = self.tabulated(policy, task, title)
        aim = None if target is None else self.tabulated(target, task, TITLES["policy"])
        sampler = PlayedSampler(self.about, task, acting, aim, acting.covered, needs)
        sampler.play_on(self.stage(task))
        sampler.code, sampler.runs_users_code = self.simulator, True
        length = sampler.pilot()
        if sampler.tail is not None and task.max_steps is None and length > sampler.window:
            sampler.window = max(sampler.tail, SHORTEST_WINDOW)
            length = sampler.limit
        sampler.plan(length)
        return sampler
