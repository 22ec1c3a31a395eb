"""The quick way through delimited rows must agree with the one that reads them as text."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcrl.core.errors import McrlError
from mcrl.tables import delimited
from mcrl.tables.bare_rows import read_bare_rows
from mcrl.tables.opening import open_sheet
from mcrl.tables.scratch import Scratch

ODD = ["", " ", "-", "-0", "007", "+7", "7 ", "1.", ".5", "1e3", "x", "9" * 19, "\r", ",", '"7"']
cells = st.integers(-20, 20).map(str) | st.sampled_from(["0.25", "-1.50"]) | st.sampled_from(ODD)


def numbers_in(cells, kind):
    bare = read_bare_rows("\n".join(cells).encode(), ",", 1, len(cells), {0: kind})
    return bare.numbers.get(0)


@given(st.lists(st.integers(1 - 10**18, 10**18 - 1), min_size=1))
def test_whole_numbers(values):
    assert numbers_in(list(map(str, values)), int).tolist() == values


@pytest.mark.parametrize("cell", ["007", "-0", "+7", "7.0", "7 ", "-", "1e3", str(10**18)])
def test_other_spellings_of_whole_numbers_stay_text(cell):
    assert numbers_in(["7", cell, "7"], int) is None


@settings(max_examples=300)
@given(st.from_regex(r"-?[0-9]{1,20}(\.[0-9]{0,20})?", fullmatch=True))
def test_decimals_are_exact_or_stay_text(cell):
    numbers = numbers_in([cell], float)
    if numbers is None:
        assert sum(map(str.isdigit, cell)) > 15
    else:
        assert numbers.tobytes() == np.float64(cell).tobytes()


def outcome(path, numbers, start, stop):
    try:
        with Scratch() as scratch:
            blocks = open_sheet(path, ["a", "b", "c"]).blocks([], scratch)
            read = [block.slice(start, stop).read(["c", "a", "b"], numbers) for block in blocks]
    except McrlError as error:
        return str(error)
    return [
        (row, [spelled(cell, numbers.get(name)) for name, cell in values.items()])
        for cells in read
        for row, values in zip(cells.rows, cells.frame.to_dicts(), strict=True)
    ]


def spelled(cell, kind):
    try:
        return float(cell) if kind is float else "" if cell is None else str(cell)
    except (TypeError, ValueError):
        return cell or ""


@settings(max_examples=300)
@given(
    rows=st.lists(st.lists(cells, min_size=3, max_size=3) | st.lists(cells), max_size=3),
    newline=st.sampled_from(["\n", "\r\n"]),
    end=st.sampled_from(["", "\n", "\r", "\r\n"]),
    numbers=st.dictionaries(st.sampled_from("abc"), st.sampled_from([int, float])),
    start=st.integers(0, 1),
    stop=st.integers(2, 5),
)
def test_both_ways_agree(tmp_path, monkeypatch, rows, newline, end, numbers, start, stop):
    path = tmp_path / "table.csv"
    path.write_bytes((newline.join(["a,b,c", "1,2,3", *map(",".join, rows)]) + end).encode())
    quick = outcome(path, numbers, start, stop)
    with monkeypatch.context() as patch:
        patch.setattr(delimited, "read_bare_rows", lambda *_: None)
        assert quick == outcome(path, numbers, start, stop)
