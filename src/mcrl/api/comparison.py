"""The work of `compare`: choose the episodes, on a simulator or from a log, and run them."""

from collections.abc import Sequence
from functools import partial

from mcrl.api import sampling
from mcrl.api.logged_report import LoggedReporter
from mcrl.api.paired_report import PairedReporter
from mcrl.api.reporter import Reporter
from mcrl.api.session import Session
from mcrl.core.errors import McrlError
from mcrl.engine.estimators import ESTIMATORS, Estimation
from mcrl.engine.jobs import LogComparisonJob, PairedJob
from mcrl.policies.policy import Policy
from mcrl.results.types import Comparison
from mcrl.sources.base import Wants
from mcrl.sources.log_sampler import LogSampler
from mcrl.sources.log_source import LogSource


def weigh_up(session: Session) -> Comparison:
    options, source = session.options, session.source
    if not isinstance(source, LogSource):
        return _compare_in_pairs(session)
    policy = sampling.log_target(source, options.policy)
    if policy is None:
        raise McrlError(
            "Say which policy to compare: pass --policy, or give the log a target_propensity "
            "column with the new policy's probability of each logged action."
        )
    options.estimator = options.estimator or "weighted"
    targets = [policy] if options.baseline is None else [policy, Policy(options.baseline)]
    behavior = None if options.behavior is None else Policy(options.behavior)
    needs_fit = ESTIMATORS[options.estimator].needs_fit
    wants = Wants(states=False, actions=needs_fit, target_rows=needs_fit)
    sampler = source.reader(session.task, behavior, targets, wants)
    return compare_on_log(session, sampler, targets, behavior)


def compare_on_log(
    session: Session, sampler: LogSampler, targets: Sequence[Policy | str], behavior: Policy | None
) -> Comparison:
    """The first target against the second or, if there is only one, the logging policy."""
    estimator = ESTIMATORS[str(session.options.estimator)]
    estimation = Estimation(session.options.gamma, True, estimator, table=False)
    fits = [
        sampling.fit_q(session, sampler, number) if estimator.needs_fit else None
        for number in range(len(targets))
    ]
    policy, baseline = targets[0], targets[1] if len(targets) > 1 else None
    policies = {"policy": policy, "baseline": baseline, "behavior": behavior}
    return sampling.sample(
        session,
        [sampler],
        LogComparisonJob(sampler, estimation, fits),
        LoggedReporter(session, sampler, _names(policy, baseline)).report,
        lambda total, chunk: False,
        partial(sampling.identify, session, [sampler], **policies),
    )


def _compare_in_pairs(session: Session) -> Comparison:
    options, source = session.options, session.source
    if options.policy is None or options.baseline is None:
        raise McrlError(f"Comparing on {source.name} takes two policies: --policy and --baseline.")
    unused = ["behavior", "max_weight"] + ["estimator"] * (options.estimator != "weighted")
    options.refuse("to a comparison on a simulator, which runs both policies", *unused)
    policy, baseline = Policy(options.policy), Policy(options.baseline)
    wants = Wants(states=False, paired=True)
    samplers = (
        source.sampler(session.task, policy, None, wants),
        source.sampler(session.task, baseline, None, wants, "The baseline"),
    )
    sides = Reporter(session, samplers[0]), Reporter(session, samplers[1])
    reporter = PairedReporter(session, sides, _names(policy, baseline))
    return sampling.sample(
        session,
        samplers,
        PairedJob(samplers, options.gamma, session.seed),
        reporter.report,
        reporter.is_enough,
        partial(sampling.identify, session, list(samplers), policy=policy, baseline=baseline),
    )


def _names(policy: Policy | str, baseline: Policy | str | None) -> tuple[str, str]:
    """What the sentence calls the two."""
    first = _own_name(policy) or "the new policy"
    second = "the logging policy" if baseline is None else _own_name(baseline) or "the baseline"
    return (first, second) if first != second else ("the new policy", "the baseline")


def _own_name(policy: Policy | str) -> str:
    """Empty for a policy that is known only by its form, such as "a dict" or "<lambda>"."""
    if not isinstance(policy, Policy) or policy.name.startswith(("a ", "an ", "<")):
        return ""
    return policy.name
