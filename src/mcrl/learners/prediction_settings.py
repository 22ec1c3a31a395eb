"""From prediction's options to their defaults, what the episodes must carry, and the estimator."""

from dataclasses import replace
from typing import TypeVar

from mcrl.core.errors import McrlError
from mcrl.estimators import estimator_named
from mcrl.estimators.base import Estimation, Estimator
from mcrl.estimators.constant_alpha import ConstantAlpha
from mcrl.options.verbs import Predicting
from mcrl.sources.base import Needs, Sampler

AnyOptions = TypeVar("AnyOptions", bound=Predicting)


def needs_for(options: Predicting) -> Needs:
    needs = estimator_named(options.estimator or "weighted").needs
    return replace(needs, actions=needs.actions or options.values == "action")


def settled_for_prediction(options: AnyOptions, sampler: Sampler) -> AnyOptions:
    """With the defaults filled in. What does not apply is refused."""
    has_alpha = isinstance(options.step_size, float)
    if options.step_size == "forgetting" or callable(options.step_size):
        raise McrlError("This --step-size is for control. Pass average, or a number.")
    if options.values == "action" and not sampler.has_states:
        raise McrlError("--values action needs states. Pass --bins or --features.")
    if sampler.targets and has_alpha:
        raise McrlError("A constant --step-size is for on-policy prediction. Leave it out.")
    if not sampler.targets:
        lack = "--policy" if sampler.are_propensities_given else "--behavior"
        unused = () if options.estimator == "weighted" else ("estimator",)
        options.refuse(
            f"on-policy. To estimate off-policy, give {lack}",
            "max_weight",
            "max_rate",
            "markov",
            "behavior",
            *unused,
        )
    if has_alpha:
        options.refuse("with a constant --step-size, which gives no interval", "precision")
    if options.given("runs"):
        options.refuse("to several runs, which must be of one length", "precision")
    return replace(
        options,
        visits=options.visits or "first",
        step_size=options.step_size or "average",
        estimator=(options.estimator or "weighted") if sampler.targets else None,
    )


def estimator_for(options: Predicting, sampler: Sampler) -> Estimator:
    how = Estimation(
        options.gamma,
        target=0 if sampler.targets else None,
        by_action=options.values == "action",
        every_visit=options.visits == "every",
        markov=sampler.is_markov,
    )
    if isinstance(options.step_size, float):
        return ConstantAlpha(how, options.step_size)
    return estimator_named(options.estimator or "weighted")(how)
