"""What is a better policy?"""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

from mcrl.api.compare import compare
from mcrl.api.job import Job, open_job, verb
from mcrl.api.predict import predict
from mcrl.core.chunks import Schedule
from mcrl.core.errors import Interrupted, NeverEndsError
from mcrl.core.seeds import derive
from mcrl.learners.agent import Agent
from mcrl.learners.agent_runs import AgentRuns
from mcrl.learners.control_report import ControlReport, tree_result
from mcrl.learners.control_settings import method_for, settled_for_control
from mcrl.options import groups
from mcrl.options.verbs import ControlOptions
from mcrl.policies.policy import Policy, as_policy
from mcrl.results.types import Comparison, Control, Prediction
from mcrl.run.feeds import InOrder
from mcrl.run.loop import run
from mcrl.run.run_file import goal_of
from mcrl.run.stopping import Stop
from mcrl.sources.base import Holdout, LearnedRule, Source
from mcrl.sources.training import Trainer


@verb(ControlOptions)
def control(options: ControlOptions) -> Control:
    """Learn a policy, then evaluate it on episodes that it did not learn from.

    It hands the source's episodes to an `Agent`: by default up to a million compiled, and stepped
    10,000, or as many as make a million steps. On a log with covariates it learns a small tree.
    """
    with open_job("control", options) as (job, options):
        if job.task.horizon is None:
            options.refuse("without a --horizon", "by_step")
        if job.source.draws_episodes:
            options.refuse("to a simulator. Use compare on the policy that it learns", "baseline")
        behavior, task = (
            as_policy(options.behavior),
            job.source.task_to_learn(job.task, options.by_step),
        )
        if learned := job.source.learn_rule(task, behavior, Holdout(options.holdout, job.seed)):
            return _judged(job, learned, options)
        job = replace(job, source=job.source.able_to_run(task, behavior=behavior))
        options = settled_for_control(
            options, job.source.control_method(options), job.source.step_size
        )
        trainer = job.source.trainer(task, behavior, Holdout(options.holdout, job.seed))
        options = replace(options, holdout=trainer.holdout, batch=_batch(options, trainer))
        if options.batch is not None:
            trainer.schedule = Schedule(options.batch, options.batch)

        method, seeds = method_for(options, task.gamma, options.initial), range(options.runs)
        agents = [Agent.following(trainer, method, derive(job.seed, "run", run)) for run in seeds]
        real = None if task == job.task else job.task
        learner = AgentRuns(agents, ControlReport(trainer, real, options.confidence, options.batch))
        stop = Stop.of(trainer, options.episodes, None)
        if options.episodes is None:
            stop = replace(stop, steps=trainer.default_steps)

        witness = cache(lambda: trainer.witness(job.source, job.task, behavior))
        feed = InOrder(trainer, learner.agents, options.batch is not None, options, witness)
        with job.keeping(learner, feed, options, witness, {"behavior": behavior}) as checkpoint:
            run(feed, learner, stop, checkpoint, "Learning")
            _evaluate(job, learner, options)
            return checkpoint.keep(learner.result())


def _judged(job: Job, learned: LearnedRule, options: ControlOptions) -> Control:
    policy = Policy(learned.rule, name="the learned policy")
    result = tree_result(learned, policy, _on_held_out(learned.held_out, policy, job.seed, options))
    job.describe(options, None, result)
    if job.file is not None:
        header = {"settings": {"command": job.command, "seed": job.seed}, "goal": goal_of(options)}
        job.file.write(header | {"found_horizon": None}, result, {})
    return result


def _on_held_out(source: Source, policy: Policy, seed: int, options: ControlOptions) -> Comparison:
    shared = options.among(groups.Discount, groups.Horizon, groups.Interval, groups.Workers)
    return compare(source, policy, options.baseline, behavior=options.behavior, seed=seed, **shared)


def _batch(options: ControlOptions, trainer: Trainer) -> int | None:
    """A resumed run keeps its batch size, or its lack of one, whatever the workers now are."""
    on_workers = options.workers is not None or options.elsewhere
    if options.batch is None and options.runs == 1 and on_workers and options.resume is None:
        return trainer.default_batch
    return options.batch


def _evaluate(job: Job, learner: AgentRuns, options: ControlOptions) -> None:
    report = learner.report

    def value_of(agent: Agent, *purpose: object) -> Prediction | Comparison:
        policy = Policy(report.trainer.rule_to_evaluate(agent.table), name="the learned policy")
        return _value(job, report.trainer, policy, derive(job.seed, *purpose), options)

    def score(agent: Agent, run: int) -> float | None:
        with suppress(NeverEndsError):
            return value_of(agent, "score", run).value
        return None

    # The best of several scores flatters its run, so the one that is kept is evaluated anew.
    learner.score(score)
    try:
        report.evaluation = value_of(learner.best, "evaluation")
    except NeverEndsError as error:
        report.endless = error.for_command.replace("The policy", "The learned policy", 1)
    except Interrupted as stop:
        report.evaluation = stop.result  # type: ignore[assignment]
        raise


def _value(
    job: Job, trainer: Trainer, policy: Policy, seed: int, options: ControlOptions
) -> Prediction | Comparison:
    """Learning's cut is no part of the task, so `max_steps` is not passed on."""
    if trainer.held_out is not None:
        return _on_held_out(trainer.held_out, policy, seed, options)
    shared: dict[str, Any] = {"start": options.start, "seed": seed}
    shared |= options.among(groups.Discount, groups.Horizon, groups.Interval, groups.Workers)
    shared |= {"episodes": options.evaluation_episodes, "precision": options.precision}
    has_goal = options.given("evaluation_episodes") or options.given("precision")
    shared |= trainer.evaluation(job.source, policy, job.task, seed, has_goal)
    return predict(job.source, policy, **shared)
