"""Gradient Monte Carlo prediction."""

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import contents

import mcrl
from mcrl.learners.prediction import value_fit
from mcrl.methods.bases import Fourier, Tiles

EPISODES = st.lists(
    st.lists(st.tuples(st.integers(0, 3), st.just(0), st.integers(-5, 5)), min_size=1, max_size=5),
    min_size=1,
    max_size=6,
)
# From x, it pays sin(3x) + y at once, with noise.
HILL = mcrl.Simulator(
    lambda rng: (rng.uniform(-1, 1), rng.uniform(0, 1)),
    lambda s, a, rng: (s, np.sin(3 * s[0]) + s[1] + rng.normal(0, 0.3), True),
    1,
)


def line(state):
    return [1.0, state]


def one_hot(state):
    return np.arange(16) == state


@settings(derandomize=True, deadline=None, max_examples=30)
@given(EPISODES)
def test_a_step_size_gives_the_box_of_section_9_3(episodes):
    w = [0.0, 0.0]
    for episode in episodes:
        for t, (state, _, _) in enumerate(episode):
            G = sum(0.9**k * reward for k, (_, _, reward) in enumerate(episode[t:]))
            error = G - (w[0] + w[1] * state)
            w = [w[0] + 0.05 * error, w[1] + 0.05 * error * state]
    options = {"basis": line, "gamma": 0.9, "step_size": 0.05}
    learner = mcrl.Predictor(**options)
    for episode in episodes:
        learner.update(episode)
    assert learner.value_of(7) == learner.V[7] == pytest.approx(w[0] + 7 * w[1])
    assert mcrl.predict(episodes, **options).coefficients == pytest.approx(w)


def test_a_worked_update_shows_its_changes():
    learner = mcrl.Predictor(basis=line, step_size=0.5)
    # G = 3 makes w (1.5, 1.5). Then G = 2, less v̂ = 4.5, makes it (0.25, −1).
    changes = learner.update([(1, "go", 1), (2, "go", 2)])
    assert [(row["return"], row["before"], row["after"]) for row in changes] == [
        (3, 0, -0.75),
        (2, 0, -1.75),
    ]
    assert (learner.N[1], dict(learner.V)) == (1, {1: -0.75, 2: -1.75})


@pytest.mark.parametrize(
    "off_policy", [{}, {"policy": np.tile([0.1, 0.4, 0.4, 0.1], (16, 1)), "behavior": "uniform"}]
)
def test_least_squares_on_a_feature_for_each_state_is_the_every_visit_average(off_policy):
    options = {"policy": "uniform", "gamma": 0.9, "episodes": 5000, "seed": 0} | off_policy
    fitted = mcrl.predict("FrozenLake-v1", basis=one_hot, **options)
    table = mcrl.predict("FrozenLake-v1", visits="every", **options)
    for column in ("value", "visits", "exact"):
        assert fitted.table[column].to_list() == pytest.approx(table.table[column].to_list())
    assert (fitted.value, fitted.low, fitted.high) == (table.value, table.low, table.high)
    assert fitted.value_of(14) == pytest.approx(table.value_of(14))


@pytest.mark.parametrize("basis", ["tiles", "fourier"])
def test_a_named_basis_finds_a_curved_value(basis):
    result = mcrl.predict(HILL, "uniform", basis=basis, episodes=20_000, seed=0)
    points = np.random.default_rng(0).uniform([-1, 0], [1, 1], (200, 2))
    errors = [result.value_of((x, y)) - np.sin(3 * x) - y for x, y in points]
    # The noise alone gives 0.3 √(features / episodes), which is 0.05 for the tiles.
    assert np.sqrt(np.mean(np.square(errors))) < 0.07
    assert len(result.table) == value_fit.MOST_LISTED and result.low < 0.5 < result.high


@pytest.mark.parametrize("kind", [Tiles, Fourier])
@pytest.mark.parametrize("numbers", [1, 2, 4, 5, 6, 50])
def test_every_basis_can_give_a_constant_and_stays_small(kind, numbers):
    basis, points = kind(numbers), np.random.default_rng(0).random((20, numbers)).round(1)
    assert basis(points) @ basis.one == pytest.approx(1) and len(basis.one) <= 4096


def test_a_function_gets_the_environments_own_observation_and_a_horizon_counts_the_step():
    def features(observation):
        assert observation.dtype == np.float32
        return [1.0, *observation]

    assert len(mcrl.predict("CartPole-v1", "uniform", basis=features, episodes=9).coefficients) == 5
    car = mcrl.predict(
        "MountainCar-v0", "uniform", basis="fourier", horizon=20, episodes=300, seed=0
    )
    start, _ = gymnasium.make("MountainCar-v0").reset(seed=0)
    assert [car.value_of(start, step) for step in (2, 12)] == pytest.approx([-18, -8], abs=0.5)


def test_a_continuous_task_that_never_ends_is_cut():
    result = mcrl.predict(
        "MountainCar-v0", "always:1", gamma=0.5, basis="tiles", episodes=3, seed=0
    )
    assert result.steps == 3 * 230 and result.value_of([-0.5, 0]) == pytest.approx(-2)


@pytest.mark.parametrize("options", [{"basis": "tiles"}, {"basis": "fourier", "step_size": 0.01}])
@pytest.mark.parametrize("first", [100, 700])
def test_it_resumes_to_the_same_bits_on_any_workers(options, first, tmp_path, monkeypatch):
    monkeypatch.setattr(value_fit, "_STEPS_FOR_RANGE", 300)
    options = {"policy": "uniform", "seed": 0, **options}
    saved = mcrl.predict(HILL, episodes=first, save=tmp_path / "run", **options)
    assert mcrl.load(tmp_path / "run").value_of((0, 0)) == saved.value_of((0, 0))
    resumed = mcrl.predict(HILL, episodes=1000, resume=tmp_path / "run", workers=2, **options)
    assert contents(resumed) == contents(mcrl.predict(HILL, episodes=1000, **options))


def test_a_learner_is_saved_and_needs_its_function_again(tmp_path):
    learner = mcrl.Predictor(basis=line)
    learner.update([[(0, 0, 1)], [(1, 0, 3)]])
    learner.save(tmp_path / "learner")
    loaded = mcrl.load(tmp_path / "learner", basis=line)
    loaded.update([(1, 0, 5)])
    assert (learner.value_of(2), loaded.value_of(2)) == pytest.approx((5, 7))
    with pytest.raises(mcrl.McrlError, match="another basis"):
        mcrl.load(tmp_path / "learner", basis=one_hot)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"basis": "splines"}, "must be tiles, fourier"),
        ({"basis": lambda s: [1.0] * (s + 1)}, "as many for each state"),
        ({"basis": lambda s: [np.nan]}, "finite numbers"),
        ({"basis": lambda s: 1 / 0}, "ZeroDivisionError"),
        ({"basis": lambda s: np.ones(5000)}, "limit is 4,096"),
        ({"basis": lambda s: [9.0], "step_size": 1.0}, "diverged"),
        ({"basis": line, "values": "action"}, "does not apply with basis"),
        ({"basis": line, "visits": "first"}, "does not apply with basis"),
    ],
)
def test_faults_are_named(options, message):
    with pytest.raises(mcrl.McrlError, match=message):
        mcrl.predict("FrozenLake-v1", "uniform", episodes=1000, seed=0, **options)


def test_a_text_log_gives_the_fit_of_parquet(tmp_path):
    values = []
    for name in ("log.parquet", "log.csv", "log.jsonl"):
        mcrl.record("CartPole-v1", "uniform", episodes=50, out=tmp_path / name, seed=0)
        values.append(mcrl.predict(tmp_path / name, basis="fourier").value_of([0, 0, 0, 0]))
    assert values == pytest.approx([values[0]] * 3, rel=1e-4)


def test_a_run_is_not_resumed_with_another_function_of_the_same_name(tmp_path):
    mcrl.predict(HILL, "uniform", basis=lambda s: [1, s[0]], episodes=50, save=tmp_path / "run")
    with pytest.raises(mcrl.McrlError, match="another basis"):
        mcrl.predict(HILL, "uniform", basis=lambda s: [1, s[1]], resume=tmp_path / "run")


def test_a_step_size_that_overshoots_is_warned_of_and_then_refused():
    learner = mcrl.Predictor(
        basis=lambda state: [3.0], step_size=1
    )  # each error is −8 times the last
    learner.update([(0, 0, 1)])
    assert any("far beyond" in warning for warning in learner.result().warnings)
    with pytest.raises(mcrl.McrlError, match="diverged"):
        learner.update([(0, 0, 0), (0, 0, 0), (0, 0, 1)])


def test_a_bad_episode_leaves_the_learner_as_it_was():
    learner = mcrl.Predictor(basis="tiles")
    learner.update([(0.5, 0, 1)])
    with pytest.raises(mcrl.McrlError, match="'left'"):
        learner.update([(0.1, 0, 1), ("left", 0, 1)])
    assert (learner.episodes, list(learner.V)) == (1, [0.5])
