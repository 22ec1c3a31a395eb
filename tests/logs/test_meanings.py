"""Cells that are sound one by one, but do not mean what they would be taken for."""

import io
from datetime import time

import numpy as np
import pandas as pd
import polars as pl
import pytest

import mcrl
from mcrl import McrlError, read_log
from mcrl.logs import write_table


def value(source, policy=None, **options):
    return mcrl.predict(read_log(source, **options), policy).value


@pytest.mark.parametrize("blank", ["NA", "NULL", "nan", r"\N"])
def test_an_id_that_stands_for_a_blank(any_form, blank):
    source = any_form({"episode": ["ann", blank, blank], "reward": [1, 2, 3]})
    with pytest.raises(McrlError, match=r"row [23], column 'episode': .* blank"):
        value(source)


@pytest.mark.parametrize("order", ["episode", "step"])
@pytest.mark.parametrize(
    ("column", "cell"), [("episode", "NA"), ("state", None), ("reward", 1e200)]
)
def test_a_bad_cell_in_a_large_log(tmp_path, tiny_parts, order, column, cell):
    frame = pl.DataFrame(
        {"episode": list("abcdefghij") * 4, "step": range(40), "state": "s", "reward": 1.0}
    ).sort(order, maintain_order=True)
    frame[32, column] = cell
    frame.write_parquet(tmp_path / "log.parquet")
    with pytest.raises(McrlError, match=f"row 33, column '{column}'"):
        value(tmp_path / "log.parquet")


def test_a_state_may_be_called_na_among_names_but_not_among_numbers(any_form):
    log = {"episode": [1, 2, 3], "reward": [1, 2, 6]}
    table = mcrl.predict(any_form(log | {"state": ["EU", "NA", "NA"]})).table
    assert table.select("state", "value").rows() == [("EU", 1), ("NA", 4)]
    with pytest.raises(McrlError, match="column 'state': 'NA' stands for a blank"):
        mcrl.predict(any_form(log | {"state": ["1", "2.5", "NA"]}))


@pytest.mark.parametrize(
    "flags",
    [
        {"done": [False, True, False]},
        {"Dones": [0, 1, 0]},
        {"terminal": [False, True, False]},
        {"terminals": [0.0, 1.0, 0.0], "timeouts": [0.0, 0.0, 1.0]},
        {"timeout": [False, False, True]},
        {"done": [False, True, True], "TimeLimit.truncated": [False, False, True]},
        {"done": [False, True, True], "terminated": [False, True, False]},
    ],
    ids=" ".join,
)
def test_flags_by_their_other_names(any_form, flags):
    source = any_form({"episode": [1, 1, 2], "reward": [1, 1, 1]} | flags)
    with pytest.raises(McrlError, match=r"1 of 2 episodes .* were cut short"):
        value(source)
    assert mcrl.predict(source, horizon=1).value == 1


def test_a_column_of_such_a_name_may_be_something_else(any_form):
    log = {"episode": [1, 2], "reward": [1, 3], "timeout": [30, 60], "terminal": ["T1", "T2"]}
    assert value(any_form(log)) == 2
    assert value(any_form(log | {"done": [0, 1]}), columns={"state": "done"}) == 2


@pytest.mark.parametrize("steps", [["23:58", "00:03"], ["6:00 PM", "9:00 AM"], ["12:58", "1:03"]])
def test_times_of_day_that_may_cross_midnight(any_form, episodes_of, steps):
    with pytest.raises(McrlError, match="column 'step': the time is ambiguous"):
        value(any_form({"episode": [1, 1], "step": steps, "reward": [1, 2]}))
    assert episodes_of(any_form({"episode": 1, "step": steps[::-1], "reward": [1, 2]})) == [[1, 2]]


def test_typed_times_of_day_too(any_form):
    with pytest.raises(McrlError, match="column 'step': the time is ambiguous"):
        value(any_form({"episode": 1, "step": [time(23, 58), time(0, 3)], "reward": [1, 2]}))


@pytest.mark.parametrize("ids", [[1, 1, 2], [0, 1, 2], ["ep-1", "ep-2", "ep-2"]])
@pytest.mark.parametrize("extension", ["csv", "parquet", "jsonl"])
def test_files_that_each_count_their_own_episodes(tmp_path, ids, extension):
    for name in "ab":
        write_table(pl.DataFrame({"episode": ids, "reward": 2}), tmp_path / f"{name}.{extension}")
    with pytest.raises(McrlError, match=r"both count from .* ids_per_file=True"):
        value(tmp_path)
    assert value(tmp_path, ids_per_file=True) == 6 / len(set(ids))


def test_so_do_sheets_and_large_files(workbook, write, tiny_parts):
    rows = [["episode", "reward"], [1, 2], [2, 4]]
    path = workbook(A=rows, B=rows)
    with pytest.raises(McrlError, match="ids_per_file=True"):
        value(path, sheets=["A", "B"])
    assert value(path, sheets=["A", "B"], ids_per_file=True) == 3
    text = "episode,step,reward\n" + "".join(f"{n % 10},{n},1\n" for n in range(30))
    files = [write(text, "a.csv"), write(text, "b.csv")]
    with pytest.raises(McrlError, match=r"step is repeated.*ids_per_file"):
        value(files)
    assert value(files, ids_per_file=True) == 3


@pytest.mark.parametrize("second", ["2,1\n3,2", "ann,1\nbob,2"])
def test_an_episode_may_still_run_on_into_the_next_file(write, second):
    first = "1,2\n2,1" if second[0] == "2" else "ann,1\neve,2"
    files = [write(f"episode,reward\n{rows}", f"{n}.csv") for n, rows in enumerate([first, second])]
    assert value(files) == 2


@pytest.mark.parametrize("extension", ["csv", "parquet", "jsonl"])
def test_one_file_writes_whole_numbers_with_decimals(tmp_path, write, extension):
    write("episode,step,state,action,reward,propensity\n7,0,1,1,1,1\n", "a.csv")
    row = {"episode": 7.0, "step": 1.0, "state": 1.0, "action": 1.0, "reward": 2, "propensity": 1}
    write_table(pl.DataFrame([row]), tmp_path / f"b.{extension}")
    result = mcrl.predict(tmp_path, {1: 1})
    assert (result.episodes, result.value, result.table["state"].to_list()) == (1, 3, [1])


def test_both_spellings_in_one_file_are_refused(write):
    with pytest.raises(McrlError, match=r"row 3, column 'episode': '7\.0' is also written"):
        value(write("episode,reward\n7,1\n7.0,2\n"))


@pytest.mark.parametrize(
    ("label", "reward"),
    [("Total", 50), ("Grand total:", 1), ("Average", 12.5), ("Summe", 50), (None, 50), ("Σ", 50)],
)
def test_a_last_row_of_totals(any_form, label, reward):
    source = any_form({"user": ["1", "2", "3", "4", label], "reward": [5.0, 10, 15, 20, reward]})
    with pytest.raises(McrlError, match=r"row [56], column 'user': .* looks like a total"):
        value(source, one_step=True)


@pytest.mark.parametrize(
    "rows",
    ["a,1\nb,2\nTotal,3", "Total,3\na,1\nb,2", "a,1\nb,2\nTotal,3\nc,4\nd,1\nTotal,5"],
)
def test_totals_among_episodes(write, rows):
    with pytest.raises(McrlError, match="looks like a total"):
        value(write(f"episode,reward\n{rows}\n"))


@pytest.mark.parametrize(
    "labels",
    [["Total", "Shell", "Total"], ["a", "b", "c"], ["a", "b", None], ["good", "poor", "average"]],
)
def test_a_true_last_row_is_no_total(any_form, labels):
    rewards = [1, 2, 3] if labels[-1] else [1, 3, 2]
    assert value(any_form({"brand": labels, "reward": rewards}), one_step=True) == 2


@pytest.mark.parametrize("delimiter", [",", "\t", " "])
@pytest.mark.parametrize("form", ["%.18e", "%.8f", "%.1e"])
def test_what_numpy_saves(write, delimiter, form):
    rows = [[0, 0, 3, 1, 2, 0.5, 0], [0, 1, 4, 1, 2, 0.5, 1], [1, 0, 3, 0, 9, 0.5, 1]]
    names = ["episode", "step", "state", "action", "reward", "propensity", "terminated"]
    np.savetxt(text := io.StringIO(), rows, form, delimiter, header=delimiter.join(names))
    path = write(text.getvalue(), "log.txt")
    assert value(path) == 6.5
    assert value(path, {3: 1, 4: 1}) == value(path, lambda state: int(state > 2)) == 4


@pytest.mark.parametrize("role", ["state", "action"])
def test_a_label_of_32_bits_is_the_number_that_it_shows(tmp_path, role):
    frame = pl.DataFrame({"state": 0.1, "action": [0.1, 0.7], "reward": [1, 5], "propensity": 0.5})
    frame = frame.cast({role: pl.Float32})
    frame.write_parquet(tmp_path / "log.parquet")
    for source in (frame, frame.to_pandas(), tmp_path / "log.parquet"):
        assert value(source, {0.1: 0.7}, one_step=True) == 5


def test_also_inside_an_array():
    states = np.array([[0.1, 0.2]], np.float32)
    others = {"action": [0], "reward": [5], "propensity": [1]}
    for source in (
        pl.DataFrame({"state": states} | others),
        pd.DataFrame({"state": [*states]} | others),
    ):
        assert value(source, {(0.1, 0.2): 0}, one_step=True) == 5


def test_a_no_break_space_does_not_split_an_episode(any_form, tiny_parts):
    ids = [f"user {n % 10}" for n in range(39)] + ["user\u00a09"]
    assert value(any_form({"episode": ids, "step": range(40), "reward": 1})) == 4


@pytest.mark.parametrize("form", ["Total,99\n{}", "{}Total,99", "{}Total,99\n\n"])
def test_totals_of_a_large_file(write, tiny_parts, form):
    rows = form.format("".join(f"{user},1\n" for user in range(99)))
    with pytest.raises(McrlError, match="looks like a total"):
        value(write(f"user,reward\n{rows}"), one_step=True)


def test_totals_marked_elsewhere(write):
    frame = pd.DataFrame({"reward": [20, 30]})
    frame.loc["Total"] = frame.sum()
    for source in (
        frame,
        write(frame.to_csv()),
        write("reward,user\n2,a\n3,b\n5,All users", "b.csv"),
    ):
        with pytest.raises(McrlError, match="looks like a total"):
            value(source, one_step=True)
    with pytest.raises(McrlError, match="looks like a total"):
        value(write("episode,step,reward\n1,1,20\n2,1,30\nTotal,2,50"))


def test_text_ids_and_flags_that_each_file_spells_its_own_way(tmp_path, write):
    for number, id in enumerate(["7", "7.0"]):
        write_table(pl.DataFrame({"episode": [id], "reward": 1}), tmp_path / f"{number}.parquet")
    assert value(tmp_path) == 2
    header = "state,action,reward,propensity\n"
    files = [write(f"{header}s,True,1,0.5", "a.csv"), write(f"{header}s,true,3,0.5", "b.csv")]
    assert value(files, {"s": True}, one_step=True) == 2


def test_objects_with_other_keys_are_not_one_state(write):
    path = write('{"state": {"a": 1}, "reward": 1}\n{"state": {"b": 1}, "reward": 3}', "log.jsonl")
    with pytest.raises(McrlError, match="differ in their keys"):
        value(path, one_step=True)


def test_categories_may_hold_numbers_and_flags():
    columns = {"episode": ["a", "a"], "step": ["1", "2"], "reward": ["1", "2"], "done": ["n", "y"]}
    assert value(pl.DataFrame(columns).cast(pl.Categorical)) == 3
