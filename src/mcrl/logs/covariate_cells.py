"""A covariate's cells: numbers or the names of categories, either of which may be blank."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from mcrl.core.errors import McrlError
from mcrl.logs.cells import SPACES, Cells
from mcrl.logs.formulas import unguard
from mcrl.logs.label_cells import MISSING
from mcrl.logs.numbers import read_numbers
from mcrl.logs.sheet import Sheet

_BLANKS = ["", *MISSING, "None"]
_LIKE_NUMBER = r"^(?i)([+\-−(]?[0-9.,][0-9.,\s'’]*(e[+-]?[0-9]+)?\s?[%)]?|true|false)$"


def holds_numbers(columns: Sequence[tuple[Sheet, str]]) -> bool:
    """Whether most of its first cells do. Any other cell is then an error, and not a category."""
    texts = []
    for sheet, column in columns:
        dtype = sheet.kind(column)[0]
        if dtype.is_nested():
            raise McrlError(
                f"{sheet.name}: the covariate {column!r} holds lists or objects. Give each "
                "part a column of its own."
            )
        if dtype.is_numeric() or dtype == pl.Boolean:
            return True
        if dtype == pl.String:
            texts += sheet.sample(column).str.strip_chars(SPACES).to_list()
    filled = pl.Series([text for text in texts if text not in _BLANKS], dtype=pl.String)
    return 2 * filled.str.contains(_LIKE_NUMBER).sum() > len(filled)


def read_covariate(cells: Cells, as_numbers: bool) -> pl.Series:
    values = cells.values
    if not as_numbers:
        names = values.cast(pl.String).str.strip_chars(SPACES).replace("", None)
        return unguard(names) if cells.origin.guards_formulas else names
    if values.dtype == pl.String:
        values = values.str.strip_chars(SPACES).replace(_BLANKS, None)
    elif values.dtype == pl.Float32:  # as the numbers that they show
        values = values.cast(pl.String).cast(pl.Float64)
    values = values.fill_nan(None) if values.dtype.is_float() else values
    filled, numbers = (
        values.is_not_null().arg_true(),
        pl.Series(dtype=pl.Float64).clear(len(values)),
    )
    if not len(filled):
        return numbers
    rows = pl.Series(cells.rows).gather(filled).to_numpy() if values.has_nulls() else cells.rows
    try:
        return numbers.scatter(
            filled, read_numbers(replace(cells, values=values[filled], rows=rows))
        )
    except McrlError as error:
        error.append("Leave an unknown covariate blank or, if these are categories, name them all.")
        raise
