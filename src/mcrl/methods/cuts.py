"""The rest of the return of an episode that control has cut. It is not in the book.

To take it for 0 would make a cut look better or worse than an ending, by whatever constant the
task happens to add to its rewards.
"""

from mcrl.core.arrays import Floats
from mcrl.core.jit import inline


@inline
def return_after_cut(
    rewards: Floats, counted: int, end: int, gamma: float, endings: Floats
) -> float:
    """The episode's tail is rewards[counted:end]. `endings` has the lowest and the highest reward
    that any episode has ended on.

    With a discount, the tail's mean reward goes on for ever, as it does in a loop. Without one, a
    policy must end its episodes to have a value, so a cut is charged less than the worst ending.
    """
    if gamma < 1:
        total = 0.0
        for t in range(counted, end):
            total += rewards[t]
        return total / (end - counted) / (1 - gamma)
    worst, best = float(endings[0]), float(endings[1])
    if worst > best:  # none has ended
        return 0.0
    return worst - ((best - worst) / 10 if worst < best else abs(worst))
