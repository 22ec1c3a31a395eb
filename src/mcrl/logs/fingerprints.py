"""Digests by which a saved run knows its log."""

import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mcrl.logs.cells import reading
from mcrl.logs.list_rows import ITEM, ROW, ListRows
from mcrl.logs.roles import is_by_other_name
from mcrl.logs.sheet import Columns, Sheet

if TYPE_CHECKING:
    from mcrl.logs.log import Log

_READ_BY_FIRST_RELEASE = re.compile(r"\.((csv|tsv|txt|jsonl|ndjson)(\.gz)?|parquet|pq|xls[xm])$")


def reading_options(log: "Log") -> dict[str, Any]:
    """Those that were given, beside the ones that show in the roles."""
    return {k: v for k, v in log.choices.given().items() if k not in ("columns", "one_step")}


def current(log: "Log") -> str:
    folders = [
        {name: value for name, value in sheet.folders.items() if name in _names(sheet.roles)}
        for sheet in map(_as_stored, log.sheets)
    ]
    extras = reading_options(log) | ({"folders": folders} if any(folders) else {})
    return _digest(log, log.columns, log.paths, [extras] if extras else [])


def first_release(log: "Log") -> str:
    """mcrl 0.1 took no role from a folder or from a name such as `done`, and read fewer formats."""
    folders = _as_stored(log.sheets[0]).folders
    columns = {
        role: own
        for role, names in log.columns.items()
        if (own := [name for name in names if name not in folders])
        and role != "cluster"
        and not is_by_other_name(role, names, log.choices.columns)
    }
    paths = [path for path in log.paths if _READ_BY_FIRST_RELEASE.search(path.name.lower())]
    return _digest(log, columns, paths, [])


def _as_stored(sheet: Sheet) -> Sheet:
    return sheet.rolled if isinstance(sheet, ListRows) else sheet


def _names(columns: Columns) -> list[str]:
    every = (name for names in columns.values() for name in names if name not in (ROW, ITEM))
    return list(dict.fromkeys(every))


def _digest(log: "Log", columns: Columns, paths: Sequence[Path], extras: list[Any]) -> str:
    digest = hashlib.sha256(json.dumps([columns, log.one_step, *extras]).encode())
    for path in paths:
        with reading(str(path)), path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    if not log.paths and columns:
        sheet, names = _as_stored(log.sheets[0]), _names(columns)
        with reading(log.name):
            for block in sheet.blocks(names):
                for cells in block.cells(*names):
                    digest.update(cells.values.hash().to_numpy().tobytes())
    return digest.hexdigest()
