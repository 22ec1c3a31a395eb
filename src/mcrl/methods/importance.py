"""Off-policy prediction by importance sampling (Sutton and Barto, sections 5.5 to 5.9).

`ratios[t]` is π(A(t)|S(t)) / b(A(t)|S(t)), and ρ(t:h) is their product from t to h. Each rule gives
every step a target, a weight or both; `stats.moments` averages them. For V, `own_action` is true.
For Q it is false: the action is given, so its own ratio is left out.
"""

import numpy as np

from mcrl.core.arrays import Flags, Floats
from mcrl.core.intrinsics import flag
from mcrl.core.jit import kernel
from mcrl.core.wide import carried, carried_times, narrow, quotient, store, wide


@kernel
def importance_weights(ratios: Floats, last: Flags, own_action: bool, weights: Floats) -> None:
    """W ← W π(A(t)|S(t)) / b(A(t)|S(t)), which gives ρ(t:T−1) for V and ρ(t+1:T−1) for Q."""
    W = wide(1.0)
    for t in range(len(ratios) - 1, -1, -1):
        if not own_action:
            store(weights, t, carried(W, flag(last, t), 1.0))
        W = carried_times(W, flag(last, t), ratios[np.uint64(t)])
        if own_action:
            store(weights, t, W)


@kernel
def per_decision_returns(
    rewards: Floats, ratios: Floats, last: Flags, gamma: float, own_action: bool, targets: Floats
) -> None:
    """Section 5.9: each reward is weighted only by the decisions before it.

    G(t) = ρ(t) (R(t+1) + γ G(t+1))
    """
    G = wide(0.0)
    for t in range(len(rewards) - 1, -1, -1):
        given_action = wide(rewards[t]) + carried(G, flag(last, t), 0.0) * gamma
        G = given_action * ratios[t]
        targets[t] = narrow(G if own_action else given_action)


@kernel
def discounting_aware_returns(
    rewards: Floats,
    ratios: Floats,
    last: Flags,
    gamma: float,
    own_action: bool,
    targets: Floats,
    weights: Floats,
) -> None:
    """Section 5.8: the episode partly ends, with probability 1 − γ, after every step.

    N is the sum of flat partial returns, each weighted by the ratios up to its own horizon, and
    D the sum of those weights. A step's target is N / D and its weight is D.

    D(t) = ρ(t) (1 − γ + γ D(t+1)),       D(T) = 1
    N(t) = R(t+1) D(t) + ρ(t) γ N(t+1),   N(T) = 0
    """
    N, D = wide(0.0), wide(1.0)
    for t in range(len(rewards) - 1, -1, -1):
        D_given = wide(1.0 - gamma) + carried(D, flag(last, t), 1.0) * gamma
        N_given = D_given * rewards[t] + carried(N, flag(last, t), 0.0) * gamma
        N, D = N_given * ratios[t], D_given * ratios[t]
        targets[t] = quotient(N_given, D_given)
        store(weights, t, D if own_action else D_given)


@kernel
def doubly_robust_returns(
    rewards: Floats,
    ratios: Floats,
    last: Flags,
    gamma: float,
    fitted_v: Floats,
    fitted_q: Floats,
    own_action: bool,
    targets: Floats,
) -> None:
    """Jiang and Li (2016): per-decision sampling of only what a fitted Q fails to predict.

    G(t) = V̂(S(t)) + ρ(t) (R(t+1) + γ G(t+1) − Q̂(S(t), A(t)))
    """
    G = wide(0.0)
    for t in range(len(rewards) - 1, -1, -1):
        given_action = wide(rewards[t]) + carried(G, flag(last, t), 0.0) * gamma
        G = wide(fitted_v[t]) + (given_action + wide(-fitted_q[t])) * ratios[t]
        targets[t] = narrow(G if own_action else given_action)


@kernel
def set_aside_uncovered(ratios: Floats, last: Flags, unknown: Flags) -> None:
    """A NaN ratio marks a state that the target does not cover. Zero it, and flag the steps
    from which the target would get there."""
    ahead = False
    for t in range(len(ratios) - 1, -1, -1):
        uncovered = ratios[t] != ratios[t]
        ahead = uncovered or (ahead and not last[t] and ratios[t] > 0.0)
        unknown[t] = ahead
        if uncovered:
            ratios[t] = 0.0
