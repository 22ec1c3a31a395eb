"""What is worked out from a log by default, and what each answer says that it rests on."""

import os
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mcrl
from mcrl.core.figures import figure

ONE = {"one_step": True}


def trial(count=3000, rates=(0.1, 0.2, 0.1), seed=0, **columns):
    rng = np.random.default_rng(seed)
    arms = rng.integers(len(rates), size=count)
    rewards = 1.0 * (rng.random(count) < np.array(rates)[arms])
    log = pl.DataFrame({"action": arms, "reward": rewards, "propensity": 1 / len(rates)})
    return log.with_columns(**columns)


def rests_on(result):
    return " ".join(f"{each['origin']}: {each['what']}" for each in result.rests_on)


@pytest.mark.parametrize(
    "states", [{}, {"state": pl.int_range(pl.len())}, {"state": pl.int_range(pl.len()) % 7}]
)
@pytest.mark.parametrize("propensity", [1 / 3, 0.33, 0.333])
def test_a_trial_shows_its_weight_bound_whatever_its_states(states, propensity):
    log = trial(propensity=propensity, **states)
    result = mcrl.compare(log, "always:1", "always:0", **ONE)
    assert (result.max_weight, result.weight_origin) == (pytest.approx(1 / propensity), "derived")
    assert (result.verdict, result.warnings, len(result.unseen)) == ("better", [], 0)
    arms = [log.filter(action=arm)["reward"] for arm in (1, 0)]
    welch = 2 * 1.96 * sum(each.var() / len(each) for each in arms) ** 0.5
    assert result.high - result.low == pytest.approx(welch, rel=0.02)
    assert "derived: Since each action" in rests_on(result) and "Derived " in repr(result)


def test_rounded_propensities_of_a_large_trial_are_neither_refused_nor_warned_of():
    assert mcrl.predict(trial(1_500_000, propensity=0.33), "always:1", **ONE).warnings == []


def test_each_stratum_may_have_its_own_allocation():
    rng = np.random.default_rng(0)
    state = rng.integers(2, size=2000)
    action = 1 * (rng.random(2000) < (chance := np.array([0.2, 0.5])[state]))
    columns = {
        "action": action,
        "reward": rng.random(2000),
        "propensity": np.where(action, chance, 1 - chance),
    }
    assert mcrl.predict(pl.DataFrame(columns), "always:1", **ONE).max_weight is None
    assert mcrl.predict(pl.DataFrame(columns | {"state": state}), "always:1", **ONE).max_weight == 5


@pytest.mark.parametrize("states", [np.arange(400) % 2, np.arange(400)])
def test_exploring_that_never_showed_gives_no_bound(states):
    """Each action always has 0.999, but in other states."""
    log = pl.DataFrame(
        {"state": states, "action": states % 2, "reward": states % 2, "propensity": 0.999}
    )
    result = mcrl.predict(log.with_columns(reward=pl.int_range(400) // 2 % 2), "always:0", **ONE)
    assert result.max_weight is None and result.high - result.low > 0.5
    assert "Poor overlap" in result.warnings[0]


def test_a_state_that_never_repeats_draws_no_warning_on_an_adaptive_log():
    rng = np.random.default_rng(0)
    action = 1 * (rng.random(1000) < (chance := rng.uniform(0.3, 0.7, 1000)))
    columns = {"state": range(1000), "action": action, "reward": rng.random(1000)}
    log = pl.DataFrame(columns | {"propensity": np.where(action, chance, 1 - chance)})
    result = mcrl.predict(log, lambda state: state % 2, **ONE)
    assert (result.max_weight, result.warnings) == (None, [])


def test_a_behaviour_gives_the_bound_on_logs_and_simulators():
    options = {"behavior": [[0.75, 0.25]], "horizon": 2}
    model = mcrl.Model({0: {action: [(1.0, 0, action)] for action in (0, 1)}})
    simulator = mcrl.Simulator(lambda rng: 0, lambda s, a, rng: (0, a, False), [0, 1])
    log = mcrl.sample(model, options["behavior"], horizon=2, episodes=500, seed=0)
    for source, more in (
        (log, {}),
        (model, {"episodes": 500}),
        (simulator, {}),
        (simulator, {"envs": 8}),
    ):
        result = mcrl.predict(source, [[0.5, 0.5]], seed=0, **options, **more)
        assert (result.max_weight, result.weight_origin) == (4, "derived")
        assert result.low < 1 < result.high


def test_a_declared_bound_is_named_in_the_summary_the_json_and_the_report(tmp_path):
    result = mcrl.compare(trial(), "always:1", max_weight=7, report=tmp_path / "page.html", **ONE)
    assert result.to_dict()["weight_origin"] == "declared"
    for text in (repr(result), rests_on(result), (tmp_path / "page.html").read_text()):
        assert "weight exceeds 7" in text


def test_the_verdict_says_what_would_undo_it_only_on_an_assumed_range():
    log = trial()
    result = mcrl.compare(log, "always:1", "always:0", **ONE)
    smaller_arm = min(len(log.filter(action=arm)) for arm in (0, 1))
    assert result.undoing_cost == pytest.approx(result.low * smaller_arm / 3)
    assert result.sentence.endswith(f"would have to cost over {result.undoing_cost:.0f}.")
    assert result.lift == pytest.approx(result.value / result.baseline_value - 1)
    declared = mcrl.compare(log, "always:1", "always:0", return_range=(0, 1), **ONE)
    assert declared.undoing_cost is None and "undo" not in declared.sentence


def test_following_the_advice_decides_four_times_in_five():
    """The first log has exactly the true rates, so that its estimate is right."""
    rewards = [1.0] * 100 + [0.0] * 400 + [1.0] * 120 + [0.0] * 380
    first = pl.DataFrame({"action": [0] * 500 + [1] * 500, "reward": rewards, "propensity": 0.5})
    advice = mcrl.compare(first, "always:1", "always:0", **ONE).advice[0]
    count = 1000 + int(re.match(r"About ([\d,]+) more", advice)[1].replace(",", ""))
    verdicts = [
        mcrl.compare(trial(count, (0.2, 0.24), seed), "always:1", "always:0", **ONE).verdict
        for seed in range(150)
    ]
    assert verdicts.count("better") / 150 == pytest.approx(0.8, abs=4 * (0.16 / 150) ** 0.5)


def test_columns_of_probabilities_are_policies_and_baselines():
    log = trial(new=1.0 * (pl.col("action") == 1), old=1.0 * (pl.col("action") == 0))
    by_action = mcrl.compare(log, "always:1", "always:0", **ONE)
    for source in (log, log.drop("action")):
        result = mcrl.compare(source, "column:new", "column:old", **ONE)
        assert (result.low, result.high) == pytest.approx((by_action.low, by_action.high))
    mixed = mcrl.compare(log.rename({"new": "target_propensity"}), baseline="column:old", **ONE)
    assert mixed.difference == pytest.approx(by_action.difference)
    for source, policy, message in [
        (log, "column:absent", "no column 'absent'"),
        (log, "always:7", "always takes 7, which the log never shows"),
        (log, "always:", "Say which"),
    ]:
        with pytest.raises(mcrl.McrlError, match=message):
            mcrl.predict(source, policy, **ONE)
    with pytest.raises(mcrl.McrlError, match="only the probabilities of a log's own actions"):
        mcrl.predict("FrozenLake-v1", "column:new")


def test_always_needs_no_state_on_a_simulator_either():
    assert (
        mcrl.solve("FrozenLake-v1", "always:1").value == mcrl.solve("FrozenLake-v1", [1] * 16).value
    )
    assert mcrl.predict("CartPole-v1", "always:1", episodes=20).value < 12
    assert mcrl.predict("Pendulum-v1", "always:0.5", horizon=3, episodes=2).steps == 6


@given(st.floats(1e-4, 0.09))
def test_a_small_rate_keeps_two_digits(rate):
    assert float(figure(rate, 0.0, 0.5)) == pytest.approx(rate, rel=0.05)


@pytest.mark.skipif("MCRL_REAL_LOGS" not in os.environ, reason="the real logs are not here")
@pytest.mark.parametrize("shop", ["men", "women"])
def test_real_click_logs_get_narrow_intervals(shop):
    folder = Path(os.environ["MCRL_REAL_LOGS"], "obd")
    columns = {
        "state": "position",
        "action": "item_id",
        "reward": "click",
        "propensity": "propensity_score",
    }
    result = mcrl.predict(
        folder / f"{shop}_random.csv", folder / f"{shop}_bts_policy.csv", columns=columns, **ONE
    )
    assert 0 < result.low < result.value < result.high < result.low + 0.01
    adaptive = mcrl.predict(
        folder / f"{shop}_bts.csv", "uniform", columns=columns, max_rate=0.05, **ONE
    )
    assert adaptive.max_weight is None and 0 < adaptive.low < adaptive.high <= 0.05


def test_no_bound_is_derived_for_a_column_that_may_take_other_actions():
    rng = np.random.default_rng(0)
    action = np.where(rng.random(2000) < 0.5, 0, 1 + (rng.random(2000) < 0.05))
    log = pl.DataFrame({"action": action, "reward": rng.random(2000), "propensity": 0.5})
    log = log.with_columns(p=1.0 * (pl.col("action") == 1))
    assert mcrl.predict(log, "column:p", **ONE).max_weight is None
    two = log.with_columns(pl.col("action").clip(0, 1)).with_columns(p=1.0 * pl.col("action"))
    assert "takes no action that the log lacks" in rests_on(mcrl.predict(two, "column:p", **ONE))
    assert mcrl.predict(two.with_columns(pl.col("p") * 0.95), "column:p", **ONE).max_weight is None
