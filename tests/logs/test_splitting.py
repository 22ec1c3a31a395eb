import pickle
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcrl.core.errors import McrlError
from mcrl.logs import limits, read_log, write_table

ROLES = ["state", "action"]


def make_log(lengths, ids=None):
    """A log in which every reward is different, and the episodes that it should give."""
    rows, episodes = [], []
    for id, length in zip(ids or range(len(lengths)), lengths, strict=True):
        steps = [(step % 3, "ab"[step % 2], len(rows) + step) for step in range(length)]
        rows += [(id, 2 * number, *step) for number, step in enumerate(steps)]
        episodes.append(steps)
    names = ["episode", "step", "state", "action", "reward"]
    return pl.DataFrame(rows, schema=names, orient="row"), sorted(episodes)


@settings(max_examples=60)
@given(
    lengths=st.lists(st.integers(1, 4) | st.integers(1, 25), min_size=1, max_size=12),
    spell=st.sampled_from([int, "user {}".format, lambda id: -id * 10**15, lambda id: id / 2]),
    order=st.sampled_from(["grouped", "steps reversed", "in time", "shuffled"]),
    formats=st.lists(st.sampled_from(["csv", "parquet", "jsonl"]), max_size=3),
    seed=st.integers(0, 1000),
)
def test_row_order_and_files_change_nothing(
    tiny_parts, episodes_of, lengths, spell, order, formats, seed
):
    random = np.random.default_rng(seed)
    frame, episodes = make_log(lengths, list(map(spell, random.permutation(len(lengths)).tolist())))
    frame = {
        "grouped": frame,
        "steps reversed": frame.reverse(),
        "in time": frame.sort("step", maintain_order=True),
        "shuffled": frame[random.permutation(frame.height)],
    }[order]
    if order in ("grouped", "in time") and len(formats) < 2:
        frame = frame.drop("step")
    with tempfile.TemporaryDirectory() as folder:
        cuts = [0, *sorted(random.integers(1, frame.height + 1, len(formats))[1:]), frame.height]
        for number, extension in enumerate(formats):
            if rows := int(cuts[number + 1] - cuts[number]):
                write_table(frame.slice(cuts[number], rows), Path(folder, f"{number}.{extension}"))
        assert sorted(episodes_of(folder if formats else frame, ROLES)) == episodes


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_an_id_may_come_back_in_a_much_later_file(tmp_path, tiny_parts, episodes_of, extension):
    frame, episodes = make_log([3] * 30)
    write_table(frame.filter(pl.col("reward") != 4), tmp_path / f"a.{extension}")
    write_table(frame.filter(pl.col("reward") == 4), tmp_path / f"b.{extension}")
    assert sorted(episodes_of(tmp_path, ROLES)) == episodes


@pytest.mark.parametrize("ids", [range(6), "zbyaxc"])
def test_a_grouped_log_is_read_in_place_and_in_order(tmp_path, tiny_parts, ids):
    frame, _ = make_log([3, 40, 1, 1, 7, 2], ids)
    write_table(frame, tmp_path / "log.parquet")
    with read_log(tmp_path / "log.parquet").parts() as parts:
        loaded = [part.load() for part in parts]
    assert [np.diff(part.starts).tolist() for part in loaded] == [[3, 40], [1, 1, 7], [2]]
    assert np.concatenate([part.rewards for part in loaded]).tolist() == list(range(54))


@pytest.mark.parametrize("one_step", [False, True])
def test_parts_pickle_and_load_in_threads(tmp_path, tiny_parts, one_step):
    frame, _ = make_log([4] * 20)
    write_table(frame.sort("step"), tmp_path / "log.csv")
    with read_log(tmp_path, one_step=one_step).parts(ROLES) as parts, ThreadPoolExecutor(2) as pool:
        loaded = list(pool.map(lambda part: pickle.loads(pickle.dumps(part)).load(), parts))
    assert len(loaded) > 3
    assert sorted(np.concatenate([part.rewards for part in loaded])) == list(range(80))


def test_a_part_of_a_frame_carries_only_its_own_rows(monkeypatch):
    monkeypatch.setattr(limits, "PART_ROWS", 1000)
    ids = range(50_000)
    frame = pl.DataFrame({"episode": ids, "state": [f"a long label {n}" for n in ids], "reward": 0})
    with read_log(frame).parts(["state"]) as parts:
        assert len(pickle.dumps(parts[7])) < len(pickle.dumps(frame)) / 20


def test_temporary_files_are_removed(tmp_path, tiny_parts, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(KeyboardInterrupt), read_log(make_log([4] * 20)[0].sort("step")).parts():
        assert list(tmp_path.iterdir())
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("order", ["episode", "step"])
@pytest.mark.parametrize(("extension", "row"), [("csv", 2), ("parquet", 1), ("jsonl", 1)])
def test_errors_name_the_original_rows(tmp_path, tiny_parts, episodes_of, order, extension, row):
    frame = make_log([4] * 10)[0].sort(order, maintain_order=True)
    write_table(frame, tmp_path / f"a.{extension}")
    write_table(frame.tail(1), tmp_path / f"b.{extension}")
    places = rf"b\.{extension}, row {row}, .*repeated.*a\.{extension}, row {row + 39}\)"
    with pytest.raises(McrlError, match=places):
        episodes_of(tmp_path)


def test_a_file_that_shrinks_is_noticed(tmp_path, tiny_parts):
    frame, _ = make_log([4] * 20)
    write_table(frame, tmp_path / "log.parquet")
    with read_log(tmp_path / "log.parquet").parts() as parts:
        write_table(frame.head(3), tmp_path / "log.parquet")
        with pytest.raises(McrlError, match="changed while it was being read"):
            parts[-1].load()


@pytest.mark.parametrize("rows_in_memory", [100, 100_000])
def test_ids_of_several_columns_stay_apart_when_dealt(monkeypatch, rows_in_memory):
    monkeypatch.setattr(limits, "PART_ROWS", 1000)
    monkeypatch.setattr(limits, "ROWS_IN_MEMORY", rows_in_memory)
    row = pl.int_range(7200)
    frame = pl.select(a=row % 60, b=row // 60 % 60, state=pl.format("s{}", row // 3600), reward=1)
    with read_log(frame, columns={"episode": ["a", "b"]}).parts(["state"]) as parts:
        loaded = [pickle.loads(pickle.dumps(part)).load() for part in parts]
    assert np.concatenate([np.diff(part.starts) for part in loaded]).tolist() == [2] * 3600
    assert {part.state_labels[code] for part in loaded for code in part.states[::2]} == {"s0"}
