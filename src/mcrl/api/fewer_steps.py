"""The two ways in which an on-policy estimate of the start's value saves steps."""

from collections.abc import Sequence

from mcrl.learners.prediction.settings import VARIATES
from mcrl.learners.prediction.short_tails import shorten_tails
from mcrl.learners.prediction.value_report import ValueReport
from mcrl.learners.prediction.with_variates import WithVariates
from mcrl.options.verbs import Comparing, PredictOptions
from mcrl.run.learner import AnyResult, Estimating
from mcrl.sources.base import Sampler

_HOPED_GAIN = 100.0  # of control variates
_MOST_POLICIES_ON_TRIAL = 2


def keeps_only_start(
    sampler: Sampler, options: PredictOptions | Comparing, only_start: bool
) -> bool:
    """Shortens the sampler's tails if it may. Control variates serve only the start's value, so
    they too give up the states' where that saves many steps, unless those were asked for."""
    has_variates = options.estimator == VARIATES
    is_asked = isinstance(options, PredictOptions) and (options.table or options.values != "state")
    if sampler.targets or not (only_start or (has_variates and not is_asked)):
        return False
    gain = _HOPED_GAIN if has_variates else 1.0
    return shorten_tails(sampler, options, wants_table=not only_start, gain=gain)


def with_variates(
    learner: Estimating[AnyResult],
    sampler: Sampler,
    reports: Sequence[ValueReport],
    options: PredictOptions | Comparing,
) -> Estimating[AnyResult]:
    """A stepped run that does not ask for them tries them, so that it can advise."""
    if options.estimator == VARIATES:
        learner = own = WithVariates(learner, sampler, on_trial=False)
        for report in reports:
            report.variates = own.variates
    elif len(reports) <= _MOST_POLICIES_ON_TRIAL and all(r.sampler.can_be_watched for r in reports):
        learner = WithVariates(learner, sampler, on_trial=True)
    return learner
