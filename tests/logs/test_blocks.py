"""Blocks of plain text beside others, and columns that come in several chunks."""

import pickle

import numpy as np
import polars as pl
import pytest

from mcrl.core.errors import McrlError
from mcrl.logs import limits, read_log, write_table


def loaded(source):
    with read_log(source).parts(["state"]) as parts:
        return [
            (part.starts.tolist(), part.rewards.tolist(), part.states.tolist(), part.state_labels)
            for part in (part.load() for part in parts)
        ]


@pytest.mark.parametrize("grouped", [True, False])
def test_blocks_of_integers_stand_beside_blocks_of_text(write, tiny_parts, grouped):
    ids = [*range(1, 9), "007", *range(9, 16)]
    rows = [(id, step) for id in ids for step in range(7)]
    rows = rows if grouped else sorted(rows, key=lambda row: row[1])
    path = write("episode,state,reward\n" + "".join(f"{i},{i},{step}.5\n" for i, step in rows))
    quick = loaded(path)
    assert [length for part in quick for length in np.diff(part[0])] == [7] * len(ids)
    assert {label for part in quick for label in part[3]} == set(ids)


@pytest.mark.parametrize(
    ("row", "problem"),
    [("1,1,1.50,1", "the propensity '1.50' is outside"), ("1,1,1,2", "'2' is not a flag")],
)
def test_a_message_quotes_a_number_as_it_was_written(write, episodes_of, row, problem):
    path = write(f"episode,reward,propensity,terminated\n1,1,0.5,0\n{row}\n")
    with pytest.raises(McrlError, match=f"row 3, .*{problem}"):
        episodes_of(path, ["propensity"])


@pytest.mark.parametrize("scale", [1, 10**15])
@pytest.mark.parametrize("steps", [[0, 1, 2, 0, 1, 0], [0, 2, 1, 0, 1, 0]])
def test_chunks_change_nothing(scale, steps):
    states = [scale * state for state in (3, -1, 3, 2, -1, 0)]
    frame = pl.DataFrame(
        {"episode": [5, 5, 5, 6, 6, 7], "step": steps, "state": states, "reward": range(6)}
    )
    for cut in range(1, 6):
        assert loaded(pl.concat([frame[:cut], frame[cut:]], rechunk=False)) == loaded(frame)


@pytest.mark.parametrize("bad", [float("nan"), float("inf"), -float("inf")])
def test_a_bad_number_in_a_later_chunk(episodes_of, bad):
    frames = [pl.DataFrame({"reward": [1.0, last]}) for last in (2.0, bad)]
    with pytest.raises(McrlError, match=r"row 4, .*not a finite number"):
        episodes_of(pl.concat(frames, rechunk=False), one_step=True)


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("order", ["episode", "step"])
def test_columns_of_few_texts_stand_beside_those_of_many(tmp_path, monkeypatch, extension, order):
    monkeypatch.setattr(limits, "PART_ROWS", 3000)
    monkeypatch.setattr(limits, "ROWS_IN_MEMORY", 7000)
    row = pl.int_range(6000)
    for number, states in enumerate([row % 3, row]):
        frame = pl.select(episode=row // 4, step=row % 4 + 4 * number, state=states, reward=states)
        frame = frame.with_columns(pl.format("s{}", "state") if extension == "parquet" else "state")
        write_table(frame.sort(order), tmp_path / f"{number}.{extension}")
    for source in (tmp_path, tmp_path / f"0.{extension}"):
        with read_log(source).parts(["state"]) as parts:
            for part in (pickle.loads(pickle.dumps(part)).load() for part in parts):
                spell = "s{:.0f}".format if extension == "parquet" else int
                assert [part.state_labels[s] for s in part.states] == list(map(spell, part.rewards))


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("1,,1,no", "'state': the cell is blank"),
        ("1,s,x,no", "'reward': 'x' is not a number"),
        ("1,s,1,maybe", "'terminated': 'maybe' is not a flag"),
    ],
)
def test_a_bad_cell_among_few_texts_is_named(write, row, problem):
    rows = "1,s,1,no\n" * 3000
    with pytest.raises(McrlError, match=f"row 3002, column {problem}"):
        loaded(write(f"episode,state,reward,terminated\n{rows}{row}\n{rows}{row}\n"))


def test_more_labels_than_a_small_table_holds():
    states = np.arange(200_000) % 70_001 << 20
    ((*_, codes, labels),) = loaded(pl.DataFrame({"episode": 1, "state": states, "reward": 0}))
    assert (codes, labels) == ((states >> 20).tolist(), states[:70_001].tolist())


@pytest.mark.parametrize(("ids", "in_order"), [(range(40), True), ([*range(39), -1], False)])
def test_only_rising_ids_need_no_remembering(tiny_parts, monkeypatch, episodes_of, ids, in_order):
    monkeypatch.setattr(limits, "IDS_IN_MEMORY", 10)
    found = episodes_of(pl.DataFrame({"episode": ids, "reward": range(40)}))
    assert sorted(found) == [[reward] for reward in range(40)]
    assert (found == sorted(found)) is in_order
