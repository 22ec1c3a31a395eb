import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from mcrl.core.errors import McrlError
from mcrl.logs import read_log

ALL = ("state", "action", "propensity", "target_propensity")
HEADER = "episode,step,state,action,reward,propensity,target_propensity,terminated"
FIRST = "a,0,s,go,1,0.5,0,no"


def load(source, roles=(), **options):
    with read_log(source, **options).parts(roles) as (part,):
        return part.load()


def test_rows_are_ordered_and_remember_their_place(write):
    text = f"Title\n{HEADER}\na,10,t,7,3,1,1,YES\nb,0,s,007,2,0.25,0.75,0\n\n{FIRST}\n"
    part = load(write(text), ALL)
    assert part.starts.tolist() == [0, 2, 3]
    assert part.rewards.tolist() == [1, 3, 2]
    assert [part.state_labels[code] for code in part.states] == ["s", "t", "s"]
    assert [part.action_labels[code] for code in part.actions] == ["go", 7, "007"]
    assert part.propensities.tolist() == [0.5, 1, 0.25]
    assert part.target_propensities[0].tolist() == [0, 1, 0.75]
    assert part.cut.tolist() == [False, True]
    assert part.place(0, "action").endswith("log.csv, row 6, column 'action'")
    assert part.place(2).endswith("log.csv, row 4")


def test_arrays_have_the_types_that_kernels_are_compiled_for():
    columns = {"episode": [1, 1], "state": [-5, 10**15], "reward": [1, 2], "propensity": [1.0, 1.0]}
    part = load(pl.DataFrame(columns), ["state", "propensity"])
    arrays = [part.starts, part.states, part.rewards, part.propensities, part.cut]
    assert [array.dtype for array in arrays] == ["u4", "u4", "f8", "f8", "?"]
    assert all(array.flags.c_contiguous and array.flags.writeable for array in arrays)
    assert part.state_labels == [-5, 10**15]


def test_roles_that_are_not_asked_for_are_not_checked(write):
    part = load(write(f"{HEADER}\na,0,,,1,-3,x,1\n"))
    assert not any(map(len, (part.states, part.actions, part.propensities, part.state_labels)))


def test_several_columns_make_one_episode_or_state(write, episodes_of):
    path = write("user,day,state_0,state_1,reward\n1,11,a,1,1\n11,1,a,2,2\n1,11,a,2,3\n")
    assert episodes_of(path, ["state"], columns={"episode": ["user", "day"]}) == [
        [(("a", 1), 1), (("a", 2), 3)],
        [(("a", 2), 2)],
    ]


def test_ids_are_never_merged_by_number_parsing(write, episodes_of):
    path = write("episode,reward\n7,1\n007,2\n1.1,3\n1.10,4\n 7 ,5\n")
    assert episodes_of(path) == [[1, 5], [2], [3], [4]]


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        (pl.Series([[1, 2], [3], [1, 2]]), [(1, 2), (3,)]),
        (pl.Series(np.array([[0.5, 1], [2, 3], [0.5, 1]])), [(0.5, 1), (2, 3)]),
        (
            pl.Series([{"b": 1, "a": "x"}, {"b": 2, "a": "x"}, {"b": 1, "a": "x"}]),
            [("x", 1), ("x", 2)],
        ),
        (pl.Series(["b", "a", "b"], dtype=pl.Enum(["unused", "a", "b"])), ["b", "a"]),
        (pl.Series([0.0, 0.5, -0.0]), [0.0, 0.5]),
        (pl.Series([True, False, True]), [True, False]),
        (pl.Series([2**64 - 1, 0, 2**64 - 1], dtype=pl.UInt64), [2**64 - 1, 0]),
        (pl.Series([2**63 - 1, -(2**63), 2**63 - 1]), [2**63 - 1, -(2**63)]),
        (pl.Series([2**70, 0, 2**70], dtype=pl.Int128), [2**70, 0]),
    ],
)
def test_labels_of_every_type(values, labels):
    part = load(pl.DataFrame({"state": values, "reward": 0}), ["state"], one_step=True)
    assert (part.state_labels, part.states.tolist()) == (labels, [0, 1, 0])


def test_one_step_ignores_episodes_and_steps(write, episodes_of):
    assert episodes_of(write("episode,step,reward\n1,x,1\n1,x,2\n"), one_step=True) == [[1], [2]]


@pytest.mark.parametrize(
    ("flags", "cut"),
    [
        ({}, [False] * 4),
        ({"terminated": [0, 0, 1, 1]}, [True, True, False, False]),
        ({"truncated": [0, 1, 0, 1]}, [False, True, False, True]),
        ({"terminated": [0, 0, 1, 1], "truncated": [0, 1, 0, 1]}, [True, True, False, False]),
    ],
)
def test_which_episodes_are_cut(flags, cut):
    assert load(pl.DataFrame({"episode": range(4), "reward": 0, **flags})).cut.tolist() == cut


@pytest.mark.parametrize(
    ("column", "cell", "problem"),
    [
        *((role, "", "the cell is blank") for role in HEADER.split(",")),
        ("reward", "high", "'high' is not a number"),
        ("reward", "nan", "not a finite number"),
        ("reward", "-inf", "not a finite number"),
        ("reward", "-1e101", "beyond the limit"),
        ("propensity", "-0.69", r"outside \(0, 1\]. If these are log-probabilities"),
        ("propensity", "0", r"outside \(0, 1\]"),
        ("propensity", "1.2", r"outside \(0, 1\]"),
        ("target_propensity", "1.2", r"outside \[0, 1\]"),
        ("terminated", "2", "'2' is not a flag"),
        ("step", "next", "'next' is not a number"),
        ("step", "0.0", r"repeated in its episode \(also at .*log.csv, row 2\)"),
    ],
)
def test_a_bad_cell_is_refused_with_its_place(write, column, cell, problem):
    row = dict(zip(HEADER.split(","), FIRST.split(","), strict=True)) | {"step": "1", column: cell}
    with pytest.raises(McrlError, match=f"log.csv, row 3, column '{column}': .*{problem}"):
        load(write(f"{HEADER}\n{FIRST}\n{','.join(row.values())}\n"), ALL)


@pytest.mark.parametrize("flag", ["terminated", "truncated"])
def test_no_row_may_follow_the_end_of_its_episode(write, flag):
    path = write(f"episode,step,reward,{flag}\n1,1,0,0\n2,0,0,1\n1,0,0,1\n")
    with pytest.raises(McrlError, match=f"row 2, .*after the end .*row 4, column '{flag}'"):
        load(path)


def test_a_log_without_rows(write):
    for source in (
        write('episode,reward\n\n,\n"",""\n'),
        pl.DataFrame(schema=["episode", "reward"]),
    ):
        with pytest.raises(McrlError, match="has no rows"):
            load(source)


@pytest.fixture
def real_logs():
    if "MCRL_REAL_LOGS" not in os.environ:
        pytest.skip("MCRL_REAL_LOGS does not name the folder of real logs")
    return Path(os.environ["MCRL_REAL_LOGS"])


def test_a_real_log_gives_the_published_estimate(real_logs):
    columns = {"reward": "click", "propensity": "propensity_score"}
    part = load(real_logs / "obd/men_bts.csv", ["propensity"], columns=columns, one_step=True)
    assert np.mean(part.rewards / 34 / part.propensities) == pytest.approx(0.00300863, abs=1e-8)


def test_a_real_trial_with_censored_rewards_is_refused(real_logs):
    with pytest.raises(McrlError, match="row 9, column 'reward': the cell is blank"):
        load(real_logs / "calgb8923/episodes.csv")
