"""Each episode's doubly robust score for a policy, with a fitted model in place of the table."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mcrl.core.arrays import Floats, Ints
from mcrl.covariates.cases import Cases
from mcrl.methods.importance import doubly_robust_returns

if TYPE_CHECKING:  # which need scikit-learn
    from mcrl.covariates.fitting import Fitter
    from mcrl.covariates.models import Family


class Aim(NamedTuple):
    """A policy's probabilities at each row."""

    taken: Floats  # of the logged action
    chances: Floats | None  # of every action, unless the policy is only a column


@dataclass(frozen=True)
class Fit:
    """One family's, for one policy. All but the scores are by row."""

    scores: Floats
    residuals: Floats  # what followed the logged action, less its fitted mean
    propensities: Floats


def one_step_back(targets: Floats, ratios: Floats, fitted_v: Floats, fitted_q: Floats) -> Floats:
    """The doubly robust rule, for rows whose `targets` already hold all that follows them."""
    scores, ends = np.empty(len(targets)), np.zeros(len(targets))
    V, Q = np.ascontiguousarray(fitted_v), np.ascontiguousarray(fitted_q)
    doubly_robust_returns(targets, ratios, ends, V, Q, True, scores)
    return scores


def fit_policy(fitter: "Fitter", family: "Family", aim: Aim, propensities: Floats) -> Fit:
    """Backwards over the steps, with the next step's score as part of each one's target."""
    cases = fitter.cases
    scores, residuals = np.zeros((2, cases.episodes.steps))
    for step, rows in reversed(list(enumerate(cases.rows_by_step))):
        targets = cases.with_next(rows, scores)
        if aim.chances is None:
            V = Q = fitter.outcomes(family, step, targets, [None])[:, 0]
        else:
            chances, fitted = aim.chances[rows], np.zeros((len(rows), fitter.width))
            used = np.flatnonzero(chances.any(axis=0)).tolist()
            fitted[:, used] = fitter.outcomes(family, step, targets, used)
            V, Q = (chances * fitted).sum(axis=1), of_logged(cases, rows, fitted)
        scores[rows] = one_step_back(targets, aim.taken[rows] / propensities[rows], V, Q)
        residuals[rows] = targets - Q
    return Fit(scores[cases.firsts], residuals, propensities)


def of_logged(cases: Cases, rows: Ints, by_action: Floats) -> Floats:
    return by_action[np.arange(len(rows)), cases.episodes.actions[rows]]
