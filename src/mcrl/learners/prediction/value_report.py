"""One policy's estimates as a value, an interval and a table."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from mcrl.core.arrays import Floats
from mcrl.core.figures import counted, finite
from mcrl.core.labels import Index, Label
from mcrl.covariates.estimates import Estimand
from mcrl.estimators.base import Estimator, Prior
from mcrl.estimators.markov import markov_scores
from mcrl.learners import frames
from mcrl.learners.common_fields import (
    few_clusters_warning,
    header,
    no_interval_warning,
    stop_warnings,
)
from mcrl.learners.prediction import weight_checks
from mcrl.learners.prediction.changes import counts_of
from mcrl.learners.prediction.estimates import Estimates
from mcrl.learners.prediction.extras import Extras
from mcrl.learners.prediction.grounds import grounds_fields
from mcrl.learners.prediction.return_bounds import Limits, ReturnBounds
from mcrl.learners.prediction.settings import VARIATES
from mcrl.learners.prediction.start_intervals import Side, Start, StartIntervals
from mcrl.learners.prediction.value_fit import MOST_LISTED, ValueFit
from mcrl.learners.prediction.value_table import ValueTable
from mcrl.learners.prediction.variates import StagedVariates
from mcrl.learners.priors import Priors
from mcrl.options.groups import Interval
from mcrl.report.data import EstimateData
from mcrl.results.types import Prediction
from mcrl.run.learner import Status
from mcrl.sources.base import Sampler
from mcrl.stats.intervals import Range

_SHARES = (0.05, 0.25, 0.5, 0.75, 0.95)


class ValueReport:
    def __init__(
        self, sampler: Sampler, interval: Interval, priors: Priors | None = None, seed: int = 0
    ) -> None:
        self.sampler, self.priors, self._seed = (
            sampler,
            Priors() if priors is None else priors,
            seed,
        )
        self.confidence, self.max_weight = interval.confidence, interval.max_weight
        self.bounds = ReturnBounds(sampler, interval.return_range)
        self.intervals = StartIntervals(sampler, self.bounds, interval.max_weight)
        self._rate, self.markov_fault = vars(interval).get("max_rate"), ""
        self.variates: StagedVariates | None = None

    def new_extras(self) -> Extras:
        """For the estimates that it is to report on."""
        return Extras(bool(self.sampler.targets and self.sampler.pays_throughout), self._rate)

    def assume_markov(self, learn_first: Callable[[Any], None]) -> None:
        scores = markov_scores(self.sampler, learn_first)
        self.markov_fault = scores.fault()
        self.intervals.markov = None if self.markov_fault else scores

    def has_plain_intervals(self, estimates: Estimates) -> bool:
        """Whether those of the states, and of the run so far, would be right."""
        cases = self.sampler.by_covariates
        return estimates.extras.clusters is None and not (cases and cases.are_estimated)

    def undoing_odds(self, gap: Start) -> float | None:
        cases = self.sampler.by_covariates
        is_decided = gap.low > 0 or gap.high < 0
        if not (cases and cases.are_estimated and gap.fitted and is_decided):
            return None
        return cases.undoing_odds(gap.fitted)

    def start(self, estimates: Estimates) -> Start:
        plain = self.intervals.value(Side(estimates, estimates), self.confidence)
        if self.variates is None:
            return plain
        found = plain.by_variates(self.variates, 0, plain.bounds, self.confidence)
        return found if found.is_clearly_narrower(plain) else plain

    def add_method(self, result: EstimateData, found: Start) -> None:
        """What follows where covariates or control variates were tried."""
        if found.fitted or found.has_variates:  # the way to it was the plain estimate's
            result.history = None
        if found.has_variates:
            result.estimator = VARIATES
        elif self.variates is not None:
            result.notes.append(
                "Control variates gained nothing here, so this is the plain average. "
                + self.variates.why_idle()
            )

    def grounds(self, sides: Sequence[Estimates], found: Start) -> dict[str, Any]:
        """The fields that say what an answer about these policies rests on."""
        fields = self.bounds.range_fields(found.bounds)
        designs = [self.intervals.design(side) for side in sides]
        fields |= {"reward_name": self.sampler.about.reward_name}
        return fields | grounds_fields(self.sampler, sides, designs, found, fields["range_origin"])

    def warnings(self, estimates: Estimates, found: Start, status: Status) -> list[str]:
        """Those that any kind of answer may have."""
        warnings, clusters = stop_warnings(self.sampler, status), estimates.extras.clusters
        if self.markov_fault:
            warnings.append(
                f"--markov was not used, as {self.markov_fault}. This is the default answer."
            )
        cases, own = self.sampler.by_covariates, (estimates.start.how.target,)
        if cases and not found.fitted and (fault := cases.fault(Estimand(own, 0, found.bounds))):
            warnings.append(f"The covariates were not used, as {fault}.")
        if estimates.start.has_interval and finite(found.low) is None:
            if clusters is not None and not np.isnan(found.bounds.span[0]):
                return [*warnings, few_clusters_warning(len(clusters.weighed.episodes))]
            warnings.append(no_interval_warning(estimates.episodes, bool(self.sampler.targets)))
        return warnings

    def prediction(self, estimates: Estimates, status: Status) -> Prediction:
        sampler, about, start = self.sampler, self.sampler.about, estimates.start
        self.check_cuts([estimates], status)
        value, low, high, bounds, *_ = found = self.start(estimates)
        result = Prediction(
            value=value,
            low=finite(low),
            high=finite(high),
            confidence=self.confidence,
            exact=self.bounds.exact_start(),
            episodes=estimates.episodes,
            steps=estimates.steps,
            history=self._history(estimates, [estimates.episodes, value, low, high]),
            sample=frames.sample_frame(estimates.sample),
            chart=frames.chart_frame(about, sampler.states, sampler.actions, sampler.evaluated),
            notes=sampler.notes() + estimates.audit.notes() + self._notes(start),
            **header(sampler, status),
            **self.grounds([estimates], found),
            **(weight_checks.weight_fields(start, found) if start.how.off_policy else {}),
            **({} if start.how.off_policy else self.spread(estimates)),
        )
        self.add_method(result, found)
        if isinstance(estimates.fit, ValueFit) and estimates.fit.steps:
            self._add_fit(result, estimates.fit)
        if estimates.table is None and sampler.tails and sampler.has_states:
            result.notes.append("So only the start has a value, and there is no table.")
        if estimates.table is not None:
            result.table, result.weights = frames.split_weights(self._table(estimates.table))
            if not self.has_plain_intervals(estimates):
                result.table = frames.without_intervals(result.table)
                what = "clusters" if estimates.extras.clusters else "estimated propensities"
                result.notes.append(
                    f"Only the start's interval allows for {what}, so states have none."
                )
            elif found.default or found.fitted or found.has_variates:
                what = "--markov bears" if found.default else "The covariates bear"
                what = "Control variates bear" if found.has_variates else what
                result.notes.append(f"{what} on the start's value, and not on the states'.")
        result.warnings += self.warnings(estimates, found, status)
        if start.how.off_policy and value is None:
            result.warnings.append(
                "There is no estimate, as no episode follows the policy to its end. Use a "
                "behaviour nearer to it, a --horizon, or --estimator weighted-per-decision."
            )
        if start.how.off_policy:
            result.unseen, warnings = self.review(estimates, bounds, status)
            result.warnings += warnings
        elif frames.shows_trajectories(about):
            result.trajectories = frames.trajectories_frame(sampler, self._seed)
        return result

    def spread(self, estimates: Estimates, prefix: str = "") -> dict[str, Any]:
        """The fields that say how the returns of the episodes themselves vary."""
        returns, has_horizon = estimates.sample[:, 0], self.sampler.task.horizon is not None
        ends = np.quantile(returns, _SHARES, method="inverted_cdf").tolist() if len(returns) else []
        return {
            f"{prefix}quantiles": dict(zip(map(str, _SHARES), ends, strict=False)),
            f"{prefix}cut_share": estimates.audit.cuts.share if has_horizon else None,
        }

    def review(
        self, estimates: Estimates, bounds: Range, status: Status
    ) -> tuple[pl.DataFrame | None, list[str]]:
        """Off-policy: the target's actions that the episodes lack, and what to warn of."""
        warnings = weight_checks.weight_warnings(
            estimates, self.sampler, bounds, self.intervals.design(estimates)
        )
        if self.intervals.markov is not None:  # which does not rest on whole episodes' weights
            warnings = [
                each for each in warnings if not each.startswith(weight_checks.POOR_OVERLAP)
            ]
        target, whole = estimates.start.how.target or 0, status == "finished"
        unseen, more = self.sampler.review(target, estimates.audit, whole)
        return unseen, warnings + more

    def found_horizon(self, sides: Sequence[Estimates]) -> int | None:
        """Where the source has turned out to cut its episodes, if the task has no horizon."""
        found = (side.audit.cuts.own_horizon for side in sides)
        return None if self.sampler.task.horizon else next(filter(None, found), None)

    def cannot_go_on(self, sides: Sequence[Estimates]) -> bool:
        """A log is read to its end all the same, so that the error counts all of its cuts."""
        fit = all(side.audit.cuts.fit(self.sampler.task.horizon) for side in sides)
        return not fit and (not self.sampler.is_finite or self.found_horizon(sides) is not None)

    def check_cuts(self, sides: Sequence[Estimates], status: Status) -> None:
        for side in sides if status != "running" else ():
            side.audit.cuts.check(self.sampler.about.name, side.episodes, self.sampler.task.horizon)

    def prior_at(self, keys: Sequence[Label]) -> Prior | None:
        return self.priors.at(keys) if self.priors else None

    def _notes(self, start: Estimator) -> list[str]:
        if not start.has_interval:
            return ["A constant step size tracks a changing value, so it has no interval."]
        if self.priors.has_visits:
            return [
                "The table's values and visits include the initial ones. The start's value and "
                "the intervals rest on the episodes alone, each stretched to hold its value."
            ]
        return []

    def _add_fit(self, result: Prediction, fit: ValueFit) -> None:
        result.fit, states, sampler = fit.value(), list(fit.listed), self.sampler
        points, visits = map(np.array, zip(*fit.listed.values(), strict=True))
        unknown = np.full(len(states), np.nan)
        numbers = {
            "value": result.fit.at(points),
            "low": unknown,
            "high": unknown,
            "visits": visits,
        }
        if (exact := self.bounds.exact_table(False)) is not None and sampler.states is not None:
            numbers["exact"] = exact[Index(sampler.states).add_all(states)]
        result.warnings += fit.warnings(numbers["value"])
        result.table = frames.keyed_frame(states, None, sampler.about.state_names, numbers)
        result.notes.append(
            f"States have the values of a linear fit to {counted(fit.basis.size, 'feature')}. Its "
            "error is unknown, so they have no intervals. The start's value does not rest on it."
        )
        if len(states) == MOST_LISTED:
            result.notes.append(f"The table has the first {MOST_LISTED:,} states that were met.")
        if sampler.task.horizon and not fit.basis.is_named:
            result.notes.append("The basis is not told the step, so a value is a mean over steps.")

    def _table(self, table: ValueTable) -> pl.DataFrame:
        sampler, by_action = self.sampler, table.estimator.how.by_action
        keys, rows = table.visited()
        labels: list[Any] = table.labels_of(keys) if sampler.states is None else []
        prior = self.prior_at(labels)
        limits = self.bounds.table_limits(keys, by_action)
        values = _within(rows.values(prior), limits, rows)
        low, high = rows.interval(
            lambda m: self.bounds.table_range(m, limits), self.confidence, None
        )
        if prior is not None:
            low, high = np.minimum(low, values), np.maximum(high, values)
        visits = counts_of(rows, prior).astype(np.int64)
        numbers = {"value": values, "low": low, "high": high, "visits": visits}
        if rows.how.off_policy:
            numbers[frames.WEIGHTS] = rows.weight() + (0 if prior is None else prior.weight)
        if (exact := self.bounds.exact_table(by_action)) is not None:
            numbers["exact"] = exact[keys]
        names = sampler.about.state_names
        if sampler.states is not None:
            actions = sampler.actions if by_action else None
            return frames.numbered_frame(sampler.states, actions, keys, names, numbers)
        if by_action:
            states, taken = [pair[0] for pair in labels], [pair[1] for pair in labels]
            return frames.keyed_frame(states, taken, names, numbers)
        return frames.keyed_frame(labels, None, names, numbers)

    def _history(self, estimates: Estimates, last: list[Any]) -> pl.DataFrame:
        episodes, values, moments = estimates.history.points(estimates.start.first.width)
        low = high = np.full(len(values), np.nan)
        if estimates.start.has_interval and self.has_plain_intervals(estimates):
            low, high = estimates.start.bound(
                moments, self.bounds.start_range(moments), self.confidence
            )
        return frames.history_frame(episodes, values, low, high, last)


def _within(values: Floats, limits: Limits, estimator: Estimator) -> Floats:
    """Only rounding, or the tail of a cut, takes an average of returns past the model's limits."""
    return np.clip(values, *limits) if estimator.stays_within_returns else values
