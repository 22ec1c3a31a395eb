"""An interval for an every-visit average, which takes each episode as one cluster of visits.

Where a label stands for several situations, its later visits can be worth more or less than its
first, so the first visits' interval is about another quantity. The every-visit average is a ratio
of two sums over episodes, and has the usual standard error of a ratio.
"""

import numpy as np
from scipy.special import stdtrit

from mcrl.core.arrays import Flags, Floats, Ids, Ints
from mcrl.core.jit import kernel
from mcrl.core.wide import load, store, wide
from mcrl.stats.moments import SHIFT, Moments


def episode_totals(
    keys: Ids, returns: Floats, weights: Floats | None, visits: Ids, last: Flags, size: int
) -> tuple[Ids, Floats, Floats, Ids]:
    """One entry for each episode and key: the key, its visits' mean return, their total weight,
    and the entries' positions."""
    entries = np.empty(len(visits), np.uint32), np.empty(len(visits)), np.empty(2 * len(visits))
    episodes: Ints = np.cumsum(last) - last
    given = np.empty(0) if weights is None else weights
    count = _total_by_episode(keys, returns, given, visits, episodes, np.full(size, -1), *entries)
    return *entries, np.arange(count, dtype=np.uint32)


@kernel
def _total_by_episode(
    keys: Ids,
    returns: Floats,
    weights: Floats,
    visits: Ids,
    episodes: Ints,
    latest: Ints,  # each key's latest entry
    entry_keys: Ids,
    means: Floats,
    totals: Floats,
) -> int:
    count, episode, first_entry = 0, -1, 0
    for t in visits:
        if episodes[t] != episode:
            episode, first_entry = episodes[t], count
        if latest[keys[t]] < first_entry:
            latest[keys[t]], entry_keys[count], means[count] = count, keys[t], returns[t]
            store(totals, count, wide(0.0))
            count += 1
        entry, w = latest[keys[t]], load(weights, t) if len(weights) else wide(1.0)
        total = load(totals, entry) + w
        means[entry] += w / total * (returns[t] - means[entry])
        store(totals, entry, total)
    return count


@np.errstate(all="ignore")
def ratio_half_width(clusters: Moments, confidence: float) -> Floats:
    """For each key. It is infinite where the weight lies in a single episode."""
    weight, (squares, linear, quadratic) = clusters.sums(1)[0], clusters.sums(2)
    gap, size = clusters.weighted_mean() - clusters.rows[:, SHIFT], clusters.effective_size()
    spread = np.maximum(quadratic - 2 * gap * linear + gap * gap * squares, 0.0)
    error = np.sqrt(spread * size / (size - 1)) / weight
    return np.where(size > 1 + 1e-6, stdtrit(size - 1, (1 + confidence) / 2) * error, np.inf)
