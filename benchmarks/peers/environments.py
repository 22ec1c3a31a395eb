"""The benchmark's virtual environments. SCOPE-RL has its own, as it pins an older Gymnasium."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
FOLDER = Path(os.environ.get("MCRL_PEERS_VENV") or CHECKOUT / ".venv-peers").resolve()
CPU_TORCH = "torch==2.13.0+cpu"


class Unavailable(Exception):
    """A contestant could not be installed or run, or gave a wrong answer."""


def last_line(text):
    return text.strip().rpartition("\n")[2] or "it stopped without a message"


def say(message):
    print(message, file=sys.stderr, flush=True)


class Environment:
    def __init__(self, folder):
        self.folder, self.python = folder, folder / "bin" / "python"

    def pip_install(self, *arguments):
        if not self.python.exists():
            venv.create(self.folder, with_pip=True, symlinks=True)
        command = [self.python, "-m", "pip", "install", "--quiet", *arguments]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise Unavailable(f"it could not be installed: {last_line(done.stderr)}")

    def versions(self, *names):
        if not self.python.exists():
            return {}
        listed = subprocess.check_output([self.python, "-m", "pip", "list", "--format=json"])
        installed = {p["name"].lower().replace("_", "-"): p["version"] for p in json.loads(listed)}
        return {name: installed[name] for name in names if name in installed}

    def command(self, script, *arguments):
        return [self.python, HERE / script, *map(str, arguments)]


MAIN, SCOPE_RL = Environment(FOLDER), Environment(FOLDER / "scope-rl")


def _install_gymnax():
    MAIN.pip_install("jax>=0.10.2", "flax", "seaborn")
    MAIN.pip_install("--no-deps", "gymnax>=1.1")  # it asks for an older Gymnasium than mcrl's


def _install_on_torch(environment, *names):
    try:
        environment.pip_install(CPU_TORCH)
    except Unavailable:
        say(f"{CPU_TORCH} is not on offer, so {names[0]} gets PyTorch's default build.")
    environment.pip_install(*names)


INSTALLERS = {
    "envpool": lambda: MAIN.pip_install("envpool"),
    "jax": lambda: MAIN.pip_install("jax>=0.10.2"),
    "gymnax": _install_gymnax,
    "scope_rl": lambda: _install_on_torch(SCOPE_RL, "scope-rl", "polars"),
    "doubleml": lambda: MAIN.pip_install("doubleml", "causaldata==0.1.5"),
    "sb3": lambda: _install_on_torch(MAIN, "stable-baselines3"),
}


def install(peers):
    """Install mcrl afresh, and the peers. Returns the reason for each peer that is missing."""
    say(f"Installing mcrl into {FOLDER}")
    MAIN.pip_install(CHECKOUT)
    missing = {}
    for peer in peers:
        say(f"Installing {peer}")
        try:
            INSTALLERS[peer]()
        except Unavailable as reason:
            missing[peer] = str(reason)
    return missing
