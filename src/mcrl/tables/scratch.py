"""A place for bytes that are needed again later: memory at first, then a temporary file."""

import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mcrl.core.errors import McrlError
from mcrl.tables import limits


@dataclass(frozen=True)
class FileSpan:
    """A stretch of a file."""

    path: Path
    offset: int
    size: int


Span = bytes | FileSpan


def fetch(span: Span, start: int = 0, stop: int | None = None) -> bytes:
    if isinstance(span, bytes):
        return span[start:stop]
    size = (span.size if stop is None else stop) - start
    with span.path.open("rb") as file:
        file.seek(span.offset + start)
        data = file.read(size)
    if len(data) != size:
        raise McrlError(f"{span.path} changed while it was being read.")
    return data


class Scratch:
    """Keeps bytes until its `with` block ends. Threads may share it."""

    def __init__(self) -> None:
        self._room = limits.SCRATCH_MEMORY
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._folder is not None:
            self._folder.cleanup()

    def keep(self, data: bytes) -> Span:
        with self._lock:
            if len(data) <= self._room:
                self._room -= len(data)
                return data
            try:
                return self._append(data)
            except OSError as error:
                raise McrlError(
                    f"Cannot write a temporary file: {error.strerror or error}. "
                    "Set TMPDIR to a folder with room for a copy of the data."
                ) from error

    def _append(self, data: bytes) -> FileSpan:
        if self._folder is None:
            self._folder = tempfile.TemporaryDirectory(prefix="mcrl-", ignore_cleanup_errors=True)
        path = Path(self._folder.name).absolute() / "scratch"
        with path.open("ab") as file:
            offset = file.tell()
            file.write(data)
        return FileSpan(path, offset, len(data))
