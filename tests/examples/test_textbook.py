import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.image import imread

import mcrl

LESSONS = Path(__file__).parents[2] / "examples" / "textbook"


def lesson(name):
    return SimpleNamespace(**runpy.run_path(LESSONS / f"{name}.py"))


def test_figure_5_1_finds_the_value_of_sticking_on_20():
    result = lesson("figure_5_1").evaluate(200_000)
    table = result.table
    assert result.exact == pytest.approx(-0.350111, abs=1e-6)
    assert result.low < result.exact < result.high
    assert len(table) == 200
    assert table["exact"].is_between(table["low"], table["high"]).mean() > 0.93


def test_figure_5_2_comes_close_to_best_play():
    result = lesson("figure_5_2").learn(2_000_000)
    assert result.optimum == pytest.approx(-0.043113, abs=1e-6)
    assert result.gap < 0.002


def test_figure_5_3_has_the_known_errors():
    result = lesson("figure_5_3").evaluate(runs=200, episodes=1000)
    errors = result.errors.filter(result.errors["episodes"].is_in([1, 10, 100, 1000]))
    assert result.exact == pytest.approx(-0.277204, abs=1e-6)
    # A mean of 200 squared errors is itself uncertain by about 10%.
    assert errors["mse_ordinary"][-1] == pytest.approx(10.156 / 1000, rel=0.3)
    assert errors["mse_weighted"].to_list() == pytest.approx([0.19, 0.50, 0.089, 0.0093], rel=0.3)
    early = result.errors.filter(result.errors["episodes"] <= 10)
    assert early["mse_ordinary"].mean() > 3 * early["mse_weighted"].mean()


def test_figure_5_4_joins_the_sample_to_the_history():
    figure = lesson("figure_5_4")
    result = figure.evaluate(100_000, seed=0)
    counts, estimates = figure.running_estimate(result)
    assert result.exact == pytest.approx(1) and result.estimates["weighted"] == pytest.approx(1)
    assert counts[0] == 1 and (np.diff(counts) > 0).all()
    assert (counts[-1], estimates[-1]) == (100_000, result.value)
    checkpoints = result.history["episodes"], result.history["value"].to_numpy()
    assert np.interp(checkpoints[0], counts, estimates) == pytest.approx(checkpoints[1])


def test_figure_9_1_has_each_stair_near_its_groups_mean_value():
    figure = lesson("figure_9_1")
    result, truth = figure.evaluate(100_000), mcrl.solve(figure.random_walk(), "uniform")
    visits = result.table["visits"].to_numpy().reshape(10, 100)
    exact = np.reshape([truth.V[state] for state in range(1, 1001)], (10, 100))
    # A weight remembers 1/α visits, which come from some thousands of episodes of ±1.
    assert result.coefficients == pytest.approx(np.average(exact, 1, visits), abs=0.06)
    assert visits[4, 99] / result.steps == pytest.approx(0.0137, abs=0.0002)


def test_the_racetrack_is_learned():
    racetrack = lesson("racetrack")
    learned = racetrack.learn("bend", 500_000)
    assert learned.gap < 0.15 * -learned.optimum
    assert racetrack.drive_without_noise("bend", learned.policy).value > 1.15 * learned.optimum


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("figure_5_1", {"sizes": (100, 1000)}),
        ("figure_5_2", {"episodes": 1000}),
        ("figure_5_3", {"runs": 2, "episodes": 100}),
        ("figure_5_4", {"runs": 2, "episodes": 20_000}),
        ("figure_9_1", {"episodes": 1000}),
        ("racetrack", {"episodes": 200_000}),
    ],
)
def test_each_lesson_draws_its_picture(name, sizes, tmp_path):
    lesson(name).main(tmp_path / "picture.png", **sizes)
    assert imread(tmp_path / "picture.png")[..., :3].std() > 0.05
