"""Intervals for a value, from the sums of its returns.

Returns are scaled to u = (G − lo) / (hi − lo). The value is bounded from below through wu and from
above through w(1 − u), which assumes only that the weights' expectation is at most 1.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mcrl.core.arrays import Flags, Floats
from mcrl.stats.frontier import Frontier
from mcrl.stats.gaffke import lower_bound
from mcrl.stats.moments import LEAST, MOST, SHIFT, Moments

FEWEST_FOR_ASSUMED_RANGE = 10
_ROUNDING = 1e-12  # of a return's size, from adding up its rewards


@dataclass(frozen=True)
class Range:
    """What returns are taken to lie within, for each key. NaN where nothing can be said."""

    low: Floats
    high: Floats
    assumed: Flags

    @property
    def span(self) -> Floats:
        return self.high - self.low

    @property
    def rounding(self) -> Floats:
        room: Floats = _ROUNDING * np.maximum(np.abs(self.low), np.abs(self.high))
        return room

    @property
    def is_point(self) -> Flags:
        """Whether only one return is possible."""
        return (self.span <= self.rounding) & ~self.assumed

    def joined(self, other: "Range") -> "Range":
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Range(low, high, self.assumed | other.assumed)

    def scale(self, returns: Floats) -> Floats:
        scaled: Floats = np.clip((returns - self.low) / self.span, 0.0, 1.0)
        return scaled


@np.errstate(all="ignore")
def return_range(moments: Moments, low: ArrayLike = -np.inf, high: ArrayLike = np.inf) -> Range:
    """The known bounds. In place of an infinite one, what the returns seen suggest."""
    least, most = moments.rows[:, LEAST], moments.rows[:, MOST]
    below, above = padded_range(moments)
    below = np.where(least >= 0, np.maximum(below, 0.0), below)
    above = np.where(most <= 0, np.minimum(above, 0.0), above)
    above = np.where(are_zeros_and_ones(moments), np.minimum(above, 1.0), above)
    return Range(
        np.where(np.isfinite(low), low, below),
        np.where(np.isfinite(high), high, above),
        np.broadcast_to(~(np.isfinite(low) & np.isfinite(high)), least.shape),
    )


@np.errstate(all="ignore")
def padded_range(moments: Moments) -> tuple[Floats, Floats]:
    """The range seen, with a margin. That is wider on a side whose extreme holds much of the
    variance, which is the mark of a heavy tail."""
    least, most, size = moments.rows[:, LEAST], moments.rows[:, MOST], moments.effective_size()
    usable = (moments.count >= FEWEST_FOR_ASSUMED_RANGE) & (size > 0)
    # Returns that differ only by the order in which they were added up are equal.
    usable &= most - least > 1e-14 * np.maximum(np.abs(least), np.abs(most))
    usual = np.where(usable, 2 * (most - least) / np.sqrt(size), np.nan)
    count, total, _ = moments.sums(0)
    mean, spread = moments.rows[:, SHIFT] + total / count, moments.spread()

    def margin(reach: Floats) -> Floats:
        share = np.nan_to_num(reach * reach / spread).clip(0.0, 1.0)
        return np.asarray(np.maximum(usual, 4 * share * reach))

    return least - margin(mean - least), most + margin(most - mean)


def are_zeros_and_ones(moments: Moments) -> Flags:
    """Between 0 and 1, only those two make G(1 − G) vanish."""
    (count, total, squares), rows = moments.sums(0), moments.rows
    shift = rows[:, SHIFT]
    product = count * shift * (1 - shift) + total * (1 - 2 * shift) - squares
    are: Flags = (rows[:, LEAST] == 0) & (rows[:, MOST] == 1) & (product == 0)
    return are


def mean_interval(scores: Moments, confidence: float) -> tuple[Floats, Floats]:
    """For the mean of scores of which no bound is known, such as an estimator's own."""
    low, high = padded_range(scores)
    ends = value_interval(scores, Range(low, high, np.ones(len(low), np.bool_)), confidence)
    are_equal = np.isnan(low) & (scores.count >= FEWEST_FOR_ASSUMED_RANGE)
    least, most = scores.rows[:, LEAST], scores.rows[:, MOST]
    return np.where(are_equal, least, ends[0]), np.where(are_equal, most, ends[1])


def shared_level(confidence: float, count: int) -> float:
    """The level at which so many intervals all hold with this confidence."""
    return 1 - (1 - confidence) / max(count, 1)


def holds(moments: Moments, low: float, high: float) -> Flags:
    """Whether each key's returns lie within a range, but for rounding."""
    size = max((abs(bound) for bound in (low, high) if np.isfinite(bound)), default=0.0)
    # The second term is for rewards that were kept in single precision.
    slack = _ROUNDING * size + 1e-6 * min(high - low, size)
    return (moments.rows[:, LEAST] >= low - slack) & (moments.rows[:, MOST] <= high + slack)


def scaled_sums(moments: Moments, bounds: Range, power: int, *, flipped: bool = False) -> Floats:
    """Σw^power, Σw^power y and Σw^power y², where y is u or, flipped, 1 − u."""
    weight, total, squares = moments.sums(power)
    shift = moments.rows[:, SHIFT]
    base = (bounds.high - shift if flipped else shift - bounds.low) / bounds.span
    linear = (-total if flipped else total) / bounds.span
    quadratic = squares / bounds.span / bounds.span
    sum_y, sum_y2 = linear + base * weight, quadratic + base * (2 * linear + base * weight)
    # The squares of minute returns have underflowed. y stands in, being never less than y².
    return np.array([weight, sum_y, np.where(bounds.span < 1e-140, sum_y, sum_y2)])


@np.errstate(all="ignore")
def value_interval(
    moments: Moments,
    bounds: Range,
    confidence: float,
    frontier: Frontier | None = None,
    max_weight: float | None = None,
) -> tuple[Floats, Floats]:
    """The low and high ends for each key. A `frontier` belongs to a table of one key."""
    miss = (1 - confidence) / 2
    below, above = (
        bounds.span * _bound_share(moments, bounds, flipped, miss, frontier, max_weight)
        for flipped in (False, True)
    )
    low = bounds.low + np.where(bounds.is_point, -bounds.rounding, below)
    high = bounds.high - np.where(bounds.is_point, -bounds.rounding, above)
    unseen = np.where((moments.count > 0) & ~moments.void, 0.0, np.nan)
    return np.minimum(low, high) + unseen, np.maximum(low, high) + unseen


def _bound_share(
    moments: Moments,
    bounds: Range,
    flipped: bool,
    miss: float,
    frontier: Frontier | None,
    max_weight: float | None,
) -> Floats:
    """A lower bound on the target's mean of y."""
    n, unit = moments.count, np.exp2(moments.exponent)
    sum_w, sum_wy, _ = scaled_sums(moments, bounds, 1, flipped=flipped)
    sum_w2, sum_w2y, sum_w2y2 = scaled_sums(moments, bounds, 2, flipped=flipped)
    largest: Floats | np.float64 | None = None
    if not moments.weighted:
        extreme = bounds.scale(moments.rows[:, LEAST if flipped else MOST])
        largest = 1 - extreme if flipped else extreme
    elif frontier is not None and unit[0] == 1:
        w, G = frontier.points()
        largest = np.max(w * (1 - bounds.scale(G) if flipped else bounds.scale(G)), initial=0.0)
    # Weights that came out heavier than they can be on average are scaled back.
    share = lower_bound(n, sum_wy, sum_w2y2, largest, miss) / np.maximum(1 / unit, sum_w / n)

    if max_weight is not None and largest is not None:
        # E[w] = 1 lets a constant c be taken out, and w ≤ W keeps x = w(y − c) + cW from below 0.
        c = sum_wy / sum_w
        lift = c * max_weight
        squares = sum_w2y2 - 2 * c * sum_w2y + c * c * sum_w2 + n * lift * lift
        centred = lower_bound(n, n * lift, squares, lift + (1 - c) * largest, miss)
        share = np.fmax(share, np.clip(centred - c * (max_weight - 1), 0.0, c))
    bound: Floats = np.fmin(np.fmax(share, 0.0), 1.0)
    return bound
