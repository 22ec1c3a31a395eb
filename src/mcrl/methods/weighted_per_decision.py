"""Weighted per-decision importance sampling, which is not in the book.

V(s) = Σ_k γ^k · Σ ρ(t:t+k) R(t+k+1) / Σ ρ(t:t+k), with both inner sums over the visits t to s.

An episode that has ended stays in the denominator with its last weight. So each key needs three
sums for every lag k. Key i owns the cells from `offsets[i]` to `offsets[i + 1]`, one for each lag.
"""

from typing import NamedTuple

import numpy as np

from mcrl.core.arrays import Flags, Floats, Ids, Ints
from mcrl.core.intrinsics import flag
from mcrl.core.jit import inline, kernel
from mcrl.core.wide import LaterProduct, Wide, half_to_the, in_range, wide


class LagCells(NamedTuple):
    """Each sum has an array of its own, so that the processor can add several lags at once."""

    paid: Floats  # Σ ρR
    running: Floats  # Σ ρ, over the episodes that got so far
    exponent: Floats  # of those two
    ended: Floats  # Σ ρ, over the episodes that ended here
    ended_exponent: Floats


class Products(NamedTuple):
    """ρ(0:t) for each step t of an episode, leaving out ratios of 0."""

    mantissa: Floats
    exponent: Floats


@kernel
def multiply_up(ratios: Floats, last: Flags, products: Products) -> None:
    W, goes_on = wide(1.0), 0.0
    for t in range(len(ratios)):
        W = LaterProduct(W, goes_on) * (ratios[t] + (ratios[t] == 0.0))
        products.mantissa[t], products.exponent[t] = W
        goes_on = 1.0 - flag(last, t)


@inline
def _add_running(cells: LagCells, at: np.uint64, W: Wide, paid: float) -> None:
    """Both sums take the larger of the two exponents. `paid` has that of W, which is not 0."""
    gap = W.exponent - cells.exponent[at]
    is_larger, shrink = (gap > 0.0) | (cells.running[at] == 0.0), half_to_the(abs(gap))
    old, new = (shrink, 1.0) if is_larger else (1.0, shrink)
    cells.paid[at] = old * cells.paid[at] + new * paid
    cells.running[at] = old * cells.running[at] + new * W.mantissa
    cells.exponent[at] += gap if is_larger else 0.0


@inline
def _add_ended(cells: LagCells, at: int, W: Wide) -> None:
    cells.ended[at], cells.ended_exponent[at] = Wide(cells.ended[at], cells.ended_exponent[at]) + W


@kernel
def add_visits(
    keys: Ids,
    visits: Ids,
    rewards: Floats,
    ratios: Floats,
    last: Flags,
    own_action: bool,
    products: Products,
    lags: Ints,
    offsets: Ints,
    cells: LagCells,
) -> None:
    """ρ(t+1:t+k) is taken as ρ(0:t+k) / ρ(0:t), so that no lag waits for the one before."""
    for visit in visits:
        t = np.int64(visit)
        first, W = offsets[keys[t]], wide(ratios[t] if own_action else 1.0)
        factor = Wide(W.mantissa, W.exponent - products.exponent[t]) * (1 / products.mantissa[t])
        for k in range(lags[t]):
            at = np.uint64(t + k)
            W = Wide(
                factor.mantissa * products.mantissa[at], factor.exponent + products.exponent[at]
            )
            _add_running(cells, np.uint64(first + k), W, W.mantissa * rewards[at])
        if lags[t] and last[t + lags[t] - 1]:
            _add_ended(cells, first + lags[t] - 1, in_range(W))


@kernel
def add_cells(
    rows: Ints, offsets: Ints, cells: LagCells, their_offsets: Ints, theirs: LagCells
) -> None:
    """Add their key i to our key rows[i], which has at least as many lags."""
    for key in range(len(rows)):
        first, end = their_offsets[key], their_offsets[key + 1]
        moved_by = offsets[rows[key]] - first
        for cell in range(first, end):
            at = np.uint64(cell)
            W = Wide(theirs.running[at], theirs.exponent[at])
            _add_running(cells, np.uint64(cell + moved_by), W, theirs.paid[at])
        for cell in range(first, end):
            if theirs.ended[cell] != 0.0:
                _add_ended(
                    cells, cell + moved_by, Wide(theirs.ended[cell], theirs.ended_exponent[cell])
                )


@kernel
def estimate(offsets: Ints, cells: LagCells, gamma: float, values: Floats) -> None:
    for key in range(len(values)):
        value, discount, ended = 0.0, 1.0, wide(0.0)
        for at in range(offsets[key], offsets[key + 1]):
            weight = in_range(Wide(cells.running[at], cells.exponent[at])) + ended
            value += discount * (Wide(cells.paid[at], cells.exponent[at]) / weight)
            ended = ended + Wide(cells.ended[at], cells.ended_exponent[at])
            discount *= gamma
        values[key] = value if offsets[key + 1] > offsets[key] else np.nan
