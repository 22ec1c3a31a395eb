"""Splitting a log into shares of whole episodes.

If each episode's rows stand together, the log is cut between episodes and read where it is.
Otherwise Polars deals its rows out by a hash of their episode's id. From there on two 64-bit hashes
stand for the id: among a billion episodes, the chance that two are taken for one is below 1e-15.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import or_
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from mcrl.logs import limits
from mcrl.logs.blocks import has_few_texts
from mcrl.logs.rows import PLACE
from mcrl.logs.stretches import Kept, Scratch, Stretch, cut, in_batches, read_all, scan_files

Way = Literal["whole", "cut", "dealt"]

HASHES = ["episode hash", "episode other hash"]


@dataclass(frozen=True, eq=False)
class Share:
    """Some rows of a log. If it is known which begin an episode, their ids are not read again."""

    stretches: Sequence[Stretch]
    beginnings: pl.Series | None = None


def split(
    stretches: Sequence[Stretch], roles: Collection[str], scratch: Scratch
) -> tuple[list[Share], Way]:
    size = sum(map(len, stretches))
    if size <= 2 * limits.PART_ROWS:
        return [Share(stretches)], "whole"
    if "episode" not in roles:
        return [Share(batch) for batch in in_batches(stretches, limits.PART_ROWS)], "cut"
    beginnings = _find_beginnings(stretches)
    if beginnings is None:
        return _deal(stretches, [*roles, PLACE], scratch), "dealt"
    ends = list(_ends_of_shares(beginnings))
    shares = zip(cut(stretches, ends), pairwise([0, *ends]), strict=True)
    return [Share(rows, beginnings[start:stop]) for rows, (start, stop) in shares], "cut"


def _ends_of_shares(beginnings: pl.Series) -> Iterator[int]:
    """Once a share is full, it ends where the next episode begins."""
    # Each cut has a Parquet row group decoded twice, so a log that is long enough gets fewer.
    step = limits.PART_ROWS * (2 if len(beginnings) > 12 * limits.PART_ROWS else 1)
    for start in range(step, len(beginnings), step):
        if (following := beginnings[start : start + step]).any():
            yield start + int(following.arg_max() or 0)
    yield len(beginnings)


def _find_beginnings(stretches: Sequence[Stretch]) -> pl.Series | None:
    """The rows that begin an episode, or None if some episode's rows may not stand together."""
    for are_distinct in (_RisingIds(), _HashedIds()):
        beginnings, last = [], None
        # A short batch comes first, since it settles the matter for most logs in time order.
        size = sum(map(len, stretches))
        ends = range(limits.PART_ROWS // 10 + 1, size + 4 * limits.PART_ROWS, 4 * limits.PART_ROWS)
        for number, batch in enumerate(cut(stretches, ends), 1):
            ids = read_all(batch, ["episode"])
            changes = _find_changes(ids).scatter(0, ids.row(0) != last)
            if not are_distinct(ids.filter(changes), is_last=number == len(ends)):
                break
            beginnings.append(changes)
            last = ids.row(-1)
        else:
            return pl.concat(beginnings)
    return None


def _find_changes(ids: pl.DataFrame) -> pl.Series:
    """Whether each row's id differs from that of the row before. The first row's does."""
    changes = [key.ne_missing(key.shift()) for key in ids]
    return reduce(or_, changes)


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
        count = len(self._hashes.append(ids.select(_hash(ids.schema)).to_series()))
        if count > limits.IDS_IN_MEMORY:
            return False
        if count < 2 * self._checked and not is_last:
            return True
        self._checked = count
        return self._hashes.sort().n_unique() == count


def _hash(ids: pl.Schema, seed: int = 0) -> pl.Expr:
    """It does not depend on how wide a file's integers are."""
    columns = [
        pl.col(name).cast(pl.Int128) if dtype.is_integer() else pl.col(name)
        for name, dtype in ids.items()
    ]
    return (pl.struct(columns) if columns[1:] else columns[0]).hash(seed)


def _deal(stretches: Sequence[Stretch], roles: Collection[str], scratch: Scratch) -> list[Share]:
    size, top = sum(map(len, stretches)), stretches[0][:10_000].read(roles)
    labels = top.select(pl.selectors.starts_with("state", "action"))
    # Text is slow to move about, so each label that is often repeated goes as a category.
    kind = pl.Categorical(pl.Categories.random())
    categories = [pl.col(each.name).cast(kind) for each in labels if has_few_texts(each)]

    def numbered(batch: Sequence[Stretch]) -> pl.LazyFrame:
        rows = pl.concat([stretch.scan(roles) for stretch in batch], how="diagonal_relaxed")
        ids = rows.select("^episode .+$").collect_schema()
        hashes = {name: _hash(ids, seed) for seed, name in enumerate(HASHES)}
        part = pl.when("sound").then(pl.col(HASHES[0]) % (size // limits.PART_ROWS))
        rows = rows.with_columns(*categories, **hashes)
        return rows.with_columns(part=part.cast(pl.UInt32)).drop("sound", *ids)

    parts: dict[int | None, list[Stretch]] = defaultdict(list)
    for batch in in_batches(stretches, limits.ROWS_DEALT_AT_ONCE):
        if size <= limits.ROWS_IN_MEMORY:
            dealt = numbered(batch).collect().partition_by("part", as_dict=True, include_key=False)
            pieces = {part: Kept(rows, range(rows.height)) for (part,), rows in dealt.items()}
        else:
            pieces = _sink(numbered(batch), scratch)
        if None in pieces:  # Some cell is not plain. Reading it with care mends it or names it.
            blocks = in_batches(stretches, limits.PART_ROWS)
            return _deal([scratch.keep(read_all(rows, roles)) for rows in blocks], roles, scratch)
        for part, piece in pieces.items():
            parts[part].append(piece)
    return [Share(parts[part]) for part in range(size // limits.PART_ROWS) if part in parts]


def _sink(rows: pl.LazyFrame, scratch: Scratch) -> dict[int | None, Kept]:
    paths: dict[int | None, list[Path]] = defaultdict(list)

    def name(file: Any) -> str:
        part = file.partition_keys.item()
        paths[part].append(folder / f"{part}-{file.index_in_partition}")
        return paths[part][-1].name

    with scratch.writing() as folder:
        files = pl.PartitionBy(folder, key="part", include_key=False, file_path_provider=name)
        rows.sink_ipc(files, mkdir=True, record_batch_size=32_768)
    heights = pl.collect_all(scan_files(files).select(pl.len()) for files in paths.values())
    return {
        part: Kept(paths[part], range(n.item())) for part, n in zip(paths, heights, strict=True)
    }
