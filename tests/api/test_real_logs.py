"""The Open Bandit Dataset's sample, with OBP's estimates, and the trial CALGB 8923."""

import json
import os
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from mcrl.cli.main import app

FOLDER = Path(os.environ.get("MCRL_REAL_LOGS", ""))
pytestmark = pytest.mark.skipif(
    not os.environ.get("MCRL_REAL_LOGS"), reason="MCRL_REAL_LOGS does not name their folder"
)
ROLES = ("state=position", "action=item_id", "reward=click", "propensity=propensity_score")
SHOP = ["--one-step", *(f"--column={role}" for role in ROLES)]
TRIAL = FOLDER / "calgb8923" / "episodes.csv"


def run(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments), "--json"])


def answer(*arguments):
    outcome = run(*arguments)
    assert outcome.exit_code == 0, outcome.output
    return json.loads(outcome.stdout)


@pytest.mark.parametrize(
    ("log", "policy", "ordinary", "weighted", "ess"),
    [
        ("men_random", "men_bts_policy", 0.00453356, 0.00460423, 2467),
        ("women_random", "women_bts_policy", 0.00681347, 0.00681097, 1954),
        ("men_bts", None, 0.00300863, 0.00318942, 656),
        ("women_bts", None, 0.00743758, 0.00237305, 2.1),
    ],
)
def test_the_shop(log, policy, ordinary, weighted, ess):
    policy = FOLDER / "obd" / f"{policy}.csv" if policy else "uniform"
    arguments = [FOLDER / "obd" / f"{log}.csv", "--policy", policy, *SHOP]
    for estimator, value in (("ordinary", ordinary), ("weighted", weighted)):
        result = answer("predict", *arguments, "--estimator", estimator)
        assert result["value"] == pytest.approx(value, abs=5e-9)
    assert round(result["ess"], 1 if ess < 10 else 0) == ess
    comparison = answer("compare", *arguments)
    assert (comparison["value"], comparison["verdict"]) == (result["value"], "undecided")
    for each in (result, comparison):
        warnings = " ".join(each["warnings"])
        assert ("Poor overlap" in warnings and "21,739" in warnings) == (log == "women_bts")


def test_the_trial_is_refused_for_its_blank_rewards():
    row = pl.read_csv(TRIAL)["reward"].is_null().arg_max() + 2
    outcome = run("predict", TRIAL, "--policy", "uniform")
    assert outcome.exit_code == 2
    assert f"row {row}, column 'reward'" in " ".join(outcome.stderr.split())


@pytest.mark.parametrize(
    ("first", "second", "value"),
    [
        ("A1", "trt2_0", 0.398876),
        ("A1", "trt2_1", 0.410714),
        ("A2", "trt2_0", 0.430168),
        ("A2", "trt2_1", 0.474860),
    ],
)
def test_the_trial_without_its_censored_patients(tmp_path, first, second, value):
    log = pl.read_csv(TRIAL).filter(pl.col("reward").null_count().over("episode") == 0)
    log.write_csv(tmp_path / "log.csv")
    action = pl.when(pl.col("state") == "start").then(pl.lit(first)).otherwise(pl.lit(second))
    log.select("state", action=action).unique().write_csv(tmp_path / "policy.csv")
    result = answer("predict", tmp_path / "log.csv", "--policy", tmp_path / "policy.csv")
    assert result["value"] == pytest.approx(value, abs=5e-7)
