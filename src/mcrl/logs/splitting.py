"""Splitting a log into parts of whole episodes, in a way that depends on the data alone.

If each episode's rows stand together, the log is cut between episodes and read in place.
Otherwise its rows are dealt out by a hash of their episode's id. Two ids with one hash do no
harm: they share a part, where the ids themselves tell them apart.
"""

import io
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import polars as pl

from mcrl.core.arrays import Flags
from mcrl.logs.distinct import HashedIds, RisingIds
from mcrl.logs.hashing import hash_ids
from mcrl.logs.ordering import find_changes
from mcrl.logs.part import Marks, Share
from mcrl.logs.rows import Stretch
from mcrl.tables.scratch import Scratch, Span, fetch

PART_ROWS = 500_000
_THREADS = 4

Item = TypeVar("Item")
Result = TypeVar("Result")


def split(stretches: Sequence[Stretch], scratch: Scratch, one_step: bool) -> list[Share]:
    size = sum(stretch.block.size for stretch in stretches)
    if size <= 2 * PART_ROWS:
        return [Share(stretches)]
    if one_step:
        return _batches(stretches)
    for seen in (RisingIds(), HashedIds(scratch)):
        if beginnings := _find_beginnings(stretches, seen):
            return list(_cut(stretches, beginnings))
    return _deal(stretches, scratch, size // PART_ROWS)


def _batches(stretches: Sequence[Stretch]) -> list[Share]:
    """Shares of about a part's size, with no regard to episodes."""
    batches: list[list[Stretch]] = []
    rows = PART_ROWS
    for stretch in stretches:
        if rows >= PART_ROWS:
            batches.append([])
            rows = 0
        batches[-1].append(stretch)
        rows += stretch.block.size
    return [Share(batch) for batch in batches]


def _cut(stretches: Sequence[Stretch], beginnings: Sequence[Marks]) -> Iterator[Share]:
    """Once a share is full, it ends at the first episode to begin in a later stretch."""
    pieces: list[Stretch] = []
    flags: list[Flags] = []
    rows = 0
    for whole, marks in zip(stretches, beginnings, strict=True):
        stretch, begins = whole.without_episodes(), marks.unpack()
        if rows >= PART_ROWS and begins.any():
            if cut := int(begins.argmax()):
                pieces += pieces.pop().join(stretch.slice(0, cut))
            yield Share(pieces, Marks.pack(np.concatenate([*flags, begins[:cut]])))
            stretch, begins = stretch.slice(cut, marks.rows), begins[cut:]
            pieces, flags, rows = [], [], 0
        pieces += pieces.pop().join(stretch) if pieces else [stretch]
        flags.append(begins)
        rows += marks.rows
    yield Share(pieces, Marks.pack(np.concatenate(flags)))


def _find_beginnings(
    stretches: Sequence[Stretch], seen: RisingIds | HashedIds
) -> list[Marks] | None:
    """The rows that begin an episode, or None if some episode's rows may not stand together."""
    beginnings = []
    last: list[pl.Series] = []
    with closing(_in_threads(_find_runs, stretches)) as surveys:
        for changes, ids in surveys:
            if last and all(a.equals(b[:1]) for a, b in zip(last, ids, strict=True)):
                changes[0], ids = False, [column[1:] for column in ids]
            beginnings.append(Marks.pack(changes))
            if len(ids[0]):
                if not seen.add(ids):
                    return None
                last = [column[-1:] for column in ids]
    return beginnings if seen.all_distinct() else None


def _find_runs(stretch: Stretch) -> tuple[Flags, list[pl.Series]]:
    """The rows at which the id changes, with the id at each."""
    keys = stretch.episodes()
    changes = find_changes(keys)
    mask = pl.Series(changes)
    return changes, stretch.reader.ids_as_written([key.filter(mask) for key in keys])


@dataclass(frozen=True)
class _DealtRows:
    span: Span

    def rows(self) -> pl.DataFrame:
        return pl.read_ipc_stream(fetch(self.span))


def _deal(stretches: Sequence[Stretch], scratch: Scratch, count: int) -> list[Share]:
    def deal_batch(batch: Share) -> dict[int, bytes]:
        frame = batch.rows()
        keys = [column for column in frame if column.name.startswith("episode ")]
        hashes = hash_ids(stretches[0].reader.ids_as_written(keys))
        frame = frame.with_columns(part=(hashes % np.uint64(count)).astype(np.uint32))
        shares = frame.partition_by("part", as_dict=True, include_key=False)
        return {part: _to_bytes(share) for (part,), share in shares.items()}

    parts: list[list[_DealtRows]] = [[] for _ in range(count)]
    with closing(_in_threads(deal_batch, _batches(stretches))) as batches:
        for shares in batches:
            for part, data in shares.items():
                parts[part].append(_DealtRows(scratch.keep(data)))
    return [Share(pieces) for pieces in parts if pieces]


def _to_bytes(frame: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    frame.write_ipc_stream(buffer)
    return buffer.getvalue()


def _in_threads(
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Generator[Result, None, None]:
    """Like `map`, but working a few items ahead, and never more, so that memory is bounded."""
    threads = min(_THREADS, os.cpu_count() or 1)
    running: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
