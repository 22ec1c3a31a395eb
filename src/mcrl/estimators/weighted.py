"""Weighted importance sampling, ΣρG / Σρ (equation 5.6). On-policy it is the plain average."""

from mcrl.estimators.base import Estimator


class Weighted(Estimator):
    stays_within_returns = True


ESTIMATOR = Weighted
