"""What the episodes' weights say about how far an off-policy estimate can be trusted."""

from typing import NamedTuple

import numpy as np

from mcrl.stats.cluster_sums import Totals
from mcrl.stats.frontier import Frontier
from mcrl.stats.gaffke import lower_bound
from mcrl.stats.intervals import Range, scaled_sums
from mcrl.stats.moments import Moments

_ENOUGH_EPISODES = 30  # effective ones
FEWEST_THAT_DIFFER = 10
_TRUE_LOGS_REFUSED = 1e-9  # the chance of calling true propensities impossible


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


def is_poor(start: Moments, bounds: Range, largest: float) -> bool:
    """Whether the weights leave few episodes to carry the answer. Rare rewards alone do not."""
    size, unweighted = (informative_size(each, bounds) for each in (start, start.without_weights()))
    effective = start.effective_size()[0]
    # As for one arm of a trial, where every weight is either 0 or the largest.
    are_even = effective * largest < 1.5 * start.count[0] * start.mean_weight()[0]
    weights_are_the_cause = effective < _ENOUGH_EPISODES or (
        size < unweighted / 10 and not are_even
    )
    return bool(size < _ENOUGH_EPISODES and weights_are_the_cause)


class Weights(NamedTuple):
    """Sums over the units that are independent, in which a weight of 1 is `one`."""

    units: float
    total: float
    squares: float
    largest: float | None
    one: float = 1.0

    @np.errstate(all="ignore")
    def mean_is_off(self, rounding: float) -> bool:
        """Whether the mean weight is more than three standard errors from 1."""
        mean = self.total / self.units
        error = np.sqrt(max(self.squares / self.units - mean**2, 0.0) / max(self.units - 1, 1))
        return bool(abs(mean - self.one) > 3 * error + (rounding + 1e-9) * mean)

    def are_impossible(self, rounding: float) -> bool:
        """Whether their expectation is above 1, beyond what chance can explain."""
        return bool(lower_bound(*self[:4], _TRUE_LOGS_REFUSED) > self.one * (1 + rounding))


@np.errstate(all="ignore")
def weights_of(start: Moments, frontier: Frontier) -> Weights:
    largest = frontier.largest_weight() if start.exponent[0] == 0 else None
    sums = start.count[0], start.sums(1)[0][0], start.sums(2)[0][0]
    return Weights(*sums, largest, np.exp2(-start.exponent[0]))


def weights_of_clusters(totals: Totals) -> Weights:
    each = totals.weights / totals.episodes.mean()
    return Weights(len(each), each.sum(), each @ each, each.max())
