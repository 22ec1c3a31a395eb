"""Splitting a log into parts of whole episodes, in a way that depends on the data alone.

If each episode's rows stand together, the log is cut between episodes and read in place.
Otherwise its rows are dealt out by a hash of their episode's id. Two ids with one hash do no
harm: they share a part, where the ids themselves tell them apart.
"""

import io
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

import numpy as np
import polars as pl

from mcrl.core.arrays import Ints
from mcrl.logs.hashing import Hashes, hash_ids
from mcrl.logs.ordering import find_runs
from mcrl.logs.part import Piece
from mcrl.logs.rows import Stretch
from mcrl.tables.scratch import Scratch, Span, fetch

PART_ROWS = 500_000
_IDS_AT_ONCE = 8_000_000
_RANGES = 1024
_THREADS = 4

Item = TypeVar("Item")
Result = TypeVar("Result")


def split(stretches: Sequence[Stretch], scratch: Scratch, one_step: bool) -> list[list[Piece]]:
    size = sum(stretch.block.size for stretch in stretches)
    if size <= 2 * PART_ROWS:
        return [list(stretches)]
    if one_step:
        return _cut(stretches, [0] * len(stretches))
    openings = _find_openings(stretches, scratch)
    if openings is None:
        return _deal(stretches, scratch, size // PART_ROWS)
    return _cut(stretches, openings)


def _cut(stretches: Sequence[Stretch], openings: Sequence[int | None]) -> list[list[Piece]]:
    """`openings` holds, for each stretch, the first row that begins an episode, if any does."""
    parts: list[list[Piece]] = [[]]
    rows = 0
    for stretch, opening in zip(stretches, openings, strict=True):
        if rows >= PART_ROWS and opening is not None:
            if opening:
                parts[-1].append(stretch.slice(0, opening))
                stretch = stretch.slice(opening, stretch.block.size)
            parts.append([])
            rows = 0
        parts[-1].append(stretch)
        rows += stretch.block.size
    return parts


def _find_openings(stretches: Sequence[Stretch], scratch: Scratch) -> list[int | None] | None:
    """The openings that `_cut` needs, or None if some episode's rows do not stand together."""
    seen = _SeenIds(scratch)
    openings: list[int | None] = []
    last = None
    with closing(_in_threads(_hash_runs, stretches)) as surveys:
        for second_run, hashes in surveys:
            continues = hashes[0] == last
            openings.append(second_run if continues else 0)
            last = hashes[-1]
            if not seen.add(hashes[1:] if continues else hashes):
                return None
    return openings if seen.all_distinct() else None


def _hash_runs(stretch: Stretch) -> tuple[int | None, Hashes]:
    """The row at which the stretch's first id gives way, and the hash of each run of one id."""
    heads, ids = find_runs(stretch.episodes())
    return int(heads[1]) if len(heads) > 1 else None, hash_ids(ids)


class _SeenIds:
    """Finds a repeated hash among more of them than memory holds."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._batches: list[tuple[Span, Ints]] = []
        self._edges = np.arange(_RANGES, dtype=np.uint64) * np.uint64(2**64 // _RANGES)
        self._count = 0

    def add(self, hashes: Hashes) -> bool:
        """Keep a batch, unless it has a repeat within it."""
        hashes = np.sort(hashes)
        if _repeats(hashes):
            return False
        offsets = np.append(np.searchsorted(hashes, self._edges), len(hashes)) * hashes.itemsize
        self._batches.append((self._scratch.keep(hashes.tobytes()), offsets))
        self._count += len(hashes)
        return True

    def all_distinct(self) -> bool:
        """Compare the batches, one range of hashes at a time."""
        rounds = min(self._count // _IDS_AT_ONCE + 1, _RANGES)
        for low, high in pairwise(_RANGES * turn // rounds for turn in range(rounds + 1)):
            data = b"".join(fetch(span, at[low], at[high]) for span, at in self._batches)
            if _repeats(np.sort(np.frombuffer(data, np.uint64))):
                return False
        return True


def _repeats(ordered: Hashes) -> bool:
    return bool((ordered[1:] == ordered[:-1]).any())


@dataclass(frozen=True)
class _DealtRows:
    span: Span

    def rows(self) -> pl.DataFrame:
        return pl.read_ipc_stream(fetch(self.span))


def _deal(stretches: Sequence[Stretch], scratch: Scratch, count: int) -> list[list[Piece]]:
    def deal_batch(batch: Sequence[Piece]) -> dict[int, bytes]:
        frame = pl.concat([piece.rows() for piece in batch], how="vertical_relaxed")
        keys = [column for column in frame if column.name.startswith("episode ")]
        frame = frame.with_columns(part=(hash_ids(keys) % np.uint64(count)).astype(np.uint32))
        shares = frame.partition_by("part", as_dict=True, include_key=False)
        return {part: _to_bytes(share) for (part,), share in shares.items()}

    parts: list[list[Piece]] = [[] for _ in range(count)]
    with closing(_in_threads(deal_batch, _cut(stretches, [0] * len(stretches)))) as batches:
        for shares in batches:
            for part, data in shares.items():
                parts[part].append(_DealtRows(scratch.keep(data)))
    return [pieces for pieces in parts if pieces]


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
