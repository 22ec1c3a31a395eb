"""Intervals for the difference between two policies."""

import numpy as np
from scipy.special import ndtri

from mcrl.core.arrays import Flags, Floats
from mcrl.stats.frontier import Frontier
from mcrl.stats.gaffke import lower_bound
from mcrl.stats.intervals import Range, return_range, scaled_sums, value_interval
from mcrl.stats.mean_weight import mean_less_error
from mcrl.stats.moments import LEAST, MOST, Moments

# Of the real episodes' variance. Past this, a rare outcome dominates, and only the bound covers.
_MADE_UP_SHARE = 1.5
_MARGIN_SHARE = 0.4  # of an assumed range's padding, that the made-up episodes keep


def paired_interval(
    differences: Moments, policy: Range, baseline: Range, confidence: float
) -> tuple[Floats, Floats]:
    """On a simulator: the mean of one policy's return less the other's, episode by episode."""
    bounds, room = paired_range(differences, policy, baseline), policy.rounding + baseline.rounding
    low, high = value_interval(differences, bounds, confidence)
    # Two certain returns that differ by rounding alone must not get a verdict.
    certain = policy.is_point & baseline.is_point
    return np.where(certain, bounds.low - room, low), np.where(certain, bounds.high + room, high)


def paired_range(differences: Moments, policy: Range, baseline: Range) -> Range:
    """It comes from theirs. The differences seen would be too narrow a guide, since two policies
    may seldom part; they serve only where a policy's returns never varied."""
    seen = return_range(differences)
    least, most = policy.low - baseline.high, policy.high - baseline.low
    return Range(
        np.where(np.isnan(least), seen.low, least),
        np.where(np.isnan(most), seen.high, most),
        policy.assumed | baseline.assumed,
    )


@np.errstate(all="ignore")
def difference_interval(
    policy: Moments,
    baseline: Moments,
    product: Moments,
    bounds: Range,
    confidence: float,
    frontier: Frontier | None = None,
    max_weights: tuple[float, float] | None = None,
) -> tuple[Floats, Floats]:
    """On one log: policy less baseline, whose weights are w and v. `product` is weighted by wv.

    The difference in u, plus 1, is at least the mean of wu + v(1 − u), which is never negative.
    Exchanging u and 1 − u gives the other end. Against the logging policy v is 1, and the
    policy's `frontier` gives the exact maximum. `max_weights` bound w and v, which then average 1.
    """
    miss, n = (1 - confidence) / 2, policy.count
    a, b, ends = _weight_scale(policy), _weight_scale(baseline), []
    for flipped in (False, True):
        w, v, wv = (_sums(table, bounds, 1, flipped) for table in (policy, baseline, product))
        ww, vv = (_sums(table, bounds, 2, flipped) for table in (policy, baseline))
        gap, squared_gap = w - v, ww - 2 * wv + vv  # sums of (w − v) y^j and (w − v)² y^j

        # x = bv + (aw − bv) y
        squares = b * b * (vv[0] - 2 * vv[1] + vv[2]) + 2 * a * b * (wv[1] - wv[2]) + a * a * ww[2]
        largest = None
        if frontier is not None:
            weights, returns = frontier.points()
            y = 1 - bounds.scale(returns) if flipped else bounds.scale(returns)
            largest = np.max(1 + (a * weights - 1) * y)
        end = lower_bound(n, a * w[1] + b * (v[0] - v[1]), squares, largest, miss) - 1

        if max_weights is not None:
            # E[w − v] = 0 lets a constant be taken out: x = (w − v)(y − c) + lift ≥ 0.
            c = (w[1] + v[1]) / (w[0] + v[0])
            above, below = max_weights if baseline.weighted else (max_weights[0] - 1, 1)
            lift = np.maximum(c * above, (1 - c) * below)  # as −below ≤ w − v ≤ above
            total = gap[1] - c * gap[0]
            squares = squared_gap[2] - 2 * c * squared_gap[1] + c * c * squared_gap[0]
            squares += lift * (2 * total + n * lift)
            end = np.fmax(end, lower_bound(n, total + n * lift, squares, None, miss) - lift)
        ends.append(bounds.span * np.clip(end, -1.0, 1.0))
    low, high = np.minimum(ends[0], -ends[1]), np.maximum(ends[0], -ends[1])
    if max_weights is None:
        return low, high
    centre, reach, is_sound = _plus_four(policy, baseline, product, bounds, max_weights, miss)
    return np.where(is_sound, centre - reach, low), np.where(is_sound, centre + reach, high)


def _plus_four(
    policy: Moments,
    baseline: Moments,
    product: Moments,
    bounds: Range,
    max_weights: tuple[float, float],
    miss: float,
) -> tuple[Floats, Floats, Flags]:
    """The usual interval of a difference between two weighted means, with four made-up episodes:
    the two that favour each policy most, with the lowest and the highest return.

    Returns its centre and half-width, and whether real episodes carry enough of its variance.
    """
    w, v, wv = (_sums(table, bounds, 1, False) for table in (policy, baseline, product))
    ww, vv = (_sums(table, bounds, 2, False) for table in (policy, baseline))
    # An assumed range is padded for a bound that adds one episode. Two need less of the margin.
    least, most = (bounds.scale(policy.rows[:, end]) for end in (LEAST, MOST))
    kept = (1 - _MARGIN_SHARE) * bounds.assumed
    least, most = least * kept, 1 - (1 - most) * kept
    heavy, pair = max_weights[0], np.array([least**power + most**power for power in range(3)])
    # The baseline's weight in the made-up episodes where w is greatest, and in those where w is 0.
    v_heavy, v_light = (0.0, max_weights[1]) if baseline.weighted else (1.0, 1.0)
    w, v = w + heavy * pair, v + (v_heavy + v_light) * pair
    first, second = w[1] / w[0], v[1] / v[0]

    def variance(ww: Floats, wv: Floats, vv: Floats) -> Floats:
        def about(sums: Floats, one: Floats, other: Floats) -> Floats:
            return np.asarray(sums[2] - (one + other) * sums[1] + one * other * sums[0])

        apart = about(ww, first, first) / w[0] ** 2 + about(vv, second, second) / v[0] ** 2
        return np.asarray(apart - 2 * about(wv, first, second) / (w[0] * v[0]))

    real = variance(ww, wv, vv)
    made_up = variance(heavy**2 * pair, heavy * v_heavy * pair, (v_heavy**2 + v_light**2) * pair)
    reach = ndtri(1 - miss) * np.sqrt(real + made_up)
    return bounds.span * (first - second), bounds.span * reach, made_up < _MADE_UP_SHARE * real


def _weight_scale(moments: Moments) -> Floats:
    """The factor that brings the mean weight down to one standard error above 1, if it is over."""
    mean = mean_less_error(moments.count, moments.sums(1)[0], moments.sums(2)[0])
    factor: Floats = 1 / np.fmax(1.0, mean * np.exp2(moments.exponent))
    return factor


def _sums(moments: Moments, bounds: Range, power: int, flipped: bool) -> Floats:
    """`scaled_sums` without the row's own unit of weight, so that two rows can be combined."""
    sums = scaled_sums(moments, bounds, power, flipped=flipped)
    return sums * np.exp2(power * moments.exponent)
