"""Two policies that met the same chance events: when to stop, and the result."""

from collections.abc import Sequence
from dataclasses import dataclass

from mcrl.api import frames, sampling
from mcrl.api.reporter import Reporter
from mcrl.api.session import Session
from mcrl.api.verdict import conclude
from mcrl.core.arrays import Floats
from mcrl.core.chunks import Chunk
from mcrl.engine.run import Status
from mcrl.engine.summary import Summaries
from mcrl.results.types import Comparison
from mcrl.stats.differences import paired_interval
from mcrl.stats.intervals import Range
from mcrl.stats.moments import Moments

_FIRST_LOOK = 16


@dataclass
class PairedReporter:
    """Its summaries are those of the policy, of the baseline and of their differences."""

    session: Session
    sides: tuple[Reporter, Reporter]
    names: tuple[str, str]
    decided: bool = False  # at the latest look of --until-decided

    def is_enough(self, total: Summaries, chunk: Chunk) -> bool:
        options, episodes = self.session.options, total.episodes
        if options.until_decided and chunk.whole and _looks(episodes) > _looks(chunk.first):
            low, high = self._ends(total, _looks(episodes))
            too_soon = sampling.is_too_soon(episodes, self._is_assumed(total))
            self.decided = (low > 0 or high < 0) and not too_soon
        if self.decided or options.precision is None or not chunk.look:
            return self.decided
        low, high = self._final_interval(total)
        return sampling.is_precise(
            self.session, self.sides[0].sampler, episodes, (high - low) / 2, self._is_assumed(total)
        )

    def report(self, total: Summaries, status: Status, workers: str) -> Comparison:
        policy, baseline = self.sides
        pasts = [summary.past() for summary in total]
        episodes, differences, _ = pasts[2]
        exact = policy.knowledge.exact_start(), baseline.knowledge.exact_start()
        result = conclude(
            self.session,
            self.names,
            (policy.start(total[0]), baseline.start(total[1])),
            self._final_interval(total),
            (episodes, differences, *self._interval([past[2] for past in pasts])),
            status,
            episodes=total.episodes,
            steps=total[0].steps + total[1].steps,
            exact=None if exact[0] is None or exact[1] is None else exact[0] - exact[1],
            sample=frames.sample_frame(total[2].sample),
            **policy.knowledge.range_fields(Range.joined(*self._ranges(_starts(total)))),
            **self.session.describe(workers),
        )
        result.notes += dict.fromkeys(policy.sampler.notes() + baseline.sampler.notes())
        result.notes += total.notes()
        return result

    def _final_interval(self, total: Summaries) -> tuple[float, float]:
        """A run that no look has stopped takes the share of the look that would come next."""
        look = _looks(total.episodes) + (not self.decided)
        return self._ends(total, look if self.session.options.until_decided else None)

    def _ends(self, total: Summaries, look: int | None) -> tuple[float, float]:
        low, high = self._interval(_starts(total), look)
        return float(low[0]), float(high[0])

    def _interval(
        self, starts: Sequence[Moments], look: int | None = None
    ) -> tuple[Floats, Floats]:
        confidence = self.session.options.confidence
        if look is not None:
            # These shares of the chance of a miss add up to 1 over all looks.
            confidence = 1 - (1 - confidence) / (look * (look + 1))
        return paired_interval(starts[2], *self._ranges(starts), confidence)

    def _ranges(self, starts: Sequence[Moments]) -> tuple[Range, Range]:
        policy, baseline = (side.knowledge for side in self.sides)
        return policy.start_range(starts[0]), baseline.start_range(starts[1])

    def _is_assumed(self, total: Summaries) -> bool:
        return any(bounds.assumed[0] for bounds in self._ranges(_starts(total)))


def _starts(total: Summaries) -> list[Moments]:
    return [summary.start.first for summary in total]


def _looks(episodes: int) -> int:
    """Looks fall at the first chunks to end past 16, 32, 64, … episodes. This counts them."""
    return (episodes // _FIRST_LOOK).bit_length()
