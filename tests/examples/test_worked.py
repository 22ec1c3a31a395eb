import json
import runpy
from pathlib import Path

from typer.testing import CliRunner

from mcrl.cli.main import app
from mcrl.core.user_code import load_reference

EXAMPLES = Path(__file__).parents[2] / "examples"
STOCK = EXAMPLES / "stock_reordering.py"


def test_learned_reordering_beats_the_rule_of_thumb():
    learned, comparison = load_reference(f"{STOCK}:main")(episodes=10_000)
    assert (learned.path, comparison.verdict) == ("compiled", "better")
    assert learned.policy.table.columns[:3] == ["weekday", "stock", "action"]
    assert learned.policy((5, 0)) > learned.policy((0, 0))  # more for Saturday than for Monday


def test_the_shop_works_on_the_command_line():
    words = ["compare", f"{STOCK}:shop", "--policy", f"{STOCK}:rule_of_thumb"]
    words += ["--baseline", "uniform", "--gamma", "0.95", "--episodes", "200", "--seed", "0"]
    done = CliRunner().invoke(app, [*words, "--json"], catch_exceptions=False)
    assert json.loads(done.stdout)["verdict"] == "better"


def test_cartpole_stays_up_for_195_steps():
    learned, score = runpy.run_path(str(EXAMPLES / "cartpole.py"))["main"](episodes=1000, games=20)
    assert (learned.path, score.horizon) == ("stepped", 500)
    assert score.value >= 195
