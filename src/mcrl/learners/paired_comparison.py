"""Comparing two policies that meet the same chance events, by their differences in return."""

from collections.abc import Sequence

import numpy as np

from mcrl.core.arrays import Floats
from mcrl.core.chunks import Chunk
from mcrl.core.episodes import NO_FLOATS, Episodes, Sampling
from mcrl.estimators.base import Estimation
from mcrl.estimators.weighted import Weighted
from mcrl.learners import frames
from mcrl.learners.estimates import Estimates
from mcrl.learners.side_by_side import SideBySide
from mcrl.learners.value_report import ValueReport
from mcrl.learners.verdict import conclude
from mcrl.options.groups import Interval
from mcrl.results.types import Comparison
from mcrl.run.learner import Status
from mcrl.run.stopping import Stop, is_too_soon
from mcrl.sources.base import Sampler
from mcrl.stats.differences import paired_interval
from mcrl.stats.intervals import Range
from mcrl.stats.moments import Moments

_FIRST_LOOK = 16


class PairedComparison(SideBySide):
    """Its sides are the policy, the baseline and their differences."""

    def __init__(
        self, sampler: Sampler, interval: Interval, names: tuple[str, str], stop: Stop
    ) -> None:
        self.reports = [ValueReport(side, interval) for side in sampler.members]
        self.sides = [Estimates(Weighted(Estimation(sampler.task.gamma)), None) for _ in range(3)]
        self._names, self._looks_often = names, stop.until_decided
        self._decided = False  # at the latest look
        self._unmatched: Floats = NO_FLOATS  # the policy's returns that wait for the baseline's

    def update(self, episodes: Episodes) -> None:
        side = episodes.sampling.played_by
        returns = self.sides[side].update(episodes).returns[episodes.starts[:-1]]
        if side == 0:
            self._unmatched = np.concatenate([self._unmatched, returns])
            return
        theirs, self._unmatched = np.split(self._unmatched, [len(returns)])
        starts = np.arange(len(returns) + 1, dtype=np.uint32)
        single = Sampling(last=np.ones(len(returns), np.bool_), returns=theirs - returns)
        self.sides[2].update(Episodes(starts=starts, sampling=single))

    def has_enough(self, stop: Stop, chunk: Chunk) -> bool:
        if self.reports[0].cannot_go_on(self.sides):
            return True
        if stop.until_decided and chunk.whole and _looks(self.episodes) > _looks(chunk.first):
            low, high = self._ends(_looks(self.episodes))
            too_soon = is_too_soon(self.episodes, self._is_assumed())
            self._decided = (low > 0 or high < 0) and not too_soon
        if self._decided or stop.precision is None or not chunk.look:
            return self._decided
        low, high = self._final_interval()
        return stop.is_precise(self.episodes, (high - low) / 2, self._is_assumed())

    def result(self, status: Status = "finished") -> Comparison:
        (policy, baseline), sides, pasts = self.reports, self.sides, self.pasts()
        policy.check_cuts(sides, status)
        episodes, differences, _ = pasts[2]
        exact = policy.bounds.exact_start(), baseline.bounds.exact_start()
        return conclude(
            policy,
            self._names,
            (policy.start(sides[0]), baseline.start(sides[1])),
            self._final_interval(),
            (episodes, differences, *self._interval([past[2] for past in pasts])),
            status,
            [],
            episodes=self.episodes,
            steps=sides[0].steps + sides[1].steps,
            exact=None if exact[0] is None or exact[1] is None else exact[0] - exact[1],
            sample=frames.sample_frame(sides[2].sample),
            notes=self.notes(),
            **policy.spread(sides[0]),
            **baseline.spread(sides[1], "baseline_"),
            **policy.bounds.range_fields(Range.joined(*self._ranges(self.starts()))),
        )

    def _final_interval(self) -> tuple[float, float]:
        """A run that no look has stopped takes the share of the look that would come next."""
        look = _looks(self.episodes) + (not self._decided)
        return self._ends(look if self._looks_often else None)

    def _ends(self, look: int | None) -> tuple[float, float]:
        low, high = self._interval(self.starts(), look)
        return float(low[0]), float(high[0])

    def _interval(
        self, starts: Sequence[Moments], look: int | None = None
    ) -> tuple[Floats, Floats]:
        confidence = self.reports[0].confidence
        if look is not None:
            # These shares of the chance of a miss add up to 1 over all looks.
            confidence = 1 - (1 - confidence) / (look * (look + 1))
        return paired_interval(starts[2], *self._ranges(starts), confidence)

    def _ranges(self, starts: Sequence[Moments]) -> tuple[Range, Range]:
        policy, baseline = (report.bounds for report in self.reports)
        return policy.start_range(starts[0]), baseline.start_range(starts[1])

    def _is_assumed(self) -> bool:
        return any(bounds.assumed[0] for bounds in self._ranges(self.starts()))


def _looks(episodes: int) -> int:
    """Looks fall at the first chunks to end past 16, 32, 64, … episodes. This counts them."""
    return (episodes // _FIRST_LOOK).bit_length()
