"""What a model and a compiled simulator share: policies become matrices, or else it is stepped."""

from collections.abc import Sequence
from typing import Any

from mcrl.core.arrays import Flags
from mcrl.core.labels import Label
from mcrl.policies.policy import Policy
from mcrl.sources.base import TITLES, Source
from mcrl.sources.batched.gradient_trainer import GradientTrainer
from mcrl.sources.compiled.tabulated import NeedsStepping, Tabulated, tabulate
from mcrl.sources.playable import Playable
from mcrl.sources.stepped.source import SteppedSource
from mcrl.sources.task import Task


class CompiledSource(Playable):
    def __init__(self) -> None:
        self._tabulated: dict[Any, Tabulated] = {}
        self._stepped: list[SteppedSource] = []

    def table_for(self, task: Task) -> tuple[Sequence[Label], Flags]:
        """Every state, at every step of a horizon, and its legal actions."""
        raise NotImplementedError

    def in_python(self, task: Task, reason: NeedsStepping) -> SteppedSource:
        raise NotImplementedError

    def tabulated(self, policy: Policy, task: Task, title: str) -> Tabulated:
        if (key := (policy, title, task.horizon, task.start)) not in self._tabulated:
            self._tabulated[key] = tabulate(self.bind(policy, task, title), *self.table_for(task))
        return self._tabulated[key]

    def able_to_run(self, task: Task, **policies: Policy | None) -> Source:
        try:
            self.table_for(task)
            for role, policy in policies.items():
                if policy is not None:
                    self.tabulated(policy, task, TITLES.get(role, role))
        except NeedsStepping as reason:
            return self.stepped(task, reason).able_to_run(task, **policies)
        return self

    def stepped(self, task: Task, reason: NeedsStepping) -> SteppedSource:
        self._stepped.append(stepped := self.in_python(task, reason))
        stepped.say_why(str(reason), reason.mend)
        return stepped

    def gradient_trainer(self, task: Task) -> GradientTrainer:
        return self.stepped(task, NeedsStepping("REINFORCE plays it")).gradient_trainer(task)

    def close(self) -> None:
        for stepped in self._stepped:
            stepped.close()
