"""Weighted discounting-aware importance sampling (equation 5.10)."""

from mcrl.core.arrays import Floats
from mcrl.estimators.base import OfTargets
from mcrl.estimators.scores import Scores
from mcrl.methods.importance import discounting_aware_returns


class WeightedDiscountingAware(OfTargets):
    has_weights = True

    def targets(self, scores: Scores) -> tuple[Floats, Floats]:
        targets, weights = scores.array("targets"), scores.array("target weights", wide=True)
        discounting_aware_returns(*scores.steps, scores.own_action, targets, weights)
        return targets, weights


ESTIMATOR = WeightedDiscountingAware
