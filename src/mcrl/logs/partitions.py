"""Folders named `key=value`, as columns of the files in them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from mcrl.logs.sheet import Block, Cells, Sheet, Spelling, plain

Constants = dict[str, str | None]

_MISSING = "__HIVE_DEFAULT_PARTITION__"


def with_folders(sheet: Sheet, path: Path) -> Sheet:
    """A column that the file has itself is taken from the file."""
    pairs = (folder.partition("=") for folder in path.parent.parts)
    own = {"", *map(plain, sheet.columns)}
    constants = {
        unquote(key): None if value == _MISSING else unquote(value)
        for key, equals, value in pairs
        if equals and plain(unquote(key)) not in own
    }
    return PartitionSheet(sheet, constants) if constants else sheet


class PartitionSheet(Sheet):
    def __init__(self, sheet: Sheet, constants: Constants) -> None:
        super().__init__(sheet.origin, [*sheet.columns, *constants])
        self._sheet, self.constants, self.in_place = sheet, constants, sheet.in_place

    def kind(self, column: str) -> tuple[pl.DataType, Spelling]:
        return (pl.String(), "text") if column in self.constants else self._sheet.kind(column)

    def sample(self, column: str) -> pl.Series:
        if column not in self.constants:
            return self._sheet.sample(column)
        return pl.Series([self.constants[column]], dtype=pl.String).drop_nulls()

    def examples(self, column: str) -> list[Any]:
        return [] if column in self.constants else self._sheet.examples(column)

    def remarks(self) -> list[str]:
        return self._sheet.remarks()

    def blocks(self, columns: Sequence[str]) -> Iterator[Block]:
        own = [column for column in columns if column not in self.constants]
        return (_PartitionBlock(block, self.constants) for block in self._sheet.blocks(own))


@dataclass(frozen=True)
class _PartitionBlock:
    block: Block
    constants: Constants

    @property
    def size(self) -> int:
        return self.block.size

    def slice(self, start: int, stop: int) -> Block:
        return replace(self, block=self.block.slice(start, stop))

    def read(self, columns: Sequence[str]) -> Cells:
        cells = self.block.read([column for column in columns if column not in self.constants])
        added = [
            pl.repeat(self.constants[column], self.size, dtype=pl.String, eager=True).alias(column)
            for column in columns
            if column in self.constants
        ]
        return replace(cells, frame=pl.DataFrame([*cells.frame, *added]))
