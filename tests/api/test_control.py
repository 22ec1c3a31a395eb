import gymnasium
import polars as pl
import pytest
from toys import COMPILED_WALK, Stepped, contents, stepped_lake, walk

import mcrl
from mcrl.api import evaluation
from mcrl.sources.stepped import trainer

METHODS = ["exploring-starts", "epsilon-soft", "off-policy"]
MACHINE = mcrl.Model(
    {
        "good": {"run": [(0.8, "good", 10), (0.2, "worn", 10)]},
        "worn": {"run": [(0.5, "worn", 1), (0.5, None, -50, True)], "sell": [(1, None, 5, True)]},
    },
    start="good",
)


def test_taxi_is_solved_with_no_tuning():
    result = mcrl.control("Taxi-v4", gamma=0.99, episodes=200_000, seed=0)
    assert result.optimum == pytest.approx(6.327464, abs=1e-6)
    assert result.gap == pytest.approx(result.optimum - result.exact, abs=1e-9)
    assert result.gap < 0.05 * result.optimum
    assert result.exact == pytest.approx(mcrl.solve("Taxi-v4", result.policy, gamma=0.99).value)
    assert abs(result.value - result.exact) < result.high - result.low
    assert (result.method, result.path, result.unlearned_states) == (METHODS[0], "compiled", 0)
    assert result.curve["episodes"].is_sorted() and result.curve["episodes"][-1] == 200_000
    assert result.curve["exact"].drop_nulls().len() > 5


@pytest.mark.parametrize("method", METHODS)
def test_blackjack_comes_near_its_optimum(method):
    result = mcrl.control("Blackjack-v1", method=method, episodes=1_000_000, seed=0)
    assert result.optimum == pytest.approx(-0.043113, abs=1e-6)
    assert 0 <= result.gap < 0.02


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("source", [COMPILED_WALK, walk(start_anywhere=True)])
def test_a_simulator_learns_to_lean_right(source, method):
    episodes = 20_000 if source.compile else 2000
    result = mcrl.control(source, method=method, episodes=episodes, evaluation_episodes=50, seed=0)
    assert [result.policy(state) for state in (1, 2, 3)] == [1, 1, 1]


@pytest.mark.parametrize("method", METHODS)
def test_only_legal_actions_are_tried_and_listed(method):
    result = mcrl.control(MACHINE, method=method, episodes=2000, seed=0)
    pairs = [("good", "run"), ("worn", "run"), ("worn", "sell")]
    assert result.table.select("state", "action").rows() == pairs
    assert (result.policy("worn"), result.gap) == ("sell", 0)


@pytest.mark.parametrize("method", METHODS)
def test_a_stepped_simulator_is_never_given_an_illegal_action(method):
    def step(state, take, rng):
        assert take <= state
        return state - take, take**2, take == state

    heap = mcrl.Simulator(
        lambda rng: 4,
        step,
        [1, 2, 3],
        states=5,
        legal_actions=lambda state: range(1, min(state, 3) + 1),
        start_anywhere=True,
    )
    result = mcrl.control(heap, method=method, episodes=300, evaluation_episodes=10, seed=0)
    assert result.value == 10
    assert (result.table["action"] <= result.table["state"]).all()


@pytest.mark.parametrize("source", [COMPILED_WALK, walk(start_anywhere=True)])
def test_exploring_starts_explore_at_every_step_of_a_horizon(source):
    result = mcrl.control(source, horizon=3, episodes=1800, evaluation_episodes=10, seed=0)
    assert set(result.table["step"]) == {0, 1, 2}
    # Each of the 3 × 4 × 2 pairs begins 50 episodes or more, on average.
    assert result.table["visits"].min() > 20
    # With one step left, the goal is out of reach from 3.
    assert result.table.filter(step=2, state=3)["value"].max() < 0


@pytest.mark.parametrize("method", METHODS)
def test_looping_policies_do_not_hang_learning(method):
    result = mcrl.control("CliffWalking-v1", method=method, episodes=20_000, gamma=0.99, seed=0)
    assert result.optimum == pytest.approx(-12.247898, abs=1e-6)
    assert result.episodes == 20_000 and result.value == pytest.approx(result.exact)
    assert result.ends and result.exact > -20  # looping for ever is worth -100


def test_a_learned_policy_that_never_ends_is_reported_and_kept():
    lure = mcrl.Model({"s": {"stay": [(1, "s", 1)], "leave": [(1, None, 0, True)]}})
    result = mcrl.control(lure, episodes=50, seed=0)
    assert (result.ends, result.value, result.policy("s")) == (False, None, "stay")
    assert "learned policy never ends" in result.warnings[0]


def test_with_a_discount_it_also_has_a_value():
    lure = mcrl.Model({"s": {"stay": [(1, "s", 1)], "leave": [(1, None, 0, True)]}})
    result = mcrl.control(lure, gamma=0.5, episodes=50, evaluation_episodes=10, seed=0)
    assert (result.ends, result.value) == (False, pytest.approx(2))
    assert any("can go on for ever" in warning for warning in result.warnings)


def test_a_stepped_policy_that_never_ends_is_reported_and_kept(monkeypatch):
    monkeypatch.setattr(evaluation, "_LONGEST_EPISODE", 2000)
    lure = mcrl.Simulator(lambda rng: 0, lambda s, stay, rng: (0, stay, not stay), 2)
    result = mcrl.control(lure, episodes=50, seed=0)
    assert (result.ends, result.value, result.policy(0)) == (False, None, 1)


def test_a_task_that_no_policy_ends_needs_a_discount():
    loop = mcrl.Model({"s": {"stay": [(1, "s", 1)]}})
    with pytest.raises(mcrl.McrlError, match=r"No policy ends.*horizon=.*gamma="):
        mcrl.control(loop)
    assert mcrl.control(
        loop, gamma=0.5, episodes=10, evaluation_episodes=10
    ).value == pytest.approx(2)


def test_states_that_learned_nothing_are_reported_and_have_no_value():
    result = mcrl.control("Taxi-v4", gamma=0.9, episodes=3, evaluation_episodes=10, seed=0)
    tried = result.table.group_by("state").agg(pl.col("visits").sum())
    assert set(result.unlearned["state"]) == set(tried.filter(visits=0)["state"])
    assert result.unlearned_states == result.unlearned.height > 300
    assert result.table.filter(visits=0)["value"].is_null().all()
    assert any("learned nothing" in warning for warning in result.warnings)
    assert len(result.policy.probabilities(result.unlearned["state"][0])) == 6


def test_states_met_only_in_evaluation_learned_nothing_too():
    wide = mcrl.Simulator(lambda rng: int(rng.integers(20)), lambda s, a, rng: (s, a, True), 2)
    result = mcrl.control(wide, episodes=3, evaluation_episodes=500, seed=0)
    assert set(result.unlearned["state"]) == set(range(20)) - set(result.table["state"])


def test_exploring_starts_need_a_way_to_set_the_state():
    with pytest.raises(mcrl.McrlError, match="set_state"):
        mcrl.control(stepped_lake, method="exploring-starts")

    def set_state(env, state):
        env.unwrapped.s = state

    options = {"episodes": 1500, "evaluation_episodes": 10, "gamma": 0.9, "seed": 0}
    result = mcrl.control(stepped_lake(is_slippery=False), set_state=set_state, **options)
    assert (result.method, result.value) == ("exploring-starts", pytest.approx(0.9**5))
    with pytest.raises(mcrl.McrlError, match="bins or features"):
        mcrl.control(stepped_lake, method="exploring-starts", set_state=set_state, features=str)


def test_a_wrapped_task_keeps_its_legal_actions():
    options = {"horizon": 1, "values": "action", "episodes": 500, "seed": 0}
    stepped = mcrl.predict(Stepped(gymnasium.make("mcrl/Racetrack-v0")), "uniform", **options)
    compiled = mcrl.predict("mcrl/Racetrack-v0", "uniform", **options)
    assert stepped.path == "stepped"
    assert set(stepped.table["action"]) == set(compiled.table["action"])


@pytest.mark.parametrize("source", ["FrozenLake-v1", stepped_lake])
def test_a_behaviour_must_be_soft(source):
    with pytest.raises(mcrl.McrlError, match="behaviour never takes action"):
        mcrl.control(source, behavior=lambda state: 0, gamma=0.9, episodes=10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "sarsa"}, "one of exploring-starts"),
        ({"method": "exploring-starts", "epsilon": 0.1}, "epsilon does not apply"),
        ({"method": "epsilon-soft", "behavior": "uniform"}, "behavior does not apply"),
        ({"epsilon": 0}, "epsilon is 0"),
        ({"step_size": 2}, "step_size is 2"),
        ({"holdout": 0.5}, "holdout does not apply"),
        ({"runs": 0}, "runs is 0"),
        ({"save": 3}, "a file's name"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, message):
    with pytest.raises(mcrl.McrlError, match=message):
        mcrl.control(MACHINE, **options)


def test_runs_are_independent_and_the_best_is_kept():
    options = {"gamma": 0.99, "episodes": 2000, "evaluation_episodes": 100, "seed": 0}
    result = mcrl.control("FrozenLake-v1", runs=4, workers=2, **options)
    curves = {tuple(curve["mean_return"]) for curve in result.curve.partition_by("run")}
    assert len(result.run_values) == len(curves) == 4
    assert result.exact == pytest.approx(max(result.run_values))
    assert contents(mcrl.control("FrozenLake-v1", runs=4, workers=1, **options)) == contents(result)
    assert mcrl.control("FrozenLake-v1", **options).exact == pytest.approx(result.run_values[0])


def test_long_stepped_episodes_shorten_the_default_run(monkeypatch):
    monkeypatch.setattr(trainer.SteppedTrainer, "default_steps", 2000)
    monkeypatch.setattr(evaluation, "_STEPS_TO_EVALUATE", 2000)
    long = mcrl.Simulator(lambda rng: 0, lambda s, a, rng: (s + 1, a, s == 49), 2)
    result = mcrl.control(long, seed=0)
    assert (result.episodes, result.evaluation_episodes, result.interrupted) == (40, 40, False)
    assert mcrl.control(long, episodes=100, seed=0).episodes == 100


@pytest.mark.parametrize(
    ("name", "horizon", "optimum"), [("FrozenLake-v1", 100, 0.744190), ("Taxi-v4", 200, 7.93)]
)
def test_a_long_horizon_is_learned_without_the_step_and_judged_with_it(name, horizon, optimum):
    result = mcrl.control(name, horizon=horizon, episodes=300_000, seed=0)
    assert (result.horizon, result.optimum) == (horizon, pytest.approx(optimum, abs=1e-6))
    assert result.exact == pytest.approx(mcrl.solve(name, result, horizon=horizon).value)
    assert result.exact > 0.9 * optimum
    assert "step" not in result.table.columns and "--by-step" in result.notes[-1]


def test_by_step_finds_what_only_the_last_step_should_do():
    tree = mcrl.Model({"tree": {"pick": [(1, "tree", 1)], "fell": [(1, None, 3, True)]}})
    result = mcrl.control(tree, horizon=25, by_step=True, episodes=20_000, seed=0)
    assert result.exact == 27 and result.policy("tree", step=24) == "fell"


def test_outputs_are_keywords_too(tmp_path):
    table, policy, plot = (tmp_path / name for name in ("q.csv", "policy.csv", "lake.png"))
    options = {"table": table, "policy_out": policy, "plot": plot, "gamma": 0.9}
    result = mcrl.control("FrozenLake-v1", episodes=2000, **options)
    assert len(table.read_text().splitlines()) == len(result.table) + 1
    assert mcrl.solve("FrozenLake-v1", policy, gamma=0.9).value == pytest.approx(result.exact)
    assert plot.read_bytes().startswith(b"\x89PNG")
