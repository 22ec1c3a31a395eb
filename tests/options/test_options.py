"""Each option is declared once, and is spelled as its caller spells it."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import mcrl
from mcrl.cli.main import app
from mcrl.options.keywords import as_keywords


def test_one_fault_names_the_keyword_in_python_and_the_flag_in_the_command():
    with pytest.raises(mcrl.McrlError, match=r"^step_size is 2, but"):
        mcrl.predict("FrozenLake-v1", "uniform", step_size=2)
    done = CliRunner().invoke(app, ["predict", "FrozenLake-v1", "--step-size", "2"])
    assert "--step-size is 2.0, but" in done.stderr


@pytest.mark.parametrize(
    ("message", "in_python"),
    [
        ("Pass --horizon 1,000.", "Pass horizon=1_000."),
        ("Add --overwrite, or --no-masks.", "Add overwrite=True, or masks=False."),
        ("Use --method epsilon-soft", "Use method='epsilon-soft'"),
        ("with --column step=NAME.", "with columns={'step': NAME}."),
        ("with --return-range LO HI.", "with return_range=(LO, HI)."),
        ("Pass --sheet to choose", "Pass sheets= to choose"),
        (
            "The policy's state 'a --seed 1' needs --bins.",
            "The policy's state 'a --seed 1' needs bins=.",
        ),
        ("Traceback (last):\n  run --seed 1\nError: --seed 1\n--seed 2", None),
    ],
)
def test_flags_become_keywords_and_users_text_stays(message, in_python):
    assert as_keywords(message) == (in_python or message.replace("--seed 2", "seed=2"))


def test_no_message_keeps_a_flag_for_python():
    for file in Path(mcrl.__file__).parent.rglob("*.py"):
        if file.parent.name not in ("cli", "options"):
            tree = ast.parse(file.read_text())
            docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
            for node in ast.walk(tree):
                if isinstance(node, ast.Constant) and id(node) not in docstrings:
                    assert not re.search(r"--[a-z]", as_keywords(str(node.value))), file


@pytest.mark.parametrize("public", ["predict", "compare", "control", "record", "sample", "solve"])
def test_help_lists_every_keyword(public):
    function = getattr(mcrl, public)
    names = list(inspect.signature(function).parameters)
    assert names[0] == "source" and all(f"\n    {name}: " in function.__doc__ for name in names)
    with pytest.raises(TypeError, match=rf"^{public}\(\) got an unexpected keyword"):
        function("FrozenLake-v1", gama=0.9)


def test_the_commands_help_loads_no_heavy_library():
    code = "import sys, mcrl.cli.main; print({'numba', 'polars', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
