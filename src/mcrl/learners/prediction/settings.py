"""From prediction's options to their defaults, what the episodes must carry, and the estimator."""

from dataclasses import replace
from typing import TypeVar

from mcrl.core.errors import McrlError
from mcrl.core.labels import Observe
from mcrl.estimators import estimator_named
from mcrl.estimators.base import Estimation, Estimator
from mcrl.estimators.constant_alpha import ConstantAlpha
from mcrl.learners.prediction.value_fit import ValueFit, basis_for
from mcrl.options.verbs import Predicting
from mcrl.sources.base import Needs, Sampler

AnyOptions = TypeVar("AnyOptions", bound=Predicting)
VARIATES = "control-variates"


def needs_for(options: Predicting) -> Needs:
    needs = estimator_named(options.estimator or "weighted").needs
    by_action, is_fitted = options.values == "action", options.basis is not None
    return replace(needs, actions=needs.actions or by_action, observations=is_fitted)


def settled_for_prediction(options: AnyOptions, sampler: Sampler) -> AnyOptions:
    """With the defaults filled in. What does not apply is refused."""
    has_alpha = isinstance(options.step_size, float) and options.basis is None
    if options.basis is not None:
        options = _settled_for_basis(options, sampler)
    if options.step_size == "forgetting" or callable(options.step_size):
        raise McrlError("This --step-size is for control. Pass average, or a number.")
    if options.values == "action" and not sampler.has_states:
        raise McrlError("--values action needs states. Pass --bins or --features.")
    if sampler.targets and has_alpha:
        raise McrlError("A constant --step-size is for on-policy prediction. Leave it out.")
    if not sampler.targets:
        lack = "--policy" if sampler.are_propensities_given else "--behavior"
        unused = () if options.estimator in ("weighted", VARIATES) else ("estimator",)
        options.refuse(
            f"on-policy. To estimate off-policy, give {lack}",
            "max_weight",
            "max_rate",
            "markov",
            "behavior",
            *unused,
        )
    if options.estimator == VARIATES:
        if sampler.targets or sampler.is_finite:
            raise McrlError(f"--estimator {VARIATES} is for a policy that plays on a simulator.")
        options.refuse(f"with --estimator {VARIATES}", "runs", *["step_size"] * has_alpha)
    if has_alpha:
        options.refuse("with a constant --step-size, which gives no interval", "precision")
    if options.given("runs"):
        options.refuse("to several runs, which must be of one length", "precision")
    return replace(
        options,
        visits=options.visits or "first",
        step_size=options.step_size or "average",
        estimator=options.estimator or "weighted"
        if sampler.targets or options.estimator == VARIATES
        else None,
    )


def _settled_for_basis(options: AnyOptions, sampler: Sampler) -> AnyOptions:
    unused = ["values", "initial", "initial_visits", "runs", "bins", "features"]
    unused += ["visits"] * (options.visits == "first")
    unused += ["estimator"] * (options.estimator != "weighted")
    options.refuse("with --basis, which fits V to the return of every visit", *unused)
    if not sampler.has_states:
        raise McrlError("--basis needs states. Name the log's with --column state=NAME.")
    return replace(options, visits="every")


def fit_for(options: Predicting, observe: Observe) -> ValueFit | None:
    alpha = options.step_size if isinstance(options.step_size, float) else None
    return None if options.basis is None else ValueFit(basis_for(options.basis), alpha, observe)


def estimator_for(options: Predicting, sampler: Sampler) -> Estimator:
    how = Estimation(
        options.gamma,
        target=0 if sampler.targets else None,
        by_action=options.values == "action",
        every_visit=options.visits == "every",
        markov=sampler.is_markov,
    )
    if isinstance(options.step_size, float) and options.basis is None:
        return ConstantAlpha(how, options.step_size)
    return estimator_named(options.estimator or "weighted")(how)
