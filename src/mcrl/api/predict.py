"""How good is this policy?"""

from collections.abc import Mapping
from functools import partial

from mcrl.api.fewer_steps import keeps_only_start, with_variates
from mcrl.api.job import Job, open_job, verb
from mcrl.estimators.base import Prior
from mcrl.learners.prediction.predictor import Predictor
from mcrl.learners.prediction.predictor_runs import PredictorRuns
from mcrl.learners.prediction.settings import (
    estimator_for,
    fit_for,
    needs_for,
    settled_for_prediction,
)
from mcrl.learners.prediction.value_report import ValueReport
from mcrl.learners.priors import Priors
from mcrl.options.verbs import PredictOptions
from mcrl.policies.policy import Policy, policies_of
from mcrl.results.types import Prediction
from mcrl.run.feeds import learn_first
from mcrl.run.learner import Estimating
from mcrl.run.stopping import Stop
from mcrl.sources.repeated import Repeated


@verb(PredictOptions)
def predict(options: PredictOptions) -> Prediction:
    """Estimate a policy's value from the start and in each state, with intervals.

    It hands the source's episodes to a `Predictor`.

    Raises:
        McrlError: The input is at fault. The message names the cause and the place.
        Interrupted: Ctrl-C or SIGTERM. It is a `KeyboardInterrupt`, whose `result` is the estimate
            so far.
    """
    with open_job("predict", options) as (job, options):
        return estimate(job, options, policies_of(options, "policy", "behavior"))


def estimate(
    job: Job,
    options: PredictOptions,
    policies: Mapping[str, Policy | None],
    only_start: bool = False,
) -> Prediction:
    """With `only_start`, the table shows which states were met, and its values may be wrong."""
    policy, behavior, needs = policies["policy"], policies.get("behavior"), needs_for(options)
    job = job.able_to_run(needs, {"behavior": behavior, "policy": policy})
    sampler = job.source.sampler(job.task, policy, behavior, needs)
    options = settled_for_prediction(options, sampler)
    if not isinstance(options.step_size, float):
        why = "to an average, which forgets it at once. Pass a constant --step-size"
        options.refuse(why, "initial")
    estimator = estimator_for(options, sampler)
    estimator.prepare(sampler, first := partial(learn_first, sampler, job.seed, options))
    priors = Priors() if options.initial is None else Priors(Prior(options.initial))
    report = ValueReport(sampler, options, priors, job.seed)
    predictor = Predictor.following(estimator, report, fit_for(options, job.source.observe))
    if keeps_only_start(sampler, options, only_start or not sampler.has_states) and not only_start:
        predictor.estimates.table = None
    if options.markov:
        report.assume_markov(first)
    stop = Stop.of(sampler, options.episodes, options.precision)
    learner: Estimating[Prediction] = predictor
    if options.runs > 1:
        learner = PredictorRuns(predictor, stop.episodes or 0)
        sampler = Repeated(sampler, options.runs, stop.episodes or 0)
    elif estimator.has_interval and not (only_start or options.basis):
        learner = with_variates(predictor, sampler, [report], options)
    result = job.estimate(learner, sampler, stop, options, policies)
    return result or estimate(
        job.under_horizon(learner.found_horizon), options, policies, only_start
    )
