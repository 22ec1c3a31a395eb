"""How good is this policy?"""

from functools import partial

from mcrl.api.job import Job, open_job, verb
from mcrl.estimators.base import Prior
from mcrl.learners.prediction_settings import (
    estimator_for,
    fit_for,
    needs_for,
    settled_for_prediction,
)
from mcrl.learners.predictor import Predictor
from mcrl.learners.predictor_runs import PredictorRuns
from mcrl.learners.priors import Priors
from mcrl.learners.value_report import ValueReport
from mcrl.options.verbs import PredictOptions
from mcrl.policies.policy import Policy, policies_of
from mcrl.results.types import Prediction
from mcrl.run.feeds import learn_first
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
        return _estimate(job, options, *policies_of(options, "policy", "behavior").values())


def _estimate(
    job: Job, options: PredictOptions, policy: Policy | None, behavior: Policy | None
) -> Prediction:
    job = job.able_to_run(behavior=behavior, policy=policy)
    sampler = job.source.sampler(job.task, policy, behavior, needs_for(options))
    options = settled_for_prediction(options, sampler)
    if not isinstance(options.step_size, float):
        why = "to an average, which forgets it at once. Pass a constant --step-size"
        options.refuse(why, "initial")
    estimator = estimator_for(options, sampler)
    estimator.prepare(sampler, first := partial(learn_first, sampler, job.seed, options))
    priors = Priors() if options.initial is None else Priors(Prior(options.initial))
    learner: Predictor | PredictorRuns
    report = ValueReport(sampler, options, priors, job.seed)
    learner = Predictor.following(estimator, report, fit_for(options, job.source.observe))
    if options.markov:
        learner.report.assume_markov(first)
    stop = Stop.of(sampler, options.episodes, options.precision)
    if options.runs > 1:
        learner = PredictorRuns(learner, stop.episodes or 0)
        sampler = Repeated(sampler, options.runs, stop.episodes or 0)
    policies = {"policy": policy, "behavior": behavior}
    result = job.estimate(learner, sampler, stop, options, policies)
    return result or _estimate(job.under_horizon(learner.found_horizon), options, policy, behavior)
