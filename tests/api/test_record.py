import gymnasium
import numpy as np
import polars as pl
import pytest
from gymnasium import spaces
from small_logs import column

import mcrl
from mcrl.tasks.envs import ModelEnv


def walk(here, there):
    def moves(other):
        return {"=go": [(1.0, other, -1)], "rest, now": [(0.5, other, 0.1), (0.5, None, 2, True)]}

    return mcrl.Model({here: moves(there), there: moves(here)})


SOURCES = {
    "grid": lambda: "FrozenLake-v1",
    "tuples": lambda: "Blackjack-v1",
    "text": lambda: walk("=1+1", "007"),
    "mixed tuples": lambda: walk(("a", -1), ("b", 2)),
    "stepped": lambda: gymnasium.Wrapper(gymnasium.make("Blackjack-v1")),
    "stepped text": lambda: gymnasium.Wrapper(ModelEnv(walk("a", "b"))),
}


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize(("suffix", "horizon"), [("csv", None), ("parquet", 2), ("jsonl", None)])
def test_a_log_reads_back_to_the_same_estimate(tmp_path, name, suffix, horizon):
    path, run = tmp_path / f"log.{suffix}", {"episodes": 600, "seed": 4, "horizon": horizon}
    recording = mcrl.record(SOURCES[name](), "uniform", out=path, **run)
    direct = mcrl.predict(SOURCES[name](), "uniform", gamma=0.9, values="action", **run)
    logged = mcrl.predict(path, gamma=0.9, values="action")
    assert (logged.episodes, logged.steps, logged.horizon) == (600, direct.steps, horizon)
    assert (recording.episodes, recording.steps) == (600, direct.steps)
    assert logged.value == pytest.approx(direct.value)
    assert column(logged) == pytest.approx(column(direct))


@pytest.mark.parametrize("name", ["tuples", "stepped"])
def test_a_log_reads_back_to_the_same_off_policy_estimate(tmp_path, name):
    def behavior(state):
        return [0.3, 0.7] if state[0] < 17 else [0.8, 0.2]

    def policy(state):
        return int(state[0] < 20)

    path, run = tmp_path / "log.csv", {"episodes": 1000, "seed": 4}
    mcrl.record(SOURCES[name](), behavior, out=path, **run)
    direct = mcrl.predict(SOURCES[name](), policy, behavior=behavior, **run)
    logged = mcrl.predict(path, policy, return_range=direct.return_range)
    for field in ("value", "low", "high", "ess"):
        assert getattr(logged, field) == pytest.approx(getattr(direct, field))


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize("states", [(True, False), (2.5, 0.25), ((1, True), (1, False))])
def test_a_function_sees_the_states_as_they_were_recorded(tmp_path, suffix, states):
    def policy(state):
        return {states[0]: "=go", states[1]: "rest, now"}[state]

    path, run = tmp_path / f"log.{suffix}", {"episodes": 300, "seed": 0}
    mcrl.record(walk(*states), "uniform", out=path, **run)
    direct = mcrl.predict(walk(*states), policy, behavior="uniform", **run)
    assert mcrl.predict(path, policy).value == pytest.approx(direct.value)


def test_a_rare_label_of_another_type_does_not_break_a_file(tmp_path):
    model = mcrl.Model(
        {0: {0: [(0.9995, 0, 0, True), (0.0005, "rare", 0)]}, "rare": {0: [(1.0, 0, 1, True)]}},
        start=0,
    )
    mcrl.record(model, "uniform", out=tmp_path / "log.parquet", episodes=40_000, seed=0)
    assert column(mcrl.predict(tmp_path / "log.parquet"))["rare"] == 1


def test_actions_of_several_parts_read_back(tmp_path):
    def env():
        lake = gymnasium.make("FrozenLake-v1", desc=["SG"])
        return gymnasium.wrappers.TransformAction(
            lake, lambda a: int(2 * a[0] + a[1]), gymnasium.spaces.MultiBinary(2)
        )

    run, policy = {"episodes": 200, "seed": 0}, {0: {(1, 0): 0.7, (0, 1): 0.3}}
    mcrl.record(env, "uniform", out=tmp_path / "log.csv", **run)
    direct = mcrl.predict(env, policy, behavior="uniform", gamma=0.5, **run)
    assert mcrl.predict(tmp_path / "log.csv", policy, gamma=0.5).value == pytest.approx(
        direct.value
    )


def test_the_columns_of_a_log(tmp_path):
    mcrl.record("CliffWalking-v1", [0] * 48, out=tmp_path / "log.csv", episodes=1, horizon=2)
    assert pl.read_csv(tmp_path / "log.csv").to_dict(as_series=False) == {
        "episode": [0, 0],
        "step": [0, 1],
        "state": [36, 24],
        "action": [0, 0],
        "reward": [-1, -1],
        "propensity": [1, 1],
        "terminated": [False, False],
        "truncated": [False, True],
    }


def test_a_policy_that_never_ends_needs_a_horizon(tmp_path):
    with pytest.raises(mcrl.McrlError, match=r"never ends.*Pass horizon= to keep"):
        mcrl.record("CliffWalking-v1", [0] * 48, out=tmp_path / "log.csv")
    assert list(tmp_path.iterdir()) == []


class Showing(gymnasium.Env):
    """Shows two observations from a space, and keeps them."""

    action_space = spaces.Discrete(2)

    def __init__(self, space):
        self.observation_space, self.shown = space, []
        space.seed(0)

    def reset(self, *, seed=None, options=None):
        self.shown.append(self.observation_space.sample())
        return self.shown[-1], {}

    def step(self, action):
        return self.shown[-1], 1.0, True, False, {}


def plainly(observation):
    """As text that shows containers and the types of arrays, but not those of scalars."""
    if isinstance(observation, dict):
        return repr({key: plainly(value) for key, value in observation.items()})
    if isinstance(observation, tuple):
        return repr(tuple(map(plainly, observation)))
    if isinstance(observation, np.ndarray):
        return f"{observation.dtype} {observation.tolist()}"
    return repr(observation.item() if isinstance(observation, np.generic) else observation)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet", "jsonl"])
@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(-1, 1, (1,)),
        spaces.Box(-1, 1, (2, 2)),
        spaces.MultiDiscrete([3, 3]),
        spaces.Dict([("z", spaces.Discrete(3)), ("at", spaces.Box(0, 1, (2,), np.float64))]),
        spaces.Dict(digit=spaces.Text(1, charset="12"), flags=spaces.MultiBinary(2)),
        spaces.Tuple([spaces.Tuple([spaces.Discrete(2)] * 2), spaces.Discrete(2)]),
        spaces.Tuple([spaces.Discrete(2)]),
    ],
    ids=range(7),
)
def test_a_function_gets_what_the_environment_gave(tmp_path, space, suffix):
    env, seen = Showing(space), set()
    mcrl.record(env, "uniform", out=tmp_path / f"log.{suffix}", episodes=4, seed=0)
    mcrl.predict(tmp_path / f"log.{suffix}", lambda state: seen.add(plainly(state)) or 0)
    assert seen == set(map(plainly, env.shown))


def recorded(path, role):
    with mcrl.read_log(path).parts([role]) as (part,):
        return {repr(label) for label in getattr(part.load(), f"{role}_labels")}


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize(
    "labels", [[1, "1"], [None, "None", "go"], [0.5, (1, "a"), "=x", "'1'"], ["7", " 7", "", "NA"]]
)
def test_labels_of_mixed_types_read_back_as_they_were(tmp_path, suffix, labels):
    path, states = tmp_path / f"log.{suffix}", [label for label in labels if label is not None]
    moves = {action: [(1.0, None, 1, True)] for action in labels}
    model = mcrl.Model(dict.fromkeys(states, moves), start=dict.fromkeys(states, 1 / len(states)))
    mcrl.record(model, "uniform", out=path, episodes=100, seed=0)
    assert recorded(path, "state") == set(map(repr, states))
    assert recorded(path, "action") == set(map(repr, labels))


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize(
    ("usual", "late"), [(1, "1"), (1, 0.5), ((1, 2), "end"), ((1, 2), (1, 2, 3))]
)
def test_a_late_batch_may_bring_a_new_type(tmp_path, suffix, usual, late):
    states = iter([usual] * 300)
    simulator = mcrl.Simulator(lambda rng: next(states, late), lambda s, a, rng: (s, 1, True), 2)
    mcrl.record(simulator, "uniform", out=tmp_path / f"log.{suffix}", episodes=400, seed=0)
    assert recorded(tmp_path / f"log.{suffix}", "state") == {repr(usual), repr(late)}
