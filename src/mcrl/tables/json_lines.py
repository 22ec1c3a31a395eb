"""JSON Lines: one object a line."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
import polars as pl

from mcrl.core.errors import McrlError
from mcrl.tables import limits
from mcrl.tables.cells import Block, Cells, Numbers, Origin, Sheet, Spelling, reading
from mcrl.tables.frames import json_text
from mcrl.tables.scratch import Scratch, fetch
from mcrl.tables.text import TOO_LONG, Chunk, TextFile

_EMPTY = re.compile(rb"[ \t\r\n]*+")
_STRING = re.compile(rb'"(?:[^"\\]|\\.)*+"?')


class JsonLinesSheet(Sheet):
    """Its columns are the keys that occur in the head of the file."""

    def __init__(self, file: TextFile) -> None:
        self._file = file
        self._origin = Origin(file.name)
        self._only_text: dict[str, bool] = {}
        for row, line in enumerate(file.head().encode().splitlines(), 1):
            if line.strip():
                for key, value in _parse(line, self._origin.place(row)).items():
                    is_text = value is None or isinstance(value, str)
                    self._only_text[key] = self._only_text.get(key, True) and is_text
        super().__init__(file.name, list(self._only_text))

    def kind(self, column: str) -> tuple[pl.DataType, Spelling]:
        return pl.String(), "typed" if self._only_text[column] else "json"

    def blocks(self, columns: Sequence[str], scratch: Scratch) -> list[Block]:
        return [
            _JsonBlock(chunk, self._origin, 0, chunk.lines)
            for chunk in self._file.chunks(scratch, skip=0, quoted=False, empty=_EMPTY)
        ]


@dataclass(frozen=True)
class _JsonBlock:
    chunk: Chunk
    origin: Origin
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    def slice(self, start: int, stop: int) -> Block:
        return replace(self, start=start, stop=stop)

    def join(self, following: Block) -> None:
        return None

    def read(self, columns: Sequence[str], numbers: Numbers | None = None) -> Cells:
        with reading(self.origin.name, ValueError):
            every = [line.strip(b" \t") for line in fetch(self.chunk.span).splitlines()]
            kept = np.flatnonzero(list(map(len, every)))[self.start : self.stop]
            lines = [every[index] for index in kept.tolist()]
            rows = kept + self.chunk.first_line
            for index, line in enumerate(lines):
                # Only a long line can nest deeply enough to overflow Polars' stack.
                if len(line) > 2 * limits.JSON_DEPTH or line[0] != ord("{"):
                    _check_shape(line, self.origin.place(rows[index]))
            try:
                # As text, since a type inferred from some rows would be forced on the others.
                frame = pl.read_ndjson(b"\n".join(lines), schema=dict.fromkeys(columns, pl.String))
                if frame.height != len(lines):
                    raise pl.exceptions.ComputeError("it does not hold one object a line")
            except pl.exceptions.PolarsError:
                for row, line in zip(rows, lines, strict=True):  # Polars names no row.
                    _parse(line, self.origin.place(row))
                raise
            escaped = [index for index, line in enumerate(lines) if b"\\" in line]
            frame = pl.DataFrame([_restore_escapes(cells, lines, escaped) for cells in frame])
        return Cells(frame, rows, self.origin)


def _restore_escapes(cells: pl.Series, lines: list[bytes], escaped: list[int]) -> pl.Series:
    """Polars spells a list without the backslashes in its strings, which is no longer JSON."""
    suspects = zip(escaped, cells.gather(escaped), strict=True) if escaped else ()
    nested = [index for index, cell in suspects if cell and cell[0] in "[{"]
    if not nested:
        return cells
    return cells.scatter(nested, [json_text(json.loads(lines[i])[cells.name]) for i in nested])


def _check_shape(line: bytes, place: str) -> None:
    if len(line) > limits.LINE_BYTES:
        raise McrlError(f"{place}: {TOO_LONG}")
    if not line.lstrip().startswith(b"{"):
        raise McrlError(f"{place}: the line is not a JSON object. Write one {{...}} a line.")
    if line.count(b"[") + line.count(b"{") > limits.JSON_DEPTH:
        bare = np.frombuffer(_STRING.sub(b"", line), np.uint8)
        opened, closed = (np.isin(bare, list(marks)).cumsum() for marks in (b"[{", b"]}"))
        if (opened - closed).max() > limits.JSON_DEPTH:
            raise McrlError(f"{place}: values nest deeper than the limit of {limits.JSON_DEPTH}.")


def _parse(line: bytes, place: str) -> dict[str, Any]:
    def refuse(constant: str) -> NoReturn:
        raise McrlError(f"{place}: {constant} is not a number that JSON allows.")

    _check_shape(line, place)
    try:
        row: dict[str, Any] = json.loads(line.decode(), parse_constant=refuse)
    except ValueError as error:
        reason = error.msg if isinstance(error, json.JSONDecodeError) else error
        raise McrlError(
            f"{place}: the line is not valid JSON ({reason}). Write one {{...}} a line."
        ) from error
    return row
