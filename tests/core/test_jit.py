"""An upgrade never runs the machine code of the version before."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
from small_envs import Game

import mcrl
from mcrl.core import compiling
from mcrl.report import wording

RETURN = """
import numpy as np
from mcrl.methods.prediction import discounted_returns
returns = np.empty(2)
discounted_returns(np.ones(2), np.array([0.5, 0.0]), returns)
print(returns[0], sum(discounted_returns.stats.cache_hits.values()))
"""


def test_a_kernel_is_compiled_again_when_only_a_helper_has_changed(tmp_path):
    package = Path(mcrl.__file__).parent
    shutil.copytree(package, tmp_path / "mcrl", ignore=shutil.ignore_patterns("__pycache__"))
    environ = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run():
        return subprocess.check_output([sys.executable, "-c", RETURN], env=environ, text=True)

    assert [run(), run()] == ["1.5 0\n", "1.5 1\n"]
    helper = tmp_path / "mcrl/core/intrinsics.py"
    helper.write_text(helper.read_text().replace("builder.fma(*arguments)", "arguments[2]"))
    assert run() == "1.0 0\n"


def test_a_run_that_compiles_says_so(monkeypatch, capsys):
    monkeypatch.setattr(compiling, "is_watched", lambda: True)
    monkeypatch.setattr(compiling.Compiling, "is_told", False)
    monkeypatch.setattr(wording, "_NOTICEABLE_SECONDS", 0)
    pay = numba.njit(lambda action: 1.0)
    first, again = (mcrl.predict(Game(pay), "uniform", episodes=2) for _ in range(2))
    assert capsys.readouterr().err.count("Compiling") == 1
    assert "of it compiling" in repr(first) and "compiling" not in repr(again)
