"""A saved run's container: one ZIP file of `run.json` and NumPy arrays. Nothing is pickled."""

import json
import math
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from mcrl.core.errors import McrlError
from mcrl.core.files import PathLike, atomic_write, expanded
from mcrl.core.stored import Tree

FORMAT, VERSION = "mcrl-run", 2
_INDEX = "run.json"
_TYPES = {np.dtype(code) for code in ("?", "i1", "i2", "i4", "i8", "u1", "u4", "u8", "f4", "f8")}


def write_archive(path: PathLike, tree: Tree) -> None:
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:

        def put_aside(array: Any) -> Any:
            if isinstance(array, np.generic):
                return array.item()
            name = f"{len(archive.filelist)}.npy"
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.ascontiguousarray(array), (1, 0), False)
            return {"$array": name}

        index = {"format": FORMAT, "version": VERSION, **tree}
        archive.writestr(_INDEX, json.dumps(index, default=put_aside, allow_nan=False))


def read_archive(path: PathLike) -> Tree:
    if not os.path.isfile(file := expanded(path)):
        raise McrlError(f"There is no saved run at {path}.")
    with reading(path), zipfile.ZipFile(file) as archive:
        # Members are stored as they are and read once, so memory is bounded by the file's size.
        unread = {member.filename: member for member in archive.infolist()}
        size = sum(member.file_size for member in unread.values())
        if size > os.path.getsize(file) or any(each.compress_type for each in unread.values()):
            raise ValueError("it has been compressed")
        text = archive.read(unread.pop(_INDEX))
        _check_version(path, json.loads(text))

        def fetch(entry: Tree) -> Any:
            return _array(archive, unread.pop(entry["$array"])) if "$array" in entry else entry

        tree: Tree = json.loads(
            text, object_hook=fetch, parse_float=_finite, parse_constant=_finite
        )
        return tree


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Whatever goes wrong in making sense of the file, the file is at fault."""
    try:
        yield
    except McrlError:
        raise
    except Exception as error:
        raise McrlError(
            f"{path} is damaged, or is not a saved run ({type(error).__name__}: "
            f"{str(error)[:200]}). It was left as it is."
        ) from error


def _check_version(path: PathLike, index: Tree) -> None:
    if index["format"] != FORMAT or index["version"] < 1:
        raise ValueError("it is of another format")
    if index["version"] > VERSION:
        raise McrlError(
            f"{path} has format version {index['version']}, newer than the {VERSION} that this "
            "mcrl reads. Upgrade mcrl. The file was left as it is."
        )


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number


def _array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Any:
    with archive.open(member) as file:
        np.lib.format.read_magic(file)
        shape, by_column, dtype = np.lib.format.read_array_header_1_0(file)
        content = file.read()  # to its end, where the checksum is tested
    if by_column or dtype not in _TYPES or math.prod(shape) * dtype.itemsize != len(content):
        raise ValueError(f"{member.filename} is not a plain array")
    return np.frombuffer(content, dtype).reshape(shape)
