"""Independent runs of control, which move through the chunks together. The best one is kept."""

import math
from collections.abc import Callable

import numpy as np

from mcrl.core.chunks import Chunk
from mcrl.core.stored import Tree
from mcrl.learners.agent import Agent
from mcrl.learners.control_report import ControlReport
from mcrl.learners.learning_curve import EXACT
from mcrl.results.types import Control
from mcrl.run.learner import Status
from mcrl.run.stopping import Stop


class AgentRuns:
    def __init__(self, agents: list[Agent], report: ControlReport) -> None:
        self.agents, self.report = agents, report

    @property
    def episodes(self) -> int:
        return self.agents[0].episodes

    @property
    def best(self) -> Agent:
        scores = [-math.inf if value is None else value for value in self.report.run_values]
        return self.agents[int(np.argmax(scores or [0]))]

    def merge(self, later: list[Agent]) -> None:
        for agent in later:
            agent.table.check_counts(agent.table.column("visits"))
            if self.report.model is not None and agent.curve.has_just_doubled():
                value = self.report.exact(agent.table)
                agent.curve.rows[-2][EXACT] = math.nan if value is None else value
        self.agents[:] = later

    def has_enough(self, stop: Stop, chunk: Chunk) -> bool:
        return self.agents[0].steps >= stop.steps

    def score(self, estimate: Callable[[Agent, int], float | None]) -> None:
        """Give each of several runs its value: exactly, or else by the `estimate`."""
        if len(self.agents) > 1:
            self.report.run_values = [
                estimate(agent, run)
                if self.report.model is None
                else self.report.exact(agent.table)
                for run, agent in enumerate(self.agents)
            ]

    def result(self, status: Status = "finished") -> Control:
        return self.report.control(self.agents, self.best, status)

    def store(self) -> Tree:
        return {"agents": [agent.store() for agent in self.agents]}

    def restore(self, tree: Tree) -> None:
        for agent, stored in zip(self.agents, tree["agents"], strict=True):
            agent.restore(stored)
        if len({agent.episodes for agent in self.agents}) > 1:
            raise ValueError("its counts disagree")
