"""The default of control: its budget, its exploring, its cuts, and what it says of the result."""

import gymnasium
import numpy as np
import pytest
from toys import Stepped, contents, deep_sea, stepped, stepped_lake, walk

import mcrl
from mcrl.methods.cuts import return_after_cut
from mcrl.sources.stepped.trainer import SteppedTrainer


def lake_with(bonus):
    outcomes = {
        state: {
            a: [(p, to, r + bonus * end, end) for p, to, r, end in listed]
            for a, listed in row.items()
        }
        for state, row in gymnasium.make("FrozenLake-v1").unwrapped.P.items()
    }
    return mcrl.Model(outcomes, start=0)


def test_short_episodes_get_the_whole_budget_of_steps(monkeypatch):
    monkeypatch.setattr(SteppedTrainer, "default_steps", 30_000)
    result = mcrl.control(mcrl.Simulator(lambda rng: 0, lambda s, a, rng: (0, a, True), 2), seed=0)
    assert 30_000 <= result.episodes == result.steps < 31_100


def test_under_a_long_horizon_the_tail_is_half_of_it_and_q_is_still_right():
    treadmill = mcrl.Simulator(lambda rng: 0, lambda s, a, rng: (0, -1.0, False), 2)
    result = mcrl.control(treadmill, horizon=200, episodes=20, evaluation_episodes=5, seed=0)
    assert result.steps == 20 * 300
    assert result.table["value"].to_list() == pytest.approx([-200, -200])  # −1 / (1 − γ)


def test_the_rest_of_a_cut_return():
    rewards = np.array([9.0, 9.0, 1.0, 3.0])
    assert return_after_cut(rewards, 2, 4, 0.9, np.zeros(2)) == pytest.approx(2 / 0.1)
    for endings, charge in ((100, 110), 99), ((1, 1), 0), ((-5, -5), -10), ((np.inf, -np.inf), 0):
        assert return_after_cut(rewards, 2, 4, 1.0, np.array(endings, float)) == charge


@pytest.mark.parametrize("seed", range(3))
def test_where_the_goal_is_the_only_ending_a_loop_is_worse(seed):
    maze = {"desc": ["SFFFF", "FFFFF", "FFFFF", "FFFFF", "FFFFG"]}
    assert mcrl.control("FrozenLake-v1", env_args=maze, episodes=5000, seed=seed).value == 1


def test_the_curve_has_only_what_was_earned():
    sim = mcrl.Simulator(lambda rng: 0, lambda s, a, rng: (0, 1.0, False), 2)
    result = mcrl.control(sim, gamma=0.9, horizon=22, episodes=30, evaluation_episodes=1, seed=0)
    assert result.curve["mean_return"].to_list() == pytest.approx(
        [10 * (1 - 0.9**33)] * len(result.curve)
    )


def test_actions_that_do_nothing_seldom_beat_random_play_though_rewards_are_rare():
    coin = mcrl.Simulator(lambda rng: 0, lambda s, a, rng: (0, rng.random() < 0.05, True), 2)
    results = [mcrl.control(coin, episodes=300, seed=seed) for seed in range(20)]
    # Each is a chance of 2.3%, so three of either in twenty has one of 1%.
    assert sum(r.beats_random for r in results) < 3 > sum(r.still_improving for r in results)


@pytest.mark.parametrize("bonus", [1e6, -1e6])
@pytest.mark.parametrize("method", ["exploring-starts", "epsilon-soft"])
def test_a_constant_at_every_ending_changes_nothing(bonus, method):
    result = mcrl.control(lake_with(bonus), method=method, episodes=300_000, seed=0)
    assert result.exact - bonus == pytest.approx(14 / 17, abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_novelty_finds_the_treasure_of_a_deep_sea_and_a_given_epsilon_does_not(seed):
    options = {"method": "epsilon-soft", "episodes": 20_000, "seed": seed}
    assert mcrl.control(deep_sea(20), **options).exact == pytest.approx(0.99)
    assert mcrl.control(deep_sea(20), epsilon=0.1, **options).exact < 0.01


def test_a_stepped_deep_sea_resumes_to_the_same_bits(tmp_path):
    options = {"seed": 0, "evaluation_episodes": 20}
    whole = mcrl.control(stepped(deep_sea(10)), episodes=6000, **options)
    mcrl.control(stepped(deep_sea(10)), episodes=700, save=tmp_path / "run", **options)
    resumed = mcrl.control(stepped(deep_sea(10)), episodes=6000, resume=tmp_path / "run", **options)
    assert contents(resumed) == contents(whole) and whole.value == pytest.approx(0.99)


def test_the_bonus_is_in_neither_q_nor_the_policy():
    agent = mcrl.Agent(["often", "once"], seed=0)
    agent.update([[(0, "often", 1.0)]] * 100 + [[(0, "once", 0.9)], [(1, "once", 0.0)]])
    assert (agent.Q[0, "often"], agent.Q[0, "once"], agent.policy(0)) == (1.0, 0.9, "often")
    assert [agent.act(0) for _ in range(200)].count("once") > 130  # of an expected 155


def test_a_policy_that_is_no_better_than_random_play_is_called_so():
    result = mcrl.control("MountainCar-v0", bins=2, horizon=30, episodes=20, evaluation_episodes=9)
    assert (result.random_value, result.beats_random) == (-30, False)
    assert any("no better than random play" in w and "reinforce" in w for w in result.warnings)


def test_random_play_has_its_exact_value_on_a_model_and_a_close_one_if_stepped():
    exact = mcrl.solve("FrozenLake-v1", "uniform").value
    known = mcrl.control("FrozenLake-v1", seed=0)
    assert (known.random_value, known.beats_random) == (pytest.approx(exact), True)
    assert known.still_improving is False and not known.warnings
    played = mcrl.control(stepped_lake(), episodes=5000, seed=0)
    assert played.random_value == pytest.approx(exact, abs=4 * np.sqrt(exact / 100))


@pytest.mark.parametrize("source", ["Taxi-v4", Stepped(gymnasium.make("Taxi-v4"))])
def test_a_run_that_stops_early_was_still_improving(source):
    options = {"method": "epsilon-soft", "horizon": 50, "evaluation_episodes": 600}
    result = mcrl.control(source, episodes=4000, seed=0, **options)
    assert result.still_improving and any("still improving" in w for w in result.warnings)


def test_a_run_that_has_settled_gets_neither_warning():
    result = mcrl.control(walk(), episodes=5000, seed=0)
    assert (result.beats_random, result.still_improving, result.warnings) == (True, False, [])
