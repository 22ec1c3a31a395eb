"""What must not change an answer."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from small_logs import ESTIMATORS, TARGET, column, log_of, logged_episodes

import mcrl

few = settings(max_examples=15)
questions = st.fixed_dictionaries(
    {
        "estimator": st.sampled_from(ESTIMATORS),
        "values": st.sampled_from(["state", "action"]),
        "visits": st.sampled_from(["first", "every"]),
        "gamma": st.sampled_from([1, 0.8]),
    }
)


def numbers(result):
    table = result.table.select("value", "low", "high", "visits").to_numpy().ravel()
    return np.array([result.value, result.low, result.high, result.ess, *table], float)


def assert_same(result, expected):
    assert numbers(result) == pytest.approx(numbers(expected), nan_ok=True, abs=1e-7)


@few
@given(logged_episodes(), questions)
def test_row_order(episodes, question):
    log = log_of(*episodes)
    shuffled = log.sample(fraction=1, shuffle=True, seed=0)
    assert_same(mcrl.predict(shuffled, TARGET, **question), mcrl.predict(log, TARGET, **question))


@few
@given(logged_episodes(), questions)
def test_relabelling(episodes, question):
    states, actions = {"a": -7, "b": 0, "c": 40}, {"x": "=1+1", "y": "left", "z": "é"}
    renamed = [[(states[s], actions[a], r, b) for s, a, r, b in episode] for episode in episodes]
    policy = {states[s]: {actions[a]: p for a, p in row.items()} for s, row in TARGET.items()}
    log = log_of(*renamed).with_columns(episode=pl.format("id {}", 99 - pl.col("episode")))
    expected = mcrl.predict(log_of(*episodes), TARGET, **question)
    assert_same(mcrl.predict(log, policy, **question), expected)


@few
@given(logged_episodes(), questions, st.floats(0, 1))
def test_splitting_into_files(tmp_path, episodes, question, share):
    log, paths = log_of(*episodes), [tmp_path / "a.csv", tmp_path / "b.parquet"]
    rows = int(share * log.height)
    log[:rows].write_csv(paths[0])
    log[rows:].write_parquet(paths[1])
    assert_same(mcrl.predict(paths, TARGET, **question), mcrl.predict(log, TARGET, **question))


@few
@given(logged_episodes(), questions)
def test_merged_summaries_equal_one_pass(episodes, question):
    log = log_of(*episodes)
    with pytest.MonkeyPatch.context() as patch:
        whole = mcrl.predict(log, TARGET, **question), mcrl.compare(log, TARGET, "uniform")
        patch.setattr("mcrl.logs.limits.PART_ROWS", 16)
        with mcrl.read_log(log).parts() as parts:
            assert len(parts) > 1 or log.height < 48
        merged = mcrl.predict(log, TARGET, **question), mcrl.compare(log, TARGET, "uniform")
    assert_same(merged[0], whole[0])
    tables = [each[1].table.drop("name").to_numpy() for each in (merged, whole)]
    assert tables[0] == pytest.approx(tables[1], nan_ok=True)


@few
@given(logged_episodes(), st.sampled_from([-3, 1e9]), st.sampled_from([None, TARGET]))
def test_a_constant_on_the_last_reward_shifts_everything_by_it(episodes, constant, policy):
    raised = [[*e[:-1], e[-1]._replace(reward=e[-1].reward + constant)] for e in episodes]
    before, after = (mcrl.predict(log_of(*each), policy) for each in (episodes, raised))

    def values(result):
        ends = (x for name in ("value", "low", "high") for x in column(result, name).values())
        return np.array([result.value, result.low, result.high, *ends], float)

    assert values(after) - constant == pytest.approx(values(before), abs=2e-6, nan_ok=True)
    before, after = (mcrl.compare(log_of(*each), TARGET) for each in (episodes, raised))
    expected = pytest.approx((before.difference, before.low, before.high), abs=2e-6)
    assert (after.difference, after.low, after.high) == expected
