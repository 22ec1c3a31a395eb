"""Text files as UTF-8, in chunks that end where a row ends."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mcrl.core.errors import McrlError
from mcrl.tables import limits
from mcrl.tables.cells import reading
from mcrl.tables.scratch import FileSpan, Scratch, Span

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

_LINE_END = re.compile(rb"\r\n|\n|\r")
_LF, _CR = b"\n\r"
LARGE_IS_UTF8 = f"A file of over {limits.DECODED_BYTES // limits.MEGABYTE} MB must be UTF-8."
TOO_LONG = f"the row is longer than the limit of {limits.LINE_BYTES // limits.MEGABYTE} MB."


def decode(data: bytes, name: str) -> str:
    return str(_recognise(data, name))


def _recognise(data: bytes, name: str) -> "CharsetMatch":
    from charset_normalizer import from_bytes

    # A sample of one character turns off the guessing of languages, which misjudges short
    # tables. What is left is the byte-order mark, and whether all the bytes are valid.
    match = from_bytes(
        data,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=float("inf"),
        preemptive_behaviour=False,
    ).best()
    if match is None or "\0" in str(match):
        raise McrlError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return match


@dataclass(frozen=True)
class Chunk:
    span: Span
    first_line: int
    lines: int


@dataclass(frozen=True)
class TextFile:
    path: Path
    name: str

    def head(self) -> str:
        """The first lines."""
        with self._open() as file:
            data = file.read(limits.HEAD_BYTES)
        if len(data) == limits.HEAD_BYTES:
            end = max(data.rfind(b"\n"), data.rfind(b"\r"))
            if end < 0:
                raise McrlError(
                    f"{self.name}, row 1: the row is longer than the limit of "
                    f"{limits.HEAD_BYTES // 1024} kB for a first row."
                )
            data = data[: end + end % 2]  # An even length splits no character of UTF-16.
        text = decode(data, self.name)
        if not text.strip():
            raise McrlError(f"{self.name} is empty.")
        return text

    def chunks(
        self, scratch: Scratch, *, skip: int, quoted: bool, empty: re.Pattern[bytes]
    ) -> Iterator[Chunk]:
        """All but the first `skip` lines, leaving out chunks that are wholly `empty`.

        With `quoted`, a line break between quotes does not end a row.
        """
        with self._open() as file:
            stream, in_place = self._as_utf8(file)
            data = stream.read(limits.HEAD_BYTES * 3)  # The head may have grown as UTF-8.
            offset = _after_lines(data, skip)
            data, line, more = data[offset:], skip + 1, True
            while more:
                fresh = stream.read(limits.BLOCK_BYTES)
                more = len(fresh) == limits.BLOCK_BYTES
                data += fresh
                end = _last_row_end(data, quoted) if more else len(data)
                rows, data = data[:end], data[end:]
                lines = _count_lines(rows)
                if len(data) > limits.LINE_BYTES:
                    hint = " Is a quote left open?" if quoted and b'"' in data else ""
                    raise McrlError(f"{self.name}, row {line + lines}: {TOO_LONG}{hint}")
                if not empty.fullmatch(rows):
                    span = FileSpan(self.path, offset, end) if in_place else scratch.keep(rows)
                    yield Chunk(span, line, lines + 1)
                offset, line = offset + end, line + lines
                self._check_expansion(offset)

    @property
    def _compressed(self) -> bool:
        return self.path.suffix.lower() == ".gz"

    @contextmanager
    def _open(self) -> Iterator[io.BufferedIOBase]:
        with (
            reading(self.name, EOFError, zlib.error),
            gzip.open(self.path) if self._compressed else self.path.open("rb") as file,
        ):
            yield file

    def _as_utf8(self, file: io.BufferedIOBase) -> tuple[io.BufferedIOBase, bool]:
        """A stream of UTF-8, and whether those are the very bytes on disk."""
        if self._compressed or self.path.stat().st_size <= limits.DECODED_BYTES:
            data = file.read(limits.DECODED_BYTES + 1)
            if len(data) <= limits.DECODED_BYTES:
                match = _recognise(data, self.name)
                if match.encoding != "utf_8" or match.bom:
                    return io.BytesIO(str(match).encode()), False
            file.seek(0)
        return file, not self._compressed

    def _check_expansion(self, size: int) -> None:
        if size > limits.DECODED_BYTES and size > limits.GZIP_RATIO * self.path.stat().st_size:
            raise McrlError(
                f"{self.name} unpacks to more than {limits.GZIP_RATIO} times its size, which is "
                "the limit. Unpack it first."
            )


def _after_lines(data: bytes, lines: int) -> int:
    if lines == 0:
        return 3 if data.startswith(b"\xef\xbb\xbf") else 0
    last = next(islice(_LINE_END.finditer(data), lines - 1, None), None)
    return len(data) if last is None else last.end()


def _last_row_end(data: bytes, quoted: bool) -> int:
    # A final CR may be half of a CRLF, so it is left for the next chunk.
    end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
    if not quoted or b'"' not in data or data.count(b'"', 0, end) % 2 == 0:
        return end
    view = np.frombuffer(data, np.uint8, end)
    inside = np.logical_xor.accumulate(view == ord('"'))
    ends = np.flatnonzero(((view == _LF) | (view == _CR)) & ~inside)
    return int(ends[-1]) + 1 if len(ends) else 0


def _count_lines(data: bytes) -> int:
    view = np.frombuffer(data, np.uint8)
    lines = int(np.count_nonzero(view == _LF))
    if b"\r" in data:
        lines += int(np.count_nonzero((view[:-1] == _CR) & (view[1:] != _LF)))
        lines += data.endswith(b"\r")
    return lines
