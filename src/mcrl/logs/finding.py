"""Finding the files that a path, glob, folder or list names."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatch
from itertools import takewhile
from pathlib import Path
from typing import NoReturn

from mcrl.core.errors import McrlError
from mcrl.core.files import PathLike
from mcrl.logs.cells import reading
from mcrl.logs.formats import EXTENSIONS, format_of, local_path

_WILDCARD = re.compile(r"[*?\[]")
_GYMNASIUM_ID = re.compile(r"[\w.:-]+(/[\w.-]+)?-v[0-9]+")
# Any other file beside a log may hold more of its rows, in a form that cannot be read.
_NO_DATA = re.compile(
    r"\.(md|rst|html?|pdf|docx?|pptx?|png|jpe?g|gif|svg|py|pyc|ipynb|r|sh|sql|ya?ml|toml|ini|cfg"
    r"|run|crc|md5|sha256|lock)$|^(readme|license|licence|makefile|success|thumbs\.db)$",
    re.IGNORECASE,
)
# Such tables keep their superseded files, and only their own records tell which those are.
_VERSIONED = {
    "_delta_log": ("a Delta", "polars.scan_delta(path)"),
    "metadata/*.metadata.json": ("an Iceberg", "polars.scan_iceberg(path)"),
    ".hoodie": ("a Hudi", "an export of its current rows"),
}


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
    path = Path(os.path.expanduser(source))
    with reading(str(source)):
        return bool(os.fspath(source)) and _is_search(path) and any(map(format_of, _search(path)))


def find_files(sources: Iterable[PathLike]) -> list[Path]:
    files = [file for source in sources for file in _expand(source)]
    seen: set[str] = set()
    for file in files:
        if (real := os.path.realpath(file)) in seen:
            raise McrlError(f"{file} is named twice, so its rows would count twice.")
        seen.add(real)
    return files


def would_find(source: Path, path: Path) -> bool:
    """Whether a file at `path`, which need not exist yet, is among those that `source` names."""
    if not _is_search(source):
        return source.resolve() == path.resolve()
    root, pattern = _split_pattern(source)
    spellings = [
        (root.resolve(), path.parent.resolve() / path.name),
        (root.resolve(), path.resolve()),
    ]
    spellings.append((Path(os.path.abspath(root)), Path(os.path.abspath(path))))
    return any(
        _matches(pattern, parts := file.relative_to(folder).parts) and _is_wanted(pattern, parts)
        for folder, file in spellings
        if folder in file.parents
    )


def _expand(source: PathLike) -> list[Path]:
    path = local_path(source)
    with reading(str(source)):
        if not _is_search(path):
            return [path]
        found = sorted(set(_search(path)), key=_natural)
        _check_unversioned(found)
    unread = [file for file in found if format_of(file) is None]
    if len(unread) == len(found):
        problem = "The folder {} holds no table" if path.is_dir() else "No table matches {}"
        raise McrlError(f"{problem.format(source)}. A table's name ends in {EXTENSIONS}.")
    if unread:
        raise McrlError(
            f"{source} includes {unread[0]}, which may hold rows but cannot be read: a table's "
            f"name ends in {EXTENSIONS}. Convert or move it, or name only the files that you mean, "
            "with a glob such as 'logs/*.csv'."
        )
    return found


def _is_search(path: Path) -> bool:
    return os.path.isdir(path) or (bool(_WILDCARD.search(str(path))) and not os.path.exists(path))


def _split_pattern(path: Path) -> tuple[Path, Sequence[str]]:
    """The folder in which a search begins, and the parts of the glob below it."""
    fixed = len(list(takewhile(lambda part: not _WILDCARD.search(part), path.parts)))
    return (path, ()) if path.is_dir() else (Path(*path.parts[:fixed]), path.parts[fixed:])


def _search(path: Path) -> Iterator[Path]:
    """The files in a folder at any depth, or those that a glob matches, that may hold data."""
    root, pattern = _split_pattern(path)
    for match in glob.iglob(str(path), recursive=True) if pattern else [path]:
        for file in _files_under(Path(match)):
            if _is_wanted(pattern, file.relative_to(root).parts):
                yield file


def _files_under(path: Path) -> Iterator[Path]:
    def fail(error: OSError) -> NoReturn:
        raise McrlError(f"Cannot read {error.filename}: {error.strerror}.")

    if not path.is_dir():
        yield path
        return
    for folder, inner, names in os.walk(path, onerror=fail, followlinks=True):
        inner[:] = [name for name in inner if not _is_aside(name)]
        yield from (Path(folder, name) for name in names)


def _is_aside(name: str) -> bool:
    """What Spark, Excel and others keep beside the data: `_temporary`, `~$log.xlsx`, `.git`."""
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def _is_wanted(pattern: Sequence[str], parts: Sequence[str]) -> bool:
    """A name that is usually set aside counts where the glob spells out how it begins."""
    spelled = [each for each in pattern if _is_aside(each)]
    return not _NO_DATA.search(parts[-1]) and all(
        not _is_aside(part) or any(fnmatch(part, each) for each in spelled) for part in parts
    )


def _matches(pattern: Sequence[str], parts: Sequence[str]) -> bool:
    """Whether a glob matches a path, or a folder that holds it."""
    if not pattern or not parts:
        return not pattern
    if pattern[0] == "**":
        return _matches(pattern[1:], parts) or _matches(pattern, parts[1:])
    return fnmatch(parts[0], pattern[0]) and _matches(pattern[1:], parts[1:])


def _check_unversioned(files: Sequence[Path]) -> None:
    parquet = (file.absolute() for file in files if format_of(file) == "parquet")
    for folder in {folder for file in parquet for folder in file.parents}:
        for sign, (kind, mend) in _VERSIONED.items():
            if glob.glob(sign, root_dir=folder):
                raise McrlError(
                    f"{folder} is {kind} table, whose files also hold rows that were since changed "
                    f"or deleted. Pass {mend} as the log."
                )


def _natural(path: Path) -> tuple[list[str | int], str]:
    """Puts day-2 before day-10, which matters where file order is the order of steps."""
    pieces = re.split(r"([0-9]+)", str(path))
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], str(path)
