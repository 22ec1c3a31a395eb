"""Control on a log with covariates, or with --bins."""

import json
from itertools import product

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression

import mcrl
from mcrl.covariates.tree_search import _Search

OPTIONS = {"one_step": True, "columns": {"covariate": ["age", "region", "noise"]}, "seed": 0}
OPTIONS |= {"outcome_model": LinearRegression()}


def trial(n=4000, seed=0):
    """A call gains 2 for the old in the north and the young elsewhere, and otherwise loses 2."""
    rng = np.random.default_rng(seed)
    age, region = rng.integers(20, 60, n), rng.choice(["north", "south"], n)
    called = rng.random(n) < 0.5
    reward = called * np.where((age > 40) == (region == "north"), 2, -2) + rng.normal(size=n)
    columns = {"age": age, "region": region, "noise": rng.normal(size=n), "reward": reward}
    return pl.DataFrame(columns | {"action": np.where(called, "call", "wait"), "propensity": 0.5})


def test_the_best_tree_is_found_printed_saved_and_applied(tmp_path):
    log, files = trial(), {"policy_out": tmp_path / "rule.json", "save": tmp_path / "run"}
    result = mcrl.control(
        log, baseline="always:wait", report=tmp_path / "a.html", **files, **OPTIONS
    )
    assert len(result.rules) == 4 and result.rules[0] in repr(result)
    assert result.rules[0] in (tmp_path / "a.html").read_text().replace("&gt;", ">")
    assert result.verdict == "better" and abs(result.difference - 1) < 0.2
    assert result.episodes + result.evaluation_episodes == 4000
    for policy in (
        result.policy,
        mcrl.Policy(files["policy_out"]),
        mcrl.load(files["save"]).policy,
    ):
        for age, region in product((20, 40, 41, 99), ("North", "south")):
            best = "call" if (age > 40) == (region == "North") else "wait"
            assert policy({"age": age, "region": region}) == best

    later = mcrl.compare(
        trial(seed=1).drop("noise").rename({"age": "AGE"}), files["policy_out"], one_step=True
    )
    assert later.episodes == 4000 and abs(later.difference - 1) < 0.15
    same = mcrl.compare(log, files["policy_out"], "always:wait", **OPTIONS)
    assert (same.episodes, same.difference) == (result.evaluation_episodes, result.difference)
    assert mcrl.predict(log, lambda case: result.policy(case), **OPTIONS).episodes == same.episodes
    with pytest.raises(mcrl.McrlError, match="would look too good"):
        mcrl.compare(pl.concat([log, trial(seed=1)]), result, one_step=True)
    with pytest.raises(mcrl.McrlError, match="has no column 'region'"):
        mcrl.compare(log.drop("region"), result, one_step=True)
    with pytest.raises(mcrl.McrlError, match=r"as a dict with .*'region'"):
        result.policy({"age": 3})
    assert result.policy({"age": "", "region": "north"}) == result.policy(
        {"age": "50", "region": "north"}
    )


def test_noise_gives_no_splits_and_no_verdict():
    result = mcrl.control(trial().with_columns(reward=trial(seed=5)["noise"]), **OPTIONS)
    assert len(result.rules) <= 2 and result.verdict == "undecided"


def test_a_saved_rule_brings_every_covariate_to_the_estimated_propensities():
    options = OPTIONS | {"estimate_propensities": True}
    result = mcrl.control(trial(2000).drop("propensity"), **options)
    later = mcrl.compare(trial(1000, 1), result, one_step=True, estimate_propensities=True)
    assert later.balance["covariate"].to_list() == ["age", "region", "noise"]


def test_an_action_is_not_chosen_where_the_log_never_tried_it():
    log = trial().with_columns(reward=1.0 * (pl.col("action") == "call") + pl.col("noise") ** 3 / 9)
    log = log.filter((pl.col("age") <= 45) | (pl.col("action") == "wait")).drop("propensity")
    policy = mcrl.control(log, estimate_propensities=True, **OPTIONS).policy
    cases = ({"age": age, "region": "north", "noise": 0} for age in (30, 55))
    assert list(map(policy, cases)) == ["call", "wait"]


def test_it_improves_backwards_over_the_steps():
    """Investing first costs 1. It makes x high, and then selling pays 4, and otherwise loses 4."""
    rng = np.random.default_rng(0)
    invests, sells = rng.integers(2, size=(2, 3000))
    steps = [(0 * invests, invests, -1.0 * invests), (invests, sells, sells * (8.0 * invests - 4))]
    log = pl.concat(
        pl.DataFrame({"episode": range(3000), "step": t, "x": x, "action": a, "reward": r})
        for t, (x, a, r) in enumerate(steps)
    ).with_columns(pl.col("reward") + rng.normal(size=6000), propensity=0.5)
    result = mcrl.control(log, columns={"covariate": "x"}, seed=0, confidence=0.999)
    assert result.rules[0] == "At decision 1, always: 1" and result.low < 3 < result.high
    assert [result.policy({"x": x}, step) for step, x in ((0, 0), (1, 0), (1, 1))] == [1, 0, 1]
    assert result.policy({"x": 0, "steps_taken": 1}) == 0 and "if x is 1: 1" in result.rules[2]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_the_search_matches_trying_every_tree_of_depth_two(seed):
    rng = np.random.default_rng(seed)
    X, gains = rng.integers(3, size=(300, 2)), rng.normal(size=(300, 3))
    search = _Search(pl.DataFrame(X), gains)
    search._charge, search._fewest = 0.0, 1
    splits = [X[:, column] <= edge for column in range(2) for edge in range(2)]

    def best_of(side):
        return max(gains[side & s].sum(0).max() + gains[side & ~s].sum(0).max() for s in splits)

    (tree,) = search.trees(rows := np.arange(300), [(2, 0.0)])
    found = search.gains_of(tree, rows).sum() + gains[:, 0].sum()
    assert found == pytest.approx(max(best_of(split) + best_of(~split) for split in splits))


def test_files_are_checked_before_any_work_and_when_read(tmp_path):
    with pytest.raises(mcrl.McrlError, match=r"must end in \.json"):
        mcrl.control(trial(100), policy_out=tmp_path / "rule.csv", **OPTIONS)
    sound = {"format": "mcrl-tree", "version": 1, "trees": [{"action": "call"}]}
    for change in ({"version": 2}, {"trees": []}, {"trees": [{"test": 3}]}):
        (path := tmp_path / "rule.json").write_text(json.dumps(sound | change))
        with pytest.raises(mcrl.McrlError, match="Cannot read the rule"):
            mcrl.Policy(path)


@pytest.mark.parametrize("whole", [True, False])
def test_bins_on_a_log(whole, tmp_path):
    log = trial().filter(region="north").with_columns(state=pl.col("age") + (0 if whole else 0.25))
    log.write_csv(file := tmp_path / "log.csv")
    path, options = tmp_path / "policy.csv", {"one_step": True, "bins": [[30, 41, 50]]}
    result = mcrl.control(file, policy_out=path, seed=0, **options)
    assert [mcrl.Policy(path)(age) for age in (2, 35, 45, 70)] == ["wait", "wait", "call", "call"]
    again = mcrl.compare(file, path, one_step=True)
    assert (again.episodes, again.difference) == (result.evaluation_episodes, result.difference)

    by_cell = mcrl.predict(log, {0: "wait", 1: "wait", 2: "call", 3: "call"}, **options)
    by_age = mcrl.predict(file, lambda age: "call" if age >= 41 else "wait", **options)
    assert by_cell.table.equals(by_age.table) and len(by_cell.table) == 4
    called = log.filter(pl.col("age") >= 50, action="call")["reward"]
    assert by_cell.table["value"][3] == pytest.approx(called.mean())
    assert len(mcrl.predict(log, one_step=True, bins=5).table) == 5
    with pytest.raises(mcrl.McrlError, match="needs states of numbers"):
        mcrl.predict(log.with_columns(state="region"), one_step=True, bins=5)


def test_a_table_is_judged_against_a_baseline_too_but_only_on_a_log():
    log = trial().with_columns(state=pl.format("{} {}", "region", pl.col("age") > 40))
    result = mcrl.control(log, one_step=True, baseline="always:call", seed=0, confidence=0.999)
    assert result.comparison.low < 1 < result.comparison.high
    assert "than always:call" in result.comparison.sentence
    with pytest.raises(mcrl.McrlError, match="baseline does not apply to a simulator"):
        mcrl.control("FrozenLake-v1", baseline="uniform")
