"""Writing tables, whole or not at all."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, groupby
from operator import methodcaller
from queue import Full, Queue
from typing import BinaryIO

import polars as pl
from polars.io.plugins import register_io_source

from mcrl.core.errors import McrlError
from mcrl.core.files import PathLike, atomic_write, check_writable
from mcrl.core.labels import show_some
from mcrl.logs.cells import SPACES
from mcrl.logs.formats import local_path
from mcrl.logs.formulas import guard

_MOST_WAITING = 8  # frames


def check_table_path(path: PathLike) -> None:
    """Refuse, before any work is done, a path that `write_table` would refuse."""
    target = local_path(path)
    if target.suffix.lower() not in _WRITERS:
        raise McrlError(
            f"Cannot write {path}: the name of a table must end in .csv, .tsv, .parquet or .jsonl."
        )
    check_writable(target)


def write_table(frame: pl.DataFrame, path: PathLike) -> None:
    """Write a frame in the format that the path's extension names."""
    write_tables([frame], path)


def write_tables(frames: Iterable[pl.DataFrame], path: PathLike) -> None:
    """Write frames of one schema as one table, holding only a few of them at a time."""
    check_table_path(path)
    target = local_path(path)
    remaining = iter(frames)
    first = next(remaining, None)
    if first is None:
        raise McrlError(f"Cannot write {path}: there is no table to write.")
    try:
        with atomic_write(target) as file, _with_system_errors():
            _WRITERS[target.suffix.lower()](chain([first], remaining), file)
    except pl.exceptions.PolarsError as error:
        reason = str(error).partition("\n")[0]
        raise McrlError(f"Cannot write {path}: {reason}") from error


@contextmanager
def _with_system_errors() -> Iterator[None]:
    """Polars gives the number of one, such as that of a full disk, only in its own message."""
    try:
        yield
    except (OSError, pl.exceptions.PolarsError) as error:
        if found := re.search(r"\(os error (\d+)\)", str(error)):
            raise OSError(int(found[1]), os.strerror(int(found[1]))) from error
        raise


def _write_delimited(frames: Iterator[pl.DataFrame], file: BinaryIO, separator: str) -> None:
    def needs_quotes(frame: pl.DataFrame) -> bool:
        """Without them, a label such as 13,2 would pass for a number with a decimal comma."""
        return separator != "," and any(map(_has_comma, frame))

    for number, (quotes, alike) in enumerate(groupby(map(_safe_frame, frames), needs_quotes)):
        style = "non_numeric" if quotes else "necessary"
        options = {"include_header": number == 0, "separator": separator, "quote_style": style}
        _stream(alike, methodcaller("sink_csv", file, **options))


def _safe_frame(frame: pl.DataFrame) -> pl.DataFrame:
    names = guard(pl.Series(frame.columns, dtype=pl.String))
    return pl.DataFrame(dict(zip(names, map(_safe_column, frame), strict=True)))


def _has_comma(values: pl.Series) -> bool:
    return values.dtype == pl.String and values.alias("cell").str.contains(",").any()


def _safe_column(values: pl.Series) -> pl.Series:
    if isinstance(values.dtype, pl.String | pl.Categorical | pl.Enum):
        text = values.alias("cell").cast(pl.String)
        _check_apart(text, values.name)
        return guard(text)
    # Cells are read back as 64-bit floats, and the short spelling of a narrower one differs.
    is_narrow = values.dtype.is_float() and values.dtype != pl.Float64
    return values.cast(pl.Float64) if is_narrow else values


def _check_apart(text: pl.Series, name: str) -> None:
    """The reader takes the spaces off a cell, which must not make two labels one."""
    if (text.str.strip_chars(SPACES) != text).any():
        distinct = text.unique(maintain_order=True)
        merged = distinct.filter(distinct.str.strip_chars(SPACES).is_duplicated())
        if len(merged):
            raise McrlError(
                f"The labels {show_some(merged.to_list())} in column {name!r} differ only in their "
                "spaces, which a CSV or TSV file does not keep. Write .parquet or .jsonl."
            )


def _write_json_lines(frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    for frame in frames:
        file.write(frame.write_ndjson().encode())


def _write_parquet(frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    """These settings give a file of the usual size, in two thirds of the time."""
    _stream(frames, methodcaller("sink_parquet", file, compression_level=1, row_group_size=1 << 18))


def _stream(frames: Iterator[pl.DataFrame], sink: Callable[[pl.LazyFrame], None]) -> None:
    """Polars takes a table piece by piece, and keeps every core busy with it. It asks on a thread
    of its own, while the pieces must be made on this one."""
    first, waiting = next(frames), Queue[pl.DataFrame | None](_MOST_WAITING)
    if (second := next(frames, None)) is None:
        sink(first.lazy())
        return

    def pieces(*_: object) -> Iterator[pl.DataFrame]:
        while (frame := waiting.get()) is not None:
            yield frame

    def hand_over(frame: pl.DataFrame | None) -> None:
        while not writing.done():
            with suppress(Full):
                waiting.put(frame, timeout=0.1)
                return

    with ThreadPoolExecutor(1) as thread:
        writing = thread.submit(sink, register_io_source(pieces, schema=first.schema))
        try:
            for frame in chain([first, second], frames):
                hand_over(frame)
                if writing.done():
                    break
        finally:
            hand_over(None)
    writing.result()


_WRITERS: dict[str, Callable[[Iterator[pl.DataFrame], BinaryIO], None]] = {
    ".csv": partial(_write_delimited, separator=","),
    ".tsv": partial(_write_delimited, separator="\t"),
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
    ".parquet": _write_parquet,
    ".pq": _write_parquet,
}
