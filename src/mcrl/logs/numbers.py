"""Cells as numbers and as flags."""

import math
from dataclasses import replace

import polars as pl

from mcrl.logs.cells import Cells

# Either a decimal or a count of thousands. It is read as a decimal or refused, never as 1234.
_AMBIGUOUS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}%?$"
_POINT = r"^[+-]?([0-9]*|[1-9][0-9]{0,2}(,[0-9]{3})+)\.[0-9]+([eE][+-]?[0-9]+)?%?$"
_COMMA = r"^[+-]?([0-9]*|[1-9][0-9]{0,2}(\.[0-9]{3})+),[0-9]+([eE][+-]?[0-9]+)?%?$"
_COMMA_GROUPS = r"^[+-]?[1-9][0-9]{0,2}(,[0-9]{3}){2,}$"
_POINT_GROUPS = r"^[+-]?[1-9][0-9]{0,2}(\.[0-9]{3}){2,}$"
_GAP = "[ \u00a0\u202f'’]"
_GAP_GROUPS = rf"^[+-]?[1-9][0-9]{{0,2}}({_GAP}[0-9]{{3}})+([.,][0-9]+)?$"

_FLAG_WORDS = dict.fromkeys(["true", "t", "yes", "y"], "1")
_FLAG_WORDS |= dict.fromkeys(["false", "f", "no", "n"], "0")


def shown_marks(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Which cells can only have a decimal point, and which only a decimal comma."""
    clear = ~text.str.contains(_AMBIGUOUS)
    return text.str.contains(_POINT) & clear, text.str.contains(_COMMA) & clear


def read_numbers(cells: Cells) -> pl.Series:
    """A column as finite floats."""
    values = cells.values
    kind = values.dtype
    if kind.is_numeric() or kind in (pl.Boolean, pl.Null):
        numbers = cells.filled().cast(pl.Float64)
    elif kind == pl.String:
        numbers = values.cast(pl.Float64, strict=False)
        if numbers.has_nulls() or cells.origin.decimal_mark != ".":
            numbers = cells.by_distinct(_parse)
    else:
        raise cells.error(cells.filled().is_not_null(), "{} is not a number.")
    if not math.isfinite(numbers.sum()):
        cells.check(~numbers.is_finite(), "{} is not a finite number.")
    return numbers


def _parse(cells: Cells) -> pl.Series:
    """Numbers as spreadsheets show them: 0,5 or 1,234.50 or 1 234 or 25%, and (2) for −2."""
    text = cells.filled().str.replace("−", "-", literal=True).str.replace(f"{_GAP}%$", "%")
    if (text.str.ends_with(")") | text.str.ends_with("-")).any():
        text = text.str.replace(r"^(?:\(([0-9].*)\)|([0-9].*)-)$", "-${1}${2}")
    points, commas = shown_marks(text)
    mark = cells.origin.decimal_mark
    if points.any() != commas.any():
        mark = "." if points.any() else ","
    unsure = text.str.contains(_AMBIGUOUS)
    if mark is not None:
        unsure &= ~text.str.contains(mark, literal=True)
    cells.check(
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
    return cells.complete(numbers, "{} is not a number.")


def as_flags(values: pl.Series) -> pl.Series:
    """Null where a value is no flag."""
    if values.dtype == pl.String:
        words = values.str.to_lowercase().replace(_FLAG_WORDS)
        values = words.str.replace(r"^([01]),(0+)$", "${1}").cast(pl.Float64, strict=False)
    if values.dtype.is_numeric():
        return (values == 1).set((values != 1) & (values != 0), None)
    return values if values.dtype == pl.Boolean else pl.Series(dtype=pl.Boolean).clear(len(values))


def read_flags(cells: Cells) -> pl.Series:
    if cells.origin.omits_false:
        cells = replace(cells, values=cells.values.fill_null("false"))
    return cells.by_distinct(_read_flags)


def _read_flags(cells: Cells) -> pl.Series:
    problem = "{} is not a flag. Write true or false, yes or no, 1 or 0."
    return cells.complete(as_flags(cells.filled()), problem)
