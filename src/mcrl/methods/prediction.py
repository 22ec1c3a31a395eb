"""Monte Carlo prediction (Sutton and Barto, sections 5.1 and 5.2).

The textbook's box has three parts: work out the return G of every step, pick the visits that
count, and average their returns. The first two are here; `stats.moments` averages.

Each rule runs over episodes laid end to end, with `last` marking each one's final step. A key is
a state when estimating V, and a state-action pair when estimating Q.
"""

import numpy as np

from mcrl.core.arrays import Flags, Floats, Ids
from mcrl.core.intrinsics import flag, list_bits, multiply_add
from mcrl.core.jit import inline, kernel


@inline
def step_back(later_return: float, reward: float, gamma: float) -> float:
    """G ← γG + R(t+1)."""
    G: float = multiply_add(gamma, later_return, reward)
    return G


@kernel
def discounted_returns(rewards: Floats, last: Flags, gamma: float, returns: Floats) -> None:
    """returns[t] = R(t+1) + γ R(t+2) + …, for t = T−1, T−2, …, 0."""
    G = 0.0
    for t in range(len(rewards) - 1, -1, -1):
        G = step_back(G, rewards[t], gamma * (1 - flag(last, t)))
        returns[t] = G


@kernel
def first_visits(keys: Ids, last: Flags, episode: int, seen_in: Ids, visits: Ids) -> int:
    """List each t unless its key appears at 0, 1, …, t−1 of the same episode. Returns how many.

    `seen_in[key]` is the latest episode that held the key. Episodes are numbered from `episode`.
    """
    count, number = 0, np.uint32(episode)
    # Verdicts are gathered a word at a time: listing each at once would stall the next look-up.
    for begin in range(0, len(keys), 64):
        firsts, size = np.uint64(0), min(64, len(keys) - begin)
        for offset in range(size):
            t = np.uint64(begin + offset)
            key = keys[t]
            firsts += firsts + np.uint64(seen_in[key] < number)
            seen_in[key] = number
            number = np.uint32(number + flag(last, t))
        count = list_bits(firsts, size, begin, visits, count)
    return count


@kernel
def constant_alpha(
    keys: Ids, returns: Floats, visits: Ids, last: Flags, alpha: float, rows: Floats
) -> None:
    """V ← V + α(G − V), episode by episode, from each one's last visit to its first.

    A row holds V as if it had begun at 0, and the share of its true beginning that is left.
    """
    begin = 0
    while begin < len(visits):
        final_step = np.int64(visits[begin])
        while not last[final_step]:
            final_step += 1
        end = begin
        while end < len(visits) and visits[end] <= final_step:
            end += 1
        for visit in range(end - 1, begin - 1, -1):
            t = visits[visit]
            rows[keys[t], 0] += alpha * (returns[t] - rows[keys[t], 0])
            rows[keys[t], 1] *= 1.0 - alpha
        begin = end
