"""Independent runs of control, which move through the chunks together. The best one is kept."""

import math
from collections.abc import Callable
from typing import Any, Generic

import numpy as np

from mcrl.core.arrays import Array
from mcrl.core.chunks import Chunk
from mcrl.core.stored import Tree
from mcrl.learners.control.learning_curve import EXACT
from mcrl.learners.control.report import AnyAgent, ControlReport
from mcrl.results.types import Control
from mcrl.run.learner import Status
from mcrl.run.stopping import Stop

_GROWTH = 1.3  # between snapshots. So the older of two is from 59% to 77% of the way


class AgentRuns(Generic[AnyAgent]):
    def __init__(self, agents: list[AnyAgent], report: ControlReport[AnyAgent]) -> None:
        self.agents, self.report = agents, report
        self._snapshots: list[tuple[int, list[Array]]] = []  # the episodes, and each run's policy

    @property
    def episodes(self) -> int:
        return self.agents[0].episodes

    @property
    def steps(self) -> int:
        return self.agents[0].steps

    @property
    def best(self) -> AnyAgent:
        scores = [-math.inf if value is None else value for value in self.report.run_values]
        return self.agents[int(np.argmax(scores or [0]))]

    def earlier(self) -> tuple[int, Array] | None:
        """The best run's snapshot from a while ago, and its episodes then."""
        if len(self._snapshots) < 2:
            return None
        episodes, snapshots = self._snapshots[0]
        return episodes, snapshots[self.agents.index(self.best)]

    def merge(self, later: list[AnyAgent]) -> None:
        for agent in later:
            agent.check()
            if self.report.model is not None and agent.curve.has_just_doubled():
                value = self.report.exact(agent)
                agent.curve.rows[-2][EXACT] = math.nan if value is None else value
        self.agents[:] = later
        is_due = not self._snapshots or self.episodes >= _GROWTH * self._snapshots[-1][0]
        if is_due and self.report.trainer.held_out is None:
            taken = self.episodes, [agent.snapshot() for agent in later]
            self._snapshots = [*self._snapshots[-1:], taken]

    def has_enough(self, stop: Stop, chunk: Chunk) -> bool:
        return self.steps >= stop.steps

    def score(self, estimate: Callable[[AnyAgent, int], float | None]) -> None:
        """Give each of several runs its value: exactly, or else by the `estimate`."""
        if len(self.agents) > 1:
            self.report.run_values = [
                estimate(agent, run) if self.report.model is None else self.report.exact(agent)
                for run, agent in enumerate(self.agents)
            ]

    def result(self, status: Status = "finished") -> Control:
        return self.report.control(self.agents, self.best, status)

    def store(self) -> Tree:
        snapshots = [{"episodes": episodes, "runs": runs} for episodes, runs in self._snapshots]
        return {"agents": [agent.store() for agent in self.agents], "snapshots": snapshots}

    def restore(self, tree: Tree) -> None:
        for agent, stored in zip(self.agents, tree["agents"], strict=True):
            agent.restore(stored)
        if len({agent.episodes for agent in self.agents}) > 1:
            raise ValueError("its counts disagree")
        snapshots: list[Any] = tree.get("snapshots", [])
        self._snapshots = [(int(each["episodes"]), list(each["runs"])) for each in snapshots]
        for _, runs in self._snapshots:
            for agent, snapshot in zip(self.agents, runs, strict=True):
                self.report.rule(agent, snapshot)  # which checks it
