"""The quantiles of the returns, and the share of episodes that the horizon cut."""

import pytest
from stand_ins import Wait

import mcrl

# Each step pays 1, and ends the episode one time in two.
COIN = mcrl.Simulator(lambda rng: 0, lambda s, a, rng: (0, 1.0, rng.random() < 0.5), ["go"])
LAKE = {"env_args": {"desc": ["SG"], "is_slippery": False}}  # one action in four ends it


def test_quantiles_are_returns_that_occurred():
    result = mcrl.predict([[(0, 0, float(G))] for G in range(1, 101)])
    assert result.quantiles == {"0.05": 5, "0.25": 25, "0.5": 50, "0.75": 75, "0.95": 95}
    assert result.cut_share is None and "5% 5, 25% 25, median 50, 75% 75, 95% 95" in str(result)


@pytest.mark.parametrize(
    ("source", "options", "share"),
    [(COIN, {}, 0.25), ("FrozenLake-v1", LAKE, 0.5625), (Wait, {"envs": 4}, 0.25)],
)
def test_an_episode_that_ends_at_the_horizon_is_not_cut(source, options, share, tmp_path):
    options = options | {"horizon": 2, "episodes": 2000, "seed": 0}
    expected = pytest.approx(share, abs=4 * (share * (1 - share) / 2000) ** 0.5)
    result = mcrl.predict(source, "uniform", save=tmp_path / "run", **options)
    assert result.cut_share == expected and "of episodes were cut at the horizon" in str(result)
    assert mcrl.load(tmp_path / "run").to_dict() == result.to_dict()
    both = mcrl.compare(source, "uniform", "uniform", **options)
    assert both.cut_share == both.baseline_cut_share == expected
    assert both.quantiles == both.baseline_quantiles != {}
    mcrl.record(source, "uniform", out=tmp_path / "log.csv", **options)
    assert mcrl.predict(tmp_path / "log.csv", horizon=2).cut_share == result.cut_share


def test_another_policys_episodes_give_no_spread():
    result = mcrl.predict(Wait, lambda seen: 0, behavior="uniform", horizon=2, episodes=50)
    assert (result.quantiles, result.cut_share) == ({}, None)
