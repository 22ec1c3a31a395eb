"""Opening a file or frame with the reader that fits it."""

import os
from collections.abc import Sequence

from mcrl.core.errors import McrlError
from mcrl.logs.cells import reading
from mcrl.logs.delimited import DelimitedSheet
from mcrl.logs.excel import open_workbook
from mcrl.logs.formats import EXTENSIONS, format_of, local_path
from mcrl.logs.frames import FrameSheet, is_frame
from mcrl.logs.header import Expected
from mcrl.logs.json_rows import open_json
from mcrl.logs.sheet import EmptyFile, ParquetSheet, Sheet
from mcrl.logs.text import TextFile


def open_sheets(
    source: object,
    expected: Expected,
    titles: Sequence[str] | None = None,
    encoding: str | None = None,
    *,
    every_column: bool = False,
) -> Sequence[Sheet]:
    """One sheet, unless `titles` names more of a workbook's."""
    if is_frame(source):
        return [FrameSheet(source)]
    if not isinstance(source, str | os.PathLike):
        raise McrlError(
            f"A table is a path, or a Polars or pandas frame; got {type(source).__name__}."
        )
    name = os.fspath(source)
    path = local_path(source).absolute()  # Workers may run in another folder.
    kind = format_of(path)
    with reading(name):
        if not path.exists():
            raise McrlError(f"Cannot read {name}: there is no such file.")
        if not path.is_file():
            raise McrlError(f"Cannot read {name}: it is not a regular file.")
        if kind is not None and not path.stat().st_size:
            raise EmptyFile(f"{name} is empty.")
        match kind:
            case "delimited":
                return [DelimitedSheet(TextFile(path, name, encoding), expected.names)]
            case "json":
                wanted = None if every_column else expected.names
                return [open_json(TextFile(path, name, encoding), wanted)]
            case "parquet":
                return [ParquetSheet(path, name)]
            case "excel":
                return open_workbook(path, name, expected, titles)
    raise McrlError(f"Cannot read {name}: the name of a table must end in {EXTENSIONS}.")
