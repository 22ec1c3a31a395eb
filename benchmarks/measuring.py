"""Timing contestants side by side, and printing each figure beside its target."""

import io
import os
import platform
import subprocess
import sys
import tarfile
import time
from importlib.metadata import version
from pathlib import Path

RELEASE = "6fc8b50"  # mcrl 0.1.0


def race(*contestants, repeats=5):
    """Each one's best time and last result. They take turns, so that noise falls on all alike."""
    results = [contestant() for contestant in contestants]  # to warm up
    best = [float("inf")] * len(contestants)
    for _ in range(repeats):
        for number, contestant in enumerate(contestants):
            began = time.perf_counter()
            results[number] = contestant()
            best[number] = min(best[number], time.perf_counter() - began)
    return list(zip(best, results, strict=True))


def in_new_process(*arguments, **environment):
    """The seconds and the peak megabytes of Python run with these arguments."""
    began = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *arguments], stdout=subprocess.DEVNULL, env=os.environ | environment
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed.")
    return time.perf_counter() - began, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def unpack_release(folder):
    """Takes its source from git, and gives the environment in which Python imports that."""
    command = ["git", "-C", Path(__file__).parents[1], "archive", RELEASE, "src"]
    with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(command))) as archive:
        archive.extractall(folder, filter="data")
    return {"PYTHONPATH": str(folder / "src")}


def machine():
    processor, details = platform.processor(), Path("/proc/cpuinfo")
    if details.exists():
        names = [line for line in details.read_text().splitlines() if "model name" in line]
        processor = names[0].partition(": ")[2] if names else processor
    packages = ("mcrl", "numba", "numpy", "gymnasium", "polars")
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    return f"{processor}, {os.cpu_count()} cores; Python {platform.python_version()}, {versions}"


def heading(title, *columns):
    columns = columns or ("Measure", "Figure", "Target")
    print(f"\n## {title}\n\n{machine()}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
