"""Parquet files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import polars as pl

from mcrl.core.errors import McrlError
from mcrl.logs import limits
from mcrl.logs.sheet import Block, Cells, Origin, Sheet, Spelling, reading

_LARGE_BYTES = 16 * limits.MEGABYTE


class ParquetSheet(Sheet):
    in_place = True

    def __init__(self, path: Path, name: str) -> None:
        self._path = path
        with reading(name):
            _, self._schema = _scan(path)
        super().__init__(Origin(name), self._schema.names())

    def kind(self, column: str) -> tuple[pl.DataType, Spelling]:
        return self._schema[column], "typed"

    def sample(self, column: str) -> pl.Series:
        top = next(self.blocks([column])).slice(0, limits.HEAD_ROWS)
        return top.read([column]).values(column).drop_nulls()

    def blocks(self, columns: Sequence[str]) -> Iterator[Block]:
        with reading(self.name):
            height = _scan(self._path)[0].select(pl.len()).collect().item()
        yield _ParquetBlock(self._path, self.origin, 0, height)


@dataclass(frozen=True)
class _ParquetBlock:
    path: Path
    origin: Origin
    start: int
    size: int

    def slice(self, start: int, stop: int) -> Block:
        return replace(self, start=self.start + start, size=min(stop, self.size) - start)

    def read(self, columns: Sequence[str]) -> Cells:
        rows = range(self.start + 1, self.start + self.size + 1)
        if not columns:
            return Cells(pl.DataFrame(), rows, self.origin)
        with reading(self.origin.name):
            scan, schema = _scan(self.path)
            names = schema.names()
            # By position, since Polars takes a name such as `*` or `^a$` for a pattern.
            wanted = pl.nth([names.index(column) for column in columns if column in names])
            frame = scan.select(wanted).slice(self.start, self.size).collect()
        if frame.shape != (self.size, len(columns)):
            raise McrlError(f"{self.origin.name} is damaged, or changed while it was being read.")
        return Cells(frame, rows, self.origin)


def _scan(path: Path) -> tuple[pl.LazyFrame, pl.Schema]:
    """A file's scan and schema. The footer grows with the file, so it is not parsed per block."""
    status = path.stat()
    # Clocks tick coarsely, so only a file that is too large to rewrite in one tick is remembered.
    open_scan = _open if status.st_size > _LARGE_BYTES else _open.__wrapped__
    return open_scan(path, (status.st_ino, status.st_size, status.st_ctime_ns))


@lru_cache(maxsize=8)
def _open(path: Path, version: object) -> tuple[pl.LazyFrame, pl.Schema]:
    scan = pl.scan_parquet(path, glob=False, hive_partitioning=False, credential_provider=None)
    return scan, scan.collect_schema()
