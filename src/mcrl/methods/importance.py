"""Off-policy prediction by importance sampling (Sutton and Barto, sections 5.5 to 5.9).

`ratios[t]` is π(A(t)|S(t)) / b(A(t)|S(t)), and ρ(t:h) is their product from t to h. For V,
`own_action` is true. For Q it is false: the action is given, so its own ratio is left out.

Products of ratios are `Wide` numbers, which neither overflow nor underflow. A recurrence is
multiplied out where that leaves less to wait for the G of the step after.
"""

import numpy as np

from mcrl.core.arrays import Floats, Ids
from mcrl.core.jit import kernel
from mcrl.core.views import Column
from mcrl.core.wide import LaterProduct, load, narrow, store, wide
from mcrl.stats.moments import append_weighted


def importance_ratios(target: Floats, behavior: Floats) -> Floats:
    """π(A|S) / b(A|S), or 0 for an action that the behaviour never takes."""
    if behavior.all():
        return target / behavior
    return np.divide(target, behavior, out=target * 0.0, where=behavior > 0)


@kernel
def importance_weights(ratios: Floats, goes_on: Column, own_action: bool, weights: Floats) -> None:
    """W ← W π(A(t)|S(t)) / b(A(t)|S(t)), which gives ρ(t:T−1) for V and ρ(t+1:T−1) for Q.

    `goes_on[t]` is 0 at an episode's last step, where the product starts again from 1.
    """
    W = wide(1.0)
    for t in range(len(ratios) - 1, -1, -1):
        later = LaterProduct(W, goes_on[t])
        W = later * ratios[t]
        store(weights, t, W if own_action else later * 1.0)


@kernel
def average_weighted_returns(
    keys: Ids, returns: Floats, weights: Floats, visits: Ids, Returns: Floats
) -> None:
    """The box of section 5.6: C ← C + W and V ← V + (W / C)(G − V), which is ΣWG / ΣW."""
    for visit in range(len(visits)):
        t = visits[visit]
        append_weighted(Returns[keys[t]], returns[t], load(weights, t))


@kernel
def per_decision_returns(
    rewards: Floats, ratios: Floats, discounts: Column, own_action: bool, targets: Floats
) -> None:
    """Section 5.9: each reward is weighted only by the decisions before it.

    G(t) = ρ(t) (R(t+1) + γ G(t+1))
    """
    G = wide(0.0)
    for t in range(len(rewards) - 1, -1, -1):
        later = G
        G = ratios[t] * rewards[t] + ratios[t] * discounts[t] * later
        targets[t] = narrow(G if own_action else rewards[t] + discounts[t] * later)


@kernel
def discounting_aware_returns(
    rewards: Floats,
    ratios: Floats,
    discounts: Column,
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
        D_given_action = (1.0 - discounts[t]) + discounts[t] * D
        N_given_action = rewards[t] * D_given_action + discounts[t] * N
        N, D = ratios[t] * N_given_action, ratios[t] * D_given_action
        targets[t] = N_given_action / D_given_action
        store(weights, t, D if own_action else D_given_action)


@kernel
def doubly_robust_returns(
    rewards: Floats,
    ratios: Floats,
    discounts: Column,
    fitted_v: Column,
    fitted_q: Column,
    own_action: bool,
    targets: Floats,
) -> None:
    """Jiang and Li (2016): per-decision sampling of only what a fitted Q fails to predict.

    G(t) = V̂(S(t)) + ρ(t) (R(t+1) + γ G(t+1) − Q̂(S(t), A(t)))
    """
    G = wide(0.0)
    for t in range(len(rewards) - 1, -1, -1):
        later = G
        G = fitted_v[t] + ratios[t] * (rewards[t] - fitted_q[t]) + ratios[t] * discounts[t] * later
        targets[t] = narrow(G if own_action else rewards[t] + discounts[t] * later)
