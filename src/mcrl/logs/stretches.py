"""A log's rows as stretches that can be read again and again, in any thread or process."""

import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import polars as pl

from mcrl.core.errors import McrlError
from mcrl.logs import limits
from mcrl.logs.list_rows import ListRows
from mcrl.logs.rows import FileReader
from mcrl.logs.sheet import Block, Sheet
from mcrl.logs.suspicions import Numbering, check_no_total

PLACE = "place"


class Stretch(Protocol):
    @property
    def size(self) -> int: ...

    def slice(self, start: int, stop: int) -> "Stretch": ...

    def read(self, roles: Collection[str]) -> pl.DataFrame:
        """The checked columns of these roles, of which `PLACE` can be one."""


@dataclass(frozen=True)
class InPlace:
    """Rows that are read from their own file or frame, and checked each time."""

    block: Block
    reader: FileReader

    @property
    def size(self) -> int:
        return self.block.size

    def slice(self, start: int, stop: int) -> Stretch:
        return InPlace(self.block.slice(start, stop), self.reader)

    def read(self, roles: Collection[str]) -> pl.DataFrame:
        columns = self.reader.read(self.block, [role for role in roles if role != PLACE])
        places = [pl.Series(PLACE, self.reader.places(self.block))] if PLACE in roles else []
        return pl.DataFrame([*columns, *places])


@dataclass(frozen=True)
class Kept:
    """Rows that were checked once, and are in memory or in a temporary file."""

    rows: pl.DataFrame | Path
    start: int
    size: int

    def slice(self, start: int, stop: int) -> Stretch:
        size = min(stop, self.size) - start
        if isinstance(self.rows, Path):
            return replace(self, start=self.start + start, size=size)
        return Kept(self.rows.slice(start, size), 0, size)

    def read(self, roles: Collection[str]) -> pl.DataFrame:
        wanted = pl.col(f"^({'|'.join(roles)})( .+)?$")
        if isinstance(self.rows, Path):
            scan = pl.scan_ipc(self.rows, glob=False, hive_partitioning=False)
            return scan.select(wanted).slice(self.start, self.size).collect()
        return self.rows.select(wanted)


class Scratch:
    """Keeps rows until it is closed: in memory at first, and then in a temporary folder."""

    def __init__(self) -> None:
        self._room, self._files = limits.ROWS_IN_MEMORY, 0
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    def close(self) -> None:
        if self._folder is not None:
            self._folder.cleanup()

    def keep(self, rows: pl.DataFrame) -> Kept:
        self._room -= rows.height
        if self._room >= 0:
            return Kept(rows, 0, rows.height)
        with self.writing() as path:
            rows.write_ipc(path)
        return Kept(path, 0, rows.height)

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """A new path to write to."""
        try:
            self._folder = self._folder or tempfile.TemporaryDirectory(
                prefix="mcrl-", ignore_cleanup_errors=True
            )
            self._files += 1
            yield Path(self._folder.name, str(self._files)).absolute()
        except (OSError, pl.exceptions.ComputeError) as error:
            raise McrlError(
                f"Cannot write a temporary file: {getattr(error, 'strerror', None) or error}. "
                "Set TMPDIR to a folder with room for a copy of the data."
            ) from error


def gather_stretches(
    sheets: Sequence[Sheet], readers: Sequence[FileReader], scratch: Scratch
) -> list[Stretch]:
    """All the rows. Text is parsed here, once, and what can be read in place is left there."""
    stretches: list[Stretch] = []
    roles, numbering = readers[0].columns.keys(), Numbering()
    # Without these, nothing else would show that two episodes were taken for one.
    may_merge = "episode" in roles and roles.isdisjoint(["step", "terminated"])
    for sheet, reader in zip(sheets, readers, strict=True):
        before = len(stretches)
        for block in _blocks(sheet, reader):
            rows = InPlace(block, reader)
            stretches.append(rows if sheet.in_place else scratch.keep(rows.read([*roles, PLACE])))
        if may_merge and sheets[1:] and not reader.has_own_ids and stretches[before:]:
            first = stretches[before].slice(0, limits.PART_ROWS)
            numbering.check(sheet.name, first.read(["episode"]))
    return stretches


def _blocks(sheet: Sheet, reader: FileReader) -> Iterator[Block]:
    """A sheet's blocks, none of which is empty or has a row of totals at either end."""
    names, labels = reader.names(reader.columns), []
    if "step" not in reader.columns and not isinstance(sheet, ListRows):
        # A total has no step, and is labelled in the first column or in one that is read.
        labels = list(dict.fromkeys([sheet.columns[0], *reader.spellings]))
    reward, last = reader.columns["reward"][0], None
    for block in sheet.blocks(list(dict.fromkeys(names + labels))):
        if block.size:
            yield (last := block)
    if labels and last is not None:
        tail = last.slice(max(last.size - limits.PART_ROWS // 10, 0), last.size)
        check_no_total(tail.read(list(dict.fromkeys([*labels, reward]))), labels, reward)


def read_all(stretches: Sequence[Stretch], roles: Collection[str]) -> pl.DataFrame:
    frames = [stretch.read(roles) for stretch in stretches]
    return frames[0] if len(frames) == 1 else pl.concat(frames, how="diagonal_relaxed")


def cut(stretches: Sequence[Stretch], ends: Sequence[int]) -> Iterator[list[Stretch]]:
    """The rows up to each of these rising row numbers, from the one before."""
    remaining, row = list(reversed(stretches)), 0
    for end in ends:
        taken = []
        while row < end and remaining:
            stretch = remaining.pop()
            if stretch.size > end - row:
                remaining.append(stretch.slice(end - row, stretch.size))
                stretch = stretch.slice(0, end - row)
            taken.append(stretch)
            row += stretch.size
        yield taken


def in_batches(stretches: Sequence[Stretch], rows: int) -> Iterator[list[Stretch]]:
    return cut(stretches, range(rows, sum(stretch.size for stretch in stretches) + rows, rows))
