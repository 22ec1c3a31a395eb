"""A learned policy that is written to a file and read back acts as it did."""

import gymnasium
import pytest
from polars.testing import assert_frame_equal
from toys import stepped_lake

import mcrl


class Dials(gymnasium.Env):
    """Named parts in the observation, and two numbers in the action."""

    observation_space = gymnasium.spaces.Dict(
        value=gymnasium.spaces.Discrete(2), day=gymnasium.spaces.Discrete(3, start=-1)
    )
    action_space = gymnasium.spaces.MultiDiscrete([2, 2])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = {"value": self.np_random.integers(2), "day": self.np_random.integers(-1, 2)}
        return self.seen, {}

    def step(self, action):
        reward = int(action[0] == self.seen["value"]) + int(action[1] == (self.seen["day"] > 0))
        return self.seen, reward, True, False, {}


WORDS = mcrl.Simulator(
    lambda rng: ["007", "7", "=1+1", "a,b"][rng.integers(4)],
    lambda state, action, rng: (state, len(state) == len(action), True),
    ["x", "007", "four"],
)
CASES = {
    "model": ("Taxi-v4", {"gamma": 0.9}),
    "tuples": ("Blackjack-v1", {}),
    "named parts": ("mcrl/Racetrack-v0", {"gamma": 0.9}),
    "horizon": ("FrozenLake-v1", {"horizon": 8}),
    "stepped horizon": (stepped_lake, {"horizon": 8}),
    "bins": ("CartPole-v1", {"bins": 4, "gamma": 0.8}),
    "bins and horizon": ("CartPole-v1", {"bins": [1, 1, 4, 4], "horizon": 15}),
    "features": (stepped_lake, {"features": lambda s: ("row", s // 4), "horizon": 10}),
    "dict and tuple actions": (Dials, {}),
    "text": (WORDS, {}),
}


@pytest.mark.parametrize("name", CASES)
def test_a_policy_reads_back(name, tmp_path):
    source, task = CASES[name]
    run = tmp_path / "control.run"
    learned = mcrl.control(source, episodes=30, evaluation_episodes=5, seed=0, save=run, **task)
    forms = [tmp_path / "policy.csv", tmp_path / "policy.parquet", mcrl.load(run).policy]
    for path in forms[:2]:
        learned.policy.save(path)
    expected = mcrl.predict(source, learned, episodes=40, seed=1, **task)
    for form in forms:
        found = mcrl.predict(source, form, episodes=40, seed=1, **task)
        assert_frame_equal(found.table, expected.table, rel_tol=1e-9)


def test_a_catch_all_row_is_written_only_where_states_may_be_missing():
    few, many = (mcrl.control(Dials, episodes=n, evaluation_episodes=1, seed=0) for n in (3, 1000))
    assert few.policy.table.row(-1)[:3] == ("(any other)", "(any other)", "(at random)")
    assert many.policy.table.columns == ["day", "state_value", "action"]
    assert many.policy.table.height == 6


def test_a_policy_over_bins_takes_raw_observations_even_after_loading(tmp_path):
    options = {"gamma": 0.8, "episodes": 50, "evaluation_episodes": 1, "seed": 0}
    learned = mcrl.control("CartPole-v1", bins=[1, 1, 2, 2], save=tmp_path / "run", **options)
    chosen = learned.table.filter("greedy", state_2=1, state_3=1)["action"].item()
    assert learned.policy([0, 0, 0.1, 2]) == mcrl.load(tmp_path / "run").policy([0, 0, 0.1, 2])
    assert learned.policy([0, 0, 0.1, 2]) == chosen
