"""A log's rows as stretches that can be read again and again, in any thread or process."""

import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import polars as pl

from mcrl.core.errors import McrlError
from mcrl.logs import limits
from mcrl.logs.blocks import Block, windows
from mcrl.logs.rows import PLACE, FileReader
from mcrl.logs.sheet import Sheet
from mcrl.logs.suspicions import Numbering, check_no_total


@dataclass(frozen=True)
class InPlace:
    """Rows that are read from their own file or frame, and checked each time."""

    block: Block
    reader: FileReader

    def __len__(self) -> int:
        return len(self.block)

    def __getitem__(self, rows: slice) -> "InPlace":
        return InPlace(self.block[rows], self.reader)

    def scan(self, roles: Collection[str]) -> pl.LazyFrame:
        return self.reader.scan(self.block, roles)

    def read(self, roles: Collection[str]) -> pl.DataFrame:
        return self.reader.read(self.block, roles)


@dataclass(frozen=True)
class Kept:
    """Rows that were checked once, and are in memory or in temporary files."""

    source: pl.DataFrame | list[Path]
    rows: range

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice) -> "Kept":
        return Kept(
            self.source if isinstance(self.source, list) else self.source[rows], self.rows[rows]
        )

    def scan(self, roles: Collection[str]) -> pl.LazyFrame:
        return self._select(roles).with_columns(sound=True)

    def read(self, roles: Collection[str]) -> pl.DataFrame:
        return self._select(roles).collect()

    def _select(self, roles: Collection[str]) -> pl.LazyFrame:
        wanted = pl.col(f"^({'|'.join(roles)})( .+)?$")
        if isinstance(self.source, list):
            return scan_files(self.source).select(wanted).slice(self.rows.start, len(self))
        return self.source.lazy().select(wanted)


Stretch = InPlace | Kept


def scan_files(paths: list[Path]) -> pl.LazyFrame:
    return pl.scan_ipc(paths, glob=False, hive_partitioning=False, credential_provider=None)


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
            return Kept(rows, range(rows.height))
        with self.writing() as path:
            rows.write_ipc(path)
        return Kept([path], range(rows.height))

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """A new path to write to."""
        try:
            self._folder = self._folder or tempfile.TemporaryDirectory(
                prefix="mcrl-", ignore_cleanup_errors=True
            )
            self._files += 1
            yield Path(self._folder.name, str(self._files)).absolute()
        except OSError as error:
            raise McrlError(
                f"Cannot write a temporary file: {error.strerror or error}. "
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
        if sheet.in_place and reader.can_scan(sheet.origin):
            stretches += [InPlace(block, reader) for block in _blocks(sheet, reader)]
        else:
            blocks = windows(_blocks(sheet, reader), limits.PART_ROWS)
            stretches += [scratch.keep(reader.read(block, [*roles, PLACE])) for block in blocks]
        if may_merge and sheets[1:] and not reader.has_own_ids and stretches[before:]:
            first = stretches[before][: limits.PART_ROWS]
            numbering.check(sheet.name, first.read(["episode"]))
    return stretches


def _blocks(sheet: Sheet, reader: FileReader) -> Iterator[Block]:
    """A sheet's blocks, none of which is empty or has a row of totals at either end."""
    ids = [name for name in reader.columns.get("episode", []) if reader.kinds[name][0] == pl.String]
    labels = ids if "step" in reader.columns else ids + sheet.captions()
    rows = limits.PART_ROWS // 10 + 1
    ends: list[Block] = []
    for block in filter(len, sheet.blocks([*reader.kinds, *labels])):
        is_whole = not ends and len(block) <= rows
        ends = [block] if is_whole else [ends[0] if ends else block[:rows], block[-rows:]]
        yield block
    for block, column in product(ends, dict.fromkeys(labels)):
        check_no_total(block, column, reader.columns["reward"][0])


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
            if len(stretch) > end - row:
                remaining.append(stretch[end - row :])
                stretch = stretch[: end - row]
            taken.append(stretch)
            row += len(stretch)
        yield taken


def in_batches(stretches: Sequence[Stretch], rows: int) -> Iterator[list[Stretch]]:
    return cut(stretches, range(rows, sum(map(len, stretches)) + rows, rows))
