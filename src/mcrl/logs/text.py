"""Text files, unpacked and decoded, as pieces of whole rows in UTF-8."""

import bz2
import codecs
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from mcrl.core.errors import McrlError
from mcrl.logs import limits
from mcrl.logs.cells import reading
from mcrl.logs.formats import COMPRESSIONS
from mcrl.logs.sheet import EmptyFile

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252"}
_MEND = "Save it as UTF-8, or name its encoding with --encoding."


class Lines(NamedTuple):
    data: bytes
    numbers: range  # Counted from 1.


class TextFile:
    """Without an `encoding`, the first chunk of the file that is not ASCII settles it."""

    def __init__(self, path: Path, name: str, encoding: str | None) -> None:
        self.path, self.name, self._encoding = path, name, encoding
        self.remarks = [f"The text was read as {encoding}."] if encoding else []

    def head(self) -> bytes:
        """The first lines, of which the last may be cut off."""
        data = next(self.chunks(), b"")
        if not data.strip() and not any(chunk.strip() for chunk in self.chunks()):
            raise EmptyFile(f"{self.name} is empty.")
        return data

    def rows(self, *, skip: int = 0, quoted: bool = False) -> Iterator[Lines]:
        """All but the first `skip` lines. With `quoted`, a break between quotes ends no row."""
        rest, line, chunks = b"", skip + 1, self.chunks()
        head = next(chunks, b"")
        chunk: bytes | None = head[sum(map(len, head.splitlines(keepends=True)[:skip])) :]
        while chunk is not None:
            data, chunk = rest + chunk, next(chunks, None)
            if chunk is None and data and not data.endswith(b"\n"):
                data += b"\n"
            end = len(data) if chunk is None else _last_row_end(data, quoted)
            data, rest = data[:end], data[end:]
            if data:
                yield Lines(data, range(line, line := line + _count_line_ends(data)))
            if len(rest) > limits.ROW_BYTES:
                hint = " Is a quote left open?" if quoted and b'"' in rest else ""
                raise McrlError(
                    f"{self.name}, row {line}: the row is longer than the limit of "
                    f"{limits.ROW_BYTES // limits.MEGABYTE} MB.{hint}"
                )

    def decode(self, data: bytes, first_line: int) -> str:
        try:
            return data.decode()
        except UnicodeDecodeError as error:
            row = first_line + _count_line_ends(data[: error.start])
            raise McrlError(f"{self.name}, row {row}: the text is not UTF-8. {_MEND}") from None

    def chunks(self) -> Iterator[bytes]:
        """The text as UTF-8. What is so already passes through, for its parser to check."""
        decoder, size = None, 0
        most = max(limits.UNPACKED_BYTES, limits.UNPACKED_RATIO * self.path.stat().st_size)
        with reading(self.name, EOFError, zlib.error, lzma.LZMAError):
            for data in self._unpacked():
                if self._encoding is None and not data.isascii():
                    self._recognise(data)
                if self._encoding not in (None, "utf_8"):
                    decoder = decoder or codecs.getincrementaldecoder(self._encoding)()
                    data = self._recode(decoder, data)
                if b"\0" in data:
                    raise McrlError(f"{self.name} is not text, or is in an unusual form. {_MEND}")
                yield data if size else data.removeprefix(codecs.BOM_UTF8)
                if (size := size + len(data)) > most:
                    raise McrlError(
                        f"{self.name} unpacks to more than {limits.UNPACKED_RATIO} times its size, "
                        "which is the limit. Unpack it first."
                    )
            if decoder is not None:
                self._recode(decoder, b"")  # The file may stop within a character.

    def _recognise(self, data: bytes) -> None:
        from charset_normalizer import from_bytes

        # Without the end of its last line, the chunk splits no character, even in UTF-16.
        end = max(data.rfind(b"\n"), data.rfind(b"\r"))
        whole = len(data) < limits.HEAD_BYTES or end < 1
        # A sample of one character turns off the guessing of languages, which misjudges short
        # tables. What is left is the byte-order mark, and whether all the bytes are valid.
        match = from_bytes(
            data if whole else data[: end + end % 2],
            cp_isolation=list(_ENCODINGS),
            steps=1,
            chunk_size=1,
            threshold=float("inf"),
            preemptive_behaviour=False,
        ).best()
        if match is None:
            raise McrlError(f"{self.name} is not text in UTF-8, UTF-16 or Windows-1252. {_MEND}")
        self._encoding = match.encoding
        if (taken := _ENCODINGS[match.encoding]) != "UTF-8":
            remark = f"The text is not UTF-8, and was read as {taken}. --encoding names another."
            self.remarks.append(remark)

    def _recode(self, decoder: codecs.IncrementalDecoder, data: bytes) -> bytes:
        try:
            return decoder.decode(data, final=not data).encode()
        except UnicodeError as error:
            taken = _ENCODINGS.get(str(self._encoding), self._encoding)
            raise McrlError(f"{self.name} is not text in {taken}. {_MEND}") from error

    def _unpacked(self) -> Iterator[bytes]:
        """A short chunk for the header, and then long ones. Each ends with a line if it can."""
        suffix = self.path.suffix.lower()
        if suffix in COMPRESSIONS and suffix not in _OPENERS:
            # Python has no Zstandard, so Polars unpacks that, and zlib with it.
            scan = pl.scan_lines(self.path, glob=False, credential_provider=None)
            for batch in scan.collect_batches(chunk_size=limits.BLOCK_BYTES // 200 + 1):
                yield batch.to_series().str.join("\n").cast(pl.Binary)[0] + b"\n"
            return
        with _OPENERS.get(suffix, open)(self.path, "rb") as file:
            size = limits.HEAD_BYTES
            while data := file.read(size) + file.readline(size):
                yield data
                size = limits.BLOCK_BYTES


def check_encoding(encoding: object) -> None:
    try:
        if encoding is not None:
            "".encode(encoding)  # type: ignore[arg-type]
    except (LookupError, TypeError, ValueError):
        raise McrlError(
            f"--encoding {encoding!r} is not known. Name one such as shift_jis, cp1251 or utf-16."
        ) from None


def count(data: bytes, character: str) -> int:
    """Several times quicker than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def _count_line_ends(data: bytes) -> int:
    if b"\r" not in data:
        return count(data, "\n")
    view = np.frombuffer(data + b" ", np.uint8)
    return count(data, "\n") + int(np.count_nonzero((view[:-1] == 13) & (view[1:] != 10)))


def _last_row_end(data: bytes, quoted: bool) -> int:
    odd = quoted and b'"' in data and count(data, '"') % 2 == 1
    stop = len(data)
    while True:
        # A final CR may be half of a CRLF, so it is left for the next piece.
        end = data.rfind(b"\n", 0, stop) + 1
        end = max(end, data.rfind(b"\r", end, min(stop, len(data) - 1)) + 1)
        odd ^= quoted and data.count(b'"', end, stop) % 2 == 1
        if not odd or not end:
            return end
        stop, odd = data.rfind(b'"', 0, end), False
