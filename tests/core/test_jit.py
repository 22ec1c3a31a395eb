"""An upgrade never runs the machine code of the version before."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import mcrl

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
