"""Splitting a log into parts of whole episodes.

If each episode's rows stand together, the log is cut between episodes and read where it is.
Otherwise its rows are dealt out by a hash of their episode's id. From there on two 64-bit hashes
stand for the id: among a billion episodes, the chance that two are taken for one is below 1e-15.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import islice, pairwise
from typing import TypeVar

import numpy as np
import polars as pl

from mcrl.core.arrays import Ints
from mcrl.logs import limits
from mcrl.logs.blocks import Block, Scratch, cut, in_batches
from mcrl.logs.part import LogPart
from mcrl.logs.rows import RowReader
from mcrl.logs.sheet import Sheet
from mcrl.logs.suspicions import check_numbering, without_totals

Item = TypeVar("Item")
Result = TypeVar("Result")

_IDS = "^episode .+$"


def gather_blocks(sheets: Sequence[Sheet], reader: RowReader, scratch: Scratch) -> list[Block]:
    """All the rows. A long block that can be read in place is left there, and others are kept."""

    def numbered() -> Iterator[Block]:
        for number, sheet in enumerate(sheets):
            for block in without_totals(sheet, reader.fields[number]):
                yield replace(block, sheet=number)

    def check(block: Block) -> tuple[Block, pl.DataFrame | None]:
        stays = sheets[block.sheet or 0].in_place and len(block) > limits.PART_ROWS // 10 + 1
        return block, None if stays else reader.read([block], reader.roles)

    blocks: list[Block] = []
    firsts: dict[int, Block] = {}
    for block, rows in _in_threads(check, numbered()):
        blocks.append(block if rows is None else scratch.keep(rows))
        firsts.setdefault(block.sheet or 0, blocks[-1][: limits.PART_ROWS])
    # Without a step or an end, nothing else would show that two episodes were taken for one.
    may_merge = set(reader.roles) & {"episode", "step", "terminated"} == {"episode"}
    if may_merge and len(firsts) > 1 and not reader.has_own_ids:
        check_numbering((sheets[n].name, reader.read([b], ["episode"])) for n, b in firsts.items())
    return blocks


def split(whole: LogPart, scratch: Scratch) -> list[LogPart]:
    blocks, reader = whole.blocks, whole.reader
    size = sum(map(len, blocks))
    if size <= 2 * limits.PART_ROWS:
        return [whole]
    if "episode" not in reader.roles:
        return [replace(whole, blocks=batch) for batch in in_batches(blocks, limits.PART_ROWS)]
    beginnings = _find_beginnings(blocks, reader)
    if beginnings is None:
        hands = _deal(blocks, reader, size // limits.PART_ROWS, scratch.enter_context(Scratch()))
        return [replace(whole, blocks=hand, is_dealt=True) for hand in hands]
    # Each cut has a Parquet row group decoded twice, so a log that is long enough gets fewer.
    step = limits.PART_ROWS * (2 if size > 12 * limits.PART_ROWS else 1)
    nexts = ((start, beginnings[start : start + step]) for start in range(0, size, step))
    bounds = [*(start + (rows.arg_max() or 0) for start, rows in nexts if rows.any()), size]
    return [
        replace(whole, blocks=rows, beginnings=beginnings[start:stop])
        for rows, (start, stop) in zip(cut(blocks, bounds), pairwise(bounds), strict=True)
    ]


def _find_beginnings(blocks: Sequence[Block], reader: RowReader) -> pl.Series | None:
    """The rows that begin an episode, or None if some episode's rows may not stand together."""

    def runs(bounds: tuple[int, int]) -> tuple[pl.Series, Ints]:
        """Where the id changes, and a key for each new id. The row before is read to compare."""
        before = min(bounds[0], 1)
        ids = reader.read(cut(blocks, [bounds[0] - before, bounds[1]])[0], ["episode"])
        changes = ids.select(pl.any_horizontal(pl.all().ne_missing(pl.all().shift())))[before:, 0]
        return changes, _keys(ids[before:].filter(changes))

    size, seen, beginnings = sum(map(len, blocks)), [], []
    # The first rows settle the matter for most logs in time order.
    if _has_repeats(runs((0, limits.PART_ROWS // 10 + 1))[1]):
        return None
    count, are_rising, last = 0, True, np.empty(0, np.int64)
    for changes, keys in _in_threads(runs, pairwise([*range(0, size, 2 * limits.PART_ROWS), size])):
        beginnings.append(changes)
        count += len(keys)
        chain = np.append(last, keys)
        are_rising, last = are_rising and bool((chain[1:] > chain[:-1]).all()), chain[-1:]
        if count <= limits.IDS_IN_MEMORY:
            seen.append(keys)
        elif not are_rising:  # Those that only rise need not be remembered.
            return None
    return pl.concat(beginnings) if are_rising or not _has_repeats(np.concatenate(seen)) else None


def _keys(ids: pl.DataFrame) -> Ints:
    """An integer for each id: itself if it is one, and otherwise a hash."""
    first = ids.to_series()
    if ids.width > 1 or not (first.dtype.is_integer() or first.dtype == pl.String):
        return ids.hash_rows().to_numpy().view(np.int64)
    whole = first.cast(pl.Int64, strict=False)
    if whole.has_nulls():
        whole = whole.fill_null(first.hash().reinterpret(signed=True))
    return whole.to_numpy()


def _has_repeats(keys: Ints) -> bool:
    return bool((np.diff(np.sort(keys)) == 0).any())


def _deal(
    blocks: Sequence[Block], reader: RowReader, count: int, scratch: Scratch
) -> list[list[Block]]:
    def deal(batch: Sequence[Block]) -> dict[tuple[int, ...], pl.DataFrame]:
        rows = reader.read(batch, reader.roles)
        ids = rows.select(_IDS)
        one, other = ids.hash_rows(1), ids.hash_rows(2)
        hashes = {"episode 0": one, "episode 1": other, "part": (one % count).cast(pl.UInt32)}
        rows = rows.drop(_IDS).with_columns(**hashes)
        return rows.partition_by("part", as_dict=True, include_key=False)

    parts = defaultdict(list)
    dealt = _in_threads(deal, in_batches(blocks, limits.PART_ROWS))
    # Several batches are kept at once, so that the files are few.
    while hands := list(islice(dealt, limits.ROWS_IN_MEMORY // limits.PART_ROWS + 1)):
        for part in {part for hand in hands for part in hand}:
            pieces = [hand.pop(part) for hand in hands if part in hand]
            parts[part].append(scratch.keep(pl.concat(pieces, how="vertical_relaxed")))
    return [parts[part] for part in sorted(parts)]


def _in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, a few items ahead. Polars works on a single column with one core."""
    threads = min(pl.thread_pool_size(), limits.THREADS)
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        yield from (each.result() for each in waiting)
