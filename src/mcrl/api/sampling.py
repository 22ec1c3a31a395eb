"""The steps that prediction and comparison share: how many episodes, and running them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from mcrl.api.session import AnyResult, Session
from mcrl.core.chunks import Chunk
from mcrl.core.errors import McrlError
from mcrl.core.seeds import derive
from mcrl.core.stored import Tree
from mcrl.engine.fit import Fit
from mcrl.engine.jobs import FitJob
from mcrl.engine.run import Status
from mcrl.engine.summary import Summaries
from mcrl.policies.policy import Policy, fingerprint
from mcrl.sources.base import Sampler
from mcrl.sources.log_sampler import LogSampler
from mcrl.sources.log_source import LOGGED, LogSource
from mcrl.stats.intervals import FEWEST_FOR_ASSUMED_RANGE

_FEWEST_TO_STOP_ON_ASSUMED_RANGE = 100


def default_episodes(sampler: Sampler) -> int:
    """About a second's worth where the cost is known."""
    if not sampler.compiled:
        return 1_000
    return next((n for n in (100_000, 10_000) if n * sampler.steps_per_episode <= 1e8), 1_000)


def budget(session: Session, sampler: Sampler) -> int | None:
    options = session.options
    if session.on_log:
        options.refuse("to a log, which is read whole", "episodes", "precision", "until_decided")
        return None
    if options.episodes is not None or options.precision is not None:
        return options.episodes
    return default_episodes(sampler) * (100 if options.until_decided else 1)


def is_too_soon(episodes: int, assumed: bool) -> bool:
    """An assumed range grows with the first returns seen, so a stopping rule waits for it."""
    return assumed and episodes < _FEWEST_TO_STOP_ON_ASSUMED_RANGE


def is_precise(
    session: Session, sampler: Sampler, episodes: int, half_width: float, assumed: bool
) -> bool:
    """Whether `--precision` is met or, as there is still no interval, never will be."""
    precision = session.options.precision
    if precision is None or is_too_soon(episodes, assumed):
        return False
    hopeless = session.options.episodes is None and episodes >= 10 * default_episodes(sampler)
    return half_width <= precision or (math.isnan(half_width) and hopeless)


def status_warnings(
    session: Session, status: Status, low: float | None, high: float | None
) -> list[str]:
    precision = session.options.precision
    if status != "finished":
        part = " Only the first part of the log was read." * session.on_log
        return [f"The run was stopped before it had finished: this is the estimate so far.{part}"]
    if precision is not None and (low is None or high is None or high - low > 2 * precision):
        return [f"--precision {precision:g} was not reached."]
    return []


def no_interval_warning(episodes: int, weighted: bool) -> str:
    cause = "every return was the same" + ", or no episode has any weight" * weighted
    if episodes < FEWEST_FOR_ASSUMED_RANGE:
        cause = f"there are under {FEWEST_FOR_ASSUMED_RANGE} episodes"
    return (
        f"There is no interval: {cause}, so the range of returns cannot be judged. "
        "Declare it with --return-range LO HI."
    )


def log_target(source: LogSource, policy: Any) -> Policy | str | None:
    if policy is not None:
        return Policy(policy)
    return LOGGED if source.log.has("target_propensity") else None


def fit_q(session: Session, sampler: Sampler, target: int = 0) -> Fit:
    """Q̂ for the doubly robust estimator: from the whole log, or from episodes of its own."""
    if isinstance(sampler, LogSampler) and sampler.targets[target] is None:
        raise McrlError(
            "The doubly robust estimator needs the policy's probability of every action, which a "
            "target_propensity column does not give. Pass --policy, or another --estimator."
        )
    if not sampler.has_states:
        raise McrlError("The doubly robust estimator needs states. Pass --bins or --features.")
    job = FitJob(sampler, session.task.gamma, derive(session.seed, "fit"), target)
    fit = job.empty()
    with session.pool(job, sampler, may_copy=False) as pool:
        for _, part in pool.map(sampler.chunks(default_episodes(sampler) // 10)):
            fit.merge(part)
    return fit


def identify(session: Session, samplers: list[Sampler], **policies: Policy | str | None) -> Tree:
    """What a saved run is checked against, beside its source and options."""
    source, identity = session.source, {}
    for role, policy in policies.items():
        if isinstance(policy, Policy):
            rule = source.rule(policy)
            identity[role] = fingerprint(rule)
    digests = [sampler.digest() or _steady_digest(sampler) for sampler in samplers]
    return identity | {"episodes_from_code": None if None in digests else digests}


def _steady_digest(sampler: Sampler) -> str | None:
    """None for code that does not repeat, such as a simulator that reads the clock."""
    digest = sampler.behaviour_digest()
    return digest if digest == sampler.behaviour_digest() else None


def sample(
    session: Session,
    samplers: Sequence[Sampler],
    job: Any,
    report: Callable[[Summaries, Status, str], AnyResult],
    is_enough: Callable[[Summaries, Chunk], bool],
    identity: Callable[[], Tree],
    title: str = "Comparing",
) -> AnyResult:
    """Run the job's chunks until the budget is spent or `is_enough`."""
    total: Summaries = job.empty()
    sampler = max(samplers, key=lambda each: each.steps_per_episode)
    episodes, horizon = budget(session, sampler), session.task.horizon

    def check_cuts() -> None:
        for summary in total:
            summary.cuts.check(session.source.name, summary.episodes, horizon)

    def should_stop(chunk: Chunk) -> bool:
        for summary in total:
            summary.cuts.look_for_horizon(horizon)
        if not session.on_log:  # a log is read to its end first, so that all its cuts are counted
            check_cuts()
        return is_enough(total, chunk)

    def checked_report(status: Status) -> AnyResult:
        if status != "running":
            check_cuts()
        return report(total, status, pool.description)

    with session.pool(job, *samplers) as pool:
        run = session.run(total, checked_report, identity, episodes)
        chunks = sampler.chunks(episodes, run.next_chunk)
        if run.next_chunk and not session.on_log:
            previous = next(sampler.chunks(episodes, run.next_chunk - 1), None)
            chunks = iter(()) if previous is None or should_stop(previous) else chunks
        size = len(sampler.parts) if isinstance(sampler, LogSampler) else episodes
        return run.complete(pool.map(chunks), session.progress(title, size), should_stop)
