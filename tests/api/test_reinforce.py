"""REINFORCE: its rules against finite differences, and control with it from end to end."""

import json
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import contents

import mcrl
from mcrl.methods import reinforce

QUICK = {"evaluation_episodes": 100, "seed": 0}


class Aim(gymnasium.Env):
    """One step. It shows a number, and pays what `pay` makes of that and the action."""

    observation_space = spaces.Box(-1, 1, (1,))

    def __init__(self, action_space, pay, mask=None):
        self.action_space, self.pay, self.mask = action_space, pay, mask

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.x, {} if self.mask is None else {"action_mask": self.mask(self.x[0])}

    def step(self, action):
        assert self.action_space.contains(action)
        assert self.mask is None or self.mask(self.x[0])[action]
        return self.x, float(self.pay(self.x[0], action)), True, False, {}


def sign_game():
    return Aim(spaces.Discrete(2, start=5), lambda x, action: (action == 6) == (x > 0))


def log_chance(theta, x, action, is_continuous):
    h = x @ theta
    if is_continuous:
        return -((action - h) ** 2).sum() / 2 / 0.7**2
    return h[action] - np.log(np.exp(h).sum())


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(0, 1000), st.booleans())
def test_the_gradient_and_the_step_are_those_of_their_definitions(seed, is_continuous):
    rng = np.random.default_rng(seed)
    x, theta, delta = rng.normal(size=(7, 3)), rng.normal(size=(3, 2)), rng.normal(size=7)
    actions = rng.normal(size=(7, 2)) if is_continuous else rng.integers(2, size=7)
    nudges = 1e-6 * np.eye(6).reshape(6, 3, 2)
    slopes = (
        np.array(
            [
                [
                    log_chance(theta + n, *step, is_continuous)
                    - log_chance(theta - n, *step, is_continuous)
                    for n in nudges
                ]
                for step in zip(x, actions, strict=True)
            ]
        )
        / 2e-6
    )
    gaussian = partial(reinforce.gaussian_scores, sigma=0.7)
    score = gaussian if is_continuous else reinforce.softmax_scores
    scores, discounts = score(x @ theta, actions), 0.9 ** np.arange(7)
    gradient = reinforce.policy_gradient(x, scores, delta, discounts)
    assert gradient.ravel() == pytest.approx(discounts * delta @ slopes / 7, abs=1e-6)

    fisher = slopes.T @ slopes / 7
    sizes = np.maximum((scores**2).sum(axis=1), reinforce._LEAST_SCORE)
    fisher += (sizes * (x**2).sum(axis=1)).mean() / 6 * np.eye(6)
    step = reinforce.natural_step(x, scores, gradient, 0.02).ravel()
    direction = np.linalg.solve(fisher, gradient.ravel())
    assert step @ fisher @ step / 2 == pytest.approx(0.02, rel=1e-4)
    assert step / np.linalg.norm(step) == pytest.approx(
        direction / np.linalg.norm(direction), abs=0.01
    )


def test_it_is_the_default_on_continuous_observations_and_reaches_mountain_cars_flag(tmp_path):
    file = tmp_path / "car.json"
    result = mcrl.control("MountainCar-v0", horizon=200, episodes=500, policy_out=file, **QUICK)
    assert (result.method, result.cut_share, result.beats_random) == ("reinforce", 0, True)
    values = (mcrl.predict("MountainCar-v0", p, episodes=20, seed=1).value for p in (file, result))
    assert next(values) == next(values) > -150


def test_the_time_limit_is_the_horizon_unless_the_task_is_given():
    result = mcrl.control("CartPole-v1", episodes=20, **QUICK)
    assert result.horizon == result.settings["horizon"] == 500
    assert any("taken as the horizon" in note for note in result.notes)
    assert mcrl.control("CartPole-v1", gamma=0.9, episodes=20, **QUICK).horizon is None


def test_actions_keep_their_labels(tmp_path):
    result = mcrl.control(sign_game, episodes=1000, **QUICK)
    result.policy.save(tmp_path / "p.json")
    for policy in (result.policy, mcrl.Policy(tmp_path / "p.json")):
        assert (policy(np.array([0.5])), policy([-0.5])) == (6, 5)


@pytest.mark.parametrize("bound", [3, np.inf])
def test_a_continuous_action_follows_the_observation(bound, tmp_path):
    env = Aim(spaces.Box(-bound, bound, (2,)), lambda x, a: -((a - [x, -1]) ** 2).sum())
    result = mcrl.control(env, episodes=10_000, save=tmp_path / "run", **QUICK)
    for policy in (result.policy, mcrl.load(tmp_path / "run").policy):
        assert policy(np.array([0.5])) == pytest.approx([0.5, -1], abs=0.3)


def test_masked_actions_are_never_taken():
    env = Aim(spaces.Discrete(3), lambda x, a: a, lambda x: np.array([1, 1, x > 0], np.int8))
    result = mcrl.control(env, episodes=1000, **QUICK)
    assert (result.policy([0.5]), result.policy([-0.5], legal=[0, 1])) == (2, 1)


def test_on_the_short_corridor_the_policy_draws_its_actions():
    """Example 13.1. The best goes right 59% of the time, for −11.66, and no greedy policy ends."""

    class Corridor(gymnasium.Env):
        observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            self.place = 0
            return np.zeros(1, np.float32), {}

        def step(self, right):
            self.place = max(self.place + (1 if right != (self.place == 1) else -1), 0)
            return np.zeros(1, np.float32), -1.0, self.place == 3, False, {}

    result = mcrl.control(Corridor(), horizon=100, episodes=4000, **QUICK)
    assert result.policy.probabilities([0.0])[1] == pytest.approx(0.59, abs=0.1)


@pytest.mark.parametrize(("wait", "bonus"), [(50, 0), (5, 100)])
def test_a_larger_prize_is_waited_for(wait, bonus):
    def step(t, action, rng):
        return (
            t + 1,
            bonus + 1 if t == action == 0 else (bonus + 2) * (t == wait),
            t == wait or t == action == 0,
        )

    task = mcrl.Simulator(lambda rng: 0.0, step, 2)
    assert mcrl.control(task, episodes=300, **QUICK).value == bonus + 2


def test_batches_of_one_step_learn_too():
    assert mcrl.control(sign_game, episodes=600, batch=1, **QUICK).value > 0.8


def test_a_policy_from_its_file_gives_actions_of_the_space(tmp_path):
    for space in spaces.Box(-1, 1, (2,)), spaces.Dict(u=spaces.Discrete(2), v=spaces.Discrete(3)):
        env, file = Aim(space, lambda x, a: x), tmp_path / "p.json"
        mcrl.control(env, episodes=24, policy_out=file, **QUICK)
        assert space.contains(mcrl.Policy(file)([0.5]))


def test_on_a_model_the_result_is_exact():
    options = {"env_args": {"is_slippery": False}, "gamma": 0.9, "method": "reinforce"}
    result = mcrl.control("FrozenLake-v1", episodes=1500, **options, **QUICK)
    assert (result.exact, result.gap) == (pytest.approx(0.9**5), 0)


@pytest.mark.parametrize("first", [5, 40])
@pytest.mark.parametrize("options", [{}, {"batch": 4}])
def test_it_resumes_to_the_same_bits(first, options, tmp_path):
    options = {"horizon": 30, "evaluation_episodes": 10, "seed": 0, **options}
    mcrl.control("Pendulum-v1", episodes=first, save=tmp_path / "run", **options)
    resumed = mcrl.control("Pendulum-v1", episodes=70, resume=tmp_path / "run", **options)
    assert contents(resumed) == contents(mcrl.control("Pendulum-v1", episodes=70, **options))


@pytest.mark.parametrize("options", [{"runs": 2}, {"batch": 16}])
def test_workers_change_nothing(options):
    one, two = (
        mcrl.control("CartPole-v1", horizon=50, episodes=64, workers=n, **options, **QUICK)
        for n in (1, 2)
    )
    assert contents(one) == contents(two)


def test_a_vector_and_a_simulator_of_floats_are_taken():
    vector = gymnasium.make_vec("CartPole-v1", 4, vectorization_mode="sync")
    assert mcrl.control(vector, horizon=50, episodes=150, **QUICK).value > 45
    sim = mcrl.Simulator(
        lambda rng: (rng.normal(), 1),
        lambda s, a, rng: (s, (a == "up") == (s[0] > 0), True),
        ["up", "down"],
    )
    assert mcrl.control(sim, episodes=1000, **QUICK).value > 0.9


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("CartPole-v1", {"policy_out": "p.csv"}, r"must end in \.json"),
        ("FrozenLake-v1", {"policy_out": "p.json"}, r"must end in \.csv"),
        ("CartPole-v1", {"table": "q.csv"}, "learns no table"),
        ("CartPole-v1", {"method": "reinforce", "bins": 3}, "learns no table"),
        ("CartPole-v1", {"markov": True}, "Pass bins="),
        (Aim(spaces.Box(0, 9, (1,), int), max), {}, "a Box of floats"),
        ([[(0, 0, 1.0, 0.5)]] * 9, {"method": "reinforce"}, "chooses its own actions"),
    ],
)
def test_what_cannot_work_is_refused_before_learning(
    source, options, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(mcrl.McrlError, match=message):
        mcrl.control(source, **options)


@pytest.mark.parametrize(
    "damage",
    [{"weights": [[1.0]]}, {"version": 2}, {"features": {}}, {"actions": 3}, {"greedy": "no"}],
)
def test_a_damaged_file_is_refused(damage, tmp_path):
    mcrl.control(sign_game, episodes=12, policy_out=(file := tmp_path / "p.json"), **QUICK)
    file.write_text(json.dumps(json.loads(file.read_text()) | damage))
    with pytest.raises(mcrl.McrlError, match="Cannot read the rule"):
        mcrl.Policy(file)


def test_a_policy_for_other_observations_is_refused():
    result = mcrl.control(sign_game, episodes=12, **QUICK)
    with pytest.raises(mcrl.McrlError, match=r"observations of 1 number.* have 4"):
        mcrl.predict("CartPole-v1", result, episodes=5)
