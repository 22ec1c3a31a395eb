"""What goes wrong with a saved run is named, and the file is left as it was."""

import json
import os
import signal
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from toys import choices_log, stepped_lake, walk

import mcrl

JOB = {"source": "FrozenLake-v1", "policy": "uniform", "gamma": 0.9, "episodes": 500, "seed": 3}


@pytest.fixture
def run(tmp_path):
    mcrl.predict(**JOB, save=tmp_path / "lake.run")
    return tmp_path / "lake.run"


def refused(run, message, function=mcrl.predict, **options):
    before = run.read_bytes()
    with pytest.raises(mcrl.McrlError, match=f"(?s){run.name}.*{message}"):
        function(**options, resume=run, save=run)
    assert run.read_bytes() == before
    assert not list(run.parent.glob(".*.part"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gamma": 0.5}, "gamma was 0.9 and is now 0.5"),
        ({"seed": 4}, "seed was 3 and is now 4"),
        ({"horizon": 9}, "horizon was not given and is now 9"),
        ({"start": 1}, "start was not given"),
        ({"values": "action"}, "values was state"),
        ({"step_size": 0.1}, "step_size was average"),
        ({"source": "FrozenLake8x8-v1"}, "the source is not the same"),
        ({"env_args": {"is_slippery": False}}, "the source is not the same"),
        ({"policy": lambda state: 1}, "the policy is not the same"),
        ({"episodes": 499}, "already has 500 episodes"),
    ],
)
def test_changed_settings(run, change, message):
    refused(run, message, **JOB | change)


def test_another_command(run):
    refused(run, "a run of predict, not of control", mcrl.control, source="FrozenLake-v1")


def test_a_changed_decay_schedule(run):
    mcrl.control("FrozenLake-v1", gamma=0.9, epsilon_decay=5, episodes=9, save=run, overwrite=True)
    options = {"source": "FrozenLake-v1", "gamma": 0.9, "epsilon_decay": 6}
    refused(run, "epsilon_decay was 5", mcrl.control, **options)


@pytest.mark.parametrize("source", ["FrozenLake-v1", stepped_lake])
def test_a_function_that_now_acts_otherwise(source, run):
    mcrl.predict(source, lambda state: 1, episodes=20, save=run, overwrite=True)
    refused(run, "not the same", source=source, policy=lambda state: 2)


def test_a_simulator_that_now_pays_otherwise(run):
    mcrl.predict(walk(), "uniform", episodes=20, save=run, overwrite=True)
    richer = mcrl.Simulator(walk().reset, lambda state, a, rng: (state, 9, True), 2, states=6)
    refused(run, "other episodes", source=richer, policy="uniform")


def test_a_changed_log(run):
    mcrl.predict(choices_log(), save=run, overwrite=True)
    refused(run, "the source is not the same", source=choices_log(seed=1))


def test_a_function_that_now_acts_otherwise_on_a_log(run):
    saved = mcrl.predict(choices_log(), lambda state: "a", save=run, overwrite=True)
    assert mcrl.predict(choices_log(), lambda state: "a", resume=run).value == saved.value
    refused(run, "a policy is not the same", source=choices_log(), policy=lambda state: "b")


def test_what_may_change(run):
    changes = {"episodes": 900, "confidence": 0.5, "return_range": (0, 2)}
    resumed = mcrl.predict(**JOB | changes, resume=run, workers=1)
    assert resumed.to_dict() == mcrl.predict(**JOB | changes).to_dict()
    assert mcrl.load(run).episodes == 500  # without `save`, the file is only read


def test_the_order_of_env_args_is_no_change(run):
    arguments = {"map_name": "4x4", "is_slippery": True}
    mcrl.predict(stepped_lake, "uniform", env_args=arguments, episodes=5, save=run, overwrite=True)
    reordered = dict(reversed(arguments.items()))
    assert mcrl.predict(stepped_lake, "uniform", env_args=reordered, resume=run).episodes == 5


def flip_a_byte_of_an_array(content):
    at = content.index(b"NUMPY") + 130
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


@pytest.mark.parametrize(
    "damage", [lambda c: b"", lambda c: c[:-30], lambda c: b"state,action", flip_a_byte_of_an_array]
)
def test_a_damaged_file(run, damage):
    run.write_bytes(damage(run.read_bytes()))
    refused(run, "is damaged", **JOB)
    with pytest.raises(mcrl.McrlError, match="is damaged"):
        mcrl.load(run)


def test_a_newer_format(run):
    with zipfile.ZipFile(run, "w") as archive:
        archive.writestr("run.json", json.dumps({"format": "mcrl-run", "version": 3}))
    refused(run, "format version 3.*Upgrade", **JOB)


def test_a_pickle_is_never_loaded(run, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (tmp_path / "sprung",)

    with zipfile.ZipFile(run, "w") as archive:
        index = {"format": "mcrl-run", "version": 1, "result": {"$array": "0.npy"}}
        archive.writestr("run.json", json.dumps(index))
        with archive.open("0.npy", "w") as member:
            np.save(member, np.array([Trap()]))
    refused(run, "not a plain array", **JOB)
    assert not (tmp_path / "sprung").exists()


def test_kill_9_in_the_middle_of_a_write(run):
    script = f"""
import os, numpy, mcrl
write = numpy.lib.format.write_array
def write_and_die(*arguments):
    write(*arguments)
    os.kill(os.getpid(), 9)
numpy.lib.format.write_array = write_and_die
mcrl.predict(**{JOB | {"episodes": 900}}, resume={str(run)!r}, save={str(run)!r})
"""
    before = run.read_bytes()
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert run.read_bytes() == before
    assert mcrl.predict(**JOB | {"episodes": 900}, resume=run, save=run).episodes == 900


def test_a_run_is_saved_at_intervals(run):
    seen = set()

    def step(state, action, rng):
        seen.add(run.stat().st_mtime_ns)
        return state, rng.random(), True

    mcrl.predict(
        mcrl.Simulator(lambda rng: 0, step, 1), "uniform", save=run, overwrite=True, save_every=0
    )
    assert len(seen) > 1


@pytest.mark.parametrize(
    ("name", "message"),
    [("no/such.run", "does not exist"), (".", "is a folder"), ("x" * 300, "too long")],
)
def test_a_path_that_cannot_be_written(name, message, tmp_path):
    with pytest.raises(mcrl.McrlError, match=message):
        mcrl.predict(**JOB, save=tmp_path / name)


def test_an_input_is_never_overwritten(tmp_path):
    choices_log().write_csv(tmp_path / "log.csv")
    with pytest.raises(mcrl.McrlError, match="is an input"):
        mcrl.predict(tmp_path / "log.csv", save=tmp_path / "log.csv")


def test_labels_that_cannot_be_saved_are_explained(run):
    with pytest.raises(mcrl.McrlError, match=r"cannot be saved.*features="):
        mcrl.predict(stepped_lake, "uniform", features=complex, save=run, overwrite=True)
