"""Exploring by novelty, which is not in the book.

A first visit to a pair that has had n returns earns a bonus of 1/n. U is to these bonuses what Q is
to the rewards, and the ε-soft policy favours the action with the highest Q + βU. So it heads for
rare pairs that are many steps away, which random actions alone would hardly ever reach. The bonus
fades as the counts grow, and Q never includes it.
"""

from typing import NamedTuple

import numpy as np

from mcrl.core.arrays import Floats
from mcrl.core.episodes import Columns
from mcrl.core.jit import inline
from mcrl.methods.control import SoftGreedy, Updating, Values
from mcrl.methods.prediction import step_back

LOWEST, HIGHEST = range(2)
# β, in units of the rewards' range. A strong bonus slows tasks whose rewards show the way.
_MILD, _STRONG = 3.0, 300.0


class Novelty(NamedTuple):
    U: Floats  # by state and action
    # The lowest and the highest so far.
    rewards: Floats
    returns: Floats


@inline
def widen(ends: Floats, number: float) -> None:
    ends[LOWEST], ends[HIGHEST] = min(ends[LOWEST], number), max(ends[HIGHEST], number)


@inline
def span_of(rewards: Floats) -> float:
    """Their range, with 0 in it, or 1 if all were 0."""
    span: float = max(rewards[HIGHEST], 0.0) - min(rewards[LOWEST], 0.0)
    return span if span > 0 else 1.0


@inline
def _weight(novelty: Novelty) -> float:
    """Rewards are sparse while all returns are alike, or none beats earning nothing."""
    span, best = span_of(novelty.rewards), novelty.returns[HIGHEST]
    spread: float = best - novelty.returns[LOWEST]
    if spread <= 1e-12 * abs(best):
        return _STRONG * span
    return (_STRONG if best == 0 else _MILD) * min(span, spread)


@inline
def favour_novelty(
    novelty: Novelty,
    values: Values,
    policy: SoftGreedy,
    how: Updating,
    steps: Columns,
    begin: int,
    end: int,
    counted: int,
) -> None:
    """After first-visit control has learned from the episode in steps[begin:end]."""
    for step in range(begin, end):
        widen(novelty.rewards, steps.rewards[np.uint32(step)])
    Q, U, beta, bonuses = values.Q, novelty.U, _weight(novelty), 0.0
    for back in range(end - begin):
        t = np.uint32(end - 1 - back)
        S, A = steps.states[t], steps.actions[t]
        N, is_first = max(values.visits[S, A], 1), values.first_step[S, A] == t
        bonuses = step_back(bonuses, is_first / N, how.gamma)
        if is_first and t < counted:
            U[S, A] += (how.forgetting + 1) / (how.forgetting + N) * (bonuses - U[S, A])
            best = policy.greedy[S]
            for slot in range(policy.legal_count[S]):
                action = policy.legal[S, slot]
                if Q[S, action] + beta * U[S, action] > Q[S, best] + beta * U[S, best]:
                    best = action
            policy.greedy[S] = best
