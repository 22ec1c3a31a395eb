"""Short tails and control variates: no bias, less variance, and the same bits anywhere."""

import dataclasses
import runpy
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from toys import Stepped, contents, stepped_lake

import mcrl
from mcrl.core.labels import printed
from mcrl.methods.control_variates import BINS, haar_fit
from mcrl.methods.short_tails import added_variance, tail_corrections
from mcrl.sources.stepped.draws import Watcher

SHOP = runpy.run_path(Path(__file__).parents[2] / "examples" / "stock_reordering.py")
STEPPED_SHOP = dataclasses.replace(SHOP["shop"], compile=False)
VARIATES = {"estimator": "control-variates"}
ROBOT = mcrl.Model(
    {
        "high": {"search": [(0.7, "high", 2), (0.3, "low", 2)], "wait": [(1, "high", 0.5)]},
        "low": {"search": [(0.6, "low", 2), (0.4, "high", -3)], "wait": [(1, "high", 0)]},
    },
    start="high",
)


def width(result):
    return result.high - result.low


def soft(name, epsilon):
    best = mcrl.solve(name, gamma=0.99).policy
    count = len(best.actions)
    return lambda s: [epsilon / count + (1 - epsilon) * (a == best(s)) for a in best.actions]


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.integers(-9, 9), min_size=1, max_size=12), st.integers(1, 4))
def test_over_all_places_to_stop_a_short_tail_has_the_true_mean_and_the_stated_variance(
    rewards, begin
):
    gamma, p, rewards = 0.7, 0.8, np.array(rewards, float)
    limits = np.arange(begin, 150)
    kept = [rewards[:limit] for limit in limits]
    starts, more = np.cumsum([0, *map(len, kept)]).astype(np.uint32), np.empty(len(limits))
    tail_corrections(np.concatenate(kept), starts, limits, begin, p, gamma, more)
    returns = more + [each @ gamma ** np.arange(len(each)) for each in kept]
    chances, true = (1 - p) * p ** (limits - begin), rewards @ gamma ** np.arange(len(rewards))
    assert chances @ returns == pytest.approx(true, abs=1e-9)
    if len(rewards) >= begin:
        padded = np.pad(rewards, (0, 150))[None]
        variance = added_variance(padded, begin, p, gamma)
        assert chances @ (returns - true) ** 2 == pytest.approx(variance, abs=1e-9)


@pytest.mark.parametrize(("shop", "episodes"), [(SHOP["shop"], 5000), (STEPPED_SHOP, 200)])
def test_the_shop_is_compared_in_short_episodes_at_nearly_the_same_width(shop, episodes):
    options = {"gamma": 0.95, "episodes": episodes, "seed": 0}
    short, whole = (
        mcrl.compare(shop, SHOP["rule_of_thumb"], "uniform", max_steps=n, **options)
        for n in (None, 1)
    )
    assert short.steps < 2 * 100 * episodes and whole.steps > 2 * 400 * episodes
    assert width(short) < 1.05 * width(whole)
    assert short.difference == pytest.approx(whole.difference, abs=0.2 * width(whole))


@pytest.mark.parametrize("options", [{}, {"return_range": (-30, 20)}])
def test_a_known_range_still_holds_the_corrected_returns(options):
    result = mcrl.compare(ROBOT, "always:search", "uniform", gamma=0.9, seed=0, **options)
    assert result.low < result.exact < result.high and result.range_origin != "assumed"
    assert result.steps < 2 * 100 * result.episodes


@pytest.mark.parametrize(("last", "worth"), [(70, 60), (99, 3), (180, 3)])
def test_a_reward_that_comes_late_is_not_stopped_short_of(last, worth):
    def step(day, action, rng):
        return day + 1, rng.random() + (day == last) * action * worth / 0.9**last, day == last

    harvest = mcrl.Simulator(lambda rng: 0, step, 2)
    result = mcrl.compare(harvest, "always:1", "always:0", gamma=0.9, episodes=50, seed=0)
    assert result.steps == 2 * 50 * (last + 1) and result.difference == pytest.approx(worth)


@pytest.mark.parametrize("envs", [None, 16])
def test_without_states_prediction_has_short_tails_too(envs):
    noise = mcrl.Simulator(lambda rng: 0.5, lambda s, a, rng: (s, 100 + rng.normal(), False), 1)
    result = mcrl.predict(noise, "uniform", gamma=0.9, episodes=2000, envs=envs, seed=0)
    error = (1 - 0.9**2) ** -0.5 / 2000**0.5
    assert result.value == pytest.approx(1000, abs=4 * error) and result.steps < 50 * 2000
    assert width(result) < 1.15 * 2 * 1.96 * error


DRAWS = [
    lambda rng: rng.random(),
    lambda rng: rng.uniform(-2, high=5),
    lambda rng: rng.integers(3),
    lambda rng: rng.integers(1, 6, endpoint=True),
    lambda rng: rng.normal(3, 2),
    lambda rng: rng.standard_normal(),
    lambda rng: rng.exponential(scale=4),
    lambda rng: rng.geometric(0.3),
    lambda rng: rng.poisson(2.5),
    lambda rng: rng.binomial(5, 0.2),
    lambda rng: rng.choice([1, 2, 3, 4]),
    lambda rng: rng.choice([1, 2, 3], p=[0.1, 0.6, 0.3]),
]


@pytest.mark.parametrize("draw", DRAWS)
def test_a_watched_draw_is_unchanged_and_its_place_is_uniform_and_in_order(draw):
    watcher, plain = Watcher(0), np.random.default_rng(1)
    rng = watcher.adopt(np.random.default_rng(1))
    reset, step = watcher.around(lambda _: rng.random(2), lambda _: draw(rng))
    reset(None), plain.random(2)
    results = [step(None) for _ in range(3000)]
    assert results == [draw(plain) for _ in results]
    resets, places = watcher.take()
    assert np.isnan(resets).all() and stats.kstest(places, "uniform").pvalue > 1e-3
    assert (np.diff(np.array(results)[np.argsort(places)]) >= 0).all()


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(0, 1000))
def test_h_has_a_mean_of_zero_whatever_was_seen(seed):
    rng = np.random.default_rng(seed)
    count = rng.poisson(rng.random() * 3, (3, BINS)).astype(float)
    total = count * rng.normal(5, 3, count.shape)
    h = haar_fit(count, total, total**2 / np.maximum(count, 1) + count)
    assert h.mean(axis=1) == pytest.approx(0, abs=1e-9) and np.isfinite(h).all()


def test_h_finds_a_step():
    outcome, count = np.where(np.arange(BINS) < 16, 9.0, 1.0)[None], np.full((1, BINS), 4.0)
    assert haar_fit(count, count * outcome, count * outcome**2) == pytest.approx(
        outcome - 3, abs=0.1
    )


@pytest.mark.parametrize(
    ("name", "epsilon", "gamma", "gain"),
    [
        ("FrozenLake8x8-v1", 0, 0.99, 15),
        ("CliffWalking-v1", 0.1, 1, 100),
        ("Blackjack-v1", 1, 1, 1),
    ],
)
def test_the_gain_at_ten_thousand_episodes(name, epsilon, gamma, gain):
    options = {"gamma": gamma, "episodes": 10_000, "seed": 0}
    plain, ours = (mcrl.predict(name, soft(name, epsilon), **options, **e) for e in ({}, VARIATES))
    assert (width(plain) / width(ours)) ** 2 > gain and ours.low < ours.exact < ours.high
    assert ours.estimator == "control-variates" and "Weights" not in repr(ours)


def test_the_mean_of_many_short_runs_is_the_true_value():
    options = {"policy": "uniform", "gamma": 0.8, "episodes": 200, **VARIATES}
    results = [mcrl.predict(ROBOT, seed=seed, **options) for seed in range(100)]
    errors = np.array([result.value - result.exact for result in results])
    assert abs(errors.mean()) < 3.5 * errors.std() / 10
    assert sum(result.low < result.exact < result.high for result in results) >= 90


def test_the_compiled_shop_is_stepped_and_its_poisson_demand_is_seen():
    options = {"gamma": 0.95, "episodes": 1500, "seed": 0}
    plain = mcrl.predict(SHOP["shop"], SHOP["rule_of_thumb"], **options)
    ours = mcrl.predict(SHOP["shop"], SHOP["rule_of_thumb"], **options, **VARIATES)
    assert width(ours) < width(plain) / 2 and plain.low < ours.value < plain.high
    assert (ours.path, ours.table) == ("stepped", None)


def test_draws_from_a_seed_of_the_environments_own_are_not_trusted():
    class Fixed(gymnasium.Env):
        observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=7)
            return 0, {}

        def step(self, action):
            return 0, action + self.np_random.random(), True, False, {}

    result = mcrl.predict(Fixed(), "uniform", episodes=2000, seed=0, **VARIATES)
    assert result.value == pytest.approx(0.5 + np.random.default_rng(7).random(), abs=0.01)


def test_a_policy_that_draws_for_itself_is_taken_as_it_is():
    result = mcrl.predict(
        stepped_lake(), lambda s: np.random.randint(4), episodes=3000, seed=0, **VARIATES
    )
    assert result.low < mcrl.solve("FrozenLake-v1", "uniform").value < result.high


@pytest.mark.parametrize(
    "verb", [mcrl.compare, lambda s, *p, **o: mcrl.rank(s, [*p, "always:wait"], **o)]
)
def test_comparisons_are_narrower_and_still_add_up(verb):
    options = {"gamma": 0.9, "episodes": 3000, "seed": 0}
    plain, ours = (verb(ROBOT, "always:search", "uniform", **options, **e) for e in ({}, VARIATES))
    assert width(ours) < 0.7 * width(plain)
    if isinstance(ours, mcrl.Comparison):
        assert ours.difference == pytest.approx(ours.value - ours.baseline_value)
        assert ours.low < ours.exact < ours.high


def test_a_precision_is_reached_far_sooner():
    options = {"policy": soft("CliffWalking-v1", 0.1), "precision": 1, "seed": 0}
    plain, ours = (mcrl.predict("CliffWalking-v1", **options, **e) for e in ({}, VARIATES))
    assert width(ours) <= 2 and ours.episodes < plain.episodes / 5


@pytest.mark.parametrize("estimator", [None, "control-variates"])
@pytest.mark.parametrize("first", [100, 450])
def test_it_resumes_to_the_same_bits_on_any_workers(estimator, first, tmp_path):
    cliff, policy = Stepped(gymnasium.make("CliffWalking-v1")), soft("CliffWalking-v1", 0.1)
    options = {"estimator": estimator, "seed": 0}
    mcrl.predict(cliff, policy, episodes=first, save=tmp_path / "run", **options)
    resumed = mcrl.predict(
        cliff, policy, episodes=600, resume=tmp_path / "run", workers=2, **options
    )
    assert contents(resumed) == contents(mcrl.predict(cliff, policy, episodes=600, **options))
    is_advised = any("control-variates may need" in note for note in resumed.notes)
    assert is_advised == (estimator is None)


def test_where_they_gain_nothing_the_answer_is_the_plain_one_and_no_run_advises_them():
    blind = mcrl.Simulator(lambda rng: 0, lambda s, a, rng: (0, rng.random(5).sum(), True), 1)
    plain, ours = (mcrl.predict(blind, "uniform", seed=0, **e) for e in ({}, VARIATES))
    assert (ours.value, ours.low, ours.estimator) == (plain.value, plain.low, None)
    assert "gained nothing" in ours.notes[-1] and not plain.notes


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ([[(0, 0, 1.0)]], {}),
        ("FrozenLake-v1", {"behavior": "uniform"}),
        ("FrozenLake-v1", {"runs": 2}),
    ],
)
def test_logs_behaviours_and_runs_are_refused(source, options):
    with pytest.raises(mcrl.McrlError, match="control-variates"):
        mcrl.predict(source, "uniform", **options, **VARIATES)


class Levels(gymnasium.Env):
    """Pays its first draw, from a generator that `reseed` puts on one of 20 seeds."""

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)

    def __init__(self, reseed):
        self.reseed = reseed

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.reseed(self, int(self.np_random.integers(20)) if seed is not None else self.next)
        self.next = np.random.randint(20)
        return 0, {}

    def step(self, action):
        return 0, self.np_random.random(), True, False, {}


def replace_generator(env, level):
    env._np_random = np.random.default_rng(level)


def overwrite_state(env, level):
    env.np_random.bit_generator.state = np.random.PCG64(level).state


@pytest.mark.parametrize("reseed", [replace_generator, overwrite_state])
def test_a_generator_that_is_seeded_by_level_is_not_trusted(reseed):
    plain, ours = (
        mcrl.predict(Levels(reseed), "uniform", episodes=600, seed=0, **e) for e in ({}, VARIATES)
    )
    assert ours.low < np.mean([np.random.default_rng(n).random() for n in range(20)]) < ours.high
    assert ours.value == plain.value and not plain.notes


def test_terms_whose_mean_is_not_that_of_the_returns_are_given_up():
    def step(state, action, rng):
        rng.bit_generator.state = np.random.SFC64(action).state
        return 0, rng.random(), True

    draws = [np.random.Generator(np.random.SFC64(n)).random() for n in range(2)]
    rigged = mcrl.Simulator(lambda rng: 0, step, 2)
    result = mcrl.predict(rigged, "uniform", episodes=2000, seed=0, **VARIATES)
    assert result.low < np.mean(draws) < result.high


def test_watching_leaves_other_generators_working():
    def step(state, action, rng):
        return 0, rng.spawn(1)[0].random(), True

    class Legacy(Levels):
        def reset(self, *, seed=None, options=None):
            super(Levels, self).reset(seed=seed)
            self._np_random = np.random.RandomState(None if seed is None else seed % 2**32)
            return 0, {}

    for source in (mcrl.Simulator(lambda rng: 0, step, 2), Legacy(None)):
        result = mcrl.predict(source, "uniform", episodes=100, seed=0)
        assert result.value == pytest.approx(0.5, abs=4 / 1200**0.5)


def test_sets_of_texts_print_alike_in_every_process():
    assert printed((1, frozenset("ba"), frozenset([8, 1]))) == (
        "(1, frozenset({'a', 'b'}), frozenset({8, 1}))"
    )


def test_a_table_that_is_asked_for_is_kept(tmp_path):
    options = {"gamma": 0.7, "episodes": 100, "seed": 0, **VARIATES}
    assert mcrl.predict(ROBOT, "uniform", values="action", **options).table.height == 4
    mcrl.predict(ROBOT, "uniform", table=tmp_path / "values.csv", **options)
    assert "high" in (tmp_path / "values.csv").read_text()


def test_control_says_that_its_evaluation_has_short_tails_and_can_turn_them_off():
    noise = mcrl.Simulator(lambda rng: 0, lambda s, a, rng: (0, rng.random(), False), 2)
    options = {"gamma": 0.9, "episodes": 10, "evaluation_episodes": 50, "seed": 0}
    for max_steps in (None, 10):
        notes = " ".join(mcrl.control(noise, max_steps=max_steps, **options).notes)
        assert ("stopped at random" in notes) == (max_steps is None)
