"""What every format is opened as: a header, and blocks of rows."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from mcrl.core.errors import McrlError
from mcrl.core.labels import show, show_some
from mcrl.logs import limits
from mcrl.logs.blocks import Block
from mcrl.logs.cells import Origin, Spelling, reading

Kind = tuple[pl.DataType, Spelling]
Columns = dict[str, list[str]]  # The names of each role's columns.

_IGNORED_IN_NAMES = re.compile(r"[\s_\-\ufeff\u200b]+")
_CAPTIONS = 5
_BLANK_FOLDER = "__HIVE_DEFAULT_PARTITION__"


class EmptyFile(McrlError):
    """A file holds nothing, not even a header."""


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A name without its letter case, spaces, underscores and hyphens."""
    return _IGNORED_IN_NAMES.sub("", unicodedata.normalize("NFKC", name)).casefold()


class Sheet(ABC):
    """A table whose header has been read. `remarks` tell the user how."""

    in_place = False  # Whether any of its rows can be read without those before.

    def __init__(self, origin: Origin, header: Sequence[str], remarks: list[str]) -> None:
        if len(header) > limits.COLUMNS:
            raise McrlError(
                f"{origin.name} has {len(header):,} columns, and the limit is {limits.COLUMNS:,}."
            )
        self.origin, self.name, self.remarks = origin, origin.name, remarks
        self.columns = [column for column in header if column]
        self.folders: dict[str, str | None] = {}
        self.roles: Columns = {}
        self._header = [column or f"(column {at})" for at, column in enumerate(header, 1)]

    @abstractmethod
    def _kind(self, column: str) -> Kind: ...

    @abstractmethod
    def _blocks(self, columns: Sequence[str]) -> Iterator[Block]: ...

    def _sample(self, column: str) -> pl.Series:
        return next(self._blocks([column]))[: limits.HEAD_ROWS].cells(column)[0].values

    def add_folders(self, path: Path) -> None:
        """Take folders named `key=value` as columns, unless the file has such a column itself."""
        own = {"", *map(plain_name, self.columns)}
        self.folders = {
            unquote(key): None if value == _BLANK_FOLDER else unquote(value)
            for key, equals, value in (folder.partition("=") for folder in path.parent.parts)
            if equals and plain_name(unquote(key)) not in own
        }
        self.columns += self.folders

    def kind(self, column: str) -> Kind:
        return (pl.String(), "text") if column in self.folders else self._kind(column)

    def blocks(self, columns: Sequence[str]) -> Iterator[Block]:
        """All rows, in blocks that can give these columns."""
        own = [column for column in dict.fromkeys(columns) if column not in self.folders]
        added = [pl.lit(value, pl.String).alias(key) for key, value in self.folders.items()]
        for block in self._blocks(own or self.columns[:1]):
            yield replace(block, source=block.source.with_columns(added)) if added else block

    def sample(self, column: str) -> pl.Series:
        """Some of the first cells that are not blank."""
        if column in self.folders:
            return pl.Series([self.folders[column]], dtype=pl.String).drop_nulls()
        return self._sample(column).drop_nulls()

    def examples(self, column: str) -> list[Any]:
        """The first cells as Python values, where the source has them in a richer form."""
        sample = self.sample(column)
        return list(sample.to_numpy()) if sample.dtype == pl.Array else sample.to_list()

    def captions(self) -> list[str]:
        """The columns, named or not, in which a row of totals would say what it is."""
        return [name for name in self._header[:_CAPTIONS] if self._may_be_caption(name)]

    def _may_be_caption(self, column: str) -> bool:
        return self._kind(column)[0] == pl.String or column == self._header[0]

    def find(self, name: str) -> str | None:
        """The column of this name, whatever its letter case, spaces, underscores and hyphens."""
        wanted = plain_name(name)
        found = [column for column in self.columns if plain_name(column) == wanted]
        if len(found) > 1:
            raise McrlError(
                f"{self.name} has {len(found)} columns that could be {show(name)}: "
                f"{show_some(found)}. Rename all but one."
            )
        return found[0] if found else None

    def require(self, name: str) -> str:
        """The column spelled exactly so, or else the one that `find` gives."""
        found = name if self.columns.count(name) == 1 else self.find(name)
        if found is None:
            raise McrlError(f"{self.name} has no column {show(name)}. {self.list_columns()}")
        return found

    def list_columns(self) -> str:
        return f"Its columns are {show_some(self.columns, 30) or 'all unnamed'}."


class ParquetSheet(Sheet):
    in_place = True

    def __init__(self, path: Path, name: str) -> None:
        self._path, self._schema = path, _scan(path).collect_schema()
        super().__init__(Origin(name), self._schema.names(), [])

    def _kind(self, column: str) -> Kind:
        return self._schema[column], "typed"

    def _may_be_caption(self, column: str) -> bool:
        return column in self._schema and super()._may_be_caption(column)

    def _blocks(self, columns: Sequence[str]) -> Iterator[Block]:
        with reading(self.name):
            (scan := _scan(self._path)).collect_schema()  # The footer is now parsed for good.
            height = scan.select(pl.len()).collect(engine="in-memory").item()
        yield Block(scan, range(1, height + 1), self.origin)


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False, credential_provider=None)
