"""The work of `predict`: choose the episodes and the rule, and run them."""

from functools import partial

from mcrl.api import sampling
from mcrl.api.reporter import Reporter
from mcrl.api.session import Session
from mcrl.core.errors import McrlError
from mcrl.engine.estimators import ESTIMATORS, Estimation
from mcrl.engine.jobs import PredictionJob
from mcrl.policies.policy import Policy
from mcrl.results.types import Prediction
from mcrl.sources.base import Sampler, Wants
from mcrl.sources.log_source import LogSource


def estimate(session: Session, title: str = "Estimating") -> Prediction:
    options, source = session.options, session.source
    behavior = None if options.behavior is None else Policy(options.behavior)
    policy: Policy | str | None
    if isinstance(source, LogSource):
        policy = sampling.log_target(source, options.policy)
        off_policy = policy is not None
    elif options.policy is None:
        raise McrlError(f"Say which policy to evaluate on {source.name}, such as --policy uniform.")
    else:
        policy, off_policy = Policy(options.policy), behavior is not None
    _check_options(session, off_policy)

    estimator, by_action = ESTIMATORS[options.estimator or "weighted"], options.values == "action"
    wants = Wants(
        actions=by_action or estimator.needs_fit,
        rewards=estimator.needs_rewards,
        target_rows=estimator.needs_fit,
    )
    sampler: Sampler
    if isinstance(source, LogSource):
        sampler = source.reader(session.task, behavior, [policy] if policy else [], wants)
    else:
        assert isinstance(policy, Policy)
        acting, target = (behavior, policy) if behavior else (policy, None)
        sampler = source.sampler(session.task, acting, target, wants)
    if by_action and not sampler.has_states:
        raise McrlError("--values action needs states. Pass --bins or --features.")

    estimation = Estimation(
        options.gamma,
        off_policy,
        estimator,
        sampler.has_states,
        by_action,
        options.visits == "every",
        options.alpha,
        options.initial or 0.0,
        markov=sampler.compiled and not (sampler.model and sampler.model.hides_state),
    )
    fit = sampling.fit_q(session, sampler) if estimator.needs_fit else None
    reporter = Reporter(session, sampler)
    return sampling.sample(
        session,
        [sampler],
        PredictionJob(sampler, estimation, session.seed, fit),
        reporter.report,
        reporter.is_enough,
        partial(sampling.identify, session, [sampler], policy=policy, behavior=behavior),
        title,
    )


def _check_options(session: Session, off_policy: bool) -> None:
    options = session.options
    options.visits, options.step_size = options.visits or "first", options.step_size or "average"
    if options.step_size == "forgetting":
        raise McrlError("--step-size forgetting is for control. Pass average, or a number.")
    if off_policy:
        options.estimator = options.estimator or "weighted"
        if options.alpha is not None:
            raise McrlError("A constant --step-size is for on-policy prediction. Leave it out.")
    else:
        lack = "--policy, or a target_propensity column" if session.on_log else "--behavior"
        unused = ["max_weight", "behavior"] + ["estimator"] * (options.estimator != "weighted")
        options.refuse(f"on-policy. To estimate off-policy, give {lack}", *unused)
        options.estimator = None
    if options.alpha is None:
        options.refuse(
            "to an average, which forgets it at once. Pass a constant --step-size", "initial"
        )
    else:
        options.refuse("with a constant --step-size, which gives no interval", "precision")
