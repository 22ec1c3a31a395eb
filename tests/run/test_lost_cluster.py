"""A Dask cluster that goes away stops the run, which is saved."""

import os
import re
import signal
import subprocess
import sys
import time

import pytest

import mcrl

DASK = [sys.executable, "-m", "dask"]
LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def own_cluster(tmp_path):
    """Its address, its scheduler and its one worker, as processes that can be killed."""
    options = {"stderr": subprocess.PIPE, "text": True, "cwd": tmp_path}
    scheduler = subprocess.Popen([*DASK, "scheduler", "--port", "0", *LOCAL], **options)
    address = next(
        found[1] for line in scheduler.stderr if (found := re.search(r"Scheduler at: +(\S+)", line))
    )
    worker = subprocess.Popen([*DASK, "worker", address, "--no-nanny", *LOCAL], **options)
    yield address, scheduler, worker
    for process in (scheduler, worker):
        process.kill()
        process.communicate()


@pytest.mark.parametrize(
    ("victim", "number"),
    [("scheduler", signal.SIGKILL), ("scheduler", signal.SIGSTOP), ("worker", signal.SIGKILL)],
)
def test_a_lost_cluster_is_reported_and_the_run_saved(
    victim, number, own_cluster, tmp_path, monkeypatch
):
    monkeypatch.setattr("mcrl.run.cluster._PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr("mcrl.run.cluster._ANSWER_SECONDS", 1)
    monkeypatch.setattr("mcrl.run.dispatch._CLOSING_SECONDS", 0.5)
    address, scheduler, worker = own_cluster
    home, pid = os.getpid(), (scheduler if victim == "scheduler" else worker).pid
    run = tmp_path / "run"

    def step(state, action, rng):
        time.sleep(0.001)
        if os.getpid() != home and run.exists() and rng.random() < 0.01:
            os.kill(pid, number)
        return state, rng.random(), True

    source = mcrl.Simulator(lambda rng: 0, step, 1)
    with pytest.raises(mcrl.McrlError, match=f"(?s)Dask {victim} has gone.*are saved"):
        mcrl.predict(source, "uniform", episodes=10**6, scheduler=address, save=run, seed=0)
    assert mcrl.load(run).interrupted
