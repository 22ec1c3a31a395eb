from collections import Counter

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs import toy_text
from gymnasium.utils.env_checker import check_env

from mcrl.core.errors import McrlError
from mcrl.models.model import END, Model
from mcrl.models.solver import evaluate
from mcrl.tasks.blackjack import gymnasium_blackjack
from mcrl.tasks.envs import ModelEnv
from mcrl.tasks.infinite_variance import infinite_variance
from mcrl.tasks.known import known_model
from mcrl.tasks.registry import register

register()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["Blackjack", "InfiniteVariance", "Racetrack"])
def test_our_tasks_pass_gymnasiums_checker(name):
    register()
    env = gymnasium.make(f"mcrl/{name}-v0")
    check_env(env.unwrapped)
    assert env.spec.max_episode_steps is None
    assert all(state in env.observation_space for state in known_model(env).states)


def test_example_5_5():
    model = infinite_variance()
    assert evaluate(model, np.array([[1.0, 0]]), 1) == pytest.approx([1])
    assert evaluate(model, np.array([[0.5, 0.5]]), 1) == pytest.approx([0.05 / 0.55])


def test_any_model_steps_in_its_own_labels():
    env = ModelEnv(Model({"A": {"go": [(1, "B", 1)]}, "B": {"stop": [(1, 0, 2, True)]}}, start="A"))
    state, info = env.reset(seed=0)
    assert state in env.observation_space
    assert env.action_space.sample(info["action_mask"]) == "go"
    with pytest.raises(McrlError, match="'stop' is not legal in state 'A'"):
        env.step("stop")
    with pytest.raises(McrlError, match="0 is not an action"):
        env.step(0)
    assert env.step("go")[:4] == ("B", 1, False, False)
    assert env.step("stop")[:4] == ("B", 2, True, False)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step("stop")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("FrozenLake-v1", {}),
        ("FrozenLake8x8-v1", {"success_rate": 0.7, "reward_schedule": (5, -2, -0.1)}),
        ("FrozenLake-v1", {"desc": ["SFH", "FSG"], "is_slippery": False}),
        ("CliffWalking-v1", {}),
        ("CliffWalkingSlippery-v1", {}),
        ("Taxi-v4", {}),
        ("Taxi-v4", {"is_rainy": True, "rainy_probability": 0.6}),
        ("mcrl/InfiniteVariance-v0", {}),
        ("mcrl/Racetrack-v0", {"noise": 0.3}),
    ],
)
def test_a_known_model_matches_the_environments_own_steps(name, options):
    """No step is impossible in the model, and steps are as surprising as it expects."""
    env = gymnasium.make(name, max_episode_steps=100, **options)
    model, rng = known_model(env), np.random.default_rng(0)
    numbers = {label: number for number, label in enumerate(model.states)}
    state = numbers[env.reset(seed=1)[0]]
    excess = variance = 0.0
    for _ in range(2500):
        action = rng.choice(np.flatnonzero(model.legal[state]))
        label, reward, ended, cut, _ = env.step(action)
        row, chances = state * len(model.actions) + action, Counter()
        for at in range(model.first[row], model.first[row + 1]):
            chances[model.successor[at], model.reward[at]] += model.probability[at]
        happened = chances[END if ended else numbers[label], reward]
        assert happened > 0
        all_chances = np.array(list(chances.values()))
        mean = all_chances @ np.log(all_chances)
        excess += np.log(happened) - mean
        variance += all_chances @ (np.log(all_chances) - mean) ** 2
        state = numbers[env.reset()[0] if ended or cut else label]
        assert model.start[state] > 0 or not (ended or cut)
    assert abs(excess) <= 4 * variance**0.5 + 1e-9


def test_harmless_wrappers_and_blackjacks_flags_are_seen_through():
    env = gymnasium.make("Blackjack-v1", natural=True, sab=False, max_episode_steps=5)
    assert known_model(wrappers.RecordEpisodeStatistics(env)) is gymnasium_blackjack(True, False)
    assert known_model(gymnasium.make("Blackjack-v1", natural=True)).reward.max() == 1


def test_an_edited_table_is_read_afresh():
    env = gymnasium.make("FrozenLake-v1")
    assert known_model(env).reward.max() == 1
    env.unwrapped.P[0][0] = [(1.0, 0, 9.0, True)]
    assert known_model(env).reward.max() == 9


class OwnLake(toy_text.FrozenLakeEnv):
    pass


def patched(method, inner):
    env = gymnasium.make("FrozenLake-v1")
    setattr(env.unwrapped if inner else env, method, lambda *_: None)
    return env


@pytest.mark.parametrize(
    "make",
    [
        OwnLake,
        lambda: gymnasium.make("CartPole-v1"),
        lambda: gymnasium.make("Taxi-v4", fickle_passenger=True),
        lambda: toy_text.FrozenLakeEnv(render_mode="human"),
        lambda: wrappers.TransformReward(gymnasium.make("FrozenLake-v1"), abs),
        lambda: wrappers.TimeLimit(wrappers.Autoreset(gymnasium.make("mcrl/Blackjack-v0")), 5),
        lambda: patched("step", inner=True),
        lambda: patched("reset", inner=False),
    ],
)
def test_anything_else_must_be_stepped(make):
    assert known_model(make()) is None


def test_blackjack_with_another_deck_must_be_stepped(monkeypatch):
    monkeypatch.setattr(toy_text.blackjack, "deck", [1, 5, 10])
    assert known_model(gymnasium.make("Blackjack-v1")) is None
