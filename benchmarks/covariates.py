"""Logs with covariates: coverage, width, the learned rule's gain, and time.

python benchmarks/covariates.py [--replications N] [--only coverage|rules|time]
"""

import argparse
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import covariate_designs as designs
import numpy as np
from coverage_designs import welch
from measuring import heading, row

import mcrl

DESIGNS = {
    "Linear": designs.linear,
    "Curved": designs.curved,
    "Curved, among 20 covariates": partial(designs.curved, width=20),
    "Kang and Schafer": designs.kang_and_schafer,
    "The same, distorted": partial(designs.kang_and_schafer, distorted=True),
    "Two steps": partial(designs.several_steps, 2),
    "Three steps": partial(designs.several_steps, 3),
    "A trial, with predictive covariates": designs.trial,
    "A trial, with uninformative ones": partial(designs.trial, telling=0),
    "A trial with rare buyers, and uninformative ones": designs.rare_buyers,
}


def compared(log):
    return mcrl.compare(
        log,
        "always:1",
        "always:0",
        columns=designs.covariates_of(log),
        one_step="step" not in log.columns,
        estimate_propensities="propensity" not in log.columns,
        progress=False,
    )


def replicate(name, seed):
    """Whether it covers, its width, and that of Welch's interval. NaN if it is refused."""
    log, truth = DESIGNS[name](np.random.default_rng(seed), 1000)
    low, high = welch(*(log.filter(action=arm)["reward"].to_numpy() for arm in (1, 0)))
    try:
        result = compared(log)
    except mcrl.McrlError:
        return 0.0, np.nan, np.nan
    return result.low <= truth <= result.high, result.high - result.low, high - low


def coverage(pool, replications):
    title = f"Coverage in {replications} logs of 1,000 episodes, with a refusal as a miss"
    heading(title, "Design", "Coverage", "Refused", "Median width", "Over Welch's")
    for name in DESIGNS:
        covers, widths, usual = np.array(
            [*pool.map(partial(replicate, name), range(replications))]
        ).T
        width, refused = np.nanmedian(widths), np.isnan(widths).mean()
        ratio = f"{width / np.nanmedian(usual):.2f}" if name.startswith("A trial") else ""
        row(
            name, f"{covers.mean():.1%}", f"{refused:.1%}" if refused else "", f"{width:.2g}", ratio
        )


def gain(name, seed):
    """Over the best single action, as a share of what the best rule gains."""
    rng, effect = np.random.default_rng(seed), designs.EFFECTS[name]
    log = designs.with_effect(effect, rng, 10_000)
    learned = mcrl.control(log, columns=designs.covariates_of(log), one_step=True, seed=seed).policy
    X = rng.normal(size=(100_000, 10))
    acts = learned.rule.actions_for({f"x{n}": column for n, column in enumerate(X.T)}).astype(int)
    plain = max(effect(X).mean(), 0)
    return ((acts * effect(X)).mean() - plain) / (np.maximum(effect(X), 0).mean() - plain)


def rules(pool):
    heading(
        "The learned rule's share of the gain, in ten trials of 10,000", "Design", "Median", "Worst"
    )
    for name in designs.EFFECTS:
        gains = list(pool.map(partial(gain, name), range(10)))
        row(name, f"{np.median(gains):.0%}", f"{min(gains):.0%}")


def times():
    heading("The curved design with 20 covariates", "Rows", "compare, s", "Answer", "control, s")
    for size in (100_000, 1_000_000):
        log, _ = designs.curved(np.random.default_rng(0), size, 20)
        began, result = time.perf_counter(), compared(log)
        between, columns = time.perf_counter(), designs.covariates_of(log)
        mcrl.control(log, columns=columns, one_step=True, estimate_propensities=True, seed=0)
        answer = f"{result.difference:.3f} ({result.low:.3f} to {result.high:.3f})"
        row(f"{size:,}", f"{between - began:.1f}", answer, f"{time.perf_counter() - between:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replications", type=int, default=200)
    parser.add_argument("--only", choices=("coverage", "rules", "time"))
    arguments = parser.parse_args()
    if arguments.only in (None, "time"):
        times()
    os.environ["OMP_NUM_THREADS"] = "1"  # as each core has a process
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        if arguments.only in (None, "coverage"):
            coverage(pool, arguments.replications)
        if arguments.only in (None, "rules"):
            rules(pool)
