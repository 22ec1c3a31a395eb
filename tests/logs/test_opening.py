import os
import shutil
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

from mcrl.core.errors import McrlError
from mcrl.logs import is_log, read_log

LOG = "episode,reward\n1,5\n"


def test_what_counts_as_a_log(tmp_path, write, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("Taxi-v4", "empty"):
        Path(folder).mkdir()
    path = write(LOG, "Taxi-v4/values.csv")
    logs = ["absent.CSV", "days/*.parquet", "a.jsonl.gz", path, tmp_path, "Taxi-v4/*", [path]]
    logs += [pl.DataFrame(), pl.LazyFrame(), pd.DataFrame(), "minari:a/b-v0", read_log(path)]
    others = ["Taxi-v4", "mcrl/Blackjack-v0", "pkg:Id-v0", "file.py:name", "empty", "a\0", ""]
    others += [[], [1], {}, None, print]
    assert [source for source in logs if not is_log(source)] == []
    assert [source for source in others if is_log(source)] == []


def test_roles_are_found_by_name(write):
    log = read_log(
        write("EPISODE,State 1,state_0,state_10,Target Propensity,click,other\n"),
        columns={"reward": "Click"},
    )
    assert log.columns == {
        "episode": ["EPISODE"],
        "state": ["state_0", "State 1", "state_10"],
        "reward": ["click"],
        "target_propensity": ["Target Propensity"],
    }
    assert log.has("state")
    assert not log.has("action")
    assert "reward=click" in repr(log)


def test_a_log_can_be_given_more_roles(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = read_log(write("id,click\n1,5\n").name, columns={"episode": "id"})
    monkeypatch.chdir(tmp_path.parent)
    assert read_log(log) is log
    assert set(read_log(log, columns={"reward": "click"}).columns) == {"episode", "reward"}
    assert read_log(log, one_step=True).columns == {}


@pytest.mark.parametrize(
    ("columns", "problem"),
    [
        ({"rewards": "reward"}, "'rewards' is not a role"),
        ({"state": "place"}, "no column 'place'. Its columns are 'episode', 'reward'"),
        ({"reward": ["episode", "reward"]}, "only episode, state, cluster and covariate"),
        (["reward"], "must map roles to names"),
    ],
)
def test_a_bad_choice_of_columns(write, columns, problem):
    with pytest.raises(McrlError, match=problem):
        read_log(write(LOG), columns=columns)


@pytest.mark.parametrize(
    ("role", "advice"),
    [
        ("action", "Its columns are 'user', 'reward'.* columns=.'action'"),
        ("episode", "one_step=True"),
        ("propensity", "probability with which the logging policy chose"),
    ],
)
def test_a_missing_role_says_what_to_do(write, role, advice):
    with pytest.raises(McrlError, match=f"log.csv has no {role} column.*{advice}"):
        read_log(write("user,reward\n1,5\n")).require(role)


def test_every_file_needs_the_roles_that_one_has(write, episodes_of):
    paths = [write(LOG, "a.csv"), write("episode,step,reward\n1,0,5\n", "b.csv")]
    with pytest.raises(McrlError, match=r"a\.csv has no step column"):
        episodes_of(paths)


def test_files_are_taken_in_natural_order(tmp_path, write, episodes_of):
    for day in (10, 2, 1):
        write(f"episode,reward\n1,{day}\n", f"day-{day}.csv")
    write("not a table", "_SUCCESS")
    assert episodes_of(tmp_path) == episodes_of(f"{tmp_path}/day-*.csv") == [[1, 2, 10]]


def test_a_name_with_brackets_is_a_file_if_there_is_one(write, episodes_of):
    assert episodes_of(write(LOG, "run[1].csv")) == [[5]]


def test_sources_that_cannot_be_opened(tmp_path, write):
    path = write(LOG)
    (tmp_path / "empty").mkdir()
    for source, problem in [
        (f"file://{path}", "is a URL"),
        ([path, path], "named twice"),
        (tmp_path / "*.parquet", "No table matches"),
        (tmp_path / "empty", "holds no table"),
        (tmp_path / "absent.csv", "no such file"),
        ({"reward": [1]}, "this dict is none of those"),
    ]:
        with pytest.raises(McrlError, match=problem):
            read_log(source)


def test_a_fingerprint_follows_the_data(tmp_path, write):
    original = read_log(write(LOG)).fingerprint()
    moved = shutil.move(tmp_path / "log.csv", tmp_path / "moved.csv")
    os.utime(moved, (0, 0))
    assert read_log(moved).fingerprint() == original
    assert read_log(moved, one_step=True).fingerprint() != original
    assert read_log(write(LOG.replace("5", "6"))).fingerprint() != original


@pytest.mark.parametrize("make", [pl.DataFrame, pl.LazyFrame, pd.DataFrame])
def test_a_frame_has_a_fingerprint(make):
    def fingerprint(reward):
        return read_log(make({"episode": ["a"], "state": [[1]], "reward": [reward]})).fingerprint()

    assert fingerprint(1.0) == fingerprint(1.0) != fingerprint(2.0)
