"""What control does once it has learned: find out what the policy is worth, on other episodes."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mcrl.api.compare import compare
from mcrl.api.job import Job, open_job
from mcrl.api.predict import estimate
from mcrl.core.arrays import Floats
from mcrl.core.chunks import Schedule
from mcrl.core.errors import Interrupted, McrlError, NeverEndsError
from mcrl.core.seeds import derive
from mcrl.estimators.scores import Scores
from mcrl.learners.control.agent_runs import AgentRuns
from mcrl.learners.control.gradient_report import GradientReport
from mcrl.learners.control.yardsticks import Worth, Yardsticks
from mcrl.learners.prediction.short_tails import shorten_tails
from mcrl.options import groups
from mcrl.options.verbs import ControlOptions, PredictOptions
from mcrl.policies.policy import Policy
from mcrl.policies.rules import Rule
from mcrl.results.types import Comparison, Prediction
from mcrl.sources.base import Needs, Source
from mcrl.sources.task import Task

# On a source that is stepped in Python:
_LONGEST_EPISODE = 100_000  # a longer one is taken for a loop
_STEPS_TO_EVALUATE, _FEWEST_TO_EVALUATE, _PILOT_EPISODES = 400_000, 30, 5
# A yardstick gets at most the evaluation's episodes, and this share of the steps of learning, or
# of so many if that is more.
_YARDSTICK_SHARE, _SHORT_RUN = 0.1, 100_000
_YARDSTICK_CHUNKS = Schedule(10, 100_000, hurried=100_000)


def on_held_out(source: Source, policy: Policy, seed: int, options: ControlOptions) -> Comparison:
    shared = options.among(groups.Discount, groups.Horizon, groups.Interval, groups.Workers)
    return compare(source, policy, options.baseline, behavior=options.behavior, seed=seed, **shared)


@dataclass(frozen=True)
class Evaluation:
    job: Job
    learner: AgentRuns[Any]
    options: ControlOptions

    def run(self) -> None:
        """Leaves what it finds with the learner's report."""
        learner, report = self.learner, self.learner.report
        if isinstance(report, GradientReport):
            self._choose_form(report)
        # The best of several scores flatters its run, so the one that is kept is evaluated anew.
        learner.score(self._score)
        try:
            report.evaluation = self._value(report.rule(learner.best), "evaluation")
        except NeverEndsError as error:
            report.endless = error.for_command.replace("The policy", "The learned policy", 1)
        except Interrupted as stop:
            report.evaluation = stop.result  # type: ignore[assignment]
            raise
        if isinstance(report.evaluation, Prediction):
            report.yardsticks = self._yardsticks(report.evaluation.episodes)

    def _score(self, agent: Any, run: int) -> float | None:
        with suppress(NeverEndsError):
            return self._value(self.learner.report.rule(agent), "score", run).value
        return None

    def _choose_form(self, report: GradientReport) -> None:
        """Where observations hide something, the best policy may be one that draws its actions."""
        agent = self.learner.agents[0]
        if not agent.rule().is_continuous:
            greedy, soft = (self._worth(agent.rule(each), 1000, "form") for each in (True, False))
            report.is_greedy = not (soft and (greedy is None or soft.beats(greedy)))

    def _yardsticks(self, episodes: int) -> Yardsticks:
        report, best, earlier = self.learner.report, self.learner.best, self.learner.earlier()
        then, snapshot = earlier or (0, None)
        if (model := report.model) is None:
            random = self._worth(Rule(), episodes, "random")
            before = earlier and self._worth(report.rule(best, snapshot), episodes, "earlier")
            return Yardsticks(random, before, then)
        uniform = model.legal / np.maximum(model.legal.sum(axis=1, keepdims=True), 1)
        exact = report.exact_for(uniform), earlier and report.exact(best, snapshot)
        random, before = (None if value is None else Worth(value) for value in exact)
        return Yardsticks(random, before, then)

    def _value(self, rule: Rule, *purpose: object) -> Prediction | Comparison:
        policy, options = Policy(rule, name="the learned policy"), self.options
        seed, held_out = derive(self.job.seed, *purpose), self.learner.report.trainer.held_out
        if held_out is not None:
            return on_held_out(held_out, policy, seed, options)
        shared = options.among(groups.Discount, groups.Horizon, groups.Interval, groups.Workers)
        shared |= {"start": options.start, "seed": seed, "max_steps": self._task.max_steps}
        shared |= {"episodes": options.evaluation_episodes, "precision": options.precision}
        if self._is_stepped and shared["episodes"] is None and options.precision is None:
            shared["episodes"] = self._affordable_episodes(policy, derive(seed, "pilot"))
        with open_job("predict", PredictOptions(self.job.source, policy, **shared)) as opened:
            return estimate(*opened, {"policy": policy}, only_start=True)

    @property
    def _is_stepped(self) -> bool:
        return self.job.source.about.path == "stepped"

    @property
    def _task(self) -> Task:
        """Without learning's cut. With a discount, `max_steps` cuts nothing that counts."""
        if (task := self.job.task).tail():
            return task
        longest = max(_LONGEST_EPISODE, task.max_steps or 0)
        return replace(task, max_steps=longest if self._is_stepped else None)

    def _affordable_episodes(self, policy: Policy, seed: int) -> int:
        """Fewer than usual if they are long. Their length comes from other episodes, since stopping
        on the steps of those that are counted would bias the value."""
        _, steps, usual = self._play(policy, seed, _PILOT_EPISODES)
        return min(max(_STEPS_TO_EVALUATE * _PILOT_EPISODES // steps, _FEWEST_TO_EVALUATE), usual)

    def _worth(self, rule: Rule, episodes: int, purpose: str) -> Worth | None:
        """Roughly. None if its episodes do not end, or it cannot be played."""
        with suppress(McrlError):
            returns, _, _ = self._play(Policy(rule), derive(self.job.seed, purpose), episodes)
            return Worth.of(returns)
        return None

    def _play(self, policy: Policy, seed: int, episodes: int) -> tuple[Floats, int, int]:
        """The returns, the steps, and the source's usual number of episodes."""
        source = self.job.source.able_to_run(self._task, policy=policy)
        sampler, returns, steps = source.sampler(self._task, policy, None, Needs()), [], 0
        shorten_tails(sampler, groups.Interval())
        for chunk in _YARDSTICK_CHUNKS.chunks(episodes):
            for each in sampler.batches(seed, chunk):
                returns.append(Scores(each, self._task.gamma, None).returns[each.starts[:-1]])
                steps += each.steps
            if 2 * steps > _YARDSTICK_SHARE * max(self.learner.steps, _SHORT_RUN):
                break
        return np.concatenate(returns), steps, sampler.default_episodes
