"""How often the 95% intervals hold the true value, beside the t interval and the bootstrap.

    python benchmarks/coverage_study.py [--replications N] [--only TEXT]

Prints Markdown, and exits with 1 if a setting covers less than 93%.
"""

import argparse
import sys
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context

import numpy as np
from coverage_designs import FALSELY_DECLARED, OTHER_LOGS, TRIALS
from coverage_settings import BEYOND_AN_ASSUMED_RANGE, SETTINGS, Trial
from scipy.special import stdtrit

import mcrl

SIZES = (100, 1_000, 10_000)
LEAST_COVERAGE = 0.93
RESAMPLES = 400
NO_INTERVAL = (np.nan, np.nan)


def at_usual_sizes(settings):
    return {name: (setting, SIZES) for name, setting in settings.items()}


# Each has a title, settings, the headings after mcrl's own, and whether coverage is promised.
TABLES = [
    (
        "Values and differences",
        at_usual_sizes(SETTINGS),
        ["No interval", "Power", "t", "Bootstrap"],
        True,
    ),
    (
        "Trials",
        TRIALS,
        ["No interval", "Welch", "Width over Welch's", "Power", "Welch's power"],
        True,
    ),
    ("Other logs", OTHER_LOGS, ["No interval", "Fell back"], True),
    (
        "Where an assumption is false",
        at_usual_sizes(BEYOND_AN_ASSUMED_RANGE) | FALSELY_DECLARED,
        ["Fell back"],
        False,
    ),
]
EVERY = {name: each for _, settings, *_ in TABLES for name, each in settings.items()}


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
    """Coverage and median width are over the replications that gave an interval. Power is the
    share of all whose interval lies on the truth's side of 0."""

    coverage: float
    width: float
    absent: float
    power: float

    @staticmethod
    def of(truths, intervals):
        low, high = np.array(intervals, float).T
        given = ~np.isnan(low)
        if not given.any():
            return Score(np.nan, np.nan, 1.0, 0.0)
        rounding = 1e-12 * np.abs(np.nan_to_num(truths, posinf=0))
        holds = (low - rounding <= truths) & (truths <= high + rounding)
        power = np.mean(((truths > 0) & (low > 0)) | ((truths < 0) & (high < 0)))
        return Score(holds[given].mean(), np.median((high - low)[given]), 1 - given.mean(), power)

    def __str__(self):
        width = f" ({self.width:.2g})" if self.width else ""
        return "" if self.absent == 1 else f"{self.coverage:.1%}{width}"


def study(row, replications):
    """A row's cells, by their headings."""
    name, episodes = row
    first_seed, setting = zlib.crc32(f"{name} {episodes}".encode()), EVERY[name][0]
    rng, trials, intervals = np.random.default_rng(first_seed), [], []
    for seed in range(first_seed, first_seed + replications):
        try:
            trial = setting(episodes, seed)
        except mcrl.McrlError as refusal:  # a true log that is taken for a false one is a miss
            print(f"{name}, seed {seed}: {refusal}", file=sys.stderr)
            trial = Trial(np.nan, 0.0, 0.0)
        usual = [trial.usual or NO_INTERVAL, NO_INTERVAL]
        if trial.terms is not None:
            usual = [t_interval(trial.terms), percentile_bootstrap(trial.terms, rng)]
        trials.append(trial._replace(terms=None))
        intervals.append([(trial.low, trial.high), *usual])
    truths = np.array([trial.truth for trial in trials])
    ours, t, bootstrap = (Score.of(truths, each) for each in zip(*intervals, strict=True))
    has_power = any(trial.is_difference and trial.truth for trial in trials)
    fell_back = np.mean([bool(trial.fell_back) for trial in trials])
    return {
        "Episodes": f"{episodes:,}",
        "mcrl": ours,
        "No interval": f"{ours.absent:.1%}" if ours.absent else "",
        "Power": f"{ours.power:.0%}" if has_power else "",
        "t": t,
        "Bootstrap": bootstrap,
        "Welch": t,
        "Width over Welch's": f"{ours.width / t.width:.2f}" if t.width else "",
        "Welch's power": f"{t.power:.0%}" if has_power else "",
        "Fell back": f"{fell_back:.0%}" if fell_back else "",
    }


def print_table(settings, headings, measure):
    """Returns mcrl's coverage in every row."""
    headings = ["Episodes", "mcrl", *headings]
    print(f"| Setting | {' | '.join(headings)} |\n|---|{'--:|' * len(headings)}")
    rows, coverages = [(name, size) for name, (_, sizes) in settings.items() for size in sizes], []
    for (name, size), cells in zip(rows, measure(rows), strict=True):
        title = name if size == settings[name][1][0] else ""
        print(f"| {title} | {' | '.join(str(cells[each]) for each in headings)} |", flush=True)
        coverages.append(cells["mcrl"].coverage)
    return coverages


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replications", type=int, default=1000)
    parser.add_argument("--only", default="", help="run the settings whose names hold this text")
    arguments, began, coverages = parser.parse_args(), time.monotonic(), []
    print("Coverage of 95% intervals, with their median width in brackets.")
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        measure = partial(pool.map, partial(study, replications=arguments.replications))
        for title, settings, headings, is_promised in TABLES:
            chosen = {name: each for name, each in settings.items() if arguments.only in name}
            print(f"\n{title}:\n")
            found = print_table(chosen, headings, measure)
            coverages += found if is_promised else []
    short = sum(coverage < LEAST_COVERAGE for coverage in coverages)
    print(
        f"\n{short} of the {len(coverages)} rows that promise it cover under {LEAST_COVERAGE:.0%}."
    )
    print(f"{time.monotonic() - began:,.0f} s.")
    return int(short > 0)


if __name__ == "__main__":
    sys.exit(main())
