"""Ordinary discounting-aware importance sampling (equation 5.9), which divides by the visits."""

from mcrl.core.arrays import Floats
from mcrl.estimators.weighted_discounting_aware import WeightedDiscountingAware


class DiscountingAware(WeightedDiscountingAware):
    def estimate(self) -> Floats:
        return self.own.ordinary_mean()

    def weight(self) -> Floats:
        return self.own.count


ESTIMATOR = DiscountingAware
