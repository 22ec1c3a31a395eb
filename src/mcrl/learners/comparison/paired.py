"""Comparing policies that meet the same chance events, by their differences in return."""

from typing import Any

import numpy as np

from mcrl.core.arrays import Floats
from mcrl.core.chunks import Chunk
from mcrl.core.episodes import NO_FLOATS, Episodes, Sampling
from mcrl.estimators.base import Estimation
from mcrl.estimators.weighted import Weighted
from mcrl.learners import frames
from mcrl.learners.comparison.side_by_side import Differences, Question, SideBySide
from mcrl.learners.prediction.estimates import Estimates
from mcrl.learners.prediction.start_intervals import WORTH_TAKING, Side, Start
from mcrl.learners.prediction.value_report import ValueReport
from mcrl.learners.prediction.variates import StagedVariates
from mcrl.options.groups import Interval
from mcrl.run.stopping import Stop, is_too_soon
from mcrl.sources.base import Sampler
from mcrl.stats.differences import paired_interval, paired_range
from mcrl.stats.intervals import Range
from mcrl.stats.moments import Moments

_FIRST_LOOK = 16


class PairedComparison(SideBySide):
    """A pair's side has the first one's returns less the second's."""

    def __init__(
        self, sampler: Sampler, interval: Interval, question: Question, stop: Stop
    ) -> None:
        self.reports = [ValueReport(side, interval) for side in sampler.members]
        self.question, self.policies = question, len(self.reports)
        how, count = Estimation(sampler.task.gamma), self.policies + len(self.pairs)
        self.sides = [Estimates(Weighted(how), None) for _ in range(count)]
        self._looks_often, self._decided = stop.until_decided, False  # at the latest look
        self._judged = 0, False  # the episodes, and whether control variates were then better
        self._unmatched: tuple[Floats, ...] = (NO_FLOATS,) * self.policies  # wait for the last's

    def update(self, episodes: Episodes) -> None:
        played, waiting = episodes.sampling.played_by, list(self._unmatched)
        returns = self.sides[played].update(episodes).returns[episodes.starts[:-1]]
        waiting[played], count = np.concatenate([waiting[played], returns]), 0
        if played == self.policies - 1:
            count = len(returns)
            starts, last = np.arange(count + 1, dtype=np.uint32), np.ones(count, np.bool_)
            for one, other in self.pairs:
                single = Sampling(last=last, returns=waiting[one][:count] - waiting[other][:count])
                self.pair(one, other).update(Episodes(starts=starts, sampling=single))
        self._unmatched = tuple(each[count:] for each in waiting)

    def has_enough(self, stop: Stop, chunk: Chunk) -> bool:
        if self.reports[0].cannot_go_on(self.sides):
            return True
        if stop.until_decided and chunk.whole and _looks(self.episodes) > _looks(chunk.first):
            is_decided = self.question.is_decided(self, self._at_look(_looks(self.episodes)))
            self._decided = is_decided and not is_too_soon(self.episodes, self._is_assumed())
        if self._decided or stop.precision is None or not chunk.look:
            return self._decided
        half_width = self.question.half_width(self, self.confidence)
        return stop.is_precise(self.episodes, half_width, self._is_assumed())

    @property
    def confidence(self) -> float:
        """A run that no look has stopped takes the share of the look that would come next."""
        look = _looks(self.episodes) + (not self._decided)
        return self._at_look(look) if self._looks_often else self.reports[0].confidence

    def value(self, policy: int | None, confidence: float) -> Start:
        assert policy is not None
        plain = self._plain_value(policy, confidence)
        if (variates := self._variates_if_better()) is None:
            return plain
        return plain.by_variates(variates, policy, plain.bounds, confidence)

    def difference(self, policy: int, baseline: int | None, confidence: float) -> Start:
        assert baseline is not None
        return self._difference(policy, baseline, confidence, self._variates_if_better())

    def _plain_value(self, policy: int, confidence: float) -> Start:
        side = self.sides[policy]
        return self.reports[policy].intervals.value(Side(side, side), confidence)

    def _difference(
        self, policy: int, baseline: int, confidence: float, variates: StagedVariates | None
    ) -> Start:
        sums = [side.start.first for side in self._three(policy, baseline)]
        low, high, bounds = self._interval(policy, baseline, sums, confidence)
        one, other = (self._plain_value(each, confidence) for each in (policy, baseline))
        gap = None if one.value is None or other.value is None else one.value - other.value
        found = Start(gap, float(low[0]), float(high[0]), bounds)
        if variates is None:
            return found if gap is None else found.widened((gap, gap))
        first, second = (one, other) if policy < baseline else (other, one)
        gaps = paired_range(self.pair(policy, baseline).start.first, first.bounds, second.bounds)
        found = found.by_variates(variates, self.place_of(policy, baseline), gaps, confidence)
        if policy < baseline or found.value is None:
            return found
        return found._replace(value=-found.value, low=-found.high, high=-found.low)

    def _variates_if_better(self) -> StagedVariates | None:
        """For all the answers or for none, so that each difference is that of its values."""
        if (variates := self.reports[0].variates) is not None and self._judged[0] != self.episodes:
            level = self.reports[0].confidence
            widths = [
                sum(np.ptp(self._difference(*pair, level, way)[1:3]) for pair in self.pairs)
                for way in (variates, None)
            ]
            self._judged = self.episodes, bool(widths[0] < WORTH_TAKING * widths[1])
        return variates if self._judged[1] else None

    def history(self, policy: int, baseline: int | None) -> Differences:
        assert baseline is not None
        (episodes, values, ours), (_, others, theirs), (*_, both) = map(
            self.past, self._three(policy, baseline)
        )
        low, high, _ = self._interval(
            policy, baseline, [ours, theirs, both], self.reports[0].confidence
        )
        return episodes, values - others, low, high

    def fields(self, policy: int, baseline: int | None) -> dict[str, Any]:
        assert baseline is not None
        (ours, theirs, both), reports = self._three(policy, baseline), self.reports
        one, other = (reports[each].bounds.exact_start() for each in (policy, baseline))
        return {
            "steps": sum(side.steps for side in self.sides[: self.policies]),
            "exact": None if one is None or other is None else one - other,
            "sample": frames.sample_frame(both.sample),
            **reports[policy].spread(ours),
            **reports[baseline].spread(theirs, "baseline_"),
        }

    def _three(self, policy: int, baseline: int) -> list[Estimates]:
        return [self.sides[policy], self.sides[baseline], self.pair(policy, baseline)]

    def _interval(
        self, policy: int, baseline: int, sums: list[Moments], confidence: float
    ) -> tuple[Floats, Floats, Range]:
        ours = self.reports[policy].bounds.start_range(sums[0])
        theirs = self.reports[baseline].bounds.start_range(sums[1])
        if policy < baseline:
            return *paired_interval(sums[2], ours, theirs, confidence), ours.joined(theirs)
        low, high = paired_interval(sums[2], theirs, ours, confidence)
        return -high, -low, ours.joined(theirs)

    def _at_look(self, look: int) -> float:
        """These shares of the chance of a miss add up to 1 over all looks."""
        return 1 - (1 - self.reports[0].confidence) / (look * (look + 1))

    def _is_assumed(self) -> bool:
        pairs = zip(self.reports, self.sides, strict=False)
        return any(report.bounds.start_range(side.start.first).assumed[0] for report, side in pairs)


def _looks(episodes: int) -> int:
    """Looks fall at the first chunks to end past 16, 32, 64, … episodes. This counts them."""
    return (episodes // _FIRST_LOOK).bit_length()
