"""Finding the files that a path, glob, folder or list names."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from mcrl.core.errors import McrlError
from mcrl.core.files import PathLike
from mcrl.tables.cells import reading
from mcrl.tables.formats import EXTENSIONS, format_of, local_path

_WILDCARD = re.compile(r"[*?\[]")
_GYMNASIUM_ID = re.compile(r"[\w.:-]+(/[\w.-]+)?-v[0-9]+")


def names_tables(source: object) -> bool:
    """Whether this is a path, glob or folder of tables, or a list of those."""
    if isinstance(source, list | tuple):
        return bool(source) and all(map(names_tables, source))
    if not isinstance(source, str | os.PathLike):
        return False
    if format_of(source) is not None:
        return True
    # A folder of results may well be named after its environment.
    if isinstance(source, str) and _GYMNASIUM_ID.fullmatch(source):
        return False
    path = os.path.expanduser(source)
    if os.path.isdir(path):
        return any(_tables_under(path))
    return bool(_WILDCARD.search(path)) and any(_tables_matching(path))


def find_files(sources: Iterable[PathLike]) -> list[Path]:
    files = [file for source in sources for file in _expand(source)]
    seen: set[str] = set()
    for file in files:
        if (real := os.path.realpath(file)) in seen:
            raise McrlError(f"{file} is named twice, so its rows would count twice.")
        seen.add(real)
    return files


def _expand(source: PathLike) -> list[Path]:
    path = local_path(source)
    with reading(str(source)):
        if path.is_dir():
            found, problem = list(_tables_under(str(path))), "The folder {} holds no table"
        elif _WILDCARD.search(str(path)) and not path.exists():
            found, problem = list(_tables_matching(str(path))), "No table matches {}"
        else:
            return [path]
    if not found:
        raise McrlError(f"{problem.format(source)}. A table's name ends in {EXTENSIONS}.")
    return [Path(name) for name in sorted(set(found), key=_natural)]


def _tables_under(folder: str) -> Iterator[str]:
    """Leaves out what Spark and Excel keep beside the data: `_temporary`, `~$log.xlsx`."""
    for name in glob.iglob("**", root_dir=folder, recursive=True):
        path = os.path.join(folder, name)
        aside = any(part.startswith(("_", "~$")) for part in Path(name).parts)
        if format_of(name) and not aside and os.path.isfile(path):
            yield path


def _tables_matching(pattern: str) -> Iterator[str]:
    for name in glob.iglob(pattern, recursive=True):
        if os.path.isdir(name):
            yield from _tables_under(name)
        elif format_of(name):
            yield name


def _natural(name: str) -> tuple[list[str | int], str]:
    """Puts day-2 before day-10, which matters where file order is the order of steps."""
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name
