"""Is this policy better than that one?"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from mcrl.api.fewer_steps import keeps_only_start, with_variates
from mcrl.api.job import Job, open_job, verb
from mcrl.estimators import estimator_named
from mcrl.learners.comparison.paired import PairedComparison
from mcrl.learners.comparison.side_by_side import Question
from mcrl.learners.comparison.verdict import Versus, names_of
from mcrl.learners.comparison.weighed import WeighedComparison
from mcrl.learners.prediction.settings import VARIATES
from mcrl.learners.prediction.value_report import ValueReport
from mcrl.options.verbs import CompareOptions, Comparing
from mcrl.policies.policy import Policy, policies_of
from mcrl.results.types import Comparison
from mcrl.run.feeds import learn_first
from mcrl.run.learner import Estimating
from mcrl.run.stopping import Stop
from mcrl.sources.base import TITLES


@verb(CompareOptions)
def compare(options: CompareOptions) -> Comparison:
    """Estimate the policy's value less the baseline's, and say whether it is better or worse.

    On a simulator both policies meet the same chance events, episode by episode. On a log both
    are weighed on the same episodes.
    """
    with open_job("compare", options) as (job, options):
        policies = policies_of(options, "policy", "baseline", "behavior")
        question = Versus(names_of(policies["policy"], policies["baseline"]))
        result: Comparison = side_by_side(job, options, policies, question)
        return result


def side_by_side(
    job: Job, options: Comparing, policies: Mapping[str, Policy | None], question: Question
) -> Any:
    """The policies are by their roles or their titles, and the behaviour is among them."""
    estimator = options.estimator or "weighted"
    needs = replace(estimator_named(estimator).needs, states=options.markov)
    job = job.able_to_run(needs, policies)
    titled = {TITLES.get(role, role): each for role, each in policies.items() if role != "behavior"}
    sampler = job.source.comparing(job.task, titled, policies["behavior"], needs)
    stop = Stop.of(sampler, options.episodes, options.precision, options.until_decided)
    learner: Estimating[Any]
    if sampler.targets:
        options = replace(options, estimator=estimator)
        report, first = (
            ValueReport(sampler, options),
            partial(learn_first, sampler, job.seed, options),
        )
        if options.markov:
            report.assume_markov(first)
        learner = WeighedComparison(report, estimator, question, first)
    else:
        if estimator not in ("weighted", VARIATES):
            options.refuse("to a comparison in which both policies are run", "estimator")
        keeps_only_start(sampler, options, only_start=True)
        paired = PairedComparison(sampler, options, question, stop)
        learner = with_variates(paired, sampler, paired.reports, options)
    result = job.estimate(learner, sampler, stop, options, policies)
    return result or side_by_side(
        job.under_horizon(learner.found_horizon), options, policies, question
    )
