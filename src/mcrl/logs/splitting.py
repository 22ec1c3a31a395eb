"""Splitting a log into parts of whole episodes.

If each episode's rows stand together, the log is cut between episodes and read where it is.
Otherwise its rows are dealt out by a hash of their episode's id. From there on 96 bits of hashes
stand for the id: among a billion episodes, the chance that two are taken for one is below 1e-11.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import islice, pairwise
from typing import TypeVar

import numpy as np
import polars as pl

from mcrl.core.arrays import Ints
from mcrl.core.errors import McrlError
from mcrl.logs import limits
from mcrl.logs.blocks import Block, Scratch, cut, in_batches
from mcrl.logs.part import LogPart, columns_of, reordered
from mcrl.logs.rows import RowReader
from mcrl.logs.sheet import Sheet
from mcrl.logs.totals import without_totals

Item = TypeVar("Item")
Result = TypeVar("Result")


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
        _check_numbering((sheets[n].name, reader.read([b], ["episode"])) for n, b in firsts.items())
    return blocks


def _check_numbering(files: Iterable[tuple[str, pl.DataFrame]]) -> None:
    """Refuse files, given by name and first ids, that count their episodes from the same number."""
    text = pl.concat_str(pl.all().cast(pl.String), separator=", ").alias("id")
    pieces = text.str.extract_groups(r"^(?P<stem>.*?)(?P<count>[0-9]{1,18})$").struct.unnest()
    starts: dict[str, str] = {}
    for name, ids in files:
        counters = ids.lazy().unique().select(text, pieces).drop_nulls().cast({"count": pl.Int64})
        lowest = counters.sort("stem", "count", "id").head(2).collect(engine="in-memory").rows()
        for first, stem, count in lowest[:1]:
            if first in starts:
                raise McrlError(
                    f"The ids of {starts[first]} and of {name} both count from {first}, and no "
                    "step column shows whether the same id is the same episode. If each file has "
                    "its own, pass --ids-per-file. If episodes run on from file to file, name the "
                    "column that orders them with --column step=NAME, or join the files."
                )
            if lowest[-1][1:] == (stem, count + 1):
                starts[first] = name


def split(whole: LogPart, scratch: Scratch) -> list[LogPart]:
    blocks, reader = whole.blocks, whole.reader
    size = sum(map(len, blocks))
    if size <= 2 * limits.PART_ROWS:
        return [whole]
    if "episode" not in reader.roles:
        return [replace(whole, blocks=batch) for batch in in_batches(blocks, limits.PART_ROWS)]
    beginnings = _find_beginnings(blocks, reader)
    if beginnings is None:
        copies = scratch.enter_context(Scratch(on_disk=size > limits.ROWS_IN_MEMORY))
        hands = _deal(blocks, reader, size // limits.PART_ROWS, copies)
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
    if _has_repeats(runs((0, limits.PART_ROWS // 2))[1]):
        return None
    count, are_rising, last = 0, True, np.empty(0, np.int64)
    for changes, keys in _in_threads(runs, pairwise([*range(0, size, 2 * limits.PART_ROWS), size])):
        beginnings.append(changes)
        count += len(keys)
        chain = np.append(last, keys)
        are_rising, last = are_rising and bool((chain[1:] > chain[:-1]).all()), chain[-1:]
        if not are_rising and (count > limits.IDS_IN_MEMORY or _has_repeats(keys)):
            return None
        if count <= limits.IDS_IN_MEMORY:  # Past that, ids that only rise need no remembering.
            seen.append(keys)
    return pl.concat(beginnings) if are_rising or not _has_repeats(np.concatenate(seen)) else None


def _keys(ids: pl.DataFrame) -> Ints:
    """An integer for each id: itself if it is one, and otherwise a hash."""
    first = ids.to_series()
    if ids.width > 1 or not (first.dtype.is_integer() or first.dtype == pl.String):
        return _hash(ids.get_columns(), 0).to_numpy().view(np.int64)
    whole = first.cast(pl.Int64, strict=False)
    if whole.has_nulls():
        whole = whole.fill_null(first.hash().reinterpret(signed=True))
    return whole.to_numpy()


def _hash(ids: list[pl.Series], seed: int) -> pl.Series:
    return pl.DataFrame(ids).hash_rows(seed) if ids[1:] else ids[0].hash(seed)


def _has_repeats(keys: Ints) -> bool:
    return bool((np.diff(np.sort(keys)) == 0).any())


def _deal(
    blocks: Sequence[Block], reader: RowReader, count: int, scratch: Scratch
) -> list[list[Block]]:
    def deal(batch: Sequence[Block]) -> list[pl.DataFrame]:
        rows = reader.read(batch, reader.roles)
        ids = columns_of(rows, "episode")
        one, other = _hash(ids, 1).alias("episode 0"), _hash(ids, 2).alias("episode 1")
        other = other.cast(pl.UInt32, wrap_numerical=True)
        columns = [one, other, *(each for each in rows if not each.name.startswith("episode "))]
        # For small integers this sort and a gather take a quarter of the time of `partition_by`.
        part = (one % count).to_numpy().astype(np.min_scalar_type(count))
        rows = reordered(columns, part.argsort(kind="stable").astype(np.uint32))
        ends = np.bincount(part, minlength=count).cumsum().tolist()
        return [rows.slice(start, stop - start) for start, stop in pairwise([0, *ends])]

    parts: list[list[Block]] = [[] for _ in range(count)]
    dealt = _in_threads(deal, in_batches(blocks, limits.PART_ROWS))
    # Several batches are kept at once, so that the files are few.
    while hands := list(islice(dealt, limits.ROWS_IN_MEMORY // limits.PART_ROWS + 1)):
        pieces = (pl.concat([hand.pop() for hand in hands], how="vertical_relaxed") for _ in parts)
        for block, part in zip(_in_threads(scratch.keep, pieces), reversed(parts), strict=True):
            part += filter(len, [block])
    return [part for part in parts if part]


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
