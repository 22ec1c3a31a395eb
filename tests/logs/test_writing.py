import csv

import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mcrl.core.errors import McrlError
from mcrl.logs import (
    check_table_path,
    label_column,
    limits,
    read_table,
    state_columns,
    write_table,
    write_tables,
)

EXTENSIONS = ["csv", "tsv", "parquet", "jsonl"]
AWKWARD = ["=1+1", "+x", "-x", "@x", "'a", "'=1", "''-x", "a,b", "a;b", "\ta", '"q"', "a\r\nb"]
labels = st.text("ab'=+-@,;|\t\r\n\"é\\ ", min_size=1).filter(lambda s: s == s.strip(" "))
floats = st.floats(allow_nan=False, allow_infinity=False)


@pytest.mark.parametrize("extension", EXTENSIONS)
@given(rows=st.lists(st.tuples(labels, floats), min_size=1))
@example(rows=[(label, -1.234) for label in [*AWKWARD, "13,2"]])
@example(rows=[("13,2", 1.0)])
def test_what_is_written_reads_back_unchanged(tmp_path, extension, rows):
    path = tmp_path / f"t.{extension}"
    write_table(pl.DataFrame(rows, schema=["=state", "value"], orient="row"), path)
    table = read_table(path, expected=["value"])
    assert table.columns == ["=state", "value"]
    assert list(zip(table.labels("=state"), table.numbers("value"), strict=True)) == rows


def test_a_comma_between_tabs_is_not_taken_for_a_decimal_mark(tmp_path):
    write_table(pl.DataFrame({"state": ["13,2"], "action": [1]}), tmp_path / "t.tsv")
    assert read_table(tmp_path / "t.tsv").labels("state") == ["13,2"]


def test_a_comma_that_comes_late_among_many_frames_is_quoted_too(tmp_path):
    states = ["a", "b", "c", "13,2", "14,5", "d", "e"]
    write_tables((pl.DataFrame({"state": [each], "n": [1]}) for each in states), tmp_path / "t.tsv")
    assert read_table(tmp_path / "t.tsv").labels("state") == states


def test_formulas_stay_text_and_negative_numbers_stay_numbers(tmp_path):
    frame = pl.DataFrame({"@name": ["=1+1", "-5", "-1+1", None], "value": [-1.5, -2, 3, None]})
    write_table(frame.cast({"@name": pl.Categorical}), tmp_path / "t.csv")
    assert list(csv.reader((tmp_path / "t.csv").read_text().splitlines())) == [
        ["'@name", "value"],
        ["'=1+1", "-1.5"],
        ["-5", "-2.0"],
        ["'-1+1", "3.0"],
        ["", ""],
    ]


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_many_frames_make_one_table(tmp_path, monkeypatch, extension):
    monkeypatch.setattr(limits, "PART_ROWS", 4)
    path = tmp_path / f"t.{extension}"
    write_tables((pl.DataFrame({"n": range(n, n + 3)}) for n in range(0, 75, 3)), path)
    assert read_table(path).labels("n") == list(range(75))
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_an_interrupted_write_leaves_the_earlier_file(tmp_path, monkeypatch, extension):
    def frames():
        yield from [pl.DataFrame({"n": [1]})] * 3
        raise KeyboardInterrupt

    monkeypatch.setattr(limits, "PART_ROWS", 1)
    path = tmp_path / f"t.{extension}"
    path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        write_tables(frames(), path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("earlier", [path])


def test_a_bad_path_is_refused_beforehand(tmp_path):
    with pytest.raises(McrlError, match=r"must end in \.csv"):
        check_table_path(tmp_path / "t.xlsx")
    with pytest.raises(McrlError, match="does not exist"):
        check_table_path(tmp_path / "absent" / "t.csv")
    with pytest.raises(McrlError, match="is a URL"):
        check_table_path(f"file://{tmp_path}/t.csv")


@pytest.mark.parametrize("extension", EXTENSIONS)
@pytest.mark.parametrize("labels", [[1, "1", "2", "a"], [None, "None", 0], [(1, 2), "(1, 2)", 0.5]])
def test_labels_that_are_spelled_alike_stay_apart(tmp_path, extension, labels):
    write_table(label_column("action", labels).to_frame(), tmp_path / f"t.{extension}")
    assert repr(read_table(tmp_path / f"t.{extension}").labels("action")) == repr(labels)


def test_states_with_the_same_cells_stay_apart():
    assert pl.DataFrame(state_columns([((1, 2), 3), (1, (2, 3))])).n_unique() == 2


def test_labels_that_a_text_file_would_merge_are_refused(tmp_path):
    with pytest.raises(McrlError, match="'a', 'a ' in column 'state' differ only in their spaces"):
        write_table(pl.DataFrame({"state": ["a", "a "]}), tmp_path / "t.csv")


@pytest.mark.parametrize("extension", EXTENSIONS)
@pytest.mark.parametrize("frames", [1, 3])
def test_a_write_that_the_system_refuses_says_why(tmp_path, extension, frames):
    resource, path = pytest.importorskip("resource"), tmp_path / f"t.{extension}"
    path.write_text("earlier")
    table, limits = pl.DataFrame({"n": range(2_000_000)}), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(McrlError, match=r": File too large\. Any earlier file is as it was"):
            write_tables([table] * frames, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("earlier", [path])
