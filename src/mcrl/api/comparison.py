"""The work of `compare`, on a simulator and on a log."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from mcrl.api import diagnostics, frames, sampling
from mcrl.api.bounds import Knowledge
from mcrl.api.prediction import Reporter
from mcrl.api.session import Session
from mcrl.api.verdict import pronounce
from mcrl.core.arrays import Floats
from mcrl.core.chunks import Chunk
from mcrl.core.errors import McrlError
from mcrl.core.figures import finite
from mcrl.engine.estimators import ESTIMATORS, Estimation
from mcrl.engine.jobs import LogComparisonJob, PairedJob
from mcrl.engine.run import Status
from mcrl.engine.summary import Summaries
from mcrl.policies.policy import Policy
from mcrl.results.types import Comparison
from mcrl.sources.base import Wants
from mcrl.sources.log_source import LogSampler, LogSource
from mcrl.stats.differences import difference_interval, paired_range
from mcrl.stats.frontier import Frontier
from mcrl.stats.intervals import Range, value_interval
from mcrl.stats.moments import Moments

Row = tuple[str, float | None, float, float]  # name, value, low, high


def weigh_up(session: Session) -> Comparison:
    options, source = session.options, session.source
    if isinstance(source, LogSource):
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
        return compare_on_log(
            session, source.reader(session.task, behavior, targets, wants), targets, behavior
        )

    if options.policy is None or options.baseline is None:
        raise McrlError(f"Comparing on {source.name} takes two policies: --policy and --baseline.")
    unused = ["behavior", "max_weight"] + ["estimator"] * (options.estimator != "weighted")
    options.refuse("to a comparison on a simulator, which runs both policies", *unused)
    first, second = Policy(options.policy), Policy(options.baseline)
    wants = Wants(states=False, paired=True)
    samplers = (
        source.sampler(session.task, first, None, wants),
        source.sampler(session.task, second, None, wants, "The baseline"),
    )
    reporters = [Reporter(session, each, Knowledge(session, each)) for each in samplers]
    paired = _Paired(session, reporters, _names(first, second))
    return sampling.sample(
        session,
        max(samplers, key=lambda sampler: sampler.steps_per_episode),
        PairedJob(samplers, options.gamma, session.seed),
        paired.report,
        paired.is_enough,
        partial(sampling.identify, session, list(samplers), policy=first, baseline=second),
    )


def compare_on_log(
    session: Session, sampler: LogSampler, targets: Sequence[Policy | str], behavior: Policy | None
) -> Comparison:
    estimator = ESTIMATORS[str(session.options.estimator)]
    estimation = Estimation(session.options.gamma, True, estimator, table=False)
    fits = [
        sampling.fit_q(session, sampler, n) if estimator.needs_fit else None
        for n in range(len(targets))
    ]
    baseline = targets[1] if len(targets) > 1 else None
    logged = _Logged(
        session,
        sampler,
        Reporter(session, sampler, Knowledge(session, sampler)),
        _names(targets[0], baseline),
    )
    return sampling.sample(
        session,
        sampler,
        LogComparisonJob(sampler, estimation, fits),
        logged.report,
        lambda total, chunk: False,
        partial(
            sampling.identify,
            session,
            [sampler],
            policy=targets[0],
            baseline=baseline,
            behavior=behavior,
        ),
    )


@dataclass
class _Paired:
    session: Session
    reporters: list[Reporter]
    names: tuple[str, str]

    def _interval(
        self, tables: Sequence[Moments], look: int | None = None
    ) -> tuple[Range, Floats, Floats]:
        sides = (
            reporter.knowledge.start_range(table)
            for reporter, table in zip(self.reporters, tables, strict=False)
        )
        bounds, confidence = paired_range(*sides, tables[2]), self.session.options.confidence  # type: ignore[call-arg]
        if look is not None:
            confidence = 1 - (1 - confidence) / (look * (look + 1))
        return bounds, *value_interval(tables[2], bounds, confidence)

    def _look(self, episodes: int) -> int:
        """Looks fall at the first chunks to end past 16, 32, 64, … episodes. This counts them."""
        return (episodes // 16).bit_length()

    def _is_decided(self, total: Summaries) -> bool:
        tables = [summary.start.first for summary in total]
        bounds, low, high = self._interval(tables, self._look(total.episodes))
        too_soon = bounds.assumed[0] and total.episodes < sampling.FEWEST_TO_STOP_ON_ASSUMED_RANGE
        return bool(not too_soon and (low[0] > 0 or high[0] < 0))

    def is_enough(self, total: Summaries, chunk: Chunk) -> bool:
        options = self.session.options
        is_look = chunk.whole and self._look(total.episodes) > self._look(chunk.first)
        self.stopped_early = options.until_decided and is_look and self._is_decided(total)
        if self.stopped_early or options.precision is None or not chunk.look:
            return self.stopped_early
        bounds, low, high = self._interval([s.start.first for s in total], self._final_look(total))
        sampler, half_width = self.reporters[0].sampler, (high[0] - low[0]) / 2
        return sampling.is_precise(
            self.session, sampler, total.episodes, half_width, bool(bounds.assumed[0])
        )

    def _final_look(self, total: Summaries) -> int | None:
        if not self.session.options.until_decided:
            return None
        return self._look(total.episodes) + (not getattr(self, "stopped_early", False))

    def report(self, total: Summaries, status: Status, workers: str) -> Comparison:
        rows: list[Row] = []
        for name, reporter, summary in zip(self.names, self.reporters, total, strict=False):
            own_bounds, *ends = reporter.interval(summary)
            rows.append((name, reporter.value(summary, own_bounds), ends[0], ends[1]))
        _, low, high = self._interval([s.start.first for s in total], self._final_look(total))
        pasts = [summary.past() for summary in total]
        _, *band = self._interval([past[2] for past in pasts])
        exact = [reporter.knowledge.exact_start() for reporter in self.reporters]
        knowledge = self.reporters[0].knowledge
        sides = [
            r.knowledge.start_range(s.start.first)
            for r, s in zip(self.reporters, total, strict=False)
        ]
        result = _result(
            self.session,
            rows,
            (low[0], high[0]),
            (*pasts[2][:2], *band),
            status,
            episodes=total.episodes,
            steps=total[0].steps + total[1].steps,
            exact=None if exact[0] is None or exact[1] is None else exact[0] - exact[1],
            sample=frames.sample_frame(total[2].sample),
            **knowledge.range_fields(sides[0].joined(sides[1])),
            **self.session.describe(workers),
        )
        result.notes += self.reporters[0].sampler.notes()
        return pronounce(self.session, result, self.names)


@dataclass
class _Logged:
    session: Session
    sampler: LogSampler
    reporter: Reporter
    names: tuple[str, str]

    def _interval(
        self, tables: Sequence[Moments], frontier: Frontier | None
    ) -> tuple[Range, float, float]:
        options, start_range = self.session.options, self.reporter.knowledge.start_range
        policy, baseline, product = (
            tables if tables[1:] else (tables[0], tables[0].without_weights(), tables[0])
        )
        bounds = start_range(policy).joined(start_range(baseline))
        frontier = None if tables[1:] else frontier
        return bounds, *difference_interval(
            policy, baseline, product, bounds, options.confidence, frontier, options.max_weight
        )

    def report(self, total: Summaries, status: Status, workers: str) -> Comparison:
        session, reporter, first = self.session, self.reporter, total[0]
        rows: list[Row] = []
        warnings, unseen = [], []
        for name, summary, rule in zip(self.names, total, self.sampler.targets, strict=False):
            own_bounds, *ends = reporter.interval(summary)
            rows.append((name, reporter.value(summary, own_bounds), ends[0], ends[1]))
            role = "baseline" if summary is not first else "policy"
            warnings += diagnostics.weight_warnings(session, summary, own_bounds, f"the {role}")
            frame, more = diagnostics.unseen_actions(session, summary, rule, f"The {role}")
            unseen.append(frame)
            warnings += more
        if len(total) == 1:
            plain = first.start.first.without_weights()
            low, high = value_interval(
                plain, reporter.knowledge.start_range(plain), session.options.confidence
            )
            rows.append((self.names[1], finite(plain.weighted_mean()[0]), low[0], high[0]))

        bounds, *ends = self._interval([summary.start.first for summary in total], first.frontier)
        result = _result(
            session,
            rows,
            ends,
            self._history(total),
            status,
            episodes=first.episodes,
            steps=first.steps,
            sample=frames.sample_frame(first.sample),
            unseen=unseen[0],
            **diagnostics.weight_fields(first, str(session.options.estimator), rows[0][1]),
            **reporter.knowledge.range_fields(bounds),
            **session.describe(workers),
        )
        result.warnings += warnings + diagnostics.propensity_warnings(first)
        result.notes += self.sampler.notes()
        return pronounce(session, result, self.names)

    def _history(self, total: Summaries) -> tuple[Floats, ...]:
        pasts = [summary.past() for summary in total]
        episodes, values, moments = pasts[0]
        baseline = pasts[1][1] if pasts[1:] else moments.without_weights().weighted_mean()
        points = ([past[2].take(np.array([n])) for past in pasts] for n in range(len(episodes)))
        low, high = np.array([self._interval(tables, None)[1:] for tables in points]).T
        return episodes, values - baseline, low, high


def _result(
    session: Session,
    rows: list[Row],
    ends: Sequence[float],
    history: Sequence[Floats],
    status: Status,
    **fields: Any,
) -> Comparison:
    value, baseline = rows[0][1], rows[1][1]
    difference = None if value is None or baseline is None else value - baseline
    low, high = ends
    if difference is not None:
        low, high = np.minimum(low, difference), np.maximum(high, difference)
    names, *numbers = zip(*rows, ("difference", difference, low, high), strict=True)
    columns = map(frames.number_column, ("value", "low", "high"), np.array(numbers, float))
    result = Comparison(
        difference=difference,
        low=finite(low),
        high=finite(high),
        value=value,
        baseline_value=baseline,
        confidence=session.options.confidence,
        interrupted=status != "finished",
        table=pl.DataFrame([pl.Series("name", names), *columns]),
        history=frames.history_frame(*history, [fields["episodes"], difference, low, high]),  # type: ignore[call-arg]
        **fields,
    )
    result.warnings += sampling.status_warnings(session, status, result.low, result.high)
    if result.low is None:
        result.warnings.append(sampling.no_interval_warning(result.episodes, session.on_log))
    return result


def _names(policy: Policy | str, baseline: Policy | str | None) -> tuple[str, str]:
    def name(given: Policy | str, otherwise: str) -> str:
        unnamed = not isinstance(given, Policy) or given.name.startswith(("a ", "an ", "<"))
        return otherwise if unnamed or not isinstance(given, Policy) else given.name

    names = (
        name(policy, "the new policy"),
        "the logging policy" if baseline is None else name(baseline, "the baseline"),
    )
    return names if names[0] != names[1] else ("the new policy", "the baseline")
