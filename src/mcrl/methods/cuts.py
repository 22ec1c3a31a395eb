"""The rest of the return of an episode that control has cut. It is not in the book.

To take it for 0 would make a cut look better or worse than an ending, by whatever constant the
task happens to add to its rewards.
"""

import math

from mcrl.core.arrays import Floats
from mcrl.core.jit import inline


@inline
def return_after_cut(
    rewards: Floats, counted: int, end: int, gamma: float, worst_ending: float
) -> float:
    """The episode's tail is rewards[counted:end].

    With a discount, the tail's mean reward goes on for ever, as it does in a loop. Without one,
    the episode must end some time, and it is charged the lowest reward that any has ended on.
    """
    if gamma == 1:
        return 0.0 if math.isinf(worst_ending) else worst_ending
    total = 0.0
    for t in range(counted, end):
        total += rewards[t]
    return total / (end - counted) / (1 - gamma)
