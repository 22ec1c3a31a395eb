"""Results of many kinds, each made once, for the tests that show them."""

from functools import cache

import pytest

import mcrl

AWKWARD = ["<b>", "$x{$", "[/red]", "\x1b[31mred", "two\nlines", "long" * 500, "状态", "_under"]


def stick_on_20(state):
    return int(state[0] < 20)


def awkward_model():
    outcomes = {
        label: {
            "$a{$": [(0.5, AWKWARD[(n + 1) % len(AWKWARD)], n), (0.5, None, 0, True)],
            "<i>": [(1.0, None, 2, True)],
        }
        for n, label in enumerate(AWKWARD)
    }
    return mcrl.Model(outcomes, name="<script>document.title = 'ran'</script>$y^$")


@pytest.fixture(scope="session")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "hands.csv"
    mcrl.record("mcrl/Blackjack-v0", "uniform", out=path, episodes=1000, seed=0)
    return str(path)


@pytest.fixture(scope="session")
def run(log):
    """Results by name, each made once. Tests must not change them."""
    lake, cards = "FrozenLake-v1", "mcrl/Blackjack-v0"
    runs = {
        "lake": lambda: mcrl.predict(lake, "uniform", gamma=0.99, episodes=5000, seed=0),
        "lake barely seen": lambda: mcrl.predict(lake, "uniform", episodes=2, seed=0),
        "lake q": lambda: mcrl.predict(lake, "uniform", values="action", episodes=40, seed=0),
        "lake horizon": lambda: mcrl.solve(lake, horizon=12),
        "lake control": lambda: mcrl.control(
            lake, gamma=0.99, episodes=4000, runs=3, evaluation_episodes=2000, seed=0
        ),
        "cliff": lambda: mcrl.solve("CliffWalking-v1"),
        "blackjack": lambda: mcrl.solve("Blackjack-v1"),
        "blackjack barely learned": lambda: mcrl.control(
            cards, episodes=100, evaluation_episodes=100, seed=0
        ),
        "off-policy": lambda: mcrl.predict(
            cards, stick_on_20, behavior="uniform", values="action", episodes=2000, seed=0
        ),
        "racetrack": lambda: mcrl.solve("mcrl/Racetrack-v0"),
        "taxi": lambda: mcrl.solve("Taxi-v4", gamma=0.99),
        "stepped": lambda: mcrl.predict("CartPole-v1", "uniform", episodes=30, seed=0),
        "paired": lambda: mcrl.compare(cards, stick_on_20, "uniform", episodes=50, seed=0),
        "repeated": lambda: mcrl.predict("FrozenLake-v1", "uniform", episodes=50, runs=3, seed=0),
        "logged": lambda: mcrl.compare(log, stick_on_20),
        "log control": lambda: mcrl.control(log, seed=0),
        "awkward": lambda: mcrl.predict(awkward_model(), "uniform", episodes=300, seed=0),
        "awkward control": lambda: mcrl.control(
            awkward_model(), episodes=500, evaluation_episodes=100, seed=0
        ),
    }
    return cache(lambda name: runs[name]())
