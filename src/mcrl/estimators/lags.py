"""How far ahead of each visit weighted per-decision sampling must look.

Looking to every episode's end would take time as the square of its length. But an episode that
has ended keeps its weight in every later denominator, and weights mostly fall. Once a visit's can
never again come within rounding of such a weight, the rest of its terms change nothing.
"""

from typing import NamedTuple

import numpy as np

from mcrl.core.arrays import Flags, Floats, Ids, Ints
from mcrl.core.jit import kernel
from mcrl.core.scratch import scratch

_ROUNDING = 64.0  # bits


class _Ahead(NamedTuple):
    """For each step t, up to the episode's end or to a ratio of 0. Weights are in log₂."""

    steps: Ints
    total: Floats  # ρ(t:T−1)
    peak: Floats  # the highest of ρ(t:t+k) over all k, less `total`


def lags_that_matter(
    keys: Ids, visits: Ids, ratios: Floats, last: Flags, own_action: bool, depth: Ints
) -> tuple[Ints, int]:
    """The count for each step that is visited, and their sum. `depth` takes each key's most."""
    count = len(ratios)
    with np.errstate(divide="ignore"):
        logs = np.log2(ratios, out=scratch("log ratios", count))
    ahead = _Ahead(
        scratch("ahead", count, np.int64), scratch("total", count), scratch("peak", count)
    )
    _look_ahead(logs, last, ahead)
    lags, heaviest = scratch("lags", count, np.int64), np.full((len(depth), 2), -np.inf)
    return lags, _count_lags(keys, visits, last, not own_action, ahead, heaviest, lags, depth)


@kernel
def _look_ahead(logs: Floats, last: Flags, ahead: _Ahead) -> None:
    steps, total, peak = 0, 0.0, 0.0
    for t in range(len(logs) - 1, -1, -1):
        if last[t] or logs[t] == -np.inf:
            steps, total, peak = 0, 0.0, 0.0
        if logs[t] > -np.inf:
            steps, peak, total = steps + 1, max(peak, -total), total + logs[t]
        ahead.steps[t], ahead.total[t], ahead.peak[t] = steps, total, peak


@kernel
def _count_lags(
    keys: Ids,
    visits: Ids,
    last: Flags,
    given: int,  # 1 if a visit's own action is given, so that its weight begins a step later
    ahead: _Ahead,
    heaviest: Floats,  # for each key, the highest weight of a visit that has ended, and its lags
    lags: Ints,
    depth: Ints,
) -> int:
    for t in visits:
        is_alone = given and last[t]
        lags[t] = 1 if is_alone else given + ahead.steps[t + given]
        weight = 0.0 if is_alone else ahead.total[t + given]
        if lags[t] and last[t + lags[t] - 1] and weight > heaviest[keys[t], 0]:
            heaviest[keys[t], 0], heaviest[keys[t], 1] = weight, lags[t]
    terms = 0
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
        depth[keys[t]] = max(depth[keys[t]], lags[t])
        terms += lags[t]
    return terms
