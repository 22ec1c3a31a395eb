"""Race mcrl and SCOPE-RL from a log file to an estimate, each as a whole fresh process."""

import json
import os
import subprocess
import sys
import tempfile
from math import isclose
from time import perf_counter
from typing import NamedTuple

from environments import MAIN, SCOPE_RL, Unavailable, last_line, say

GAMMA = 0.99
SHARED_ESTIMATORS = ["ordinary", "weighted", "per-decision", "weighted-per-decision"]
TOLERANCE = 1e-8  # SCOPE-RL adds 1e-10 to the mean weight that it divides by
SIDES = {"SCOPE-RL": (SCOPE_RL, "log_with_scope_rl.py"), "mcrl": (MAIN, "log_with_mcrl.py")}
TIMES_FASTER, TIMES_SMALLER = 3, 2


class Run(NamedTuple):
    seconds: float
    mebibytes: float
    estimates: list


def run(who, log, estimators):
    environment, script = SIDES[who]
    command = environment.command(script, log, log.with_name("policy.csv"), GAMMA, *estimators)
    with tempfile.TemporaryFile("w+") as errors:
        began = perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True) as process:
            printed = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        seconds = perf_counter() - began
        if status:
            errors.seek(0)
            raise Unavailable(f"{who} failed: {last_line(errors.read())}")
    mebibytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Run(seconds, mebibytes, json.loads(last_line(printed)))


def check_agreement(log):
    """It also warms the caches of the disk, Python and Numba."""
    theirs, ours = (run(who, log, SHARED_ESTIMATORS).estimates for who in SIDES)
    for name, their, our in zip(SHARED_ESTIMATORS, theirs, ours, strict=True):
        if not isclose(their, our, rel_tol=TOLERANCE):
            raise Unavailable(f"the {name} estimates differ: SCOPE-RL {their}, mcrl {our}")


def race(report, title, log, repeats):
    turns = [[run(who, log, ["weighted"]) for who in SIDES] for _ in range(repeats)]
    if not all(isclose(*a.estimates, *b.estimates, rel_tol=TOLERANCE) for a, b in turns):
        raise Unavailable("the weighted estimates differ")
    for measure, field, form, target in [
        ("Wall time", "seconds", "{:.2f} s", TIMES_FASTER),
        ("Peak memory", "mebibytes", "{:,.0f} MiB", TIMES_SMALLER),
    ]:
        theirs, ours = (
            min(getattr(one, field) for one in side) for side in zip(*turns, strict=True)
        )
        figures = form.format(theirs), form.format(ours)
        report.row(title, measure, *figures, *report.against(theirs / ours, target))


def measure(report, folder, episodes, repeats):
    subprocess.run(MAIN.command("make_logs.py", folder, episodes), check=True)
    report.header("Log", "Measure", *SIDES, "SCOPE-RL ÷ mcrl", "Target", "Met")
    for lengths in ("equal", "uneven"):
        say(f"Timing logs of {lengths} lengths")
        try:
            check_agreement(folder / f"{lengths}.parquet")
            for form in ("Parquet", "CSV"):
                log = folder / f"{lengths}.{form.lower()}"
                race(report, f"{lengths.capitalize()}, {form}", log, repeats)
        except Unavailable as reason:
            report.row(lengths.capitalize(), "not measured")
            report.failure(f"The logs of {lengths} lengths were not measured: {reason}")
