"""Actions that are continuous, or too many to list."""

import gymnasium
import numpy as np
import polars as pl
import pytest
from gymnasium import spaces
from stand_ins import Aim

import mcrl

BOX = spaces.Box(-1, 1, (2,), np.float32)
SPACES = [
    BOX,
    spaces.Box(0, 5, (), np.float64),
    spaces.Box(0, 3, (2, 2), np.int32),
    spaces.Discrete(10**6, start=-5),
    spaces.MultiDiscrete([10] * 7),
    spaces.MultiBinary(30),
    spaces.Dict({"kind": spaces.Discrete(3), "force": BOX}),
    spaces.Tuple([spaces.Discrete(3), BOX]),
    spaces.Text(3),
]


class Takes(gymnasium.Env):
    observation_space = spaces.Discrete(1)

    def __init__(self, space):
        self.action_space = space

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, float(action in self.action_space), True, False, {}


@pytest.mark.parametrize("envs", [None, 4])
@pytest.mark.parametrize("space", SPACES, ids=str)
def test_any_space_is_played_and_recorded(space, envs, tmp_path):
    example, options = space.sample(), {"episodes": 12, "envs": envs, "seed": 0}
    for policy in ("uniform", lambda seen: example, {0: example}):
        assert mcrl.predict(Takes(space), policy, **options).value == 1
        for name in ("log.csv", "log.parquet"):
            mcrl.record(Takes(space), policy, out=tmp_path / name, **options)
            assert mcrl.predict(tmp_path / name).value == 1
    assert len({episode[0][1] for episode in mcrl.sample(Takes(space), "uniform", **options)}) > 5


def test_values_are_the_exact_ones():
    """An aim is uniform on [-1, 1]², so each step of doing nothing costs 2/3."""
    result = mcrl.compare(Aim, np.copy, lambda aim: [0, 0], episodes=500, seed=0)
    assert result.value == 0 and result.verdict == "better"
    assert result.difference == pytest.approx(2, abs=4 * result.sample["return"].std() / 500**0.5)


@pytest.mark.parametrize("options", [{}, {"batched": True}, {"envs": 3}])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda aim: aim * np.nan, "NaN or infinite"),
        (lambda aim: aim + 3, r"outside Box.*Clip it"),
        (lambda aim: aim[..., :1], r"shape \(1,\), and not the \(2,\)"),
        (lambda aim: aim.astype(str), "is no action of"),
    ],
)
def test_a_bad_action_names_the_episode_and_step(change, message, options):
    with pytest.raises(mcrl.McrlError, match=f"Episode 1, step 0: The policy gives .*{message}"):
        mcrl.predict(Aim, change, **options)


def test_rounding_past_a_bound_and_a_bare_number_are_taken():
    assert mcrl.predict(Takes(BOX), lambda seen: np.full(2, 1 + 2e-7), episodes=3).value == 1
    assert mcrl.predict(Takes(spaces.Box(0, 1, (1,))), lambda seen: 0.5, episodes=3).value == 1
    with pytest.raises(mcrl.McrlError, match="is not whole"):
        mcrl.predict(Takes(SPACES[4]), lambda seen: np.full(7, 0.5))


@pytest.mark.parametrize("envs", [1, 4])
def test_masks_hold_for_actions_with_too_many_combinations(envs):
    class Masked(Takes):
        def action_masks(self):
            return np.tile(np.arange(10) % 3 == 1, 7)

        def step(self, action):
            assert (action % 3 == 1).all()
            return 0, float(action.sum()), True, False, {}

    class Lowest:
        def predict(self, observation, deterministic, action_masks):
            return action_masks.reshape(-1, 7, 10).argmax(axis=2), None

    env, options = Masked(SPACES[4]), {"episodes": 100, "envs": envs, "seed": 0}
    assert mcrl.predict(env, Lowest(), **options).value == 7
    assert mcrl.predict(env, "uniform", **options).value == pytest.approx(28, abs=4 * 0.42**0.5)
    with pytest.raises(mcrl.McrlError, match=r"ruled out by the mask.*masks=False"):
        mcrl.predict(env, lambda seen: np.zeros(7, int), **options)


def test_a_task_with_no_ending_has_its_time_limit_as_the_horizon():
    result = mcrl.predict("Pendulum-v1", lambda seen: [0.0], episodes=3, seed=0)
    assert (result.horizon, result.steps, result.cut_share) == (200, 600, 1)
    assert "time limit of 200 steps is taken as the horizon" in result.notes[0]
    ends = gymnasium.wrappers.TimeLimit(Aim(), 2)
    assert mcrl.predict(ends, "uniform", episodes=10).steps == 30


def test_what_needs_listed_actions_is_refused():
    for call, message in [
        (lambda: mcrl.control(Aim, bins=2), "need discrete actions"),
        (lambda: mcrl.predict(Aim, np.copy, behavior="uniform"), "target_propensity"),
        (lambda: mcrl.predict(Aim, np.copy, bins=2, values="action"), "can be listed"),
        (lambda: mcrl.predict(Takes(spaces.Box(-np.inf, 0)), "uniform"), "no bounds"),
    ]:
        with pytest.raises(mcrl.McrlError, match=message):
            call()


def test_a_recording_holds_numbers_and_a_uniform_density(tmp_path):
    mcrl.record(Aim, np.copy, episodes=5, out=tmp_path / "copy.parquet")
    log = pl.read_parquet(tmp_path / "copy.parquet")
    assert "propensity" not in log and log["action_1"].equals(log["state_1"], check_names=False)
    mcrl.record(Aim, "uniform", episodes=5, out=tmp_path / "uniform.parquet")
    assert set(pl.read_parquet(tmp_path / "uniform.parquet")["propensity"]) == {0.25}


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize("width", [0.25, 1])
def test_off_policy_from_two_densities(suffix, width, tmp_path):
    """Doses are uniform on [0, width] and pay their size. A rising density gives 2/3 of that."""
    dose = np.random.default_rng(0).uniform(0, width, 4000)
    log = pl.DataFrame({"state": 0, "action": dose, "reward": dose, "propensity": 1 / width})
    log = log.with_columns(target_propensity=2 * dose / width**2)
    getattr(log, f"write_{suffix.replace('jsonl', 'ndjson')}")(path := tmp_path / f"log.{suffix}")
    for source in (path, log.drop("action")):
        result = mcrl.compare(source, one_step=True)
        assert result.value == pytest.approx(np.average(dose, weights=dose))
        assert result.low < width / 6 < result.high and result.warnings == []


def test_a_probability_above_1_is_still_refused():
    log = pl.DataFrame({"state": 0, "action": [0, 1], "reward": 1, "propensity": 50})
    for source, policy in (
        (log.with_columns(target_propensity=0.5), None),
        (log.with_columns(action=pl.col("action") + 0.5), "uniform"),
    ):
        with pytest.raises(mcrl.McrlError, match=r"outside \(0, 1\].*Densities are for"):
            mcrl.predict(source, policy, one_step=True)
