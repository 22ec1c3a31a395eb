"""How far a hidden cause of both action and reward could move an estimate.

It may change the odds of an action by a factor of up to Λ (Dorn, Guo and Kallus, 2021). At worst,
the episodes that did not take an action were like the best, or the worst, of those that did.
"""

import numpy as np

from mcrl.core.arrays import Floats
from mcrl.covariates.cases import Cases
from mcrl.covariates.scores import Aim, Fit, one_step_back


def furthest_move(cases: Cases, aim: Aim, fit: Fit, odds: float, sign: int) -> Floats:
    """What each episode's score gains at the highest value or, with a sign of −1, the lowest."""
    assert aim.chances is not None
    moves = np.zeros(cases.episodes.steps)
    for rows in reversed(cases.rows_by_step):
        later = cases.with_next(rows, moves) - cases.episodes.rewards[rows]
        residuals, e = sign * fit.residuals[rows] + later, fit.propensities[rows]
        actions, chances = cases.episodes.actions[rows], aim.chances[rows]
        tilts, means = np.zeros(len(rows)), np.zeros(chances.shape[1])
        for action in np.flatnonzero(chances.any(axis=0)):
            if (took := actions == action).any():
                beyond = residuals[took] - np.quantile(residuals[took], odds / (1 + odds))
                tilts[took] = beyond * (odds ** np.sign(beyond) - 1)
                means[action] = tilts[took].mean()
        # Only those who did not take the action are in doubt, and they are a share 1 − e.
        targets = later + (1 - e) * tilts
        moves[rows] = one_step_back(targets, aim.taken[rows] / e, chances @ means, means[actions])
    return sign * moves[cases.firsts]
