"""How often the 95% intervals hold the true value, beside the t interval and the bootstrap.

    python benchmarks/coverage_study.py [--replications N] [--only TEXT]

Prints Markdown, and exits with 1 if a setting covers less than 93%.
"""

import argparse
import sys
import time
import zlib
from dataclasses import dataclass

import numpy as np
from coverage_settings import BEYOND_AN_ASSUMED_RANGE, SETTINGS, Trial
from scipy.special import stdtrit

import mcrl

SIZES = (100, 1_000, 10_000)
LEAST_COVERAGE = 0.93
RESAMPLES = 400
NO_INTERVAL = (np.nan, np.nan)


def t_interval(terms):
    half_width = stdtrit(len(terms) - 1, 0.975) * terms.std(ddof=1) / len(terms) ** 0.5
    return terms.mean() - half_width, terms.mean() + half_width


def percentile_bootstrap(terms, rng):
    # Drawing how often each distinct term recurs is the same as drawing the terms, and quicker.
    distinct, counts = np.unique(terms, return_counts=True)
    resampled = rng.multinomial(len(terms), counts / len(terms), RESAMPLES)
    return np.quantile(resampled @ distinct / len(terms), [0.025, 0.975])


@dataclass
class Score:
    """Coverage and median width are over the replications that gave an interval."""

    coverage: float
    width: float
    absent: float

    @staticmethod
    def of(truths, intervals):
        low, high = np.array(intervals, float).T
        given = ~np.isnan(low)
        if not given.any():
            return Score(np.nan, np.nan, 1.0)
        rounding = 1e-12 * np.abs(truths)
        holds = (low - rounding <= truths) & (truths <= high + rounding)
        return Score(holds[given].mean(), np.median((high - low)[given]), 1 - given.mean())

    def __str__(self):
        return "" if self.absent == 1 else f"{self.coverage:.1%} ({self.width:.2g})"


def study(name, setting, episodes, replications):
    """The scores of mcrl, the t interval and the bootstrap, on the same episodes."""
    first_seed = zlib.crc32(f"{name} {episodes}".encode())
    rng, truths, intervals = np.random.default_rng(first_seed), [], []
    for seed in range(first_seed, first_seed + replications):
        try:
            truth, low, high, terms = setting(episodes, seed)
        except mcrl.McrlError as refusal:
            # A true log is taken for a false one at most once in 1,000 times. That is a miss.
            print(f"{name}, seed {seed}: {refusal}", file=sys.stderr)
            truth, low, high, terms = Trial(np.nan, 0.0, 0.0)
        usual = [NO_INTERVAL] * 2
        if terms is not None:
            usual = [t_interval(terms), percentile_bootstrap(terms, rng)]
        truths.append(truth)
        intervals.append([(low, high), *usual])
    return [Score.of(np.array(truths), each) for each in zip(*intervals, strict=True)]


def print_table(settings, replications):
    """Returns mcrl's coverage in every row."""
    print("| Setting | Episodes | mcrl | No interval | t | Bootstrap |\n|---|--:|--:|--:|--:|--:|")
    coverages = []
    for name, setting in settings.items():
        for episodes in SIZES:
            ours, t, bootstrap = study(name, setting, episodes, replications)
            title = name if episodes == SIZES[0] else ""
            absent = f"{ours.absent:.1%}" if ours.absent else ""
            print(f"| {title} | {episodes:,} | {ours} | {absent} | {t} | {bootstrap} |", flush=True)
            coverages.append(ours.coverage)
    return coverages


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replications", type=int, default=1000)
    parser.add_argument("--only", default="", help="run the settings whose names hold this text")
    arguments = parser.parse_args()

    def chosen(settings):
        return {name: each for name, each in settings.items() if arguments.only in name}

    print("Coverage of 95% intervals, with their median width in brackets.\n")
    coverages = print_table(chosen(SETTINGS), arguments.replications)
    print("\nWhere an assumed range fails:\n")
    print_table(chosen(BEYOND_AN_ASSUMED_RANGE), arguments.replications)
    short = sum(coverage < LEAST_COVERAGE for coverage in coverages)
    print(
        f"\n{short} of {len(coverages)} rows of the first table cover under {LEAST_COVERAGE:.0%}."
    )
    print(f"{time.process_time():,.0f} s of processor time.")
    return int(short > 0)


if __name__ == "__main__":
    sys.exit(main())
