"""What is a better policy?"""

from dataclasses import replace
from functools import cache
from typing import Any

from mcrl.api.evaluation import Evaluation, on_held_out
from mcrl.api.job import Job, open_job, verb
from mcrl.core.chunks import Schedule
from mcrl.core.seeds import derive
from mcrl.learners.control.agent import Agent
from mcrl.learners.control.agent_runs import AgentRuns
from mcrl.learners.control.gradient_agent import GradientAgent
from mcrl.learners.control.gradient_report import GradientReport
from mcrl.learners.control.report import tree_result
from mcrl.learners.control.settings import method_for, settled_for_control, settled_for_planning
from mcrl.learners.control.table_report import TableReport
from mcrl.logs import check_table_path
from mcrl.options.verbs import ControlOptions
from mcrl.policies.counted_table import CountedTable
from mcrl.policies.json_files import check_json_path
from mcrl.policies.policy import Policy, as_policy
from mcrl.policies.q_table import QTable
from mcrl.results.types import Control
from mcrl.run.feeds import InOrder
from mcrl.run.loop import run
from mcrl.run.run_file import goal_of
from mcrl.run.stopping import Stop
from mcrl.sources.base import Holdout, LearnedRule
from mcrl.sources.task import Task

_FOR_TABLES = (
    *("behavior", "epsilon", "epsilon_decay", "visits", "step_size", "initial", "markov"),
    *("by_step", "bins", "features", "table"),
)


@verb(ControlOptions)
def control(options: ControlOptions) -> Control:
    """Learn a policy, then evaluate it on episodes that it did not learn from.

    It learns a table, by handing the source's episodes to an `Agent`. On continuous observations it
    learns linear weights, and on a log with covariates a small tree.
    """
    with open_job("control", options) as (job, options):
        if job.task.horizon is None:
            options.refuse("without a --horizon", "by_step")
        if job.source.draws_episodes:
            options.refuse("to a simulator. Use compare on the policy that it learns", "baseline")
        if job.source.control_method(options) == "reinforce":
            return _learn_weights(job, options)
        behavior = as_policy(options.behavior)
        task = job.source.task_to_learn(job.task, options.by_step)
        if learned := job.source.learn_rule(task, behavior, Holdout(options.holdout, job.seed)):
            return _judge_tree(job, learned, options)
        return _learn_table(job, task, behavior, options)


def _learn_table(job: Job, task: Task, behavior: Policy | None, options: ControlOptions) -> Control:
    if options.policy_out is not None:
        check_table_path(options.policy_out)
    job = replace(job, source=job.source.able_to_run(task, behavior=behavior))
    if options.markov:
        method = settled_for_planning(options, task.gamma, on_log=not job.source.draws_episodes)
    else:
        name = job.source.control_method(options)
        options = settled_for_control(options, name, job.source.step_size)
        method = method_for(options, task.gamma, options.initial)
    trainer = job.source.trainer(task, behavior, Holdout(options.holdout, job.seed))
    if options.markov:
        trainer.serve_planning()
    options = replace(
        options, holdout=trainer.holdout, batch=_batch(options, trainer.default_batch)
    )

    def new_table() -> QTable:
        given = method, trainer.actions, trainer.legal
        return (
            CountedTable(*given, bool(trainer.task.horizon)) if options.markov else QTable(*given)
        )

    agents = [Agent.following(new_table(), seed) for seed in _seeds(job, options)]
    real = None if task == job.task else job.task
    report = TableReport(trainer, real, options.confidence, options.batch)
    return _learn(job, AgentRuns(agents, report), behavior, options)


def _learn_weights(job: Job, options: ControlOptions) -> Control:
    options.refuse(
        "to --method reinforce, the default for continuous observations without --bins or "
        "--features, which learns no table",
        *_FOR_TABLES,
    )
    if options.policy_out is not None:
        check_json_path(options.policy_out)
    # Such a task often has no end but its time limit, or none once it is played well.
    limit, task = job.source.time_limit, job.task
    takes_time_limit = bool(limit) and not (task.tail() or task.horizon or task.max_steps)
    if takes_time_limit:
        job, options = (
            replace(job, task=replace(task, horizon=limit)),
            replace(options, horizon=limit),
        )
    trainer = job.source.gradient_trainer(job.task)
    agents = [GradientAgent(trainer, seed) for seed in _seeds(job, options)]
    report = GradientReport(trainer, None, options.confidence, options.batch)
    report.takes_time_limit = takes_time_limit
    return _learn(job, AgentRuns(agents, report), None, replace(options, method="reinforce"))


def _learn(
    job: Job, learner: AgentRuns[Any], behavior: Policy | None, options: ControlOptions
) -> Control:
    trainer = learner.report.trainer
    if options.batch is not None:
        trainer.schedule = Schedule(options.batch, options.batch)
    stop = Stop.of(trainer, options.episodes, None)
    if options.episodes is None and not trainer.is_finite:
        stop = replace(stop, steps=trainer.default_steps)
    witness = cache(lambda: trainer.witness(job.source, job.task, behavior))
    feed = InOrder(trainer, learner.agents, options.batch is not None, options, witness)
    with job.keeping(learner, feed, options, witness, {"behavior": behavior}) as checkpoint:
        run(feed, learner, stop, checkpoint, "Learning")
        Evaluation(job, learner, options).run()
        return checkpoint.keep(learner.result())


def _judge_tree(job: Job, learned: LearnedRule, options: ControlOptions) -> Control:
    policy = Policy(learned.rule, name="the learned policy")
    result = tree_result(learned, policy, on_held_out(learned.held_out, policy, job.seed, options))
    job.describe(options, None, result)
    if job.file is not None:
        header = {"settings": {"command": job.command, "seed": job.seed}, "goal": goal_of(options)}
        job.file.write(header | {"found_horizon": None}, result, {})
    return result


def _seeds(job: Job, options: ControlOptions) -> list[int]:
    return [derive(job.seed, "run", run) for run in range(options.runs)]


def _batch(options: ControlOptions, default: int | None) -> int | None:
    """A resumed run keeps its batch size, or its lack of one, whatever the workers now are."""
    on_workers = options.workers is not None or options.elsewhere
    if options.batch is None and options.runs == 1 and on_workers and options.resume is None:
        return default
    return options.batch
