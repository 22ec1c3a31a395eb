"""Cells as numbers and as flags."""

import math

import polars as pl

from mcrl.tables.cells import Cells
from mcrl.tables.chunks import extremes, views

# Either a decimal or a count of thousands. It is read as a decimal or refused, never as 1234.
_AMBIGUOUS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}%?$"
_POINT = r"^[+-]?([0-9]*|[1-9][0-9]{0,2}(,[0-9]{3})+)\.[0-9]+([eE][+-]?[0-9]+)?%?$"
_COMMA = r"^[+-]?([0-9]*|[1-9][0-9]{0,2}(\.[0-9]{3})+),[0-9]+([eE][+-]?[0-9]+)?%?$"
_COMMA_GROUPS = r"^[+-]?[1-9][0-9]{0,2}(,[0-9]{3}){2,}$"
_POINT_GROUPS = r"^[+-]?[1-9][0-9]{0,2}(\.[0-9]{3}){2,}$"
_GAP = "[ \u00a0\u202f'’]"
_GAP_GROUPS = rf"^[+-]?[1-9][0-9]{{0,2}}({_GAP}[0-9]{{3}})+([.,][0-9]+)?$"

_TRUE = ["true", "t", "yes", "y", "1", "1.0", "1,0", "1.00", "1,00"]
_FALSE = ["false", "f", "no", "n", "0", "0.0", "0,0", "0.00", "0,00"]


def shown_marks(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Which cells can only have a decimal point, and which only a decimal comma."""
    clear = ~text.str.contains(_AMBIGUOUS)
    return text.str.contains(_POINT) & clear, text.str.contains(_COMMA) & clear


def read_numbers(cells: Cells, column: str) -> pl.Series:
    """A column as finite floats."""
    return read_bounded(cells, column)[0]


def read_bounded(cells: Cells, column: str) -> tuple[pl.Series, float, float]:
    """A column as finite floats, with the least and the greatest."""
    values = cells.values(column)
    kind = values.dtype
    if kind.is_numeric() or kind in (pl.Boolean, pl.Null):
        numbers = cells.filled(column).cast(pl.Float64)
    elif kind == pl.String:
        numbers = values.cast(pl.Float64, strict=False)
        if numbers.has_nulls() or cells.origin.decimal_mark != ".":
            numbers = _parse(cells, column)
    else:
        cells.refuse(column, cells.filled(column).is_not_null(), "{} is not a number.")
    low, high = extremes(views(numbers)) if len(numbers) else (0.0, 0.0)
    if not (math.isfinite(low) and math.isfinite(high)):
        cells.refuse(column, ~numbers.is_finite(), "{} is not a finite number.")
    return numbers, low, high


def _parse(cells: Cells, column: str) -> pl.Series:
    """Numbers as spreadsheets show them: 0,5 or 1,234.50 or 1 234 or 25%, and (2) for −2."""
    text = cells.filled(column).str.replace("−", "-", literal=True)
    text = text.str.replace(f"{_GAP}%$", "%")
    if (text.str.ends_with(")") | text.str.ends_with("-")).any():
        text = text.str.replace(r"^(?:\(([0-9].*)\)|([0-9].*)-)$", "-${1}${2}")
    points, commas = shown_marks(text)
    mark = cells.origin.decimal_mark
    if points.any() != commas.any():
        mark = "." if points.any() else ","
    unsure = text.str.contains(_AMBIGUOUS)
    if mark is not None:
        unsure &= ~text.str.contains(mark, literal=True)
    if unsure.any():
        cells.refuse(
            column,
            unsure,
            "{} is ambiguous, since its mark could begin the decimals or group the thousands. "
            "Save the file with decimal points, commas between cells and no grouping.",
        )
    cell = pl.col("cell")
    bare = cell.str.replace_all(_GAP, "")
    rewritten = (
        pl.when(cell.str.contains(_COMMA) | cell.str.contains(_POINT_GROUPS))
        .then(cell.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True))
        .when(cell.str.contains(_POINT) | cell.str.contains(_COMMA_GROUPS))
        .then(cell.str.replace_all(",", "", literal=True))
        .when(cell.str.contains(_GAP_GROUPS))
        .then(bare.str.replace(",", ".", literal=True))
        .otherwise(cell)
        .str.replace("%", "e-2", literal=True)
        .str.replace(r"^(?i)true$", "1")
        .str.replace(r"^(?i)false$", "0")
    )
    numbers = text.to_frame("cell").select(rewritten.cast(pl.Float64, strict=False)).to_series()
    if numbers.has_nulls():
        cells.refuse(column, numbers.is_null(), "{} is not a number.")
    return numbers


def read_flags(cells: Cells, column: str) -> pl.Series:
    values = cells.filled(column)
    if values.dtype == pl.Boolean:
        return values
    if values.dtype.is_numeric():
        true, false = values == 1, values == 0
    elif values.dtype == pl.String:
        words = values.str.to_lowercase()
        true, false = words.is_in(_TRUE), words.is_in(_FALSE)
    else:
        true = false = values.is_null()
    if not (true | false).all():
        cells.refuse(
            column, ~(true | false), "{} is not a flag. Write true or false, yes or no, 1 or 0."
        )
    return true
