"""A cut is no ending."""

import gymnasium
import polars as pl
import pytest
from small_logs import assert_near, column, log_of

import mcrl

LOOP = mcrl.Model({0: {0: [(1.0, 0, 1)]}})


class Loop(gymnasium.Env):
    """It pays 1 a step for ever, unless it truncates episodes after each of `cuts` in turn."""

    observation_space = action_space = gymnasium.spaces.Discrete(1)

    def __init__(self, *cuts):
        self.cuts, self.episodes = cuts or [None], 0

    def reset(self, *, seed=None, options=None):
        self.steps, self.episodes = 0, self.episodes + 1
        return 0, {}

    def step(self, action):
        self.steps += 1
        return 0, 1.0, False, self.steps == self.cuts[self.episodes % len(self.cuts)], {}


def limited_loop():
    return gymnasium.wrappers.TimeLimit(Loop(), 2)


def cut_log(ended, cut):
    log = log_of(*([("A", 0, 1)] * length for length in [*ended, *cut]))
    last = pl.col("step") == pl.col("step").max().over("episode")
    has_ended = pl.col("episode") < len(ended)
    return log.with_columns(terminated=last & has_ended, truncated=last & ~has_ended)


def test_a_time_limit_is_lifted():
    env = limited_loop()
    result = mcrl.predict(env, "uniform", gamma=0.5, episodes=3)
    assert result.value == pytest.approx(2)
    assert any("--horizon 2" in note for note in result.notes)
    env.reset()
    assert [env.step(0)[3] for _ in range(2)] == [False, True]  # the user's limit is put back


@pytest.mark.parametrize("source", [limited_loop, LOOP])
def test_a_horizon_makes_the_first_steps_the_task(source):
    result = mcrl.predict(source, "uniform", gamma=0.5, horizon=2, episodes=3)
    assert (result.value, column(result), result.notes) == (1.5, {(0, 0): 1.5, (1, 0): 1}, [])


def test_a_compiled_time_limit_is_lifted():
    best = mcrl.solve("FrozenLake-v1")
    result = mcrl.predict("FrozenLake-v1", best, episodes=20_000, seed=0)
    assert_near(result, 0.823529)
    assert any("--horizon 100" in note for note in result.notes)


@pytest.mark.parametrize("source", [Loop, LOOP])
@pytest.mark.parametrize("options", [{}, {"max_steps": 5}, {"behavior": "uniform"}])
def test_visits_near_a_cut_do_not_count(source, options):
    result = mcrl.predict(source, "uniform", gamma=0.9, visits="every", episodes=2, **options)
    assert (result.value, column(result)[0]) == pytest.approx((10, 10), rel=1e-8)


def test_a_random_task_that_never_ends():
    wandering = mcrl.Model(
        {s: {0: [(0.7, s, s), (0.3, (s + 1) % 3, -1)]} for s in range(3)}, start=0
    )
    result = mcrl.predict(wandering, "uniform", gamma=0.8, visits="every", episodes=2000, seed=0)
    assert_near(result, result.exact)
    width = result.table["high"] - result.table["low"]
    assert ((result.table["value"] - result.table["exact"]).abs() < width).all()


def test_walking_into_a_wall_for_ever():
    always_up = [0] * 48
    for work in (mcrl.predict, mcrl.solve):
        with pytest.raises(mcrl.McrlError, match=r"never ends .* state 36.*horizon=.*gamma="):
            work("CliffWalking-v1", always_up)
    result = mcrl.predict("CliffWalking-v1", always_up, gamma=0.99, episodes=10)
    assert (result.value, result.low, result.high) == pytest.approx((-100, -100, -100))
    assert result.low <= -100 <= result.high


@pytest.mark.parametrize("source", [Loop, "FrozenLake8x8-v1"])
def test_without_a_discount_an_episode_past_max_steps_is_an_error(source):
    with pytest.raises(mcrl.McrlError, match=r"20 steps.*horizon=.*gamma="):
        mcrl.predict(source, "uniform", max_steps=20, seed=0)


@pytest.mark.parametrize("gamma", [1, 0.5])
def test_an_environment_that_cuts_at_one_length_has_that_horizon(gamma):
    result = mcrl.predict(Loop(2), "uniform", gamma=gamma, episodes=20)
    assert (result.horizon, result.value, result.episodes) == (2, 1 + gamma, 20)
    assert any("taken as the horizon" in warning for warning in result.warnings)


def test_an_environment_that_cuts_at_several_lengths_is_ambiguous():
    with pytest.raises(mcrl.McrlError, match=r"cut short.*horizon="):
        mcrl.predict(Loop(3, 5), "uniform", episodes=20)
    assert mcrl.predict(Loop(3, 5), "uniform", episodes=20, horizon=3).value == 3


def test_a_log_that_cuts_at_one_length_has_that_horizon():
    result = mcrl.predict(cut_log(ended=[1, 3], cut=[3, 3]))
    assert (result.horizon, result.value) == (3, 2.5)
    assert column(result) == {(0, "A"): 2.5, (1, "A"): 2, (2, "A"): 1}
    assert any("taken as the horizon" in warning for warning in result.warnings)
    assert mcrl.compare(cut_log(ended=[1, 3], cut=[3, 3]), {"A": 0}).horizon == 3


@pytest.mark.parametrize(("ended", "cut"), [([1], [2, 3]), ([4], [2, 2])])
def test_other_cuts_in_a_log_are_ambiguous(ended, cut):
    log = cut_log(ended, cut)
    for horizon in (None, 3):
        with pytest.raises(mcrl.McrlError, match=r"2 of 3 episodes .* cut short.*horizon=2"):
            mcrl.predict(log, horizon=horizon)
    assert mcrl.predict(log, horizon=2).value == pytest.approx((min(ended[0], 2) + 4) / 3)


def test_an_episode_with_both_flags_has_terminated():
    log = cut_log([2, 3], []).with_columns(truncated=pl.col("terminated"))
    result = mcrl.predict(log)
    assert (result.value, result.horizon) == (2.5, None)
