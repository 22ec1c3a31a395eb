"""A policy that is saved and read again has the labels that it had."""

from collections import defaultdict

import polars as pl
import pytest

import mcrl

FORMATS = ["csv", "tsv", "parquet", "jsonl"]
CATCH_ALL = [False, True]
LABELS = [
    [0, 1],
    [1, "1", "a"],
    [None, 0],
    [None, "None"],
    [0.5, 3.0, 1e-7],
    [0.5, 2],
    [True, False],
    [True, "true", "True"],
    ["0", "1"],
    ["0.5", "1.10", "007", "true", "None"],
    ["1.0e+00", "2.0e+00"],
    [" a", "a", "", "'a'", "=1"],
    [10**18, 2**70],
    [(1, 2), "a"],
]


def saved_and_read(policy, path):
    mcrl.Policy(policy).save(path)
    return mcrl.Policy(path)


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("catch_all", CATCH_ALL)
@pytest.mark.parametrize("labels", LABELS, ids=repr)
def test_actions(tmp_path, suffix, catch_all, labels):
    rule = {state: {action: 1} for state, action in enumerate(labels)}
    policy = defaultdict(lambda: rule[0], rule) if catch_all else rule
    read = saved_and_read(policy, tmp_path / f"p.{suffix}")
    assert repr([read(state) for state in range(len(labels))]) == repr(labels)


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("catch_all", CATCH_ALL)
@pytest.mark.parametrize("labels", LABELS, ids=repr)
def test_states(tmp_path, suffix, catch_all, labels):
    for states in (labels, [(label, 7) for label in labels if not isinstance(label, tuple)]):
        rule = {state: f"act {number}" for number, state in enumerate(states)}
        policy = defaultdict(lambda: "wait", rule) if catch_all else rule
        read = saved_and_read(policy, tmp_path / f"p.{suffix}")
        assert list(map(read, states)) == list(rule.values())
        assert read.table.equals(mcrl.Policy(policy).table)


@pytest.mark.parametrize("suffix", FORMATS)
def test_integers_beside_at_random(tmp_path, suffix):
    (typed := tmp_path / "typed.csv").write_text("state,action\n0,1\n(any other),(at random)\n")
    read = saved_and_read(typed, tmp_path / f"p.{suffix}")
    assert repr(read(0)) == "1"
    assert read.table.equals(mcrl.Policy(typed).table)


@pytest.mark.parametrize("policy", [{0: 1}, {"new": "offer"}, {(0, "a"): "0.5"}])
def test_plain_labels_need_no_types(policy):
    assert mcrl.Policy(policy).table.columns[-1] == "action"


def test_a_file_without_types_keeps_its_text(tmp_path):
    (tmp_path / "p.csv").write_text("state,action\n0,None\n1,0.5\n2,true\n3,7\n")
    assert list(map(mcrl.Policy(tmp_path / "p.csv"), range(4))) == ["None", "0.5", "true", 7]
    frame = pl.DataFrame({"state": [0, 1], "action": ["0", "(at random)"]})
    assert mcrl.Policy(frame)(0) == "0"


@pytest.mark.parametrize("types", ["float", "[1]", '{"action": "real"}', '{"action": []}'])
def test_types_that_mean_nothing(types):
    with pytest.raises(mcrl.McrlError, match="row 1, column 'label_types'"):
        mcrl.Policy(pl.DataFrame({"state": [0], "action": [1], "label_types": [types]}))(0)


def test_a_cell_of_another_type_is_refused():
    types = ['{"action": "float"}', None]
    frame = pl.DataFrame({"state": [0, 1], "action": ["0.5", "n/a"], "label_types": types})
    with pytest.raises(mcrl.McrlError, match="row 2, column 'action': 'n/a' is not of the type"):
        mcrl.Policy(frame)(0)
