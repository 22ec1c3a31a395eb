"""A policy that is a function gets a log's states as the environment gave them."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import mcrl
from mcrl.logs import read_log

OTHERS = {"action": [0], "reward": [1], "propensity": [1]}


def seen_in(source, **options):
    seen = []
    mcrl.predict(read_log(source, one_step=True, **options), lambda state: seen.append(state) or 0)
    assert len(set(map(repr, seen))) == 1
    return repr(seen[0])


@pytest.mark.parametrize(
    ("cell", "observation"),
    [
        ("(1, 2)", (1, 2)),
        ("(14, 'a', False)", (14, "a", False)),
        ("(np.int64(1), np.float64(0.5))", (1, 0.5)),
        ("((0, 1), 2)", ((0, 1), 2)),
        ("[1, 2]", (1, 2)),
        ("[0.5, 1]", np.array([0.5, 1])),
        ("[ 0.5 -1. ]", np.array([0.5, -1])),
        ("{'b': 1, 'a': (2, 3)}", {"b": 1, "a": (2, 3)}),
        ("(1, 2]", "(1, 2]"),
        ("(none)", "(none)"),
        ("(print(1), 2)", "(print(1), 2)"),
    ],
)
def test_a_state_written_in_one_cell(write, cell, observation):
    frame = pl.DataFrame({"state": [cell]} | OTHERS)
    assert seen_in(frame) == seen_in(write(frame.write_csv())) == repr(observation)


@pytest.mark.parametrize(
    ("state", "observation"),
    [
        ([1, 2], (1, 2)),
        ([0.5, 1.0], np.array([0.5, 1])),
        ({"b": 1, "a": "x"}, {"b": 1, "a": "x"}),
        (
            {"at": [0.5, 2.0], "has": {"key": True}},
            {"at": np.array([0.5, 2]), "has": {"key": True}},
        ),
    ],
)
def test_lists_and_objects(tmp_path, write, state, observation):
    columns = {"state": [state]} | OTHERS
    pl.DataFrame(columns).write_parquet(tmp_path / "log.parquet")
    row = json.dumps({name: cells[0] for name, cells in columns.items()})
    sources = [pl.DataFrame(columns), pd.DataFrame(columns), tmp_path / "log.parquet"]
    sources += [write(row, "log.jsonl"), write(f"[{row}]", "log.json")]
    assert list(map(seen_in, sources)) == [repr(observation)] * 5


def test_arrays_keep_their_type():
    states = np.array([[[1, 2], [3, 4]]], np.int8)
    assert seen_in(pl.DataFrame({"state": states} | OTHERS)) == repr(states[0])
    assert seen_in(pd.DataFrame({"state": [*states]} | OTHERS)) == repr(states[0])


def test_a_recording_s_form_is_for_its_whole_state(write):
    path = write("state_0,state_1,action,reward,propensity,state_form\n1,2,0,1,1,int64[2]\n")
    assert seen_in(path) == repr(np.array([1, 2]))
    assert seen_in(path, columns={"state": "state_1"}) == "2"
    with read_log(path, one_step=True).parts(["state"]) as (part,):
        loaded = part.load()
    assert pickle.loads(pickle.dumps(loaded.observe))(loaded.state_labels)[0].tolist() == [1, 2]


def test_a_state_of_another_form_is_refused(write):
    rows = [
        {"state": state, "action": 0, "reward": 1, "propensity": 1}
        for state in ({"a": 1}, {"a": 1, "b": 2})
    ]
    with pytest.raises(mcrl.McrlError, match="does not have the form"):
        seen_in(write("\n".join(map(json.dumps, rows)), "log.jsonl"))
