"""Reading a racetrack from text."""

import os
import re
from importlib import resources
from pathlib import Path

from mcrl.core.errors import McrlError
from mcrl.core.files import PathLike

BUILT_IN = ("bend", "sweep")
MAX_BYTES = 1_000_000
MAX_SIDE = 200

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_KEY = "Use # for wall, . for track, S for start and F for finish."
_NOT_A_CELL = re.compile(r"[^#.SFsf]")


def read_track(track: PathLike) -> tuple[str, ...]:
    """The rows of a built-in track or of a file, top first, in capitals and of one length."""
    if not isinstance(track, str | os.PathLike):
        raise McrlError(f"The track must be {', '.join(BUILT_IN)} or a file, not {track!r}.")
    if track in BUILT_IN:
        text = (resources.files("mcrl.tasks") / "tracks" / f"{track}.txt").read_text("utf-8")
    else:
        text = _read_text(track)
    return _parse(text, str(track))


def _read_text(path: PathLike) -> str:
    from charset_normalizer import from_bytes

    try:
        with Path(path).expanduser().open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except (OSError, ValueError, RuntimeError) as error:
        raise McrlError(
            f"Cannot read the track {path}: {getattr(error, 'strerror', error)}. "
            f"Name a text file, or one of {', '.join(BUILT_IN)}."
        ) from None
    if len(content) > MAX_BYTES:
        raise McrlError(f"{path} is too large for a track: the limit is {MAX_BYTES:,} bytes.")
    # A track is nearly all punctuation, which by default is taken for a wrong decoding.
    decoded = from_bytes(content, threshold=float("inf"), cp_isolation=_ENCODINGS).best()
    if decoded is None:
        raise McrlError(f"{path} is not text. Save the track as plain text. {_KEY}")
    return str(decoded)


def _parse(text: str, source: str) -> tuple[str, ...]:
    rows: list[str] = []
    for number, line in enumerate(text.splitlines(), start=1):
        row = line.rstrip()
        if not row:
            continue
        place = f"{source}, line {number}"
        if wrong := _NOT_A_CELL.search(row):
            raise McrlError(
                f"{place}, column {wrong.start() + 1}: {wrong[0]!r} is not a cell. {_KEY}"
            )
        if len(row) > MAX_SIDE or len(rows) == MAX_SIDE:
            raise McrlError(f"{place}: a track has at most {MAX_SIDE} rows and {MAX_SIDE} columns.")
        if rows and len(row) != len(rows[0]):
            raise McrlError(
                f"{place}, column {min(len(row), len(rows[0])) + 1}: this row has {len(row)} cells "
                f"and the first has {len(rows[0])}. Fill the shorter with # to the same length."
            )
        rows.append(row.upper())
    for letter, meaning in (("S", "start"), ("F", "finish")):
        if not any(letter in row for row in rows):
            raise McrlError(f"{source} has no {meaning} cell. {_KEY}")
    return tuple(rows)
