import gymnasium
import numpy as np
import pytest
from small_logs import assert_near, column

import mcrl

# Uniform at γ = 0.99, optimal at γ = 0.99, and optimal at γ = 1.
VALUES = {
    "FrozenLake-v1": (0.012356, 0.542026, 0.823529),
    "FrozenLake8x8-v1": (0.001100, 0.414640, 1),
    "CliffWalking-v1": (-1072.236027, -12.247898, -13),
    "Taxi-v4": (-384.804037, 6.327464, 7.93),
}


def stick_on_20(state):
    return int(state[0] < 20)


def assert_estimated(source, policy, truth, episodes, **task):
    exact = mcrl.solve(source, policy, **task).value
    assert exact == pytest.approx(truth, abs=1e-6)
    result = mcrl.predict(source, policy, episodes=episodes, seed=0, **task)
    assert (result.path, result.episodes) == ("compiled", episodes)
    assert result.exact == pytest.approx(exact)
    assert_near(result, exact)


@pytest.mark.parametrize("name", VALUES)
def test_the_uniform_policy(name):
    assert_estimated(
        name, "uniform", VALUES[name][0], 100_000 if "Lake" in name else 500, gamma=0.99
    )


@pytest.mark.parametrize("name", VALUES)
@pytest.mark.parametrize("gamma", [0.99, 1])
def test_the_optimum(name, gamma):
    best, truth = mcrl.solve(name, gamma=gamma), VALUES[name][1 + (gamma == 1)]
    assert (best.value, best.optimal, best.path) == (pytest.approx(truth, abs=1e-6), True, "exact")
    assert_estimated(name, best, truth, 5000, gamma=gamma)


def test_the_optimum_within_gymnasiums_time_limit(tmp_path):
    best = mcrl.solve("FrozenLake-v1", horizon=100)
    assert best.table.columns == ["step", "state", "value"]
    best.policy.save(tmp_path / "best.csv")
    assert_estimated("FrozenLake-v1", tmp_path / "best.csv", 0.744190, 20_000, horizon=100)


def test_blackjack():
    assert_estimated("Blackjack-v1", stick_on_20, -0.350111, 1_000_000)
    assert_estimated("Blackjack-v1", mcrl.solve("Blackjack-v1"), -0.043113, 1_000_000)


def assert_table_holds_its_exact_values(result):
    table = result.table
    assert ((table["low"] <= table["exact"]) & (table["exact"] <= table["high"])).all()


@pytest.mark.parametrize("values", ["state", "action"])
@pytest.mark.parametrize("visits", ["first", "every"])
def test_the_table_holds_what_solve_gives(values, visits):
    task = {"gamma": 0.9, "values": values}
    result = mcrl.predict(
        "FrozenLake-v1", "uniform", visits=visits, confidence=1 - 1e-7, seed=0, **task
    )
    exact = column(mcrl.solve("FrozenLake-v1", "uniform", **task))
    assert column(result, "exact") == pytest.approx({key: exact[key] for key in column(result)})
    assert_table_holds_its_exact_values(result)
    assert len(result.table) == 11 * (4 if values == "action" else 1)  # holes have no row


def test_off_policy_a_label_that_hides_states_mixes_them_as_the_behaviour_does():
    model = mcrl.Model.from_flat(
        states=["start", "end"],
        actions=[0, 1],
        observed=[0, 1, 1],
        state=[0, 0, 1, 2],
        action=[0, 1, 0, 0],
        probability=[1, 1, 1, 1],
        successor=[1, 2, -1, -1],
        reward=[0, 0, 0, 1],
        start=[1, 0, 0],
    )
    policy = {"start": [0.1, 0.9], "end": 0}
    result = mcrl.predict(model, policy, behavior="uniform", confidence=1 - 1e-7, seed=0)
    assert column(result, "exact") == pytest.approx({"start": 0.9, "end": 0.5})
    assert_table_holds_its_exact_values(result)


@pytest.mark.parametrize("rare", ["outcome", "action"])
def test_a_probability_of_one_in_ten_million_is_not_rounded_away(rare):
    """Episodes last 1,000 steps, and each step has that chance of paying 1."""

    def outcomes(chance):
        paid = ((chance, 1), (1 - chance, 0))
        return [(p * q, 0, r, end) for p, r in paid for q, end in ((0.999, False), (0.001, True))]

    model = mcrl.Model({0: [outcomes(1e-7), outcomes(0), outcomes(1)]})
    policy = [0] if rare == "outcome" else [[0, 1 - 1e-7, 1e-7]]
    result = mcrl.predict(model, policy, episodes=150_000, seed=0)
    # A Poisson count of mean 15 falls outside this range three times in 100,000.
    assert result.exact == pytest.approx(1e-4)
    assert 2 <= round(result.value * result.episodes) <= 33


def test_a_start_can_be_chosen():
    result = mcrl.predict("FrozenLake-v1", "uniform", start=14, seed=0)
    assert_near(result, column(mcrl.solve("FrozenLake-v1", "uniform"))[14])
    assert column(result, "visits")[14] == result.episodes


def test_precision_stops_soon_after_it_is_reached():
    result = mcrl.predict("Blackjack-v1", stick_on_20, precision=0.01, seed=0)
    assert 0.009 < (result.high - result.low) / 2 <= 0.01
    capped = mcrl.predict("Blackjack-v1", stick_on_20, precision=0.01, episodes=500, seed=0)
    assert (capped.episodes, capped.warnings) == (500, ["--precision 0.01 was not reached."])


@pytest.mark.parametrize("options", [{}, {"behavior": "uniform", "values": "action"}])
def test_one_seed_gives_the_same_bits_on_any_number_of_threads(options):
    one, two = (
        mcrl.predict("Blackjack-v1", stick_on_20, episodes=3_000_000, seed=0, workers=n, **options)
        for n in (1, 2)
    )
    assert one.to_dict() == two.to_dict()
    assert one.table.equals(two.table)


def test_a_fresh_seed_is_reported_and_repeats_the_run():
    first = mcrl.predict("Blackjack-v1", "uniform", episodes=1000)
    assert mcrl.predict("Blackjack-v1", "uniform", episodes=1000, seed=first.seed).table.equals(
        first.table
    )


def test_a_constant_step_size_tracks_the_value():
    alpha = 0.001
    result = mcrl.predict("Blackjack-v1", stick_on_20, step_size=alpha, initial=50, seed=0)
    assert result.value == pytest.approx(-0.350111, abs=5 * np.sqrt(alpha / (2 - alpha)))
    assert result.low is None


def test_solve_needs_a_model():
    with pytest.raises(mcrl.McrlError, match="No model of CartPole-v1"):
        mcrl.solve(gymnasium.make("CartPole-v1"))
