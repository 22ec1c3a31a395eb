"""One policy's summary as a value, an interval and a table."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from mcrl.api import diagnostics, frames, sampling
from mcrl.api.bounds import Knowledge, Limits
from mcrl.api.session import Session
from mcrl.core.arrays import Floats
from mcrl.core.chunks import Chunk
from mcrl.core.figures import finite
from mcrl.engine.estimators import ESTIMATORS
from mcrl.engine.run import Status
from mcrl.engine.summary import Summaries, Summary
from mcrl.engine.tally import Tally
from mcrl.results.types import Prediction
from mcrl.sources.base import Sampler
from mcrl.sources.log_sampler import LogSampler
from mcrl.stats.clusters import ratio_half_width
from mcrl.stats.intervals import Range, value_interval
from mcrl.stats.moments import Moments


class Start(NamedTuple):
    """The value of the start. Without an interval, its ends are NaN."""

    value: float | None
    low: float
    high: float
    bounds: Range


class Reporter:
    def __init__(self, session: Session, sampler: Sampler) -> None:
        self.session, self.sampler = session, sampler
        self.knowledge = Knowledge(session, sampler)

    def start(self, summary: Summary) -> Start:
        moments, max_weight = summary.start.first, self.session.options.max_weight
        bounds = self.knowledge.start_range(moments)
        low, high = self._interval(moments, bounds, summary.frontier, max_weight)
        values = _within(summary.start.values(), self.knowledge.start_limits, summary)
        return Start(finite(values[0]), float(low[0]), float(high[0]), bounds)

    def is_enough(self, total: Summaries, chunk: Chunk) -> bool:
        if self.session.options.precision is None or not chunk.look:
            return False
        _, low, high, bounds = self.start(total[0])
        return sampling.is_precise(
            self.session, self.sampler, total.episodes, (high - low) / 2, bool(bounds.assumed[0])
        )

    def report(self, total: Summaries, status: Status, workers: str) -> Prediction:
        session, sampler, summary = self.session, self.sampler, total[0]
        options, off_policy = session.options, summary.estimation.off_policy
        value, low, high, bounds = self.start(summary)
        fields = session.describe(workers) | self.knowledge.range_fields(bounds)
        if off_policy:
            fields |= diagnostics.weight_fields(summary, str(options.estimator), value)
        else:
            fields["trajectories"] = frames.trajectories_frame(session, sampler)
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
            **fields,
        )
        result.warnings += sampling.status_warnings(session, status, result.low, result.high)
        result.notes += sampler.notes() + total.notes()
        if options.alpha is not None:
            result.notes.append(
                "A constant step size tracks a changing value, so it has no interval."
            )
        elif result.low is None:
            result.warnings.append(sampling.no_interval_warning(summary.episodes, off_policy))
        if off_policy and value is None:
            result.warnings.append(
                "There is no estimate, as no episode follows the policy to its end. Use a "
                "behaviour nearer to it, a --horizon, or --estimator weighted-per-decision."
            )
        if off_policy:
            rule = sampler.targets[0] if isinstance(sampler, LogSampler) else None
            result.unseen, warnings = diagnostics.review(session, summary, bounds, rule, status)
            result.warnings += warnings + diagnostics.propensity_warnings(summary)
        return result

    def _interval(self, moments: Moments, bounds: Range, *extras: Any) -> tuple[Floats, Floats]:
        if self.session.options.alpha is not None:
            return np.full(len(moments.rows), np.nan), np.full(len(moments.rows), np.nan)
        return value_interval(moments, bounds, self.session.options.confidence, *extras)

    def _table(self, summary: Summary) -> pl.DataFrame:
        by_action, names = summary.estimation.by_action, self.session.source.state_names
        keys, tally = summary.visited()
        limits = self.knowledge.table_limits(keys, by_action)
        low, high = self._interval(tally.first, self.knowledge.table_range(tally.first, limits))
        if "clusters" in tally.tables:
            low, high = self._with_later_visits(tally, limits, low, high)
        numbers = {
            "value": _within(tally.values(), limits, summary),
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
            return frames.keyed_frame(states, taken, names, numbers)
        return frames.keyed_frame(labels, None, names, numbers)

    def _with_later_visits(
        self, tally: Tally, limits: Limits, low: Floats, high: Floats
    ) -> tuple[Floats, Floats]:
        """The first visits' interval, widened to hold one for the every-visit average too."""
        every = tally.tables["every"]
        mean, bounds = every.weighted_mean(), self.knowledge.table_range(every, limits)
        reach = ratio_half_width(tally.tables["clusters"], self.session.options.confidence)
        recurs = (every.count > tally.first.count) & ~np.isnan(mean)
        return (
            np.where(recurs, np.minimum(low, np.fmax(mean - reach, bounds.low)), low),
            np.where(recurs, np.maximum(high, np.fmin(mean + reach, bounds.high)), high),
        )

    def _history(self, summary: Summary, last: list[Any]) -> pl.DataFrame:
        episodes, values, moments = summary.past()
        bounds = self.knowledge.start_range(moments)
        low, high = self._interval(moments, bounds)
        return frames.history_frame(episodes, values, low, high, last)


def _within(values: Floats, limits: tuple[Any, Any], summary: Summary) -> Floats:
    """Only rounding, or the tail of a cut, takes an average of returns past the model's limits."""
    how = summary.estimation
    is_average = how.alpha is None and how.estimator == ESTIMATORS["weighted"]
    return np.clip(values, *limits) if is_average else values
