"""Large logs, beside plain Polars and beside mcrl 0.1.0, which is taken from git."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from measuring import heading, in_new_process, race, row, unpack_release

import mcrl

STATES, ACTIONS, FILE_ROWS = 1000, 4, 10_000_000
OFFERS = ["wait", "email", "call", "offer, 10%"]
TIMESTAMP = "%Y-%m-%d %H:%M:%S"
# Prints the best time of `compare` on a log, warm, and its estimate.
TIMED_COMPARE = """
import sys, timeit, mcrl
log, policy, repeats = sys.argv[1:]
if log.endswith("frame.parquet"):
    import pandas
    log = pandas.read_parquet(log)
value = mcrl.compare(log, policy).value
print(min(timeit.repeat(lambda: mcrl.compare(log, policy), number=1, repeat=int(repeats))), value)
"""


def write_log(path, number, uneven):
    """Ten million rows. Uneven episodes run from one step to hundreds of thousands."""
    rng = np.random.default_rng(number)
    lengths = np.full(FILE_ROWS // 10, 10)
    if uneven:
        lengths = np.minimum(1 + rng.pareto(1.1, FILE_ROWS), 500_000).astype(int)
    lengths = lengths[: np.searchsorted(lengths.cumsum(), FILE_ROWS) + 1]
    episode = np.repeat(np.arange(len(lengths)), lengths)[:FILE_ROWS]
    columns = {
        "episode": episode + number * FILE_ROWS,
        "step": np.arange(FILE_ROWS) - (lengths.cumsum() - lengths)[episode],
        "state": rng.integers(STATES, size=FILE_ROWS),
        "action": rng.integers(ACTIONS, size=FILE_ROWS),
        "reward": rng.normal(size=FILE_ROWS),
        "propensity": np.full(FILE_ROWS, 1 / ACTIONS),
    }
    pl.DataFrame(columns).write_parquet(path)


def exported(rows):
    """A log as it is exported: in time order, with text ids, timestamps and a quoted cell."""
    rng = np.random.default_rng(rows)
    lengths = rng.integers(1, 20, rows // 9)
    episode = np.repeat(np.arange(len(lengths)), lengths)[:rows]
    day = np.arange(rows) - (lengths.cumsum() - lengths)[episode]
    began = 1_704_067_200 + rng.integers(30 * 86_400, size=len(lengths))
    columns = {
        "episode": episode * 7919 % 10_000_019,
        "step": (began[episode] + day * 86_400) * 1000,
        "state": rng.integers(20, size=rows),
        "action": rng.integers(ACTIONS, size=rows),
        "reward": rng.normal(size=rows).round(2),
        "propensity": 1 / ACTIONS,
    }
    return (
        pl.DataFrame(columns)
        .sort("step")
        .with_columns(
            episode=pl.format("customer-{}", "episode"),
            step=pl.col("step").cast(pl.Datetime("ms")),
            state=pl.format("segment {}", "state"),
            action=pl.col("action").replace_strict(range(ACTIONS), OFFERS),
        )
    )


def write_files(folder):
    small = exported(3_000_000)
    small.write_csv(folder / "export.csv", datetime_format=TIMESTAMP)
    small.write_parquet(folder / "frame.parquet")
    for number, rows in enumerate(exported(30_000_000).iter_slices(3_000_000)):
        rows.write_parquet(folder / f"export-{number}.parquet")
    chances = dict(zip(OFFERS, [0.22, 0.28, 0.24, 0.26], strict=True))
    rule = [(f"segment {state}", *each) for state in range(20) for each in chances.items()]
    names = ["state", "action", "probability"]
    pl.DataFrame(rule, names, orient="row").write_parquet(folder / "rule.parquet")

    for number in range(10):
        write_log(folder / f"even-{number}.parquet", number, uneven=False)
    write_log(folder / "uneven.parquet", 0, uneven=True)
    policy = {
        "state": np.repeat(np.arange(STATES), ACTIONS),
        "action": np.tile(np.arange(ACTIONS), STATES),
        "probability": np.random.default_rng(0).dirichlet([50] * ACTIONS, STATES).ravel(),
    }
    pl.DataFrame(policy).write_parquet(folder / "policy.parquet")


def by_hand(log, policy):
    """Summing logarithms is several times faster in Polars than a product."""
    ratio = pl.col("probability") / pl.col("propensity")
    return (
        pl.scan_parquet(log)
        .join(pl.scan_parquet(policy), on=["state", "action"])
        .group_by("episode")
        .agg(weight=ratio.log().sum().exp(), G=pl.col("reward").sum())
        .select((pl.col("weight") * pl.col("G")).sum() / pl.col("weight").sum())
        .collect()
        .item()
    )


def scan_cast_and_sort(log):
    numbers = pl.col("reward", "propensity").cast(pl.Float64)
    times = pl.col("step").str.to_datetime(TIMESTAMP)
    rows = pl.scan_csv(log, infer_schema=False).with_columns(numbers, times)
    return rows.sort(pl.col("episode").hash(), "step").collect().height


def measure_exports(folder):
    rule, release = folder / "rule.parquet", unpack_release(folder / "release")

    def timed(log, repeats, environment):
        command = [sys.executable, "-c", TIMED_COMPARE, folder / log, rule, str(repeats)]
        printed = subprocess.check_output(command, env=os.environ | environment)
        return tuple(map(float, printed.split()))

    for title, log, repeats in (
        ("Parquet in time order, 30 million rows in ten files", "export-*.parquet", 1),
        ("A pandas frame in time order, 3 million rows", "frame.parquet", 3),
    ):
        turns = [(timed(log, repeats, release), timed(log, repeats, {})) for _ in range(2)]
        (before, expected), (ours, value) = map(min, zip(*turns, strict=True))
        assert abs(value - expected) < 1e-9, "the estimates differ"
        row(title, f"{ours:.2f} s", "")
        row("Speed over mcrl 0.1.0", f"{before / ours:.2f}", "2")
    arguments = ("-m", "mcrl", "compare", str(folder / "export-*.parquet"), "--policy", str(rule))
    row("Peak memory: those 30 million rows", f"{in_new_process(*arguments)[1]:.0f} MB", "1,500 MB")


def measure_csv(folder):
    log = folder / "export.csv"
    (plain, _), (ours, _) = race(
        partial(scan_cast_and_sort, log), partial(mcrl.compare, log, folder / "rule.parquet")
    )
    row("CSV in time order, 3 million rows", f"{ours:.2f} s", "")
    row("Time over scanning, casting and sorting in Polars", f"{ours / plain:.2f}", "1.5 at most")


def measure_grouped(folder):
    policy = folder / "policy.parquet"

    def whole_process(log):
        runs = (
            in_new_process("-m", "mcrl", "predict", str(folder / log), "--policy", str(policy))
            for _ in range(2)
        )
        return min(runs)[1]

    few, many, uneven = map(whole_process, ("even-0.parquet", "even-*.parquet", "uneven.parquet"))
    row("Peak memory: 10 million rows, even and uneven", f"{few:.0f} and {uneven:.0f} MB", "")
    row("Peak memory: 100 million rows", f"{many:.0f} MB", "2,000 MB")

    for name, file in (("even", "even-0.parquet"), ("uneven", "uneven.parquet")):
        log = folder / file
        (hand, expected), (ours, result) = race(
            partial(by_hand, log, policy), partial(mcrl.compare, log, policy), repeats=7
        )
        assert abs(result.value - expected) < 1e-9, "the estimates differ"
        row(f"Parquet grouped by episode, 10 million rows, {name} episodes", f"{ours:.2f} s", "")
        row("Speed over the Polars query", f"{hand / ours:.2f}", "1")
    (ten, _), (hundred, _) = race(
        *(
            partial(mcrl.predict, folder / log, policy)
            for log in ("even-0.parquet", "even-*.parquet")
        ),
        repeats=3,
    )
    row(
        "The time of 100 million rows over that of 10 million", f"{hundred / ten:.1f}", "12 at most"
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        write_files(Path(sys.argv[1]))
        raise SystemExit
    heading("Logs")
    with tempfile.TemporaryDirectory() as scratch:
        # In another process, as a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, __file__, scratch], check=True)
        for measure in (measure_exports, measure_grouped, measure_csv):
            measure(Path(scratch))
