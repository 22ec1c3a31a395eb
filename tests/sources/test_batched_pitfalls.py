"""Ways in which many environments could give a wrong answer without a sign."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.wrappers import NormalizeReward, TimeLimit
from stand_ins import Maskable, Pick, VecEnv, Wait

import mcrl

ZEROS = mcrl.Policy(np.zeros_like, batched=True)


class Lasts(Wait):
    def __init__(self, steps):
        self.steps = steps

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.length = self.steps
        return 0, {}


class Native(VectorEnv):
    """Its episodes end, and are not cut, at its `max_episode_steps`."""

    num_envs, max_episode_steps = 3, 10
    single_observation_space = single_action_space = spaces.Discrete(2)

    def __init__(self, mode):
        self.metadata = {"autoreset_mode": mode}

    def reset(self, *, seed=None, options=None):
        self.steps = np.zeros(3, int)
        return np.zeros(3, int), {}

    def step(self, actions):
        self.steps = (self.steps + 1) % self.max_episode_steps
        return np.zeros(3, int), np.ones(3), self.steps == 0, np.zeros(3, bool), {}


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("horizon", [None, 30])
def test_unequal_environments_count_equally(mode, horizon):
    vector = SyncVectorEnv([partial(Lasts, 2), partial(Lasts, 40)], autoreset_mode=mode)
    result = mcrl.predict(vector, ZEROS, episodes=100, horizon=horizon)
    assert result.value == pytest.approx((2 + (horizon or 40)) / 2)


def test_one_at_a_time_takes_any_of_them():
    def acts(seen):
        return 0

    acts.reset = lambda: None
    vector = SyncVectorEnv([partial(Lasts, 2), partial(Lasts, 4)])
    result = mcrl.predict(vector, mcrl.Policy(acts, reset=acts.reset), episodes=200, seed=0)
    assert result.value == pytest.approx(3, abs=4 / 200**0.5)


@pytest.mark.parametrize("always_draws", [False, True])
def test_one_coin_for_a_whole_stack_does_not_tie_episodes_together(always_draws):
    def explores(seen):
        coin = np.random.random() < 0.5
        return coin * (np.random.random(len(seen)) < 0.99 if always_draws else np.ones_like(seen))

    result = mcrl.predict(partial(Lasts, 1), explores, batched=True, episodes=64, seed=0)
    assert "draws one random number for a whole stack" in str(result.notes)
    assert result.value == pytest.approx(1.5, abs=4 * 0.5 / 8)


def test_a_draw_for_each_row_is_still_batched():
    def draws(seen):
        return np.random.random(len(seen)) < 0.1

    assert "copies" in mcrl.predict(Wait, draws, batched=True, episodes=64).notes[-1]


def test_processes_that_draw_the_same_numbers_are_refused():
    class Noisy(Wait):
        def step(self, action):
            return 0, np.random.random(), True, False, {}

    with pytest.raises(mcrl.McrlError, match="all draw the same random numbers"):
        mcrl.predict(lambda: AsyncVectorEnv([Noisy] * 2, context="fork"), ZEROS)


def test_a_vector_that_ignores_its_seed_is_warned_of():
    class Fixed(Native):
        def step(self, actions):
            seen, _, *rest = super().step(actions)
            return seen, np.random.default_rng(self.steps[0]).random(3), *rest

    assert "whatever the seed" in mcrl.predict(Fixed(None), ZEROS, episodes=30).warnings[0]


def test_processes_may_be_started_on_workers():
    make = partial(gymnasium.make_vec, "CartPole-v1", 2, "async")
    one, two = (mcrl.predict(make, "uniform", episodes=20, seed=0, workers=n) for n in (1, 2))
    assert one.value == two.value


@pytest.mark.parametrize("mode", ["same-step", AutoresetMode.SAME_STEP, "unheard of"])
def test_an_ending_that_looks_like_a_time_limit_is_left_alone(mode):
    assert mcrl.predict(Native(mode), ZEROS, horizon=50, episodes=9).value == 10


def test_nested_and_unequal_time_limits_are_lifted():
    makers = [lambda: TimeLimit(TimeLimit(Lasts(30), 5), 9), lambda: TimeLimit(Lasts(30), 7)]
    assert mcrl.predict(SyncVectorEnv(makers), ZEROS, episodes=8).value == 30
    assert mcrl.predict(SyncVectorEnv(makers), ZEROS, episodes=8, horizon=12).value == 12


@pytest.mark.parametrize("wrap", [lambda env: env, lambda env: SyncVectorEnv([lambda: env])])
def test_a_normaliser_that_has_settled_is_held_still_and_a_new_one_is_warned_of(wrap):
    env = NormalizeReward(Lasts(3))
    assert "goes on learning" in mcrl.predict(wrap(env), "uniform", episodes=400).warnings[0]
    scale = float(env.return_rms.var) ** 0.5
    result = mcrl.predict(wrap(env), ZEROS, episodes=20)
    assert result.value == pytest.approx(3 / scale) and env.update_running_mean
    assert env.return_rms.var == pytest.approx(scale**2)


class KeepsCount:
    def reset(self):
        self.steps = 0

    def predict(self, seen, deterministic=True):
        self.steps += 1
        return np.full(len(seen), int(self.steps <= 2)), None


class NotToldOfStarts:
    def predict(self, seen, state=None, mask=None, deterministic=False):
        steps = np.zeros(len(seen)) if state is None else state
        return 1 * (steps < 2), steps + 1


@pytest.mark.parametrize("envs", [1, 8])
@pytest.mark.parametrize("model", [KeepsCount, NotToldOfStarts])
def test_a_models_memory_never_reaches_the_next_episode(model, envs):
    result = mcrl.predict(Wait, model(), episodes=100, envs=envs, seed=0)
    assert set(result.sample["return"]) == {2, 43}


def test_a_wrapper_that_passes_keywords_on_gets_the_masks():
    class Forwards:
        def predict(self, seen, **keywords):
            return Maskable().predict(seen, **keywords)

    assert mcrl.predict(VecEnv(partial(Pick, "method"), 2), Forwards(), episodes=4).value == 6


def test_mistakes_with_models_are_named():
    with pytest.raises(mcrl.McrlError, match="Pass the model itself"):
        mcrl.predict(Wait, lambda seen: (np.array(1), None))
    with pytest.raises(mcrl.McrlError, match="cannot be told to sample"):
        mcrl.Policy(type("Fitted", (), {"predict": lambda self, X: X})(), deterministic=False)
