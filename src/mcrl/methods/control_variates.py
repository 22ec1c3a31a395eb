"""Control variates for the start's return. They are not in the book.

    Y = G − h(reset, u) − Σ γᵗ [Q̂(S, A) − Σ π(a|S) Q̂(S, a) + h(S, A, u)]

u is where the step's first random draw fell, from 0 to 1, and h has a mean of 0 over u. Given the
past, each term then has an expectation of 0, so Y has that of G whatever Q̂ and h are. The better
they foresee what an action and a draw do to the return, the less Y varies.
"""

from typing import NamedTuple

import numpy as np

from mcrl.core.arrays import Floats, Ids, Ints
from mcrl.core.episodes import Chance
from mcrl.core.jit import inline, kernel

BINS = 64  # of u
RESET = 0  # the state before the first, which has the one action 0


class Variates(NamedTuple):
    Q: Floats  # by state and action
    rows: Ints  # each pair's row of h
    h: Floats  # by row and bin


@inline
def _by_draw(fit: Variates, S: int, A: int, u: float) -> float:
    return 0.0 if np.isnan(u) else float(fit.h[fit.rows[S, A], min(int(u * BINS), BINS - 1)])


@kernel
def subtract_variates(
    fit: Variates, states: Ints, actions: Ids, starts: Ids, chance: Chance, gamma: float, G: Floats
) -> None:
    """Turns each episode's G into its Y. A state that the fit has not met has no terms."""
    for episode in range(len(G)):
        G[episode] -= _by_draw(fit, RESET, 0, chance.resets[episode])
        discount = 1.0
        for t in range(starts[episode], starts[episode + 1]):
            S, A = states[t], actions[t]
            if S < len(fit.Q):
                advantage = fit.Q[S, A]
                for action in range(chance.policy.shape[1]):
                    advantage -= chance.policy[chance.rows[t], action] * fit.Q[S, action]
                G[episode] -= discount * (advantage + _by_draw(fit, S, A, chance.steps[t]))
            discount *= gamma


def haar_fit(count: Floats, total: Floats, squares: Floats) -> Floats:
    """h for some pairs, from the count, sum and sum of squares of the outcomes in each bin.

    Each stretch of u is split in halves, and these get +d/2 and −d/2, where d is the difference of
    their means. So h has a mean of exactly 0. A d that may be noise is shrunk, or dropped.
    """
    h = np.zeros(count.shape)
    while count.shape[1] > 1:
        n, sums = count.reshape(len(h), -1, 2), total.reshape(len(h), -1, 2)
        count, total, squares = n.sum(axis=2), sums.sum(axis=2), squares[:, ::2] + squares[:, 1::2]
        with np.errstate(all="ignore"):
            d = sums[..., 0] / n[..., 0] - sums[..., 1] / n[..., 1]
            variance = (squares - (sums**2 / n).sum(axis=2)).clip(0) / (count - 2)
            shrunk = d * (1 - 2 * variance * (1 / n).sum(axis=2) / d**2).clip(0)
        halves = np.nan_to_num(shrunk)[..., None] * [0.5, -0.5]
        h += halves.reshape(len(h), -1).repeat(BINS // (2 * count.shape[1]), axis=1)
    return h
