"""Which environments are stepped, and that they give the compiled answers."""

import gymnasium
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv
from small_logs import assert_near, column

import mcrl


class Generous(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward + 1, *rest


def lake():
    return gymnasium.make("FrozenLake-v1")


def stepped(name):
    return gymnasium.Wrapper(gymnasium.make(name))


@pytest.mark.parametrize(
    ("make", "path"),
    [
        (lake, "compiled"),
        (FrozenLakeEnv, "compiled"),
        (lambda: wrappers.RecordEpisodeStatistics(lake()), "compiled"),
        (Generous, "stepped"),
        (lambda: wrappers.TransformReward(lake(), lambda reward: -reward), "stepped"),
        (lambda: wrappers.TransformObservation(lake(), lambda s: 15 - s, None), "stepped"),
        (lambda: wrappers.TransformAction(lake(), lambda a: 3 - a, None), "stepped"),
        (lambda: gymnasium.make("Taxi-v4", fickle_passenger=True), "stepped"),
    ],
)
def test_only_what_is_known_to_match_its_table_is_compiled(make, path):
    result = mcrl.predict(make(), "uniform", episodes=5, horizon=20, seed=0)
    assert (result.path, result.exact is None) == (path, path == "stepped")


def test_a_wrappers_rewards_are_the_ones_that_count():
    result = mcrl.predict(Generous(), "uniform", gamma=0, episodes=20, seed=0)
    assert result.value == 1


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"values": "action", "visits": "every"},
        {"horizon": 4, "gamma": 0.9},
        {"behavior": "uniform"},
        {"behavior": "uniform", "values": "action", "estimator": "doubly-robust"},
    ],
)
def test_stepping_agrees_with_the_compiled_model(options):
    def policy(state):
        return [0.3, 0.7] if state[0] < 18 else [0.9, 0.1]

    options = options | {"episodes": 2000, "seed": 0}
    compiled = mcrl.predict("mcrl/Blackjack-v0", policy, **options)
    result = mcrl.predict(stepped("mcrl/Blackjack-v0"), policy, **options)
    assert (result.path, compiled.path) == ("stepped", "compiled")
    assert_near(result, compiled.exact)
    assert len(result.table.columns) == len(compiled.table.columns) - 1  # it lacks `exact`


def test_gymnasiums_own_blackjack_agrees_with_our_model_of_it():
    result = mcrl.predict(stepped("Blackjack-v1"), lambda s: int(s[0] < 20), episodes=5000, seed=0)
    assert_near(result, -0.350111)


def test_a_certain_path_has_the_same_table_either_way():
    best = mcrl.solve("CliffWalking-v1", gamma=0.9)
    tables = [
        column(mcrl.predict(source, best, gamma=0.9, episodes=3, values="action"))
        for source in ("CliffWalking-v1", stepped("CliffWalking-v1"))
    ]
    assert tables[0] == pytest.approx(tables[1])
    assert len(tables[0]) == 13
