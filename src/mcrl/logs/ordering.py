"""Putting a part's rows in order of episode and step, sorting only where they are not."""

import numpy as np
import polars as pl

from mcrl.core.arrays import Array, Flags, Ids
from mcrl.logs.codes import number_rows
from mcrl.logs.splitting import find_changes


def group_rows(ids: pl.DataFrame) -> tuple[Ids, Ids | None]:
    """Where each episode starts, and the rows by episode, or None if they already are.

    Episodes come in the order of their first rows, and each one's rows keep theirs.
    """
    changes = find_changes(ids)
    if 2 * changes.sum() > ids.height:  # Most rows begin a run, so numbering runs saves little.
        codes, firsts = number_rows(ids.get_columns())
    else:
        runs, firsts = number_rows(ids.filter(changes).get_columns())
        codes = np.repeat(runs, np.diff(starts_of(changes)))
    if len(firsts) == changes.sum():
        return starts_of(changes), None
    starts = np.zeros(len(firsts) + 1, np.uint32)
    starts[1:] = np.bincount(codes).cumsum()
    # With each row's number packed below its code, a plain sort does the work of a stable one.
    packed = (codes.astype(np.uint64) << np.uint64(32)) | np.arange(len(codes), dtype=np.uint64)
    return starts, pl.Series(packed).sort().to_numpy().astype(np.uint32)


def starts_of(beginnings: pl.Series) -> Ids:
    return np.append(beginnings.arg_true().to_numpy(), np.uint32(len(beginnings)))


def unordered(steps: Array, starts: Ids) -> Flags:
    """For each row but the first, whether its step is not after the one before in its episode."""
    flags: Flags = steps[1:] <= steps[:-1]
    flags[starts[1:-1] - 1] = False
    return flags


def sort_steps(steps: Array, starts: Ids) -> Ids:
    """The order that makes each episode's steps rise."""
    episodes = np.repeat(np.arange(len(starts) - 1, dtype=np.uint32), np.diff(starts))
    rows = pl.DataFrame({"episode": episodes, "step": steps})
    return rows.select(pl.arg_sort_by("episode", "step")).to_series().to_numpy()
