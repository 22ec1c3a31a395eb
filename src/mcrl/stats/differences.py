"""Intervals for the difference between two policies."""

import numpy as np

from mcrl.core.arrays import Floats
from mcrl.stats.frontier import Frontier
from mcrl.stats.gaffke import lower_bound
from mcrl.stats.intervals import Range, return_range, scaled_sums
from mcrl.stats.moments import Moments


def paired_range(policy: Range, baseline: Range, differences: Moments) -> Range:
    """The range of one return less the other. The differences seen would be too narrow a guide,
    since two policies may seldom part; they serve only where a policy's returns never varied."""
    seen = return_range(differences)
    low, high = policy.low - baseline.high, policy.high - baseline.low
    return Range(
        np.where(np.isnan(low), seen.low, low),
        np.where(np.isnan(high), seen.high, high),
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
    max_weight: float | None = None,
) -> tuple[float, float]:
    """On one log: policy less baseline, whose weights are w and v. `product` is weighted by wv.

    The difference in u, plus 1, is at least the mean of wu + v(1 − u), which is never negative.
    Exchanging u and 1 − u gives the other end. Against the logging policy v is 1, and the
    policy's `frontier` gives the exact maximum.
    """
    miss, n = (1 - confidence) / 2, policy.count
    ends = []
    for flipped in (False, True):
        w, v, wv = (_sums(table, bounds, 1, flipped) for table in (policy, baseline, product))
        ww, vv = (_sums(table, bounds, 2, flipped) for table in (policy, baseline))
        gap, squared_gap = w - v, ww - 2 * wv + vv  # sums of (w − v) y^j and (w − v)² y^j

        # x = v + (w − v) y
        squares = vv[0] + 2 * (wv[1] - vv[1]) + squared_gap[2]
        largest = None
        if frontier is not None:
            weights, returns = frontier.points()
            y = 1 - bounds.scale(returns) if flipped else bounds.scale(returns)
            largest = np.max(1 + (weights - 1) * y)
        end = lower_bound(n, v[0] + gap[1], squares, largest, miss) - 1

        if max_weight is not None:
            # E[w − v] = 0 lets a constant be taken out: x = (w − v)(y − c) + lift ≥ 0.
            c = (w[1] + v[1]) / (w[0] + v[0])
            lift = np.maximum(c * max_weight, (1 - c) * (max_weight if baseline.weighted else 1))
            total = gap[1] - c * gap[0]
            squares = squared_gap[2] - 2 * c * squared_gap[1] + c * c * squared_gap[0]
            squares += lift * (2 * total + n * lift)
            end = np.fmax(end, lower_bound(n, total + n * lift, squares, None, miss) - lift)
        ends.append(float((bounds.span * np.clip(end, -1.0, 1.0))[0]))
    low, high = ends[0], -ends[1]
    return min(low, high), max(low, high)


def _sums(moments: Moments, bounds: Range, power: int, flipped: bool) -> Floats:
    sums = scaled_sums(moments, bounds, power, flipped=flipped)
    return sums * np.exp2(power * moments.exponent)
