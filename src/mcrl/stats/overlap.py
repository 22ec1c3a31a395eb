"""What the episodes' weights say about how far an off-policy estimate can be trusted."""

import numpy as np

from mcrl.stats.frontier import Frontier
from mcrl.stats.gaffke import lower_bound
from mcrl.stats.intervals import Range, scaled_sums
from mcrl.stats.moments import Moments

ENOUGH_EFFECTIVE_EPISODES = 30
_TRUE_LOGS_REFUSED = 1e-9


@np.errstate(all="ignore")
def informative_size(start: Moments, bounds: Range) -> float:
    """The effective sample size of wu or of w(1 − u), whichever is less."""
    if not bounds.span[0] > bounds.rounding[0]:
        return float(start.effective_size()[0])
    sizes = [
        scaled_sums(start, bounds, 1, flipped=flipped)[1] ** 2
        / scaled_sums(start, bounds, 2, flipped=flipped)[2]
        for flipped in (False, True)
    ]
    return float(np.nan_to_num(sizes, posinf=0.0).min().clip(0.0))


@np.errstate(all="ignore")
def mean_weight_is_off(start: Moments) -> bool:
    """Whether the mean weight is more than three standard errors from 1."""
    n, total, squares = start.count[0], start.sums(1)[0][0], start.sums(2)[0][0]
    standard_error = np.sqrt(max(squares / n - (total / n) ** 2, 0.0) / max(n - 1, 1))
    one = np.exp2(-start.exponent[0])
    return bool(abs(total / n - one) > 3 * standard_error + 1e-9 * total / n)


@np.errstate(all="ignore")
def weights_are_impossible(start: Moments, frontier: Frontier) -> bool:
    """Whether the weights' expectation is above 1, beyond what chance can explain."""
    largest = frontier.points()[0].max() if start.exponent[0] == 0 else None
    bound = lower_bound(
        start.count, start.sums(1)[0], start.sums(2)[0], largest, _TRUE_LOGS_REFUSED
    )
    return bool(bound[0] > np.exp2(-start.exponent[0]))
