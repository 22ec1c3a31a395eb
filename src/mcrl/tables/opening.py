"""Opening a file or frame with the reader that fits it."""

import os
from collections.abc import Collection

import polars as pl

from mcrl.core.errors import McrlError
from mcrl.tables.cells import Sheet, reading
from mcrl.tables.formats import EXTENSIONS, format_of, local_path
from mcrl.tables.frames import PandasSheet, PolarsSheet, is_frame
from mcrl.tables.parquet import ParquetSheet
from mcrl.tables.text import TextFile


def open_sheet(source: object, expected: Collection[str] = ()) -> Sheet:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return PolarsSheet(source)
    if is_frame(source):
        return PandasSheet(source)
    if not isinstance(source, str | os.PathLike):
        raise McrlError(
            f"A table is a path, or a Polars or pandas frame; got {type(source).__name__}."
        )
    name = os.fspath(source)
    path = local_path(source).absolute()  # Workers may run in another folder.
    with reading(name):
        if not path.exists():
            raise McrlError(f"Cannot read {name}: there is no such file.")
        if not path.is_file():
            raise McrlError(f"Cannot read {name}: it is not a regular file.")
    # Each of these readers takes some time to import, and most runs need just one.
    match format_of(path):
        case "delimited":
            from mcrl.tables.delimited import DelimitedSheet

            return DelimitedSheet(TextFile(path, name), expected)
        case "json lines":
            from mcrl.tables.json_lines import JsonLinesSheet

            return JsonLinesSheet(TextFile(path, name))
        case "parquet":
            return ParquetSheet(path, name)
        case "excel":
            from mcrl.tables.excel import ExcelSheet

            return ExcelSheet(path, name, expected)
    raise McrlError(f"Cannot read {name}: the name of a table must end in {EXTENSIONS}.")
