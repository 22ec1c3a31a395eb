"""`predict` on large logs, beside a Polars query that gives only the weighted estimate."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from measuring import heading, in_new_process, race, row

import mcrl

STATES, ACTIONS, FILE_ROWS = 1000, 4, 10_000_000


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


def write_files(folder):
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


def measure(folder):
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
            partial(by_hand, log, policy), partial(mcrl.predict, log, policy), repeats=7
        )
        assert abs(result.value - expected) < 1e-9, "the estimates differ"
        row(f"10 million rows, {name} episodes", f"{ours:.2f} s", "")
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
        measure(Path(scratch))
