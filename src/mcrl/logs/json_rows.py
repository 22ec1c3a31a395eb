"""JSON: one object a line, or one array of objects."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from mcrl.core.errors import McrlError
from mcrl.logs import limits
from mcrl.logs.blocks import Block
from mcrl.logs.cells import Origin, reading
from mcrl.logs.frames import Column, MemorySheet, json_text
from mcrl.logs.sheet import EmptyFile, Kind, Sheet, plain_name
from mcrl.logs.text import Lines, TextFile

Row = dict[str, Any]

_STRING = re.compile(rb'"(?:[^"\\]|\\.)*+"?')
_SPACE = re.compile(r"\s*")


def open_json(file: TextFile, wanted: Collection[str] | None) -> Sheet:
    first_line = file.head().decode(errors="ignore").lstrip().partition("\n")[0].strip()
    is_lines = first_line.startswith("{") and first_line.endswith("}")
    named_json = ".json" in [suffix.lower() for suffix in file.path.suffixes[-2:]]
    is_document = first_line.startswith("[") or (named_json and not is_lines)
    return _open_document(file) if is_document else JsonLines(file, wanted)


class JsonLines(Sheet):
    """Its columns are the keys of its first lines, and any later key that is `wanted`.

    With None, every key is wanted.
    """

    def __init__(self, file: TextFile, wanted: Collection[str] | None) -> None:
        self._file, self.origin = file, Origin(file.name, omits_false=True)
        self._top: list[Row] = []
        self._only_text: dict[str, bool] = {}
        for lines in file.rows():
            numbered = self._split(lines)
            if self._top and wanted is not None:
                unseen = set(map(plain_name, wanted)) - set(map(plain_name, self._only_text))
                numbered = numbered.filter(pl.col("text").str.contains(_any_key(unseen)))
            for row in self._parse(numbered):
                if len(self._top) < limits.HEAD_ROWS:
                    self._top.append(row)
                for key, value in row.items():
                    self._only_text[key] = self._only_text.get(key, True) and _is_text(value)
        super().__init__(self.origin, list(self._only_text), file.remarks)

    def _kind(self, column: str) -> Kind:
        return pl.String(), "typed" if self._only_text.get(column) else "json"

    def _sample(self, column: str) -> pl.Series:
        return _as_text(self._top, column)

    def _blocks(self, columns: Sequence[str]) -> Iterator[Block]:
        for lines in self._file.rows():
            numbered = self._split(lines)
            with reading(self.name, ValueError):
                frame = _read_plain(lines, numbered["text"], columns)
                if frame is None:
                    rows = list(self._parse(numbered))
                    frame = pl.DataFrame({column: _as_text(rows, column) for column in columns})
            yield Block(frame, numbered["line"].to_numpy().astype(np.int64), self.origin)

    def _split(self, lines: Lines) -> pl.DataFrame:
        """The lines that are not empty, with their numbers."""
        text = self._file.decode(lines.data, lines.numbers.start)
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        every = pl.DataFrame({"text": pl.Series([text]).str.split("\n")[0].str.strip_chars(" \t")})
        return every.with_row_index("line", lines.numbers.start).filter(pl.col("text") != "")

    def _parse(self, numbered: pl.DataFrame) -> Iterator[Row]:
        """Python's parser is slower than Polars', but takes NaN and names the row at fault."""
        for line, text in numbered.iter_rows():
            if not text.startswith("{"):
                problem = "the line is not a JSON object. Write one {...} a line."
            elif _nests_too_deeply(text):
                problem = f"values nest deeper than the limit of {limits.JSON_DEPTH}."
            else:
                try:
                    yield json.loads(text)
                    continue
                except ValueError as error:
                    reason = getattr(error, "msg", error)
                    problem = f"the line is not valid JSON ({reason}). Write one {{...}} a line."
            raise McrlError(f"{self.origin.place(line)}: {problem}")


def _open_document(file: TextFile) -> Sheet:
    """An array of objects, or objects that take several lines each."""
    rows = [row for each in _values_in(file) for row in (each if type(each) is list else [each])]
    if not rows:
        raise EmptyFile(f"{file.name} is empty.")
    origin = Origin(file.name, omits_false=True)
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise McrlError(f"{origin.place(number)}: the row is not a JSON object, {{...}}.")
    keys = list(dict.fromkeys(key for row in rows for key in row))

    def convert(at: int) -> Column:
        only_text = all(_is_text(row.get(keys[at])) for row in rows)
        return _as_text(rows, keys[at]), "typed" if only_text else "json"

    return MemorySheet(origin, keys, file.remarks, convert)


def _values_in(file: TextFile) -> Iterator[Any]:
    data = bytearray()
    for chunk in file.chunks():
        data += chunk
        if len(data) > limits.JSON_DOCUMENT_BYTES:
            raise McrlError(
                f"{file.name} is past the limit of {limits.JSON_DOCUMENT_BYTES // limits.MEGABYTE} "
                "MB for a JSON array. Write it as JSON Lines, with one {...} a line."
            )
    text, end = file.decode(bytes(data), 1).rstrip(), 0
    if _nests_too_deeply(text):
        raise McrlError(f"{file.name}: values nest deeper than the limit of {limits.JSON_DEPTH}.")
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        try:
            value, end = json.JSONDecoder().raw_decode(text, space.end())
        except ValueError as error:
            raise McrlError(f"{file.name} is not valid JSON. {error}.") from error
        yield value


def _read_plain(lines: Lines, texts: pl.Series, columns: Sequence[str]) -> pl.DataFrame | None:
    """The cells as Polars reads them, unless the lines hold something that it gets wrong."""
    long = texts.filter(texts.str.len_bytes() > 2 * limits.JSON_DEPTH)
    brackets = long.str.count_matches("[", literal=True) + long.str.count_matches("{", literal=True)
    # Deep nesting would overflow its stack.
    if any(map(_nests_too_deeply, long.filter(brackets > limits.JSON_DEPTH))):
        return None
    if texts.is_empty() or not texts.str.starts_with("{").all():
        return None
    with suppress(pl.exceptions.PolarsError):
        # As text, since a type inferred from some rows would be forced on the others.
        frame = pl.read_ndjson(lines.data, schema=dict.fromkeys(columns, pl.String))
        # It spells a list without the backslashes in its strings, which is no longer JSON.
        escaped = frame.filter(texts.str.contains("\\", literal=True))
        if not any(cells.alias("cell").str.contains(r"^[\[{]").any() for cells in escaped):
            return frame if frame.height == len(texts) else None
    return None


def _nests_too_deeply(text: str) -> bool:
    if text.count("[") + text.count("{") <= limits.JSON_DEPTH:
        return False
    bare = np.frombuffer(_STRING.sub(b"", text.encode()), np.uint8)
    opens = np.isin(bare[np.isin(bare, list(b"[{}]"))], list(b"[{"))
    return bool(np.where(opens, 1, -1).cumsum().max(initial=0) > limits.JSON_DEPTH)


def _any_key(names: Collection[str]) -> str:
    """A pattern for lines that may have one of these plain names as a key, however spelled."""
    gap = r"[\s_\-]*"
    spelled = (gap.join(f"\\x{{{ord(letter):x}}}" for letter in name) for name in sorted(names))
    return rf'(?i)"{gap}(?:{"|".join(spelled)}){gap}"\s*:|\\u[^"]*"\s*:'


def _is_text(value: Any) -> bool:
    return value is None or isinstance(value, str)


def _as_text(rows: Sequence[Row], key: str) -> pl.Series:
    """Values as Polars spells them. An object keeps its keys, which a policy may ask for."""
    values = (row.get(key) for row in rows)
    texts = [
        json.dumps(each) if isinstance(each, dict | list) else json_text(each) for each in values
    ]
    return pl.Series(texts, dtype=pl.String)
