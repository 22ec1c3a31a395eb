"""The same returns as `discounted_returns`, with no backward pass where an episode paid nothing."""

import numpy as np

from mcrl.core.arrays import Flags, Floats, Ids
from mcrl.core.jit import kernel
from mcrl.core.views import Column
from mcrl.methods.prediction import step_back

_FEWEST_STEPS, _MOST_PAID = 1 << 16, 0.2


def is_sparse(steps: int, paid_an_episode: float) -> bool:
    """Whether a batch repays it. Smaller ones would not even repay compiling it."""
    return steps >= _FEWEST_STEPS and paid_an_episode < _MOST_PAID


@kernel
def sparse_returns(paid: Ids, rewards: Column, gamma: float, last: Flags, returns: Floats) -> None:
    """`paid` lists the steps whose reward is not 0, and `returns` begins as all 0."""
    done = len(returns)
    for place in range(len(paid) - 1, -1, -1):
        t = int(np.int64(paid[place]))
        if t < done:
            returns[t] = G = rewards[t]
            while t > 0 and not last[t - 1]:
                t -= 1
                returns[t] = G = step_back(G, rewards[t], gamma)
            done = t
