"""Ordinary importance sampling, ΣρG / n (equation 5.5)."""

from mcrl.core.arrays import Floats
from mcrl.estimators.base import Estimator


class Ordinary(Estimator):
    def estimate(self) -> Floats:
        return self.averaged.ordinary_mean()

    def weight(self) -> Floats:
        return self.averaged.count


ESTIMATOR = Ordinary
