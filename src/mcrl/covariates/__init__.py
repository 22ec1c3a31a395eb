"""Logs whose cases are described by covariates. scikit-learn does the fitting."""
