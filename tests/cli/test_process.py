"""What only a real process shows: its imports, its terminal and its signals."""

import io
import json
import os
import pty
import signal
import subprocess
import sys

import pytest

import mcrl
from mcrl.cli import main
from mcrl.core import progress

MCRL = [sys.executable, "-m", "mcrl"]


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "mcrl", "predict", "--help"],
        capture_output=True,
        text=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "Examples:" in done.stdout and "typer" in imported
    assert not imported & {"numba", "polars", "scipy", "matplotlib", "gymnasium", "distributed"}


@pytest.mark.parametrize(
    ("terminal", "wanted", "shown"),
    [(True, True, True), (True, False, False), (False, True, False)],
)
def test_the_bar_is_shown_only_on_a_terminal(terminal, wanted, shown, monkeypatch):
    stderr = io.StringIO()
    stderr.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stderr)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    mcrl.predict("FrozenLake-v1", "uniform", episodes=1000, progress=wanted)
    assert ("episodes" in stderr.getvalue()) == bool(stderr.getvalue()) == shown


def test_ctrl_c_prints_and_saves_the_estimate_so_far():
    screen, terminal = pty.openpty()
    words = "predict Blackjack-v1 --policy uniform --episodes 1e14 --json --save run --table v.csv"
    with subprocess.Popen([*MCRL, *words.split()], stdout=subprocess.PIPE, stderr=terminal) as run:
        os.close(terminal)
        try:
            drawn = b""
            while b"episodes" not in drawn:
                drawn += os.read(screen, 1000)
            run.send_signal(signal.SIGINT)
            printed = json.loads(run.communicate(timeout=60)[0])
        finally:
            run.kill()
            os.close(screen)
    assert run.returncode == 130 and printed["interrupted"]
    assert printed["low"] < printed["value"] == mcrl.load("run").value < printed["high"]
    assert os.path.exists("v.csv")


def test_a_glob_is_not_expanded_on_windows(monkeypatch):
    asked = {}
    monkeypatch.setattr(main, "app", lambda **settings: asked.update(settings))
    monkeypatch.setattr(main.gc, "freeze", lambda: None)
    main.main()
    assert asked["windows_expand_args"] is False
