"""The weight of each inner state among those that share its label: how often it is visited."""

import numpy as np
from scipy.sparse import csc_array

from mcrl.core.arrays import Floats
from mcrl.models.edges import edges_of, inner_policy, uniform_policy
from mcrl.models.model import Model

_MOST_WORK = 50_000_000
_STEP_WORK = 2000


def label_weights(model: Model, policy: Floats | None) -> Floats:
    """Weights that sum to 1 behind each label, from the policy's visits or else from the start.

    Behind a label with no such weight, uniform play decides, and failing that all are equal.
    """
    weight = model.start if policy is None else _visits(model, policy)
    if not _totals(model, weight).all():
        weight = np.where(_totals(model, weight) > 0, weight, _visits(model, uniform_policy(model)))
        weight = np.where(_totals(model, weight) > 0, weight, 1.0)
    return weight / _totals(model, weight)


def _totals(model: Model, weight: Floats) -> Floats:
    totals: Floats = np.bincount(model.observed, weight)[model.observed].astype(float)
    return totals


def _visits(model: Model, policy: Floats) -> Floats:
    """The expected visits in an episode, or in its first many steps if it does not end.

    They are summed step by step, as their linear system then has no solution.
    """
    edges = edges_of(model, inner_policy(model, policy))
    entries = edges.probability, edges.successor + 1, edges.first
    step = csc_array(entries, shape=(edges.nodes + 1, edges.nodes))  # Row 0 is END.
    present, visits = model.start, model.start.copy()
    for _ in range(max(200, _MOST_WORK // (step.nnz + _STEP_WORK))):
        present = (step @ present)[1:]
        visits += present
        if (present <= 1e-16 * visits).all():
            break
    return visits
