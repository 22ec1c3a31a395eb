"""Cells as labels: cleaned in bulk, and made Python values one distinct label at a time."""

import json
from datetime import date, time
from decimal import Decimal
from typing import Any

import polars as pl

from mcrl.core.labels import Label, from_text, to_label
from mcrl.tables.cells import Cells, Spelling
from mcrl.tables.formulas import unguard
from mcrl.tables.frames import json_text

_DECIMAL = r"^([+-]?[0-9]+)%s([0-9]+(?:[eE][+-]?[0-9]+)?)$"


def clean_labels(cells: Cells, column: str, spelling: Spelling) -> pl.Series:
    """A column without blanks, and without the marks that its file's dialect left on it."""
    values = cells.filled(column, strip=spelling == "text")
    if values.dtype.is_float() and values.is_nan().any():
        cells.refuse(column, values.is_nan(), "the cell is NaN, which is not a label.")
    if values.dtype != pl.String:
        return values
    if cells.origin.guards_formulas:
        values = unguard(values)
    # A column that has decimal points too must mean something else by its commas.
    if (
        cells.origin.decimal_mark != "."
        and values.str.contains(",", literal=True).any()
        and not values.str.contains(_DECIMAL % r"\.").any()
    ):
        values = values.str.replace(_DECIMAL % ",", "${1}.${2}")
    return values


def as_text(values: pl.Series) -> pl.Series:
    """Typed values as text, to stand beside those of a file that has another type."""
    if values.dtype.is_float() or values.dtype.is_nested():
        return pl.Series(values.name, map(json_text, values.to_list()), dtype=pl.String)
    return values.cast(pl.String)


def to_labels(values: pl.Series, spelling: Spelling) -> list[Label]:
    cells = values.to_list()
    if spelling != "typed" and not values.dtype.is_integer():
        return list(map(from_text if spelling == "text" else _from_json, cells))
    if values.dtype.is_integer() or values.dtype in (pl.String, pl.Boolean, pl.Float64):
        return cells
    return [_plain(to_label(cell)) for cell in cells]


def _plain(label: Any) -> Label:
    if isinstance(label, tuple):
        return tuple(map(_plain, label))
    if isinstance(label, date | time):
        return label.isoformat()
    if isinstance(label, Decimal):
        return int(label) if label == label.to_integral_value() else float(label)
    return label if label is None or isinstance(label, int | float | str) else str(label)


def _from_json(text: str) -> Label:
    """The value that a cell spells. Text that only resembles one, such as 1.10, stays text."""
    try:
        value = json.loads(text)
        if isinstance(value, list | dict):
            return to_label(value)
    except (ValueError, RecursionError):
        return text
    if isinstance(value, float):
        # Polars writes out in full the floats that Python gives an exponent.
        usual = text in (repr(value), format(Decimal(repr(value)), "f"))
        return value if usual and value == value and not value.is_integer() else text
    return value if isinstance(value, int) and json.dumps(value) == text else text
