from itertools import pairwise

import polars as pl
import pytest
import xlsxwriter

from mcrl.logs import limits, read_log


@pytest.fixture
def write(tmp_path):
    def write(text, name="log.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return write


@pytest.fixture
def workbook(tmp_path):
    """Writes a workbook, given the rows of each sheet."""

    def workbook(name="log.xlsx", **sheets):
        with xlsxwriter.Workbook(tmp_path / name) as book:
            for title, rows in sheets.items():
                sheet = book.add_worksheet(title)
                for number, row in enumerate(rows):
                    sheet.write_row(number, 0, row)
        return tmp_path / name

    return workbook


@pytest.fixture(params=["csv", "jsonl", "json", "parquet", "xlsx", "polars", "pandas"])
def any_form(request, tmp_path):
    """Gives columns as a source of each kind in turn."""

    def any_form(columns):
        frame, path = pl.DataFrame(columns), tmp_path / f"log.{request.param}"
        if request.param in ("polars", "pandas"):
            return frame if request.param == "polars" else frame.to_pandas()
        writer = {"jsonl": "ndjson", "xlsx": "excel"}.get(request.param, request.param)
        getattr(frame, f"write_{writer}")(path)
        return path

    return any_form


@pytest.fixture
def episodes_of():
    """A log's episodes, each a list of (state, action, reward) or just of rewards."""

    def episodes_of(source, roles=(), **options):
        with read_log(source, **options).parts(roles) as parts:
            loaded = [part.load() for part in parts]
        return [
            [row_of(part, row) for row in range(start, stop)]
            for part in loaded
            for start, stop in pairwise(part.starts)
        ]

    def row_of(part, row):
        cells = []
        if len(part.states):
            cells.append(part.state_labels[part.states[row]])
        if len(part.actions):
            cells.append(part.action_labels[part.actions[row]])
        return (*cells, part.rewards[row]) if cells else part.rewards[row]

    return episodes_of


@pytest.fixture
def tiny_parts(monkeypatch):
    """Makes a log of a few dozen rows take the paths of one that memory cannot hold."""
    monkeypatch.setattr(limits, "PART_ROWS", 6)
    monkeypatch.setattr(limits, "ROWS_IN_MEMORY", 30)
    monkeypatch.setattr(limits, "BLOCK_BYTES", 100)
    monkeypatch.setattr(limits, "HEAD_BYTES", 100)
