import numpy as np
import polars as pl
import pytest
from small_logs import assert_near

import mcrl

HAND, VALUE = (13, 2, 1), -0.277204


def stick_on_20(state):
    return int(state[0] < 20)


def test_example_5_4_has_its_exact_value():
    exact = mcrl.solve("mcrl/Blackjack-v0", stick_on_20, start=HAND).value
    assert exact == pytest.approx(VALUE, abs=5e-7)
    options = {"behavior": "uniform", "start": HAND, "episodes": 1_000_000, "seed": 0}
    assert_near(mcrl.predict("mcrl/Blackjack-v0", stick_on_20, **options), VALUE)


@pytest.fixture(scope="module")
def hands(tmp_path_factory):
    path = tmp_path_factory.mktemp("hands") / "hands.parquet"
    mcrl.record("mcrl/Blackjack-v0", "uniform", out=path, start=HAND, episodes=400_000, seed=0)
    chance = (pl.col("action") == (pl.col("state_0") < 20)).cast(float)
    return pl.read_parquet(path).select("episode", "reward", "propensity", target_propensity=chance)


def squared_errors(hands, episodes, estimator):
    """One for each run. With its number as the state, one table holds every run's estimate."""
    runs = hands.with_columns(state=pl.col("episode") // episodes).filter(pl.col("state") < 20_000)
    estimates = mcrl.predict(runs, estimator=estimator).table["value"]
    return (estimates.fill_null(0).to_numpy() - VALUE) ** 2  # the book starts from 0


@pytest.mark.parametrize(
    ("episodes", "error"), [(1, 0.19), (10, 0.5), (100, 0.089), (1000, 0.0093)]
)
def test_example_5_4_has_the_errors_of_weighted_sampling(hands, episodes, error):
    squares = squared_errors(hands, episodes, "weighted")
    standard_error, rounding = squares.std() / len(squares) ** 0.5, 0.03 * error
    assert squares.mean() == pytest.approx(error, abs=4 * standard_error + rounding)


@pytest.mark.parametrize("episodes", [100, 1000])
def test_example_5_4_has_the_errors_of_ordinary_sampling(hands, episodes):
    squares = squared_errors(hands, episodes, "ordinary")
    standard_error = squares.std() / len(squares) ** 0.5
    assert squares.mean() == pytest.approx(10.156 / episodes, abs=4 * standard_error)


def test_example_5_5_is_exactly_1_when_weighted(tmp_path):
    task, path = "mcrl/InfiniteVariance-v0", tmp_path / "log.csv"
    assert mcrl.solve(task, [0]).value == pytest.approx(1)
    mcrl.record(task, "uniform", out=path, episodes=1000, seed=0)
    for result in (mcrl.predict(task, [0], behavior="uniform", seed=0), mcrl.predict(path, [0])):
        assert result.value == pytest.approx(1, abs=1e-12)
        assert result.low <= 1 <= result.high


def test_example_5_5_has_the_weights_that_make_its_variance_infinite():
    options = {"behavior": "uniform", "estimator": "ordinary", "episodes": 10_000, "seed": 0}
    result = mcrl.predict("mcrl/InfiniteVariance-v0", [0], **options)
    scaled = (result.sample["return"] * result.sample["weight"]).to_numpy()
    assert result.value == pytest.approx(scaled.mean())
    for steps in range(1, 5):
        # Each length adds 0.2 × 1.8^(steps − 1) to the mean square, without end.
        chance = 0.05 * 0.45 ** (steps - 1)
        assert np.mean(scaled == 2**steps) == pytest.approx(chance, abs=5 * (chance / 1e4) ** 0.5)
