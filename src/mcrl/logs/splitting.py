"""Splitting a log into shares of whole episodes.

If each episode's rows stand together, the log is cut between episodes and read where it is.
Otherwise Polars deals its rows out by a hash of their episode's id. Two ids with one hash do no
harm: they share a part, where the ids themselves tell them apart.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from mcrl.logs import limits
from mcrl.logs.stretches import PLACE, Kept, Scratch, Stretch, cut, in_batches, read_all

Way = Literal["whole", "cut", "dealt"]


@dataclass(frozen=True, eq=False)
class Share:
    """Some rows of a log. If it is known which begin an episode, their ids are not read again."""

    stretches: Sequence[Stretch]
    beginnings: pl.Series | None = None


def split(
    stretches: Sequence[Stretch], roles: Collection[str], scratch: Scratch
) -> tuple[list[Share], Way]:
    size = sum(stretch.size for stretch in stretches)
    if size <= 2 * limits.PART_ROWS:
        return [Share(stretches)], "whole"
    if "episode" not in roles:
        return [Share(batch) for batch in in_batches(stretches, limits.PART_ROWS)], "cut"
    beginnings = _find_beginnings(stretches)
    if beginnings is None:
        return _deal(stretches, [*roles, PLACE], size, scratch), "dealt"
    ends = list(_ends_of_shares(beginnings))
    shares = zip(cut(stretches, ends), pairwise([0, *ends]), strict=True)
    return [Share(rows, beginnings[start:stop]) for rows, (start, stop) in shares], "cut"


def _ends_of_shares(beginnings: pl.Series) -> Iterator[int]:
    """Once a share is full, it ends where the next episode begins."""
    step = limits.PART_ROWS
    for start in range(step, len(beginnings), step):
        if (following := beginnings[start : start + step]).any():
            yield start + int(following.arg_max() or 0)
    yield len(beginnings)


def _find_beginnings(stretches: Sequence[Stretch]) -> pl.Series | None:
    """The rows that begin an episode, or None if some episode's rows may not stand together."""
    for are_distinct in (_RisingIds(), _HashedIds()):
        beginnings, last = [], None
        # A short batch comes first, since it settles the matter for most logs in time order.
        size = sum(stretch.size for stretch in stretches)
        ends = range(limits.PART_ROWS // 10 + 1, size + 4 * limits.PART_ROWS, 4 * limits.PART_ROWS)
        for number, batch in enumerate(cut(stretches, ends), 1):
            ids = read_all(batch, ["episode"])
            changes = find_changes(ids).scatter(0, ids.row(0) != last)
            if not are_distinct(ids.filter(changes), is_last=number == len(ends)):
                break
            beginnings.append(changes)
            last = ids.row(-1)
        else:
            return pl.concat(beginnings)
    return None


def find_changes(ids: pl.DataFrame) -> pl.Series:
    """Whether each row's id differs from that of the row before. The first row's does."""
    return ids.select(pl.any_horizontal(pl.all().ne_missing(pl.all().shift()))).to_series()


class _RisingIds:
    """Whole numbers that only rise, as in most grouped logs, need not be remembered."""

    def __init__(self) -> None:
        self._last = np.empty(0, np.int64)

    def __call__(self, ids: pl.DataFrame, is_last: bool) -> bool:
        first = ids.to_series()
        if not (first.dtype.is_integer() or first.dtype == pl.String):
            return False
        whole = first.cast(pl.Int64, strict=False)
        if whole.has_nulls():
            return False
        values = np.concatenate([self._last, whole.to_numpy()])
        self._last = values[-1:]
        return bool((values[1:] > values[:-1]).all())


class _HashedIds:
    """Looks for a repeated hash each time that their number has doubled, and at the end."""

    def __init__(self) -> None:
        self._hashes, self._checked = pl.Series(dtype=pl.UInt64), 0

    def __call__(self, ids: pl.DataFrame, is_last: bool) -> bool:
        count = len(self._hashes.append(_hashes(ids)))
        if count > limits.IDS_IN_MEMORY:
            return False
        if count < 2 * self._checked and not is_last:
            return True
        self._checked = count
        return self._hashes.sort().n_unique() == count


def _hashes(rows: pl.DataFrame) -> pl.Series:
    """Of the ids, which must not depend on how wide a file's integers are."""
    ids = rows.select("^episode .+$").with_columns(pl.selectors.integer().cast(pl.Int128))
    return ids.to_series().hash() if ids.width == 1 else ids.hash_rows()


def _deal(
    stretches: Sequence[Stretch], roles: Collection[str], size: int, scratch: Scratch
) -> list[Share]:
    parts: dict[int, list[Stretch]] = defaultdict(list)
    fits = size <= limits.ROWS_IN_MEMORY
    for batch in in_batches(stretches, size if fits else limits.ROWS_IN_MEMORY // 2):
        rows = read_all(batch, roles)
        numbers = (_hashes(rows) % (size // limits.PART_ROWS)).cast(pl.UInt32).alias("part")
        rows = rows.with_columns(numbers)
        if fits:
            for (part,), share in rows.partition_by("part", as_dict=True).items():
                parts[part].append(Kept(share, 0, share.height))
            continue
        with scratch.writing() as folder:
            files = pl.PartitionBy(
                folder,
                key="part",
                include_key=False,
                approximate_bytes_per_file=None,
                file_path_provider=lambda file: f"{file.partition_keys.item()}.ipc",
            )
            rows.lazy().sink_ipc(files, mkdir=True)
        for part, height in numbers.value_counts().iter_rows():
            parts[part].append(Kept(Path(folder, f"{part}.ipc"), 0, height))
    return [Share(parts[part]) for part in sorted(parts)]
