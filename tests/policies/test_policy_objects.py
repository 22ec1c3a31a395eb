import pickle
from collections import defaultdict

import pytest

import mcrl


def test_a_policy_acts_and_gives_its_probabilities():
    policy = mcrl.Policy({"a": "left", "b": {"left": 0.25, "right": 0.75}})
    assert (policy("a"), policy.probabilities("b")) == ("left", {"left": 0.25, "right": 0.75})
    assert {policy("b") for _ in range(200)} == {"left", "right"}
    with pytest.raises(mcrl.McrlError, match="does not cover state 'c'"):
        policy("c")


def test_a_uniform_policy_needs_its_actions_to_act():
    uniform = mcrl.Policy("uniform")
    with pytest.raises(mcrl.McrlError, match="must know its actions"):
        uniform(0)
    assert mcrl.Policy(uniform, actions="ab").probabilities(0) == {"a": 0.5, "b": 0.5}


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet", "jsonl"])
@pytest.mark.parametrize(
    "answers",
    [
        {"=1+1": "-x", "007": "@y", "7": "-x"},
        {(1, "a"): {0: 0.1, 1: 0.9}, (-2, "b"): 1},
        defaultdict(lambda: "rest", {1: "go"}),
    ],
)
def test_a_saved_policy_reads_back(tmp_path, answers, suffix):
    policy = mcrl.Policy(answers)
    policy.save(tmp_path / f"policy.{suffix}")
    loaded = mcrl.Policy(tmp_path / f"policy.{suffix}")
    for state in [*answers, *["unlisted"] * isinstance(answers, defaultdict)]:
        assert loaded.probabilities(state) == policy.probabilities(state)


def test_a_solved_policy_keeps_the_tasks_names_and_pickles():
    arms = {"low": [(1.0, None, 0, True)], "high": [(1.0, None, 1, True)]}
    model = mcrl.Model({(1, "a"): arms}, state_names=["size", "kind"])
    policy = pickle.loads(pickle.dumps(mcrl.solve(model).policy))
    assert policy.table.to_dicts() == [{"size": 1, "kind": "a", "action": "high"}]
    assert policy((1, "a")) == "high"


def test_a_function_has_no_table():
    with pytest.raises(mcrl.McrlError, match="has no table"):
        _ = mcrl.Policy(lambda state: 0).table
