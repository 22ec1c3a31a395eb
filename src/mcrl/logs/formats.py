"""Which format a path names."""

import os
import re
from pathlib import Path
from typing import Literal

from mcrl.core.errors import McrlError
from mcrl.core.files import PathLike

Format = Literal["delimited", "json", "parquet", "excel"]

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst", ".zstd", ".zz", ".zlib")
_TEXT: dict[str, Format] = {
    ".csv": "delimited",
    ".tsv": "delimited",
    ".txt": "delimited",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
}
_FORMATS: dict[str, Format] = {
    **_TEXT,
    ".parquet": "parquet",
    ".pq": "parquet",
    ".xlsx": "excel",
    ".xlsm": "excel",
}
EXTENSIONS = ".csv, .tsv, .txt, .json, .jsonl, .parquet or .xlsx"
_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")


def format_of(path: PathLike) -> Format | None:
    stem, last = os.path.splitext(os.fspath(path).lower())
    return _TEXT.get(os.path.splitext(stem)[1]) if last in COMPRESSIONS else _FORMATS.get(last)


def local_path(path: PathLike) -> Path:
    """A path on this machine. Polars would fetch a URL, so none may reach it."""
    text = os.fspath(path)
    if _URL.match(text):
        raise McrlError(f"{text} is a URL, and only local files are read or written. Use a path.")
    if "\0" in text:
        raise McrlError(f"{text!r} is not a path.")
    return Path(os.path.expanduser(text))
