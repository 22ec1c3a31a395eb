"""The mean weight by which a bound scales its episodes back.

An interval loses as much width as the mean weight exceeds 1. Unless the weights are scaled back,
the logs that are heaviest by chance look the most certain.
"""

import numpy as np

from mcrl.core.arrays import Floats


def mean_less_error(
    count: Floats | float, total: Floats | float, squares: Floats | float
) -> Floats:
    """The mean less one standard error, from n, Σw and Σw². A smaller excess is left alone."""
    error = np.sqrt(np.maximum(squares - total * total / count, 0.0)) / count
    return np.asarray(total / count - error)
