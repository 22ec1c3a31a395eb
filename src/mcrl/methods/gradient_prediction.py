"""Gradient Monte Carlo prediction, on linear features (Sutton and Barto, sections 9.3 and 9.4).

v̂(S) = w · x(S), so ∇v̂(S) = x(S). Row S of the matrix `x` holds x(S). Off-policy, each step counts
by its importance weight W, which on-policy is 1.
"""

from typing import Any, NamedTuple

import numpy as np

from mcrl.core.arrays import Array, Floats, Ids
from mcrl.core.jit import kernel


class SparseRows(NamedTuple):
    """Row S has the `values` from first[S] up to first[S + 1], in those `columns`."""

    first: Array
    columns: Array
    values: Floats


@kernel
def gradient_monte_carlo(
    x: SparseRows, states: Ids, G: Floats, W: Floats, alpha: float, w: Floats
) -> None:
    """The box of section 9.3: for each step in turn, w ← w + α[G − v̂(S)]∇v̂(S)."""
    for t in range(len(states)):
        features = range(x.first[states[t]], x.first[states[t] + 1])
        value = 0.0
        for i in features:
            value += w[x.columns[i]] * x.values[i]
        for i in features:
            w[x.columns[i]] += alpha * W[t] * (G[t] - value) * x.values[i]


def normal_equations(x: Any, states: Ids, G: Floats, W: Floats) -> tuple[Any, Floats]:
    """A = Σ W x xᵀ and b = Σ W G x. As α falls, the box's w tends to the solution of Aw = b, just
    as a table's constant step size tends to the average."""
    weight, total = (np.bincount(states, each, x.shape[0]) for each in (W, W * G))
    return x.T @ (x * weight[:, None]), x.T @ total
