"""Monte Carlo prediction (Sutton and Barto, sections 5.1 and 5.2).

The box of section 5.1 does three things with an episode, and so do the first three rules here:

    discounted_returns   going backwards, G ← R(t+1) + γG
    first_visits         skip t if S(t) appears earlier in the episode
    average_returns      append G to Returns(S(t)), whose average is V(S(t))

Each rule runs over many episodes laid end to end. `last[t]` marks an episode's last step, and
`discounts[t]` is 0 there and γ elsewhere. A key is a state for V, and a state-action pair for Q.
"""

import numpy as np

from mcrl.core.arrays import Flags, Floats, Ids
from mcrl.core.intrinsics import multiply_add
from mcrl.core.jit import inline, kernel
from mcrl.core.views import Column
from mcrl.stats.moments import append


@inline
def step_back(G: float, reward: float, discount: float) -> float:
    """G ← R(t+1) + γG."""
    earlier: float = multiply_add(discount, G, reward)
    return earlier


@kernel
def discounted_returns(rewards: Column, discounts: Column, returns: Floats) -> None:
    """returns[t] = R(t+1) + γR(t+2) + γ²R(t+3) + …"""
    G = 0.0
    for t in range(len(returns) - 1, -1, -1):
        returns[t] = G = step_back(G, rewards[t], discounts[t])


@kernel
def first_visits(keys: Ids, last: Flags, first_episode: int, seen_in: Ids, is_first: Flags) -> None:
    """`seen_in[key]` is the latest episode that held the key, and is below `first_episode`."""
    episode = first_episode
    for t in range(len(keys)):
        key = keys[t]
        is_first[t] = seen_in[key] < episode
        seen_in[key] = episode
        episode += last[t]


@kernel
def average_returns(keys: Ids, returns: Floats, visits: Ids, Returns: Floats) -> None:
    """`visits` lists the steps that count. Returns(s) is kept as running sums, not as a list."""
    for visit in range(len(visits)):
        t = visits[visit]
        append(Returns[keys[t]], returns[t])


@kernel
def constant_alpha(
    keys: Ids, returns: Floats, visits: Ids, last: Flags, alpha: float, V: Floats
) -> None:
    """Equation 6.1: V ← V + α(G − V), from each episode's last visit to its first."""
    begin = 0
    while begin < len(visits):
        end = _end_of_episode(visits, begin, last)
        for visit in range(end - 1, begin - 1, -1):
            t = visits[visit]
            V[keys[t]] += alpha * (returns[t] - V[keys[t]])
        begin = end


@inline
def _end_of_episode(visits: Ids, begin: int, last: Flags) -> int:
    """The first of the visits that lies in a later episode than visits[begin]."""
    final_step, end = np.int64(visits[begin]), begin
    while not last[final_step]:
        final_step += 1
    while end < len(visits) and visits[end] <= final_step:
        end += 1
    return end
