"""The one bound behind every interval."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv

from mcrl.core.arrays import Floats


@np.errstate(all="ignore")
def lower_bound(
    count: ArrayLike, total: ArrayLike, squares: ArrayLike, largest: ArrayLike | None, miss: float
) -> Floats:
    """A bound that the mean of x ≥ 0 falls below with probability `miss`, from n, Σx, Σx², max x.

    This is Gaffke's bound, with a Beta of the same mean and variance in place of its Dirichlet
    average. On values of 0 and 1 it is Clopper and Pearson's.

    Without `largest`, Σx² / Σx stands in. The maximum is never less, and a smaller one only
    lowers the bound.
    """
    n, sum_x = np.asarray(count, float), np.maximum(total, 0.0)
    # Rounding can leave the sums slightly at odds with each other.
    sum_x2 = np.maximum(squares, sum_x * (sum_x / n))
    M = sum_x2 / sum_x if largest is None else np.maximum(largest, sum_x / n)
    sum_x2 = np.minimum(sum_x2, M * sum_x)

    p = sum_x / (M * (n + 1))
    v = (sum_x2 / (M * M * (n + 1)) - p * p) / (n + 2)
    k = p * (1 - p) / v - 1
    bound = M * betaincinv(p * k, (1 - p) * k, miss)
    return np.where(np.isfinite(bound), bound, 0.0)
