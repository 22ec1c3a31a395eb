"""The work of `predict`: choose the episodes and the rule, run them, and build the result."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from mcrl.api import diagnostics, frames, sampling
from mcrl.api.bounds import Knowledge
from mcrl.api.session import Session
from mcrl.core.arrays import Floats
from mcrl.core.chunks import Chunk
from mcrl.core.errors import McrlError
from mcrl.core.figures import finite
from mcrl.engine.estimators import ESTIMATORS, Estimation
from mcrl.engine.jobs import PredictionJob
from mcrl.engine.run import Status
from mcrl.engine.summary import Summaries, Summary
from mcrl.policies.policy import Policy
from mcrl.results.types import Prediction
from mcrl.sources.base import Sampler, Wants
from mcrl.sources.log_source import LogSampler, LogSource
from mcrl.stats.intervals import Range, value_interval
from mcrl.stats.moments import Moments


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
        sampler = source.sampler(session.task, behavior or policy, behavior and policy, wants)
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
    )
    fit = sampling.fit_q(session, sampler) if estimator.needs_fit else None
    reporter = Reporter(session, sampler, Knowledge(session, sampler))
    return sampling.sample(
        session,
        sampler,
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


@dataclass
class Reporter:
    session: Session
    sampler: Sampler
    knowledge: Knowledge

    def interval(self, summary: Summary) -> tuple[Range, float, float]:
        options, start = self.session.options, summary.start.first
        bounds = self.knowledge.start_range(start)
        low, high = self._interval(start, bounds, summary.frontier, options.max_weight)
        return bounds, float(low[0]), float(high[0])

    def value(self, summary: Summary, bounds: Range) -> float | None:
        return finite(self._within(summary.start.values(), bounds, summary)[0])

    def is_enough(self, total: Summaries, chunk: Chunk) -> bool:
        if self.session.options.precision is None or not chunk.look:
            return False
        bounds, low, high = self.interval(total[0])
        assumed = bool(bounds.assumed[0])
        return sampling.is_precise(
            self.session, self.sampler, total.episodes, (high - low) / 2, assumed
        )

    def report(self, total: Summaries, status: Status, workers: str) -> Prediction:
        session, sampler, summary = self.session, self.sampler, total[0]
        options, off_policy = session.options, summary.estimation.off_policy
        bounds, low, high = self.interval(summary)
        value = self.value(summary, bounds)
        result = Prediction(
            value=value,
            low=finite(low),
            high=finite(high),
            confidence=options.confidence,
            exact=self.knowledge.exact_start(),
            episodes=summary.episodes,
            steps=summary.steps,
            interrupted=status != "finished",
            table=self._table(summary) if sampler.has_states else None,
            history=self._history(summary, [summary.episodes, value, low, high]),
            sample=frames.sample_frame(summary.sample),
            chart=frames.chart_frame(session, sampler.states, sampler.actions, sampler.evaluated),
            trajectories=None if off_policy else frames.trajectories_frame(session, sampler),
            **self.knowledge.range_fields(bounds),
            **(
                diagnostics.weight_fields(summary, str(options.estimator), value)
                if off_policy
                else {}
            ),
            **session.describe(workers),
        )
        result.warnings += sampling.status_warnings(session, status, result.low, result.high)
        result.notes += sampler.notes()
        if options.alpha is not None:
            result.notes.append(
                "A constant step size tracks a changing value, so it has no interval."
            )
        elif result.low is None:
            result.warnings.append(sampling.no_interval_warning(summary.episodes, off_policy))
        if off_policy:
            result.warnings += diagnostics.weight_warnings(session, summary, bounds)
        if off_policy and isinstance(sampler, LogSampler):
            result.unseen, warnings = diagnostics.unseen_actions(
                session, summary, sampler.targets[0]
            )
            result.warnings += warnings + diagnostics.propensity_warnings(summary)
        return result

    def _interval(self, moments: Moments, bounds: Range, *extras: Any) -> tuple[Floats, Floats]:
        if self.session.options.alpha is not None:
            return np.full(len(moments.rows), np.nan), np.full(len(moments.rows), np.nan)
        return value_interval(moments, bounds, self.session.options.confidence, *extras)

    def _within(self, values: Floats, bounds: Range, summary: Summary) -> Floats:
        """Where the model allows only one return, an average of returns is that one."""
        how = summary.estimation
        is_average = how.alpha is None and how.estimator is ESTIMATORS["weighted"]
        with np.errstate(invalid="ignore"):
            certain = is_average & (bounds.span <= 1e-8 * np.abs(values)) & ~bounds.assumed
            certain &= self.sampler.model is not None
            return np.where(certain, (bounds.low + bounds.high) / 2, values)

    def _table(self, summary: Summary) -> pl.DataFrame:
        by_action, names = summary.estimation.by_action, self.session.source.state_names
        keys, tally = summary.visited()
        bounds = self.knowledge.table_range(tally.first, keys, by_action)
        low, high = self._interval(tally.first, bounds)
        values = self._within(tally.values(), bounds, summary)
        numbers = {
            "value": values,
            "low": low,
            "high": high,
            "visits": tally.visits.astype(np.int64),
        }
        if (exact := self.knowledge.exact_table(by_action)) is not None:
            numbers["exact"] = exact[keys]
        if summary.index is None:
            assert self.sampler.states is not None
            actions = self.sampler.actions if by_action else None
            return frames.numbered_frame(self.sampler.states, actions, keys, names, numbers)
        labels: list[Any] = summary.index.labels
        if by_action:
            states, taken = [pair[0] for pair in labels], [pair[1] for pair in labels]
            return frames.keyed_frame(states, taken, names, numbers, sort=True)
        return frames.keyed_frame(labels, None, names, numbers, sort=True)

    def _history(self, summary: Summary, last: list[Any]) -> pl.DataFrame:
        episodes, values, moments = summary.past()
        low, high = self._interval(moments, self.knowledge.start_range(moments))
        return frames.history_frame(episodes, values, low, high, last)
