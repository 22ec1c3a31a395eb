"""The start's value by control variates, for one policy or for several and their differences.

Episodes come in stages. Each stage's terms use a fit to the stages before it, so each term is
unbiased. Early stages have poor fits, and get less weight.
"""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from mcrl.core.arrays import Floats
from mcrl.core.stored import Tree, checked
from mcrl.estimators.control_variates import VariatesFit, Watched
from mcrl.stats.intervals import Range, padded_range, value_interval
from mcrl.stats.moments import COUNT, LEAST, MOST, PLAIN_WIDTH, SHIFT, Moments

_FIRST_STAGE, _GROWTH = 32, 1.25
_WORTH_IT = 1.1  # the least gain, over the later half of the episodes, for the next stage to use Y
_FULL_WEIGHT_FROM = 0.15  # of the way through the run
_PLAINLY_APART = 4.0  # standard errors
_G, _Y, _TERMS = range(3)


class StagedVariates:
    """Its columns are the policies and then their pairs, in the order of `SideBySide`.

    Args:
        first: The episodes before the first fit.
    """

    def __init__(self, policies: int, gamma: float, first: int = _FIRST_STAGE) -> None:
        self._fits = [VariatesFit(gamma) for _ in range(policies)]
        self._pairs = list(combinations(range(policies), 2))
        self._columns, self._first = policies + len(self._pairs), first
        self._stages: list[Floats] = []  # the sums of G, of Y and of the terms, for each column
        self.episodes, self._stage_ends, self._uses_y = 0, 0, False
        self._bias: bool | None = None

    @property
    def asked(self) -> range:
        """The columns that the question is about."""
        return range(len(self._fits) if self._pairs else 0, self._columns)

    def add(self, sides: Sequence[Sequence[Watched]]) -> None:
        """Each policy's batches, of the same episodes."""
        waiting = [list(batches) for batches in sides]
        while waiting[0]:
            if self.episodes == self._stage_ends:
                self._begin_stage()
            count = min(self._stage_ends - self.episodes, *(len(each[0].G) for each in waiting))
            taken = [_take(batches, count) for batches in waiting]
            G = [each.G for each in taken]
            Y = [fit.terms(each) for fit, each in zip(self._fits, taken, strict=True)]
            for rows, sides_of in zip(
                self._stages[-1], (G, Y, Y if self._uses_y else G), strict=True
            ):
                columns = [
                    *sides_of,
                    *(sides_of[one] - sides_of[other] for one, other in self._pairs),
                ]
                Moments(rows).add(Moments.of(*columns))
            self.episodes, self._bias = self.episodes + count, None

    def gain(self) -> float:
        """How many times less Y varies than G, over the later half of the episodes since a fit."""
        ends = np.cumsum([stage[_G, 0, COUNT] for stage in self._stages])
        later = [s for s, end in zip(self._stages[1:], ends[1:], strict=True) if 2 * end > ends[-1]]
        if not later or self._is_biased():
            return 1.0
        plain, ours = (
            _merged([s[kind] for s in later]).spread()[self.asked].sum() for kind in (_G, _Y)
        )
        return float(plain / max(ours, 1e-12 * plain)) if plain > 0 and np.isfinite(ours) else 1.0

    def _is_biased(self) -> bool:
        """Y has the mean of G, unless the simulator's draws are not as random as they seem."""
        if self._bias is None:  # kept, as a ranking asks once for every pair
            plain, ours = (_merged([stage[kind] for stage in self._stages]) for kind in (_G, _Y))
            G, Y = plain.weighted_mean(), ours.weighted_mean()
            error = sum(np.sqrt(each.spread().clip(0)) for each in (plain, ours)) / self.episodes
            self._bias = bool((abs(Y - G) > _PLAINLY_APART * error + 1e-9 * abs(G)).any())
        return self._bias

    def why_idle(self) -> str:
        """Why they may have given no narrower interval."""
        if self.episodes < 2 * self._first:
            return "They need more episodes to learn from."
        if self.gain() >= _WORTH_IT:
            return "They cut the variance, but the range of the returns keeps the interval wide."
        return (
            "They need states that recur, and draws from the generator that mcrl seeds. Only each "
            "step's first draw is used."
        )

    def estimate(self, column: int, bounds: Range, confidence: float) -> tuple[float, float, float]:
        """The value and its interval. `bounds` is the range of the plain terms, which also allows
        for an outcome that neither the fit nor these terms have met."""
        if self._is_biased():
            return math.nan, math.nan, math.nan
        rows = np.array([stage[_TERMS, column] for stage in self._stages])
        count = rows[:, COUNT]
        weights = np.minimum((count.cumsum() - count / 2) / count.sum() / _FULL_WEIGHT_FROM, 1.0)
        weights *= count.sum() / (weights @ count)
        mean = (weights * count) @ Moments(rows).weighted_mean() / count.sum()
        # Each term Y becomes mean + weight · (Y − mean), whose plain average is the weighted one.
        ends = [SHIFT, LEAST, MOST]
        rows[:, ends] = mean + weights[:, None] * (rows[:, ends] - mean)
        rows[:, COUNT + 1 : COUNT + 3] *= np.column_stack([weights, weights**2])
        terms = _merged(list(rows[:, None]))
        low, high = padded_range(terms)
        both = Range(np.fmin(low, bounds.low), np.fmax(high, bounds.high), np.ones(1, np.bool_))
        low, high = value_interval(terms, both, confidence)
        return float(mean), float(low[0]), float(high[0])

    def _begin_stage(self) -> None:
        self._uses_y = self.gain() >= _WORTH_IT
        for fit in self._fits:
            fit.refit()
        self._stages.append(np.zeros((3, self._columns, PLAIN_WIDTH)))
        self._stage_ends = max(self._first, math.ceil(self.episodes * _GROWTH))

    def store(self) -> Tree:
        progress = [self.episodes, self._stage_ends, self._uses_y]
        return {"fits": [f.store() for f in self._fits], "stages": self._stages, "at": progress}

    def restore(self, tree: Tree) -> None:
        for fit, stored in zip(self._fits, tree["fits"], strict=True):
            fit.restore(stored)
        shape, self._bias = (3, self._columns, PLAIN_WIDTH), None
        self._stages = [checked(stage, np.float64, *shape) for stage in tree["stages"]]
        self.episodes, self._stage_ends, self._uses_y = (
            *map(int, tree["at"][:2]),
            bool(tree["at"][2]),
        )
        if self.episodes > self._stage_ends or bool(self.episodes) != bool(self._stages):
            raise ValueError("its counts disagree")


def _take(batches: list[Watched], count: int) -> Watched:
    """So many episodes from the front."""
    first = batches.pop(0)
    if count < len(first.G):
        batches.insert(0, first.between(count, len(first.G)))
    return first.between(0, count)


def _merged(stages: Sequence[Floats]) -> Moments:
    merged = Moments(stages[0].copy())
    for rows in stages[1:]:
        merged.add(Moments(rows))
    return merged
