from itertools import pairwise

import pytest

from mcrl.logs import distinct, read_log, splitting
from mcrl.tables import limits


@pytest.fixture
def write(tmp_path):
    def write(text, name="log.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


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
        if part.states is not None:
            cells.append(part.state_labels[part.states[row]])
        if part.actions is not None:
            cells.append(part.action_labels[part.actions[row]])
        return (*cells, part.rewards[row]) if cells else part.rewards[row]

    return episodes_of


@pytest.fixture
def tiny_parts(monkeypatch):
    """Makes a log of a few dozen rows take the paths of one that memory cannot hold."""
    monkeypatch.setattr(splitting, "PART_ROWS", 6)
    monkeypatch.setattr(distinct, "_IDS_AT_ONCE", 3)
    monkeypatch.setattr(limits, "BLOCK_ROWS", 5)
    monkeypatch.setattr(limits, "BLOCK_BYTES", 100)
    monkeypatch.setattr(limits, "HEAD_BYTES", 100)
    monkeypatch.setattr(limits, "SCRATCH_MEMORY", 100)
