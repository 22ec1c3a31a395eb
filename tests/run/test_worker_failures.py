import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import CancelledError

import pytest
from toys import contents, stepped_lake

import mcrl
from mcrl.core.chunks import stop_if_abandoned
from mcrl.run.pools import Pool, Workers


def rarely(trouble):
    """A simulator that calls `trouble` in one episode of 50, but never in its check."""

    def step(state, action, rng):
        if state == 50 and rng.random() < 0.02:
            trouble()
        return state + 1, rng.random(), state == 50

    return mcrl.Simulator(lambda rng: 0, step, 1)


def seed_that_fails_late(source):
    def survives(seed):
        try:
            return mcrl.predict(source, "uniform", episodes=5, seed=seed)
        except mcrl.McrlError:
            return None

    return next(filter(survives, range(100, 200)))


@pytest.mark.parametrize("place", ["here", "processes", "dask"])
def test_the_users_exception_comes_back_with_traceback_seed_and_saved_work(
    place, request, tmp_path
):
    def out_of_stock():
        raise LookupError("the shelf is bare")

    where = {"workers": 1 if place == "here" else 2}
    if place == "dask":
        where = {"scheduler": request.getfixturevalue("cluster").scheduler_address}
    source, run = rarely(out_of_stock), tmp_path / "run"
    seed = seed_that_fails_late(source)
    with pytest.raises(mcrl.McrlError) as there:
        mcrl.predict(source, "uniform", episodes=2000, seed=seed, save=run, **where)
    with pytest.raises(mcrl.McrlError) as here:
        mcrl.predict(source, "uniform", episodes=2000, seed=seed, workers=1)
    message, saved = str(there.value), mcrl.load(run)
    assert "in out_of_stock" in message and "LookupError: the shelf is bare" in message
    assert message.splitlines()[0] == str(here.value).splitlines()[0]
    assert f"seed={seed} repeats" in message and f"{saved.episodes} episodes before it" in message
    assert saved.interrupted and saved.episodes >= 5

    mended = rarely(lambda: None)
    resumed = mcrl.predict(mended, "uniform", episodes=saved.episodes + 9, resume=run)
    whole = mcrl.predict(mended, "uniform", episodes=saved.episodes + 9, seed=seed)
    assert contents(resumed) == contents(whole)


def test_a_failure_in_evaluation_keeps_what_was_learned_and_names_the_users_seed(tmp_path):
    source = rarely(lambda: 1 / 0)
    with pytest.raises(mcrl.McrlError, match="ZeroDivisionError") as raised:
        mcrl.control(source, episodes=1, max_steps=1, seed=3, save=tmp_path / "run")
    assert str(raised.value).count("seed=") == 1 and "seed=3 " in str(raised.value)
    assert mcrl.load(tmp_path / "run").episodes == 1


def test_a_dask_worker_killed_in_mid_run_changes_nothing(cluster, tmp_path):
    home, marker = os.getpid(), tmp_path / "killed"

    def die_once():
        if os.getpid() != home and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    source, options = rarely(die_once), {"episodes": 300, "seed": 0}
    result = mcrl.predict(source, "uniform", scheduler=cluster.scheduler_address, **options)
    assert marker.exists()
    assert contents(result) == contents(mcrl.predict(source, "uniform", workers=1, **options))


def test_a_process_that_dies_is_an_error():
    home = os.getpid()
    source = rarely(lambda: os.getpid() == home or os._exit(1))
    with pytest.raises(mcrl.McrlError, match=r"(?s)worker failed or was lost.*seed=0"):
        mcrl.predict(source, "uniform", workers=2, seed=0)


def test_an_unreachable_scheduler_is_an_error(monkeypatch):
    monkeypatch.setattr("mcrl.run.cluster._CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
    with pytest.raises(mcrl.McrlError, match=f"Cannot reach a Dask scheduler at {address}"):
        mcrl.predict("FrozenLake-v1", "uniform", scheduler=address)


def test_what_cannot_be_sent_is_explained():
    env = stepped_lake()
    env.lock = threading.Lock()
    with pytest.raises(mcrl.McrlError, match=r"cannot be sent to workers.*function that makes"):
        mcrl.predict(env, "uniform", workers=2)


def test_threads_give_up_their_chunks_when_the_run_is_left():
    begun, outcomes = threading.Event(), []

    def job(item):
        if item == "quick":
            return begun.wait()
        begun.set()
        try:
            while True:
                stop_if_abandoned()
        except CancelledError:
            outcomes.append("gave up")

    with Pool(job, Workers(workers=2), threaded=True) as pool:
        next(pool.map(["quick", "endless"]))
    assert outcomes == ["gave up"]


def test_a_script_without_a_main_guard_runs_once(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import mcrl\n"
        "print('top')\n"
        "PAY = 3\n"
        "def step(state, action, rng): return 0, PAY, True\n"
        "game = mcrl.Simulator(lambda rng: 0, step, 2)\n"
        "result = mcrl.predict(game, 'uniform', episodes=9, workers=2)\n"
        "print(result.value, result.workers)\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("top\n3.0 2 processes\n", "")
