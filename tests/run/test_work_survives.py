"""No finished work is lost: not to a retyped command, a signal or a full disk."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
import pytest
from toys import contents

import mcrl

JOB = {"source": "FrozenLake-v1", "policy": "uniform", "episodes": 500, "seed": 3}
MCRL = [sys.executable, "-m", "mcrl"]


@pytest.mark.parametrize("function", [mcrl.predict, mcrl.compare, mcrl.control])
def test_save_replaces_only_what_it_resumes(function, tmp_path):
    policies = {mcrl.predict: ["uniform"], mcrl.compare: ["uniform", [1] * 16], mcrl.control: []}
    run, other = tmp_path / "x.run", tmp_path / "thesis.txt"

    def work(**options):
        return function("FrozenLake-v1", *policies[function], gamma=0.9, seed=0, **options)

    work(episodes=10, save=run)
    other.write_text("Chapter 1")
    before = run.read_bytes()
    for files in ({"save": run}, {"save": other}, {"save": other, "resume": run}):
        with pytest.raises(mcrl.McrlError, match=r"exists.*resume=.*overwrite=True"):
            work(episodes=20, **files)
    assert (run.read_bytes(), other.read_text()) == (before, "Chapter 1")
    work(episodes=20, save=run, resume=tmp_path / "." / "x.run")
    work(episodes=30, save=other, overwrite=True)
    assert (mcrl.load(run).episodes, mcrl.load(other).episodes) == (20, 30)


def test_nor_a_file_that_appears_during_the_run(tmp_path):
    def step(state, action, rng):
        (tmp_path / "run").write_text("another's")
        return state, 1, True

    result = mcrl.predict(mcrl.Simulator(lambda rng: 0, step, 1), "uniform", save=tmp_path / "run")
    assert "meanwhile" in result.save_error and (tmp_path / "run").read_text() == "another's"


def test_a_home_folder_in_any_path(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    files = {"save": "~/x.run", "table": "~/q.csv", "policy_out": "~/p.csv", "plot": "~/q.png"}
    mcrl.control("FrozenLake-v1", gamma=0.9, episodes=9, **files)
    mcrl.control("FrozenLake-v1", gamma=0.9, episodes=20, resume="~/x.run", **files)
    mcrl.load("~/x.run").report("~/x.html")
    (tmp_path / "mine.py").write_text("def act(state):\n    return 1\n")
    assert mcrl.compare("FrozenLake-v1", "~/p.csv", "~/mine.py:act", gamma=0.9, episodes=9)
    assert {"x.run", "q.csv", "p.csv", "q.png", "x.html"} < set(os.listdir(tmp_path))


@contextmanager
def disk_with_room_for(size):
    """A limit on the size of files makes writes fail part-way, as a full disk does."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_costs_neither_the_answer_nor_the_earlier_file(tmp_path):
    run, longer = tmp_path / "lake.run", JOB | {"episodes": 9000}
    mcrl.predict(**JOB, save=run)
    before = run.read_bytes()
    with disk_with_room_for(len(before) // 2):
        result = mcrl.predict(**longer, resume=run, save=run, save_every=0)
    assert (result.value, result.episodes) == (mcrl.predict(**longer).value, 9000)
    assert "lake.run" in result.save_error and "not saved" in result.warnings[-1]
    assert (run.read_bytes(), list(tmp_path.iterdir())) == (before, [run])


def test_a_disk_that_has_room_again_gets_the_run(tmp_path):
    limits, calls = resource.getrlimit(resource.RLIMIT_FSIZE), []

    def step(state, action, rng):
        calls.append(state)
        if len(calls) == 500:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        return state, rng.random(), True

    with disk_with_room_for(100):
        source = mcrl.Simulator(lambda rng: 0, step, 1)
        result = mcrl.predict(source, "uniform", save=tmp_path / "run", workers=1)
    assert result.save_error is None and contents(mcrl.load(tmp_path / "run")) == contents(result)


def test_an_output_that_cannot_be_written_leaves_the_result_in_the_error(tmp_path):
    files = {"table": tmp_path / "q.csv", "policy_out": tmp_path / "p.csv"}
    with disk_with_room_for(100), pytest.raises(mcrl.McrlError, match=r"(?s)p.csv.*q.csv") as error:
        mcrl.control("Blackjack-v1", episodes=500, **files)
    assert error.value.result.episodes == 500


def test_the_command_prints_the_answer_and_then_fails_on_a_full_disk(tmp_path):
    words = ["predict", "FrozenLake-v1", "--policy", "uniform", "--json", "--save", "run"]
    done = subprocess.run(
        ["bash", "-c", 'ulimit -f 1; exec "$@"', "-", *MCRL, *words],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and "Error: Cannot write run" in done.stderr
    assert json.loads(done.stdout)["episodes"] == 100_000


@pytest.mark.parametrize(("redirection", "cause"), [(">/dev/full", "No space"), (">&-", "closed")])
@pytest.mark.parametrize("words", ["solve FrozenLake-v1 --table v.csv", "--version"])
def test_a_standard_output_that_cannot_be_written(redirection, cause, words, tmp_path):
    done = subprocess.run(
        ["bash", "-c", f'"$@" {redirection}', "-", *MCRL, *words.split()],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and done.stderr.count("\n") == 1
    assert done.stderr.startswith("Error: Cannot write to standard output") and cause in done.stderr
    assert (tmp_path / "v.csv").exists() == ("--table" in words and cause != "closed")


SLOW = """
import time, mcrl
def step(state, action, rng):
    time.sleep(0.001)
    return 0, rng.random(), True
slow = mcrl.Simulator(lambda rng: 0, step, 1)
"""


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def have_ended(processes):
    def is_alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(is_alive, processes))


@pytest.mark.parametrize(
    ("number", "whole_group"),
    [(signal.SIGTERM, False), (signal.SIGTERM, True), (signal.SIGKILL, False)],
)
def test_a_terminated_run_is_saved_and_leaves_no_workers(number, whole_group, tmp_path):
    (tmp_path / "slow.py").write_text(SLOW)
    words = "predict slow.py:slow --policy uniform --episodes 1e9 --workers 2 --save run --json"
    options = {"cwd": tmp_path, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([*MCRL, *words.split()], **options) as run:
        try:
            wait_until((tmp_path / "run").exists)
            workers = psutil.Process(run.pid).children(recursive=True)
            run.send_signal(number)
            if whole_group:
                os.killpg(run.pid, number)
            printed = run.communicate(timeout=60)[0]
            wait_until(lambda: have_ended(workers), 10)
        finally:
            run.kill()
    assert len(workers) >= 2
    if number == signal.SIGTERM:
        saved, result = mcrl.load(tmp_path / "run"), json.loads(printed)
        assert (run.returncode, result["interrupted"]) == (143, True)
        assert result["episodes"] == saved.episodes


def test_in_python_sigterm_is_an_interruption_unless_the_program_handles_it():
    calls, heard = [], []

    def step(state, action, rng):
        calls.append(state)
        if len(calls) % 1000 == 500:
            os.kill(os.getpid(), signal.SIGTERM)
        return state, 1, True

    source = mcrl.Simulator(lambda rng: 0, step, 1)
    before = signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        with pytest.raises(mcrl.Interrupted) as stop:
            mcrl.predict(source, "uniform", workers=1)
        assert stop.value.result.episodes > 300 and stop.value.signal == signal.SIGTERM
        assert signal.signal(signal.SIGTERM, lambda *_: heard.append(1)) == signal.SIG_DFL
        assert mcrl.predict(source, "uniform", workers=1).episodes == 1000 and heard
    finally:
        signal.signal(signal.SIGTERM, before)
