"""An environment meets in mcrl what it would meet in the user's own loop."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.envs import toy_text
from small_envs import Game
from small_logs import assert_near

import mcrl


class Fading(Game):
    """It pays 1 a step, and ends with the given chance."""

    def __init__(self, chance):
        super().__init__(None)
        self.chance = chance

    def step(self, action):
        return 0, 1.0, self.np_random.random() < self.chance, False, {}


class Fined(gymnasium.Wrapper):
    def step(self, action):
        state, reward, terminated, truncated, info = self.env.step(action)
        return state, reward - 100 * (truncated and not terminated), terminated, truncated, info


class Skipping(gymnasium.Wrapper):
    def step(self, action):
        total = 0
        for _ in range(3):
            state, reward, terminated, truncated, info = self.env.step(action)
            total += reward
            if terminated or truncated:
                break
        return state, total, terminated, truncated, info


def test_wrappers_see_the_cut_at_a_horizon():
    result = mcrl.predict(Fined(wrappers.TimeLimit(Fading(0.1), 5)), "uniform", horizon=5, seed=0)
    assert_near(result, (1 - 0.9**5) / 0.1 - 100 * 0.9**5)


@pytest.mark.parametrize("horizon", [1, 3, 5, 8])
def test_the_cut_falls_at_the_horizon_whatever_the_limit(horizon):
    env = Fined(wrappers.TimeLimit(Fading(0), 5))
    assert mcrl.predict(env, "uniform", horizon=horizon, episodes=3).value == horizon - 100
    learned = mcrl.control(env, horizon=horizon, episodes=3, evaluation_episodes=3)
    assert learned.value == learned.table["value"][0] == horizon - 100
    env.reset()
    assert [env.step(0)[3] for _ in range(5)] == [False] * 4 + [True]


def test_the_cut_waits_for_the_last_of_several_frames():
    env = Fined(Skipping(wrappers.TimeLimit(Fading(0), 12)))
    assert mcrl.predict(env, "uniform", horizon=4, episodes=3).value == 12 - 100


def test_a_wrapper_reads_the_limit_as_it_was_set():
    class Hurrying(gymnasium.Wrapper):
        def step(self, action):
            state, _, *rest = self.env.step(action)
            return state, self.env._elapsed_steps / self.env._max_episode_steps, *rest

    env = Hurrying(wrappers.TimeLimit(Fading(0), 4))
    assert mcrl.predict(env, "uniform", horizon=4, episodes=3).value == (1 + 2 + 3 + 4) / 4


def lowered(action):
    action -= 1
    return action.sum()


@pytest.mark.parametrize(
    ("space", "pay"),
    [
        (spaces.MultiDiscrete([3, 3]), lowered),
        (spaces.Tuple([spaces.MultiDiscrete([3, 3])]), lambda action: lowered(action[0])),
        (spaces.Dict(a=spaces.MultiDiscrete([3, 3])), lambda action: lowered(action.pop("a"))),
    ],
)
def test_an_environment_may_change_the_action_that_it_is_given(space, pay):
    assert_near(mcrl.predict(Game(pay, space), "uniform", seed=0), 0)
    assert mcrl.control(Game(pay, space), episodes=50, evaluation_episodes=3).value == 2


@pytest.mark.parametrize("shape", [(), (1,)])
def test_a_reward_may_come_in_an_array_that_is_reused(shape):
    class Counting(Fading):
        reward = np.zeros(shape)

        def reset(self, **arguments):
            self.reward[...] = 0
            return 0, {}

        def step(self, action):
            self.reward += 1
            return 0, self.reward, bool(self.reward == 3), False, {}

    assert mcrl.predict(Counting(0), "uniform", episodes=30).value == 1 + 2 + 3


def test_what_one_function_does_to_an_observation_no_other_sees():
    class Showing(Game):
        observation_space = spaces.Box(0, 9, (1,))

        def reset(self, **arguments):
            return np.ones(1, np.float32), {}

    def spoil(answer):
        def function(observation):
            observation *= 0
            return answer

        return function

    env, act = Showing(float, spaces.Discrete(2)), lambda observation: int(observation[0])
    assert mcrl.predict(env, act, behavior=spoil([0.5, 0.5]), episodes=200).value == 1
    assert mcrl.predict(env, act, features=spoil("any"), episodes=9).value == 1


def test_a_dict_of_discrete_actions(tmp_path):
    space = spaces.Dict(turn=spaces.Discrete(3, start=-1), fire=spaces.Discrete(2))
    env = Game(lambda action: 10 * action["fire"] - action["turn"], space)
    assert mcrl.predict(env, lambda state: {"turn": 1, "fire": 0}, episodes=3).value == -1
    options = {"episodes": 50, "evaluation_episodes": 3, "save": tmp_path / "run"}
    learned = mcrl.control(env, policy_out=tmp_path / "policy.csv", **options)
    assert learned.policy(0) == mcrl.load(tmp_path / "run").policy(0) == {"fire": 1, "turn": -1}
    assert mcrl.predict(env, tmp_path / "policy.csv", episodes=3).value == 11


@pytest.mark.parametrize("stepped", [False, True])
def test_an_action_labelled_none(stepped, tmp_path):
    source = mcrl.Model({"s": {None: [(1, None, 1, True)], "go": [(1, None, 0, True)]}})
    if stepped:
        source = mcrl.Simulator(
            lambda rng: "s", lambda s, a, rng: (s, a is None, True), ["go", None]
        )
    learned = mcrl.control(source, episodes=20, evaluation_episodes=3, save=tmp_path / "run")
    assert learned.value == 1 and learned.policy("s") is None
    for policy in ({"s": None}, lambda state: None, mcrl.load(tmp_path / "run")):
        assert mcrl.predict(source, policy, episodes=3).value == 1


def test_an_environment_whose_code_was_replaced_is_not_compiled(monkeypatch):
    monkeypatch.setattr(toy_text.FrozenLakeEnv, "step", lambda *_: (0, 7.0, True, False, {}))
    assert mcrl.predict("FrozenLake-v1", "uniform", episodes=3).value == 7
    monkeypatch.setattr(toy_text.blackjack, "cmp", lambda *_: 1.0)
    assert mcrl.predict("Blackjack-v1", lambda hand: 0, episodes=30).value == 1


def test_a_function_that_sets_the_state_is_called_on_a_known_environment():
    def beside_the_goal(env, state):
        env.unwrapped.s = 14

    options = {"env_args": {"is_slippery": False}, "start": 0, "set_state": beside_the_goal}
    assert mcrl.predict("FrozenLake-v1", [2] * 16, horizon=1, episodes=3, **options).value == 1


def test_a_compiled_simulator_sees_a_constant_that_has_changed():
    pay = 1.0
    game = mcrl.Simulator(
        lambda rng: 0, lambda s, a, rng: (0, pay, True), 1, states=1, compile=True
    )
    assert mcrl.predict(game, "uniform", episodes=3).value == 1
    pay = 2.0
    assert mcrl.predict(game, "uniform", episodes=3).value == 2
