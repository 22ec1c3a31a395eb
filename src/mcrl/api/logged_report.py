"""Two policies that were weighed on one log: the result."""

from collections.abc import Sequence

from mcrl.api import diagnostics, frames
from mcrl.api.reporter import Reporter, Start
from mcrl.api.session import Session
from mcrl.api.verdict import History, conclude
from mcrl.core.arrays import Floats
from mcrl.core.figures import finite
from mcrl.engine.run import Status
from mcrl.engine.summary import Summaries, Summary
from mcrl.results.types import Comparison
from mcrl.sources.log_sampler import LogSampler
from mcrl.stats.differences import difference_interval
from mcrl.stats.frontier import Frontier
from mcrl.stats.intervals import Range, value_interval
from mcrl.stats.moments import Moments


class LoggedReporter:
    """Against the logging policy it has one summary. Against another it has three: the policy's,
    the baseline's, and one weighted by the product of their weights."""

    def __init__(self, session: Session, sampler: LogSampler, names: tuple[str, str]) -> None:
        self.session, self.sampler, self.names = session, sampler, names
        self.reporter = Reporter(session, sampler)

    def report(self, total: Summaries, status: Status, workers: str) -> Comparison:
        session, first, against_log = self.session, total[0], len(total) == 1
        policy = self.reporter.start(first)
        baseline = self._as_logged(first) if against_log else self.reporter.start(total[1])
        unseen, warnings = diagnostics.review(
            session, first, policy.bounds, self.sampler.targets[0], status
        )
        if not against_log:
            warnings += diagnostics.review(
                session, total[1], baseline.bounds, self.sampler.targets[1], status, "baseline"
            )[1]
        starts = [summary.start.first for summary in total]
        bounds, low, high = self._interval(starts, first.frontier if against_log else None)
        fields = session.describe(workers)
        fields["warnings"] += warnings + diagnostics.propensity_warnings(first)
        fields["notes"] += self.sampler.notes() + total.notes()
        return conclude(
            session,
            self.names,
            (policy, baseline),
            (low[0], high[0]),
            self._history(total),
            status,
            episodes=first.episodes,
            steps=first.steps,
            sample=frames.sample_frame(first.sample),
            unseen=unseen,
            **diagnostics.weight_fields(first, str(session.options.estimator), policy.value),
            **self.reporter.knowledge.range_fields(bounds),
            **fields,
        )

    def _as_logged(self, summary: Summary) -> Start:
        plain = summary.start.first.without_weights()
        bounds = self.reporter.knowledge.start_range(plain)
        low, high = value_interval(plain, bounds, self.session.options.confidence)
        return Start(finite(plain.weighted_mean()[0]), low[0], high[0], bounds)

    def _interval(
        self, starts: Sequence[Moments], frontier: Frontier | None = None
    ) -> tuple[Range, Floats, Floats]:
        options, start_range = self.session.options, self.reporter.knowledge.start_range
        if len(starts) == 1:  # the logging policy's weights are all 1
            starts = starts[0], starts[0].without_weights(), starts[0]
        policy, baseline, product = starts
        bounds = start_range(policy).joined(start_range(baseline))
        return bounds, *difference_interval(
            policy, baseline, product, bounds, options.confidence, frontier, options.max_weight
        )

    def _history(self, total: Summaries) -> History:
        pasts = [summary.past() for summary in total]
        episodes, values, moments = pasts[0]
        baseline = pasts[1][1] if len(pasts) > 1 else moments.without_weights().weighted_mean()
        _, low, high = self._interval([past[2] for past in pasts])
        return episodes, values - baseline, low, high
