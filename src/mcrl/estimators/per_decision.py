"""Per-decision importance sampling (equation 5.15)."""

from mcrl.core.arrays import Floats
from mcrl.estimators.base import OfTargets
from mcrl.estimators.scores import Scores
from mcrl.methods.importance import per_decision_returns


class PerDecision(OfTargets):
    def targets(self, scores: Scores) -> tuple[Floats, None]:
        targets = scores.array("targets")
        per_decision_returns(*scores.steps, scores.own_action, targets)
        return targets, None


ESTIMATOR = PerDecision
