"""Whatever the bytes, a reader gives a sound result or an McrlError."""

import gzip
import io
from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcrl.core.errors import McrlError
from mcrl.logs import read_log, read_table

FRAME = pl.DataFrame(
    {
        "episode": [1, 1, 2],
        "step": ["2024-01-01 09:00", "2024-01-02 09:00", "2024-01-01 09:00"],
        "state": ["a", "b,é", "a"],
        "reward": [0.5, -1, 2],
        "propensity": [0.5, 1, 0.25],
        "terminated": [False, True, True],
    }
)
TOKENS = [*'",;\t\r\n \0{}[]\\-.:%é', '""', "\r\n", "1e999", "null", "13/01/2024", "\ufeff"]
edits = st.lists(
    st.tuples(
        st.integers(0, 10_000),
        st.integers(0, 3),
        st.sampled_from(TOKENS).map(str.encode) | st.binary(max_size=3),
    ),
    min_size=1,
    max_size=3,
)


def saved_by(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


SAMPLES = {
    "comma.csv": FRAME.write_csv().encode(),
    "semicolon.csv": FRAME.write_csv(separator=";", decimal_comma=True).encode(),
    "wide.tsv": FRAME.write_csv(separator="\t").encode("utf-16"),
    "log.csv.gz": gzip.compress(FRAME.write_csv().encode(), mtime=0),
    "log.jsonl": FRAME.write_ndjson().encode(),
    "log.parquet": saved_by(FRAME.write_parquet),
    "log.xlsx": saved_by(FRAME.write_excel),
}


def check_readers(path):
    with suppress(McrlError):
        table = read_table(path, expected=["state"])
        for column in table.columns:
            assert len(table.labels(column)) == table.height
    with suppress(McrlError), read_log(path).parts(["state", "propensity"]) as parts:
        for part in parts:
            loaded = part.load()
            assert loaded.starts[-1] == len(loaded.rewards) == len(loaded.states) > 0
            assert np.isfinite(loaded.rewards).all()
            assert ((loaded.propensities > 0) & (loaded.propensities <= 1)).all()
            assert set(loaded.states) == set(range(len(loaded.state_labels)))


@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=40)
@given(edits=edits)
def test_damaged_files(tmp_path, name, edits):
    data = bytearray(SAMPLES[name])
    for position, removed, added in edits:
        start = position % len(data)
        data[start : start + removed] = added
    (tmp_path / name).write_bytes(data)
    check_readers(tmp_path / name)


@given(data=st.binary() | st.lists(st.sampled_from(TOKENS)).map(lambda t: "".join(t).encode()))
def test_arbitrary_bytes(tmp_path, data):
    for name in ("log.csv", "log.jsonl", "log.parquet", "log.xlsx", "log.csv.gz"):
        (tmp_path / name).write_bytes(data)
        check_readers(tmp_path / name)
