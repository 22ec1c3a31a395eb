"""Blocks of rows, which can be read again and again in any thread or process."""

import os
import tempfile
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from uuid import uuid4

import numpy as np
import polars as pl

from mcrl.core.arrays import Ints
from mcrl.core.errors import McrlError
from mcrl.logs import limits
from mcrl.logs.cells import Cells, Origin, reading


@dataclass(frozen=True)
class Block:
    """Consecutive rows, in memory or in a file. `rows` holds their numbers there."""

    source: pl.DataFrame | pl.LazyFrame
    rows: Ints | range
    origin: Origin
    sheet: int | None = None  # Which of a log's sheets it is from, until its cells are checked.

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice) -> "Block":
        start, stop, _ = rows.indices(len(self))
        return replace(self, source=self.source.slice(start, stop - start), rows=self.rows[rows])

    def read(self, columns: Iterable[str]) -> list[pl.Series]:
        frame, columns = self.source, list(columns)
        if isinstance(frame, pl.LazyFrame):
            # By position, since Polars takes a name such as `*` or `^a$` for a pattern.
            query = frame.select(pl.nth(*map(frame.collect_schema().names().index, set(columns))))
            with reading(
                f"{self.origin.name}, which is damaged or changed while it was being read"
            ):
                # For a slice of a file, starting the streaming engine costs more than it saves.
                frame = query.collect(engine="in-memory")
                if frame.height != len(self):
                    raise OSError("rows are missing")
        return [frame.get_column(column) for column in columns]

    def cells(self, *columns: str) -> list[Cells]:
        found = []
        for column, values in zip(columns, self.read(columns), strict=True):
            if isinstance(values.dtype, pl.Categorical | pl.Enum):
                values = values.alias("cell").cast(pl.String)
            found.append(Cells(values.alias("cell"), column, self.rows, self.origin))
        return found


def cut(blocks: Sequence[Block], bounds: Iterable[int]) -> list[list[Block]]:
    """The rows from each of these rising row numbers to the next."""
    starts = np.cumsum([0, *map(len, blocks)])
    return [
        [
            blocks[at][max(start - starts[at], 0) : stop - starts[at]]
            for at in range(starts.searchsorted(start, "right") - 1, starts[:-1].searchsorted(stop))
        ]
        for start, stop in pairwise(bounds)
    ]


def in_batches(blocks: Sequence[Block], rows: int) -> list[list[Block]]:
    return cut(blocks, range(0, sum(map(len, blocks)) + rows, rows))


class Scratch(ExitStack):
    """Keeps rows until it is closed: in memory at first, and then in a temporary folder."""

    def __init__(self, *, on_disk: bool = False) -> None:
        super().__init__()
        self._room = 0 if on_disk else limits.ROWS_IN_MEMORY
        self._folder, self._lock = "", threading.Lock()

    def keep(self, rows: pl.DataFrame) -> Block:
        try:
            with self._lock:
                self._room -= rows.height
                if self._room >= 0:
                    return Block(rows, range(rows.height), Origin("the log"))
                if not self._folder:
                    folder = tempfile.TemporaryDirectory(prefix="mcrl-", ignore_cleanup_errors=True)
                    self._folder = self.enter_context(folder)
                    self.callback(_empty, self._folder)
            rows.write_ipc(path := Path(self._folder, uuid4().hex).absolute())
        except OSError as error:
            raise McrlError(
                f"Cannot write a temporary file: {error.strerror or error}. "
                "Set TMPDIR to a folder with room for a copy of the data."
            ) from error
        scan = pl.scan_ipc(path, glob=False, hive_partitioning=False, credential_provider=None)
        return Block(scan, range(rows.height), Origin(str(path)))


def _empty(folder: str) -> None:
    """Deleting a large file mostly waits for the disk, so several go at once."""
    with suppress(OSError, RuntimeError), ThreadPoolExecutor(2 * limits.THREADS) as threads:
        list(threads.map(os.unlink, Path(folder).iterdir()))
