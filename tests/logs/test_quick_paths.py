"""Blocks of plain text beside others, and columns that come in several chunks."""

import numpy as np
import polars as pl
import pytest

from mcrl.core.errors import McrlError
from mcrl.logs import read_log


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
