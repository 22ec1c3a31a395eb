import json
import subprocess
import sys
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from mcrl.core.errors import McrlError
from mcrl.logs import read_table

VALUES = {
    "whole": [7, -1],
    "real": [0.1 + 0.2, 1e-12],
    "flag": [True, False],
    "text": ["7", " 007"],
    "list": [[1, 2], [3, 4]],
}


def open_as(kind, tmp_path, columns):
    if kind == "pandas":
        return read_table(pd.DataFrame(columns))
    if kind == "jsonl":
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return read_table(tmp_path / "t.jsonl")
    frame = pl.DataFrame(columns)
    if kind == "parquet":
        frame.write_parquet(tmp_path / "run[1].parquet")
        return read_table(tmp_path / "run[1].parquet")
    return read_table(frame.lazy() if kind == "lazy" else frame)


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        for title, cells in sheets.items():
            sheet = book.add_worksheet(title)
            for corner, row in cells.items():
                sheet.write_row(corner, row)
    return path


@pytest.mark.parametrize("kind", ["polars", "lazy", "pandas", "parquet", "jsonl"])
def test_typed_sources_keep_their_values(tmp_path, kind):
    table = open_as(kind, tmp_path, VALUES | {"*": [1, 2], "^w.*$": [3, 4]})
    for column in ("whole", "real", "flag", "text"):
        assert repr(table.labels(column)) == repr(VALUES[column])
    assert table.labels("list") == [(1, 2), (3, 4)]
    assert table.numbers("real").tolist() == VALUES["real"]
    assert table.numbers("flag").tolist() == [1, 0]
    assert (table.labels("*"), table.labels("^w.*$")) == ([1, 2], [3, 4])
    with pytest.raises(McrlError, match=r"row 1, column 'list': .*1, 2.* is not a number"):
        table.numbers("list")


@pytest.mark.parametrize("kind", ["polars", "pandas", "parquet", "jsonl"])
def test_a_missing_value_is_refused(tmp_path, kind):
    table = open_as(kind, tmp_path, {"x": [1.5, None], "y": ["a", None]})
    with pytest.raises(McrlError, match="row 2, column 'x': the cell is blank"):
        table.numbers("x")
    with pytest.raises(McrlError, match="row 2, column 'y': the cell is blank"):
        table.labels("y")


@pytest.mark.parametrize("kind", ["pandas", "jsonl"])
def test_a_column_may_mix_types(tmp_path, kind):
    labels = [0, "start", "1.10", 1.1, ('a"\\é', 2, True)]
    assert open_as(kind, tmp_path, {"state": labels}).labels("state") == labels


@pytest.mark.parametrize("kind", ["polars", "pandas"])
def test_dates_become_iso_text(tmp_path, kind):
    table = open_as(kind, tmp_path, {"day": [date(2024, 2, 1)], "at": [datetime(2024, 2, 1, 9)]})
    assert (table.labels("day"), table.labels("at")) == (["2024-02-01"], ["2024-02-01T09:00:00"])


def test_pandas_extension_types_and_a_named_index():
    frame = pd.DataFrame(
        {
            "state": pd.Categorical(["a", "b"]),
            "action": pd.array([2**60, 1], dtype="Int64"),
            "array": [np.array([1, 2]), np.array([3, 4])],
            "unused": [object(), {1}],
        }
    )
    table = read_table(frame.set_index("state"))
    assert table.labels("state") == ["a", "b"]
    assert table.labels("action") == [2**60, 1]
    assert table.labels("array") == [(1, 2), (3, 4)]


def test_pandas_needs_no_pyarrow():
    script = (
        "import sys; sys.modules['pyarrow'] = None\n"
        "import pandas, mcrl.logs\n"
        "print(mcrl.logs.read_table(pandas.DataFrame({'s': ['a', 'b']})).labels('s'))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "['a', 'b']\n"


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ('{"x": 1', "the line is not valid JSON"),
        ('{"x": 1} {"x": 2}', "the line is not valid JSON"),
        ("[1]", "the line is not a JSON object"),
        pytest.param('{"x": ' + "[" * 9999 + "]" * 9999 + "}", "values nest deeper", id="deep"),
    ],
)
@pytest.mark.parametrize("before", [1, 30_000])
def test_a_bad_json_line_is_named(tmp_path, line, problem, before):
    (tmp_path / "t.jsonl").write_text('{"x": 10}\n' * before + f"\n{line}\n")
    with pytest.raises(McrlError, match=f"t.jsonl, row {before + 2}: {problem}"):
        read_table(tmp_path / "t.jsonl")


def test_excel_keeps_every_digit_and_counts_rows_from_the_top(tmp_path):
    policy = {
        "B2": ["The new rule"],
        "B4": ["State", "Action", "Probability"],
        "B5": [3, "007", 1 / 3],
        "B7": ["a", 1.5, 1e-12],
    }
    path = workbook(tmp_path / "t.xlsx", Notes={"A1": ["Read", "me"]}, Empty={}, Policy=policy)
    table = read_table(path, expected=["state", "action"])
    assert table.columns == ["State", "Action", "Probability"]
    assert (table.labels("State"), table.labels("Action")) == ([3, "a"], ["007", "1.5"])
    assert table.numbers("Probability").tolist() == [1 / 3, 1e-12]
    assert table.place(1).endswith("t.xlsx, sheet 'Policy', row 7")


def test_excel_refusals(tmp_path, monkeypatch):
    cells = {"A1": ["state", "action"], "A2": [1, 2]}
    twice = workbook(tmp_path / "twice.xlsx", May=cells, June=cells)
    with pytest.raises(McrlError, match="several sheets: 'May', 'June'"):
        read_table(twice, expected=["state"])
    for far in ("XFD2", "AZ1048576"):
        with pytest.raises(McrlError, match=f"reaches to cell {far}"):
            read_table(workbook(tmp_path / "far.xlsx", Data=cells | {far: [1]}))
    monkeypatch.setitem(sys.modules, "fastexcel", None)
    with pytest.raises(McrlError, match=r"pip install '\.\[excel\]'"):
        read_table(twice)


def test_what_is_not_a_table(tmp_path):
    for name in ("t.pdf", "empty.csv"):
        (tmp_path / name).touch()
    (tmp_path / "folder.csv").mkdir()
    for source, problem in [
        (tmp_path / "t.pdf", "must end in"),
        (tmp_path / "empty.csv", "is empty"),
        (tmp_path / "absent.csv", "no such file"),
        (tmp_path / "folder.csv", "not a regular file"),
        (f"file://{tmp_path}/empty.csv", "is a URL"),
        (3, "got int"),
    ]:
        with pytest.raises(McrlError, match=problem):
            read_table(source)
