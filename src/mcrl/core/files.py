"""Writing a file so that it is either whole or as it was."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from mcrl.core.errors import WriteError

PathLike = str | os.PathLike[str]


def expanded(path: PathLike) -> Path:
    """With `~` as the home folder, as a shell would have it."""
    return Path(os.path.expanduser(path))


def check_writable(path: PathLike) -> None:
    """Refuse, before any work is done, a path that could not be written afterwards."""
    target = expanded(path)
    try:
        is_folder = target.is_dir()
    except OSError as error:
        raise WriteError(f"Cannot write {path}: {error.strerror}.") from error
    if is_folder:
        raise WriteError(f"Cannot write {path}: it is a folder. Name a file.")
    if target.exists() and not target.is_file():
        raise WriteError(f"Cannot write {path}: it is not a regular file.")
    if not target.parent.is_dir():
        raise WriteError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if not os.access(target.parent, os.W_OK):
        raise WriteError(f"Cannot write {path}: the folder {target.parent} is read-only.")


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` only once it is complete and on disk."""
    check_writable(path)
    target = expanded(path).resolve()
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise WriteError(
            f"Cannot write {path}: {error.strerror or error}. Any earlier file is as it was."
        ) from error
    finally:
        with suppress(OSError):
            draft.unlink()
