"""Weighted per-decision importance sampling, which is not in the book.

V(s) = Σ_k γ^k · Σ ρ(t:t+k) R(t+k+1) / Σ ρ(t:t+k), with both inner sums over the visits t to s.

An episode that has ended stays in the denominator with its last weight. So each key needs three
sums for every lag k. Key i owns the cells from `offsets[i]` to `offsets[i + 1]`, one for each lag.
"""

import numpy as np

from mcrl.core.arrays import Flags, Floats, Ids, Ints
from mcrl.core.jit import inline, kernel
from mcrl.core.wide import Wide, load, store, wide

_PAID, _RUNNING, _ENDED = range(3)
SUMS_PER_CELL = 3


@inline
def _add(cells: Floats, cell: int, which: int, amount: Wide) -> None:
    at = SUMS_PER_CELL * cell + which
    store(cells, at, load(cells, at) + amount)


@kernel
def add_visits(
    keys: Ids,
    visits: Ids,
    rewards: Floats,
    ratios: Floats,
    last: Flags,
    own_action: bool,
    lags: Ints,
    offsets: Ints,
    cells: Floats,
) -> None:
    for visit in visits:
        t = np.int64(visit)
        W = wide(1.0)
        for k in range(lags[t]):
            if own_action or k > 0:
                W = W * ratios[t + k]
            cell = offsets[keys[t]] + k
            _add(cells, cell, _PAID, W * rewards[t + k])
            _add(cells, cell, _RUNNING, W)
        if lags[t] and last[t + lags[t] - 1]:
            _add(cells, offsets[keys[t]] + lags[t] - 1, _ENDED, W)


@kernel
def add_cells(
    rows: Ints, offsets: Ints, cells: Floats, their_offsets: Ints, their_cells: Floats
) -> None:
    """Add their key i to our key rows[i], which has at least as many lags."""
    for key in range(len(rows)):
        for k in range(their_offsets[key + 1] - their_offsets[key]):
            for which in range(SUMS_PER_CELL):
                theirs = load(their_cells, SUMS_PER_CELL * (their_offsets[key] + k) + which)
                _add(cells, offsets[rows[key]] + k, which, theirs)


@kernel
def estimate(offsets: Ints, cells: Floats, gamma: float, values: Floats) -> None:
    for key in range(len(values)):
        value, discount, ended = 0.0, 1.0, wide(0.0)
        for cell in range(offsets[key], offsets[key + 1]):
            at = SUMS_PER_CELL * cell
            weight = load(cells, at + _RUNNING) + ended
            value += discount * (load(cells, at + _PAID) / weight)
            ended = ended + load(cells, at + _ENDED)
            discount *= gamma
        values[key] = value if offsets[key + 1] > offsets[key] else np.nan
