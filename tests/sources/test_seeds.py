"""A seed repeats the run, wherever the user's code takes its randomness from."""

import random
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import gymnasium
import numba
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from small_envs import Game
from small_logs import assert_near
from toys import Stepped, contents

import mcrl


def draws():
    rng, legacy, plain = np.random.default_rng(), np.random.RandomState(), random.Random()
    space = gymnasium.spaces.Box(0, 1, ())
    return {
        "numpy": lambda: np.random.random(),
        "random": lambda: random.random(),
        "a new generator": lambda: np.random.default_rng().random(),
        "a generator": lambda: rng.random(),
        "a legacy generator": lambda: legacy.random(),
        "a Random": lambda: plain.random(),
        "a space": lambda: float(space.sample()),
    }


def global_states():
    return random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]


@pytest.mark.parametrize("way", draws())
@pytest.mark.parametrize("drawer", ["environment", "policy"])
def test_a_seed_repeats_the_run_and_leaves_the_generators_alone(way, drawer):
    def run(seed, **where):
        draw = draws()[way]
        if drawer == "environment":
            env, policy = Game(lambda action: draw() < 0.5), "uniform"
        else:
            env, policy = Game(float, gymnasium.spaces.Discrete(2)), lambda _: int(draw() < 0.5)
        return mcrl.predict(env, policy, episodes=100, seed=seed, **where)

    before = global_states()
    first = run(0)
    assert global_states() == before
    assert contents(first) == contents(run(0)) == contents(run(0, workers=2))
    assert not first.sample.equals(run(1).sample)
    assert_near(first, 0.5)


def test_threads_take_turns_at_the_global_generators():
    env, before = Game(lambda action: sum(np.random.random() for _ in range(999))), global_states()
    with ThreadPoolExecutor(4) as threads:
        spread = mcrl.predict(env, "uniform", episodes=300, seed=0, executor=threads)
    assert contents(spread) == contents(mcrl.predict(env, "uniform", episodes=300, seed=0))
    assert global_states() == before


def test_the_generator_inside_compiled_code():
    draw = numba.njit(lambda: np.random.random())
    env = Game(lambda action: draw())
    values = [mcrl.predict(env, "uniform", episodes=9, seed=seed).value for seed in (0, 0, 1)]
    assert values[0] == values[1] != values[2]


def test_control_repeats_too():
    env = Game(lambda action: np.random.random(), gymnasium.spaces.Discrete(3))
    runs = [mcrl.control(env, episodes=50, evaluation_episodes=20, seed=0) for _ in range(2)]
    assert contents(runs[0]) == contents(runs[1])


def test_compared_policies_meet_the_same_global_draws():
    env = Game(lambda action: np.random.random(1 + action)[0], gymnasium.spaces.Discrete(2))
    assert mcrl.compare(env, [0], [1], episodes=200, seed=0).difference == 0


def test_a_generator_of_the_users_own_is_put_back_even_after_an_error():
    rng = np.random.default_rng(5)
    with pytest.raises(mcrl.McrlError, match="ZeroDivisionError"):
        mcrl.predict(Game(lambda action: rng.random() + 1 / 0), "uniform")
    assert rng.random() == np.random.default_rng(5).random()


def test_pytorchs_generator(monkeypatch):
    class Standin:
        """With the three methods of torch.Generator that are used."""

        def __init__(self):
            self.inner = random.Random()
            self.get_state, self.set_state = self.inner.getstate, self.inner.setstate
            self.manual_seed = self.inner.seed

    generator = type("Generator", (Standin,), {"__module__": "torch._C"})()
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(default_generator=generator))
    env = Game(lambda action: sys.modules["torch"].default_generator.inner.random())
    before = generator.get_state()
    values = [mcrl.predict(env, "uniform", episodes=9, seed=seed).value for seed in (0, 0, 1)]
    assert values[0] == values[1] != values[2] and generator.get_state() == before


class Coin(Game):
    def __init__(self, toss):
        super().__init__(lambda action: self.heads)
        self.toss = toss

    def reset(self, *, seed=None, options=None):
        self.heads = self.toss(self, seed)
        return 0, {}


def by_gymnasium(env, seed):
    gymnasium.Env.reset(env, seed=42 if seed is None else seed)
    return env.np_random.random() < 0.5


def by_numpy(env, seed):
    np.random.seed(seed or 0)  # which takes only 32 bits
    return np.random.random() < 0.5


class Renewing(Coin):
    def reset(self, *, seed=None, options=None):
        gymnasium.Env.reset(self, seed=seed)
        self.heads = np.random.default_rng(self.np_random_seed).random() < 0.5
        return 0, {}


class Mixed(Coin):
    def reset(self, *, seed=None, options=None):
        gymnasium.Env.reset(self, seed=seed)
        self.heads = random.Random(seed or 1).random() < 0.5
        return 0, {}


@pytest.mark.parametrize(
    "coin",
    [
        Coin(by_gymnasium),
        Coin(by_numpy),
        Coin(lambda _, seed: random.Random(seed or 0).random() < 0.5),
        Mixed(None),
        Renewing(None),
    ],
)
def test_a_coin_that_falls_back_on_a_fixed_seed_is_fair(coin):
    assert_near(mcrl.predict(coin, "uniform", seed=0), 0.5)
    learned = mcrl.control(coin, episodes=1000, step_size="average", evaluation_episodes=1, seed=0)
    assert learned.table["value"][0] == pytest.approx(0.5, abs=5 * 0.5 / 1000**0.5)


@pytest.mark.parametrize(
    "source",
    [
        {"source": "FrozenLake-v1", "env_args": {"map_name": None}},
        {"source": "FrozenLake-v1", "env_args": {"map_name": None}, "features": int},
        {"source": lambda: Stepped(gymnasium.make("FrozenLake-v1", desc=generate_random_map()))},
    ],
)
def test_a_random_map_follows_from_the_seed(source):
    def run(seed, workers=1):
        return mcrl.predict(**source, policy="uniform", episodes=40, seed=seed, workers=workers)

    assert contents(run(0)) == contents(run(0)) == contents(run(0, workers=2))
    assert set(run(0).table["state"]) != set(run(1).table["state"])


def test_a_run_inside_a_policy_leaves_the_outer_runs_generators_alone():
    inner = Game(lambda action: np.random.random())

    def looking_ahead(state):
        with ThreadPoolExecutor(1) as thread:
            return int(mcrl.predict(inner, "uniform", episodes=1, seed=0, executor=thread).value)

    outer = mcrl.predict(Game(inner.pay), looking_ahead, episodes=25, seed=0, workers=1)
    assert outer.sample["return"].n_unique() == 25


BANDIT = """
import gymnasium, numpy as np
rng = np.random.default_rng(42)
np.random.seed(7)

class Bandit(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(1)

    def __init__(self):
        self.pay = rng.random() + np.random.random()

    def reset(self, **arguments):
        return 0, {}

    def step(self, action):
        return 0, self.pay, True, False, {}
"""


def test_a_task_that_the_user_seeded_is_the_same_for_every_seed(tmp_path):
    (tmp_path / "bandit.py").write_text(BANDIT)
    pay = np.random.default_rng(42).random() + np.random.RandomState(7).random()
    for seed, workers in ((1, 1), (2, 1), (3, 2)):
        source = f"{tmp_path / 'bandit.py'}:Bandit"
        assert mcrl.predict(source, "uniform", episodes=9, seed=seed, workers=workers).value == pay


def test_without_a_seed_a_task_is_made_from_the_global_generators_as_they_stand(tmp_path):
    def make():
        pay = np.random.random()
        return Game(lambda action: pay)

    np.random.seed(7)
    for more in ({"save": tmp_path / "run"}, {"resume": tmp_path / "run"}, {"workers": 2}):
        assert (
            mcrl.predict(make, "uniform", episodes=9, **more).value
            == np.random.RandomState(7).random()
        )


def test_a_reset_that_fails_for_some_seeds_is_not_taken_for_a_narrow_one():
    class Seldom(gymnasium.Env):
        observation_space = action_space = gymnasium.spaces.Discrete(1)

        def reset(self, *, seed=None, options=None):
            if seed is not None and seed % 50 == 7:
                raise ValueError("an unlucky map")
            return 0, {}

        def step(self, action):
            return 0, 1.0, True, False, {}

    with pytest.raises(mcrl.McrlError, match="an unlucky map"):
        mcrl.predict(Seldom(), "uniform", episodes=60, seed=1)
