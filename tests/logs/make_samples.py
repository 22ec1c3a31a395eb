"""Writes the runs in `samples`. Run it with mcrl 0.1.0, whose users' files they stand for."""

import os
from pathlib import Path

import polars as pl

import mcrl

FOLDER = Path(__file__).absolute().parent / "samples"
LOG = FOLDER / "log.csv"


def rule(state):
    return "b" if state == "first" else "a"


JOBS = {
    "file": lambda log=LOG, **options: mcrl.compare(log, rule, **options),
    "frame": lambda **options: mcrl.predict(pl.read_csv(LOG).drop("done").to_pandas(), **options),
}


def learn(log=LOG, **options):
    return mcrl.control(log, seed=0, **options)


if __name__ == "__main__":
    assert mcrl.__version__ == "0.1.0"
    os.chdir(FOLDER)  # A run keeps the path as it was given.
    JOBS["file"](LOG.name, save="file.run")
    JOBS["frame"](save="frame.run")
    learn(LOG.name, save="control.run")
