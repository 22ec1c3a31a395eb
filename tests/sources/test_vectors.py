"""Every way of stepping many environments gives what one at a time gives."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TimeLimit
from stand_ins import WAIT_SD, Aim, Maskable, Model, Pick, Recurrent, VecEnv, Wait

import mcrl

WIDTH = 16
ZEROS = mcrl.Policy(np.zeros_like, batched=True)
ONES = mcrl.Policy(np.ones_like, batched=True)
KINDS = {
    **{
        mode.value: lambda make, mode=mode: SyncVectorEnv([make] * WIDTH, autoreset_mode=mode)
        for mode in AutoresetMode
    },
    "VecEnv": lambda make: VecEnv(make, WIDTH),
    "hidden VecEnv": lambda make: VecEnv(make, WIDTH, hidden=True),
    "copies": lambda make: make,
}


@pytest.fixture(params=KINDS)
def many(request):
    """Makes a source of one kind from a function that makes an environment."""
    return KINDS[request.param]


def predict(source, policy, **options):
    return mcrl.predict(source, policy, **{"seed": 1, "envs": WIDTH, "workers": 1} | options)


def test_short_episodes_are_not_favoured_and_no_filler_step_counts(many):
    """The first 16 to finish would nearly all last 1 step, in every one of these runs."""
    results = [predict(many(Wait), ZEROS, episodes=WIDTH + 8, seed=seed) for seed in range(30)]
    assert all(result.episodes == WIDTH + 8 for result in results)
    assert all(result.steps == round(result.value * result.episodes) for result in results)
    mean = np.mean([result.value for result in results])
    assert mean == pytest.approx(11, abs=4 * WAIT_SD / (30 * (WIDTH + 8)) ** 0.5)


def test_episodes_and_tables_are_those_of_one_environment(many):
    episodes = mcrl.sample(many(Wait), ZEROS, episodes=100, seed=0, envs=WIDTH)
    whole = [(step, 0, 1.0) for step in range(41)]
    assert {len(episode) for episode in episodes} == {1, 41}
    assert all(list(episode) == whole[: len(episode)] for episode in episodes)
    result = predict(many(Wait), ZEROS, episodes=100, seed=0)
    assert result.steps == episodes.steps and (result.V[1], result.V[40]) == (40, 1)


@pytest.mark.parametrize("limit", [None, 3, 5, 20])
def test_a_horizon_holds_whatever_the_time_limit(many, limit):
    make = Wait if limit is None else lambda: TimeLimit(Wait(), limit)
    result = predict(many(make), ZEROS, horizon=5, episodes=400)
    assert set(result.sample["return"]) == {1, 5} and result.V[4, 4] == 1
    assert result.cut_share == (result.sample["return"] == 5).mean()
    assert result.cut_share == pytest.approx(0.25, abs=4 * (0.25 * 0.75 / 400) ** 0.5)


def test_a_time_limit_is_lifted_and_put_back(many):
    source = many(lambda: TimeLimit(Wait(), 3))
    assert set(predict(source, ZEROS, episodes=60).sample["return"]) == {1, 41}
    assert all(env._max_episode_steps == 3 for env in getattr(source, "envs", ()))


def test_wrappers_see_the_cut_at_the_horizon_also_around_skipped_frames(many):
    class Bonus(gymnasium.Wrapper):
        def step(self, action):
            observation, reward, ended, cut, info = self.env.step(action)
            return observation, reward + 100 * cut, ended, cut, info

    class Twice(gymnasium.Wrapper):
        def step(self, action):
            outcome = self.env.step(action)
            return outcome if outcome[2] or outcome[3] else self.env.step(action)

    bonus = predict(many(lambda: Bonus(TimeLimit(Wait(), 20))), ZEROS, horizon=5, episodes=60)
    assert set(bonus.sample["return"]) == {1, 105}
    skipping = predict(many(lambda: Twice(TimeLimit(Wait(), 6))), ZEROS, horizon=5, episodes=60)
    assert set(skipping.sample["return"]) == {1, 5}


def test_a_discount_cuts_only_what_is_negligible(many):
    result = predict(many(Wait), ZEROS, gamma=0.5, episodes=100)
    assert sorted(set(result.sample["return"])) == pytest.approx([1, 2], abs=1e-8)


def test_both_policies_meet_the_same_episodes(many):
    result = mcrl.compare(many(Wait), ONES, ZEROS, episodes=100, seed=0, envs=WIDTH)
    assert result.value == 2 * result.baseline_value and set(result.sample["return"]) == {1, 41}


@pytest.mark.parametrize("where", ["method", "info", "observation"])
def test_masks_hold_for_a_model_and_for_uniform(many, where):
    make = partial(Pick, where)
    assert set(predict(many(make), Maskable(), episodes=40).sample["return"]) == {6}
    uniform = predict(many(make), "uniform", episodes=300)
    assert uniform.value == pytest.approx(4.5, abs=4 * (1.25 / 300) ** 0.5)
    always = mcrl.Policy(lambda seen: np.zeros(WIDTH, int), batched=True)
    with pytest.raises(mcrl.McrlError, match=r"Episode 1, step 1: .* legal actions are 1, 2, 3"):
        predict(many(make), always, episodes=WIDTH)


def test_a_recurrent_model_forgets_at_each_episode(many):
    assert set(predict(many(Wait), Recurrent(), episodes=200).sample["return"]) == {2, 43}


def test_functions_with_memory_hear_one_episode_in_each_row(many):
    class Counts:
        def reset(self):
            self.steps = 0

        def __call__(self, seen):
            self.steps += 1
            return seen * 0 + (self.steps <= 2)

    for policy in (Counts(), mcrl.Policy(Counts(), batched=True)):
        assert set(predict(many(Wait), policy, episodes=40).sample["return"]) == {2, 43}


def test_continuous_actions(many):
    assert predict(many(Aim), mcrl.Policy(np.copy, batched=True), episodes=40).value == 0
    assert predict(many(Aim), np.copy, episodes=40).value == 0
    uniform = predict(many(Aim), "uniform", episodes=400)  # each of 6 squares averages 2/3
    assert uniform.value == pytest.approx(-4, abs=4 * uniform.sample["return"].std() / 20)


@pytest.mark.parametrize("estimator", ["weighted", "per-decision", "doubly-robust"])
def test_off_policy_gives_what_its_episodes_give_as_a_log(many, estimator):
    def behave(seen):
        return np.tile([0.25, 0.75], (len(seen), 1))

    behavior, options = mcrl.Policy(behave, batched=True), {"horizon": 3, "episodes": 300}
    played = predict(many(Wait), ONES, behavior=behavior, estimator=estimator, **options)
    assert played.low < 3 < played.high
    episodes = mcrl.sample(many(Wait), behavior, seed=1, envs=WIDTH, **options)
    logged = mcrl.predict(episodes, ONES, horizon=3)
    assert played.estimates["weighted"] == pytest.approx(logged.value)


def test_a_run_resumes_to_the_same_bits_and_knows_its_policy(many, tmp_path):
    path = tmp_path / "run"
    sampled = mcrl.Policy(Model(), deterministic=False)
    predict(many(Wait), sampled, episodes=70, save=path)
    resumed = predict(many(Wait), sampled, episodes=200, resume=path)
    assert resumed.table.equals(predict(many(Wait), sampled, episodes=200).table)
    with pytest.raises(mcrl.McrlError, match="not the same"):
        predict(many(Wait), Model(), episodes=200, resume=path)


def test_workers_do_not_change_the_result(many):
    sampled, source = mcrl.Policy(Model(), deterministic=False), partial(many, Wait)
    source = Wait if many is KINDS["copies"] else source
    alone, together = (predict(source, sampled, episodes=500, workers=n) for n in (1, 2))
    assert together.workers == "2 processes" and together.table.equals(alone.table)


def test_a_reset_that_falls_back_on_a_fixed_seed_does_not_repeat_one_episode(many):
    class Stubborn(Aim):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=7 if seed is None else seed)

    assert predict(many(Stubborn), ZEROS, episodes=100).sample["return"].n_unique() == 100


def test_environments_that_hold_like_generators_do_not_repeat_each_other(many):
    class Noisy(Wait):
        def __init__(self):
            self.noise = np.random.default_rng(0)

        def step(self, action):
            return 0, self.noise.random(), True, False, {}

    assert predict(many(Noisy), ZEROS, episodes=100).sample["return"].n_unique() == 100


@pytest.mark.parametrize("mode", AutoresetMode)
def test_environments_in_other_processes(mode):
    def make():
        return TimeLimit(Pick("method"), 2)

    vector = AsyncVectorEnv([make] * 2, autoreset_mode=mode)
    try:
        assert mcrl.predict(vector, Maskable(), episodes=12).value == 6
        assert mcrl.predict(vector, Maskable(), episodes=12, horizon=1).value == 3
        assert vector.get_attr("_max_episode_steps") == (2, 2)
    finally:
        vector.close()


def test_taxis_mask_stays_advice_and_its_value_is_the_exact_one():
    exact = mcrl.solve("Taxi-v4", "uniform", horizon=10).value
    make = partial(gymnasium.make, "Taxi-v4")
    for vector in (gymnasium.make_vec("Taxi-v4", 4), VecEnv(make, 4, hidden=True)):
        result = mcrl.predict(vector, "uniform", horizon=10, episodes=200, seed=0)
        assert result.value == pytest.approx(
            exact, abs=4 * result.sample["return"].std() / 200**0.5
        )


def test_a_vector_that_does_not_name_its_mode_is_reset_for_every_episode():
    vector = SyncVectorEnv([Wait] * 4, autoreset_mode=AutoresetMode.SAME_STEP)

    class Silent(gymnasium.vector.VectorEnv):
        num_envs, metadata = 4, {}
        single_observation_space, single_action_space = Wait.observation_space, Wait.action_space
        observation_space, action_space = vector.observation_space, vector.action_space
        reset, step = staticmethod(vector.reset), staticmethod(vector.step)

    assert set(mcrl.predict(Silent(), ZEROS, episodes=60, seed=0).sample["return"]) == {1, 41}


def test_a_normaliser_leaves_the_rewards_alone_and_learns_nothing():
    class Normalised:
        def __init__(self):
            self.venv, self.training, self.norm_reward, self.seen = VecEnv(Wait, 4), True, True, 0

        def __getattr__(self, name):
            return getattr(self.venv, name)

        def step(self, actions):
            observations, rewards, *rest = self.venv.step(actions)
            self.seen += self.training
            return observations, rewards / (10 if self.norm_reward else 1), *rest

    vector = Normalised()
    assert set(mcrl.predict(vector, ZEROS, episodes=60, seed=0).sample["return"]) == {1, 41}
    assert (vector.training, vector.norm_reward, vector.seen) == (True, True, 0)


def test_control_learns_on_a_vector():
    vector = SyncVectorEnv([partial(TimeLimit, Wait(), 9), lambda: TimeLimit(Wait(), 9)])
    result = mcrl.control(vector, horizon=2, episodes=300, evaluation_episodes=50, seed=0)
    assert result.policy(0, 0) == 1 and set(result.sample["return"]) == {2, 4}


def test_a_vector_refuses_other_widths_and_a_start():
    with pytest.raises(
        mcrl.McrlError, match="envs does not apply to a vector, which has its own 2"
    ):
        mcrl.predict(VecEnv(Wait, 2), ZEROS, envs=3)
    with pytest.raises(mcrl.McrlError, match="start does not apply to a vector"):
        mcrl.predict(VecEnv(Wait, 2), ZEROS, start=1)
