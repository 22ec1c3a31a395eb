"""Stopping a discounted episode early without bias, by Russian roulette. It is not in the book.

From step `begin` on, an episode takes each step with probability p. So it takes step t with
probability P(t) = p^(t − begin + 1). With m as the mean of its rewards before `begin`, the return
from there on is taken as

    Σ over all steps of γᵗ m  +  Σ over the steps taken of γᵗ (R(t+1) − m) / P(t)

Its expectation is right for any m. This m keeps a large mean reward from adding noise.
"""

import numpy as np

from mcrl.core.arrays import Floats, Ids, Ints
from mcrl.core.jit import kernel


@kernel
def tail_corrections(
    rewards: Floats, starts: Ids, limits: Ints, begin: int, p: float, gamma: float, more: Floats
) -> None:
    """What to add to each episode's plain return. One that ended before the limit that it drew is
    taken to go on to that, with rewards of 0."""
    for episode in range(len(limits)):
        own, more[episode] = rewards[starts[episode] : starts[episode + 1]], 0.0
        if len(own) >= begin:
            m, discount, P = own[:begin].sum() / begin, gamma**begin, p
            more[episode] = discount * m / (1 - gamma)
            for t in range(begin, limits[episode]):
                R = own[t] if t < len(own) else 0.0
                more[episode] += discount * ((R - m) / P - R)
                discount, P = discount * gamma, P * p


def added_variance(rewards: Floats, begin: int, p: float, gamma: float) -> float:
    """The mean over some whole episodes, each a row that is padded with 0."""
    lags = np.arange(rewards.shape[1] - begin)
    excess = rewards[:, begin:] - rewards[:, :begin].mean(axis=1, keepdims=True)
    rests = (gamma ** (begin + lags) * excess)[:, ::-1].cumsum(axis=1)[:, ::-1]
    return float((rests**2 @ ((1 - p) / p ** (lags + 1))).mean())
