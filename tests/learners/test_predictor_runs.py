"""`predict(runs=N)`: the error curves."""

import signal

import numpy as np
import polars as pl
import pytest
from gallery import stick_on_20

import mcrl

COIN = mcrl.Model({"s": {"toss": [(0.5, None, 0, True), (0.5, None, 1, True)]}})


def test_the_error_of_a_coins_average_is_a_quarter_over_n():
    errors = mcrl.predict(COIN, "uniform", episodes=100, runs=400, seed=0).errors
    assert errors.row(0) == (1, 0.25, 0.5) and errors["episodes"][-1] == 100
    # A squared error has a variance of at most twice its mean squared.
    assert errors["mse"].to_list() == pytest.approx(
        list(0.25 / errors["episodes"]), rel=4 * (2 / 400) ** 0.5
    )


def test_figure_5_3_in_one_call():
    result = mcrl.predict(
        "Blackjack-v1",
        stick_on_20,
        behavior="uniform",
        start=(13, 2, 1),
        episodes=1000,
        runs=100,
        seed=0,
    )
    early, late = result.errors.filter(pl.col("episodes") <= 10).mean(), result.errors[-1]
    assert early["mse_ordinary"][0] > 1.5 * early["mse_weighted"][0]
    assert max(late["mse_ordinary"][0], late["mse_weighted"][0]) < 0.03
    assert late["mse"][0] == pytest.approx(
        np.mean((np.array(result.run_values) - result.exact) ** 2)
    )
    assert len(result.plot().axes[0].lines) == 2


def test_the_first_run_is_the_single_one_on_any_workers():
    job = {"source": "FrozenLake-v1", "policy": "uniform", "episodes": 20_000, "seed": 0}
    one, two = (mcrl.predict(**job, runs=4, workers=workers) for workers in (1, 2))
    single = mcrl.predict(**job)
    assert one.runs.equals(two.runs) and len(set(one.run_values)) == 4
    assert (one.value, one.low) == pytest.approx((single.value, single.low))


def test_without_a_model_there_are_curves_but_no_errors():
    result = mcrl.predict("CartPole-v1", "uniform", episodes=10, runs=3, seed=0)
    assert result.errors is None and result.runs["run"].n_unique() == 3
    assert len(result.plot().axes[0].lines) == 3


def test_runs_are_saved_and_a_stopped_set_goes_on(tmp_path, monkeypatch):
    job = {"source": COIN, "policy": "uniform", "episodes": 50, "runs": 5, "seed": 0}
    whole, merge = mcrl.predict(**job), mcrl.Predictor.merge
    with monkeypatch.context() as patch, pytest.raises(mcrl.Interrupted):
        patch.setattr(mcrl.Predictor, "merge", lambda *both: merge(*both) or signal.raise_signal(2))
        mcrl.predict(**job, save=tmp_path / "run")
    assert len(mcrl.load(tmp_path / "run").run_values) == 1
    assert mcrl.predict(**job, resume=tmp_path / "run").errors.equals(whole.errors)
    with pytest.raises(mcrl.McrlError, match="cannot be made longer"):
        mcrl.predict(**job | {"episodes": 99}, resume=tmp_path / "run")
