"""An average effect with estimated propensities, by mcrl and by DoubleML. It prints Markdown."""

import sys
import time

import covariate_designs as designs
import numpy as np
import polars as pl
from causaldata import nhefs_complete
from doubleml import DoubleMLData, DoubleMLIRM
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import mcrl

# Of Hernán and Robins's analysis of the NHANES Epidemiologic Follow-up Study.
NHEFS = [
    "sex",
    "race",
    "age",
    "education",
    "smokeintensity",
    "smokeyrs",
    "exercise",
    "active",
    "wt71",
]


def nhefs():
    table = nhefs_complete.load_pandas().data[[*NHEFS, "qsmk", "wt82_71"]].to_numpy(float)
    return designs.as_log(table[:, :-2], table[:, -2] == 1, table[:, -1])


def by_mcrl(log):
    options = {"columns": designs.covariates_of(log), "one_step": True, "progress": False}
    result = mcrl.compare(log, "always:1", "always:0", estimate_propensities=True, **options)
    return result.difference, result.low, result.high


def by_doubleml(log):
    np.random.seed(0)
    X = log.select(pl.exclude("action", "reward")).to_numpy()
    data = DoubleMLData.from_arrays(X, log["reward"].to_numpy(), log["action"].to_numpy())
    fit = DoubleMLIRM(data, HistGradientBoostingRegressor(), HistGradientBoostingClassifier()).fit()
    return fit.coef[0], *fit.confint().iloc[0]


def cells(estimate, log):
    began = time.perf_counter()
    value, low, high = estimate(log)
    return f"{value:.3f} | {high - low:.3f} | {time.perf_counter() - began:.1f}"


if __name__ == "__main__":
    logs = {"NHEFS, 1,566 rows": nhefs()}
    for size in (1000,) if "--quick" in sys.argv else (1000, 100_000):
        logs[f"Curved, {size:,} rows"] = designs.curved(np.random.default_rng(0), size, 20)[0]
    by_mcrl(nhefs())  # compiles
    print("| Log | mcrl | Width | Seconds | DoubleML | Width | Seconds |\n|---|" + "--:|" * 6)
    for name, log in logs.items():
        print(f"| {name} | {cells(by_mcrl, log)} | {cells(by_doubleml, log)} |", flush=True)
