"""Measure mcrl beside EnvPool, gymnax, JAX, SCOPE-RL, Stable-Baselines3 and DoubleML, as Markdown.

Needs only Python, on Linux or macOS. Everything is installed into `.venv-peers`, or the folder
named by MCRL_PEERS_VENV. It exits with 1 if anything went unmeasured or gave a wrong answer.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import log_race
import machine
import simulation_race
from environments import HERE, MAIN, SCOPE_RL, Unavailable, install, last_line
from report import Report

PEERS = {
    "simulation": ["envpool", "jax", "gymnax"],
    "logs": ["scope_rl"],
    "networks": ["sb3"],
    "covariates": ["doubleml"],
}


def listed(versions):
    return ", ".join(f"{name} {version}" for name, version in versions.items())


def simulation(report, missing, quick):
    seconds, repeats = (0.2, 1) if quick else (1.0, 3)
    cores = machine.usable_cores()
    peers = listed(MAIN.versions("envpool", "gymnax", "jax"))
    report.paragraph(
        f"Simulation ({peers}): the best of {repeats} warm calls of about {seconds} s, taken in "
        "turns on the same cores, each checked against the exact answer."
    )
    core_counts = sorted({1, cores}) if machine.CAN_PIN else [cores]
    simulation_race.measure(report, core_counts, seconds, repeats, missing)


def logs(report, missing, quick, folder):
    if "scope_rl" in missing:
        report.failure(f"SCOPE-RL was not measured: {missing['scope_rl']}")
        return
    episodes, repeats = (2000, 1) if quick else (100_000, 3)
    peers = listed(SCOPE_RL.versions("scope-rl", "torch"))
    report.paragraph(
        f"Logs ({peers}): {episodes:,} episodes, of 20 steps each or of geometric lengths with a "
        "mean of 20 and at most 100. The whole process for the weighted estimate, on all cores, "
        f"best of {repeats}. A log is timed only if these estimates agree to "
        f"{log_race.TOLERANCE}: {', '.join(log_race.SHARED_ESTIMATORS)}."
    )
    log_race.measure(report, folder, episodes, repeats)


def networks(report, missing, quick):
    about = (
        f"Trained networks ({listed(MAIN.versions('stable-baselines3', 'torch'))}): mcrl's steps a "
        "second over those of evaluate_policy. The targets are 10 and 1."
    )
    run_script(report, "network_race.py", "Stable-Baselines3", about, missing.get("sb3"), quick)


def covariates(report, missing, quick):
    about = (
        f"Covariates ({listed(MAIN.versions('doubleml', 'scikit-learn'))}): the average effect, "
        "with scikit-learn's default boosting for DoubleML. The curved design's is 1."
    )
    run_script(report, "covariate_race.py", "DoubleML", about, missing.get("doubleml"), quick)


def run_script(report, script, peer, about, why_missing, quick):
    if why_missing is not None:
        report.failure(f"{peer} was not measured: {why_missing}")
        return
    report.paragraph(about)
    command = MAIN.command(script, *(["--quick"] if quick else []))
    done = subprocess.run(command, capture_output=True, text=True)
    report.paragraph(done.stdout.strip())
    if done.returncode:
        report.failure(f"{peer}: {last_line(done.stderr)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that all runs")
    parser.add_argument("--only", choices=PEERS, help="measure only this part")
    options = parser.parse_args()
    parts = [options.only] if options.only else list(PEERS)
    try:
        missing = install([peer for part in parts for peer in PEERS[part]])
    except Unavailable as reason:
        return f"mcrl was not measured: {reason}"

    report = Report()
    ours = listed(MAIN.versions("mcrl", "numba", "numpy", "polars", "gymnasium"))
    report.paragraph(f"{machine.description()}; {ours}.")
    if options.quick:
        report.paragraph("A quick run: the targets are meant for the full sizes.")
    with tempfile.TemporaryDirectory() as scratch:
        # An empty cache, as Numba does not notice every change to the source.
        os.environ["NUMBA_CACHE_DIR"] = scratch
        os.environ["PYTHONPATH"] = str(HERE.parent)  # for the baselines
        if "simulation" in parts:
            simulation(report, missing, options.quick)
        if "logs" in parts:
            logs(report, missing, options.quick, Path(scratch))
        if "networks" in parts:
            networks(report, missing, options.quick)
        if "covariates" in parts:
            covariates(report, missing, options.quick)
    print(report)
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
