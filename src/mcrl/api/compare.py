"""Is this policy better than that one?"""

from dataclasses import replace
from functools import partial

from mcrl.api.job import Job, open_job, verb
from mcrl.estimators import estimator_named
from mcrl.learners.paired_comparison import PairedComparison
from mcrl.learners.verdict import names_of
from mcrl.learners.weighed_comparison import WeighedComparison
from mcrl.options.verbs import CompareOptions
from mcrl.policies.policy import Policy, policies_of
from mcrl.results.types import Comparison
from mcrl.run.feeds import learn_first
from mcrl.run.stopping import Stop


@verb(CompareOptions)
def compare(options: CompareOptions) -> Comparison:
    """Estimate the policy's value less the baseline's, and say whether it is better or worse.

    On a simulator both policies meet the same chance events, episode by episode. On a log both
    are weighed on the same episodes.
    """
    with open_job("compare", options) as (job, options):
        return _compare(job, options, policies_of(options, "policy", "baseline", "behavior"))


def _compare(job: Job, options: CompareOptions, policies: dict[str, Policy | None]) -> Comparison:
    job, estimator = job.able_to_run(**policies), options.estimator or "weighted"
    policy, baseline, behavior = policies.values()
    needs = replace(estimator_named(estimator).needs, states=False)
    sampler = job.source.comparing(job.task, policy, baseline, behavior, needs)
    stop = Stop.of(sampler, options.episodes, options.precision, options.until_decided)
    learner: WeighedComparison | PairedComparison
    if sampler.targets:
        options = replace(options, estimator=estimator)
        first = partial(learn_first, sampler, job.seed, options)
        learner = WeighedComparison(sampler, estimator, options, names_of(policy, baseline), first)
    else:
        if estimator != "weighted":
            options.refuse("to a comparison in which both policies are run", "estimator")
        learner = PairedComparison(sampler, options, names_of(policy, baseline), stop)
    result = job.estimate(learner, sampler, stop, options, policies)
    return result or _compare(job.under_horizon(learner.found_horizon), options, policies)
