"""How far ahead of each visit weighted per-decision sampling must look.

Looking to every episode's end would take time as the square of its length. But an episode that
has ended keeps its weight in every later denominator, and weights mostly fall. Once a visit's can
never again come within rounding of such a weight, the rest of its terms change nothing.
A small discount is no such ground, as a state's only reward may lie far ahead.
"""

from typing import NamedTuple

import numpy as np

from mcrl.core.arrays import Flags, Floats, Ids, Ints
from mcrl.core.jit import kernel
from mcrl.core.scratch import scratch

_ROUNDING = 64.0  # bits
_WORTH_SHORTENING = 8  # lags for the mean step


class _Ahead(NamedTuple):
    """For each step t, up to the episode's end or to a ratio of 0. Weights are in log₂."""

    total: Floats  # ρ(t:T−1)
    peak: Floats  # the highest of ρ(t:t+k) over all k, less `total`


def lags_that_matter(
    keys: Ids, visits: Ids, ratios: Floats, last: Flags, own_action: bool, depth: Ints
) -> tuple[Ints, int]:
    """The count for each step that is visited, and their sum. `depth` takes each key's most."""
    count, given = len(ratios), int(not own_action)
    lags = scratch("lags", count, np.int64)
    if _count_lags(ratios, last, given, lags) > _WORTH_SHORTENING * count:
        with np.errstate(divide="ignore"):
            logs = np.log2(ratios, out=scratch("log ratios", count))
        _look_ahead(logs, last, ahead := _Ahead(scratch("total", count), scratch("peak", count)))
        _shorten(keys, visits, last, given, ahead, np.full((len(depth), 2), -np.inf), lags)
    return lags, _tally(keys, visits, lags, depth)


@kernel
def _count_lags(ratios: Floats, last: Flags, given: int, lags: Ints) -> int:
    """To the episode's end or a ratio of 0. `given` is 1 if a visit's own ratio does not count."""
    steps = total = 0
    for t in range(len(ratios) - 1, -1, -1):
        with_own = steps * (1 - last[t]) + 1
        steps = with_own * (ratios[t] > 0)
        lags[t] = with_own if given else steps
        total += steps
    return total


@kernel
def _look_ahead(logs: Floats, last: Flags, ahead: _Ahead) -> None:
    total, peak = 0.0, 0.0
    for t in range(len(logs) - 1, -1, -1):
        if last[t] or logs[t] == -np.inf:
            total, peak = 0.0, 0.0
        if logs[t] > -np.inf:
            peak, total = max(peak, -total), total + logs[t]
        ahead.total[t], ahead.peak[t] = total, peak


@kernel
def _shorten(
    keys: Ids,
    visits: Ids,
    last: Flags,
    given: int,
    ahead: _Ahead,
    heaviest: Floats,  # for each key, the highest weight of a visit that has ended, and its lags
    lags: Ints,
) -> None:
    for t in visits:
        weight = 0.0 if given and last[t] else ahead.total[t + given]
        if lags[t] and last[t + lags[t] - 1] and weight > heaviest[keys[t], 0]:
            heaviest[keys[t], 0], heaviest[keys[t], 1] = weight, lags[t]
    for t in visits:
        weight, ended_at = heaviest[keys[t], 0], heaviest[keys[t], 1]
        if weight > -np.inf and lags[t] > ended_at:
            floor, fewest = weight - _ROUNDING - ahead.total[t + given], int(ended_at)
            while fewest < lags[t]:  # `peak` never rises along an episode
                middle = (fewest + lags[t]) // 2
                if ahead.peak[t + middle] < floor:
                    lags[t] = middle
                else:
                    fewest = middle + 1


@kernel
def _tally(keys: Ids, visits: Ids, lags: Ints, depth: Ints) -> int:
    terms = 0
    for t in visits:
        depth[keys[t]] = max(depth[keys[t]], lags[t])
        terms += lags[t]
    return terms
