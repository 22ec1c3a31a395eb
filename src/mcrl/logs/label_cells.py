"""Cells as labels: cleaned in bulk, and made Python values one distinct label at a time."""

import json
from collections.abc import Callable
from datetime import date, time
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from mcrl.core.labels import Label, from_text, show_some, to_label
from mcrl.logs.cells import Cells, Spelling
from mcrl.logs.codes import number_rows
from mcrl.logs.formulas import unguard
from mcrl.logs.frames import json_text
from mcrl.logs.literals import from_literal, parse_container

# How R, databases, pandas and spreadsheets write a missing value.
MISSING = ["NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "(null)", r"\N", "NaN", "nan", "NaT"]
_NO_ID = [*MISSING, "None"]
_FLAGS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
_WORDS = [*_NO_ID, *_FLAGS]
_WHOLE_DECIMAL = r"^(0|-?[1-9][0-9]*)\.0+$"
_DECIMAL = r"^([+-]?[0-9]+)%s([0-9]+(?:[eE][+-]?[0-9]+)?)$"
_SAVETXT = r"^-?[0-9]\.[0-9]+e[+-][0-9]{2}$"
_ODD_START = r"^($|[ ']|[+-]?[0-9]+[.,][0-9])"  # Such text sorts before a colon.


def read_ids(cells: Cells, read: Callable[[Cells], pl.Series]) -> pl.Series:
    """Ids are labels, which `read` gives, but none may stand for a blank."""
    if cells.values.dtype == pl.String and _are_plain(cells.values):
        return cells.values
    ids = read(cells)
    if cells.values.dtype.is_nested():
        raise cells.error(ids.is_not_null(), "{} is not a single id.")
    if ids.dtype != pl.String:
        return ids
    cells.check(
        ids.is_in(_NO_ID),
        "{} stands for a blank, and all such rows would pass for one episode. Fill it in or, "
        "if it is a true id, rename it.",
    )
    return _in_one_spelling(cells, ids.str.replace_all("\u00a0", " ", literal=True))


def _are_plain(ids: pl.Series) -> bool:
    """Whether cleaning, which is far slower, would leave these as they are."""
    sizes = ids.str.len_bytes()
    if ids.has_nulls() or (ids.str.len_chars() != sizes).any() or ids.str.ends_with(" ").any():
        return False
    if ids.filter(sizes <= max(map(len, _WORDS))).is_in(_WORDS).any():
        return False
    return not ids.filter(ids < ":").str.contains(_ODD_START).any()


def read_labels(cells: Cells, spelling: Spelling, as_text: bool = False) -> pl.Series:
    """With `as_text`, they can stand beside those of a file that has another type or spelling."""
    values = _clean(cells, spelling)
    if not as_text:
        return values
    return _in_one_spelling(cells, values) if spelling == "text" else _as_text(values)


def _clean(cells: Cells, spelling: Spelling) -> pl.Series:
    """A column without blanks, and without the marks that its file's dialect left on it."""
    values = cells.filled(strip=spelling == "text")
    if values.dtype.is_float():
        cells.check(values.is_nan(), "the cell is NaN, which is not a label.")
    if values.dtype != pl.String:
        return values
    if cells.origin.guards_formulas:
        values = unguard(values)
    if spelling != "text":
        return values
    # A column that has decimal points too must mean something else by its commas.
    if (
        cells.origin.decimal_mark != "."
        and values.str.contains(",", literal=True).any()
        and not values.str.contains(_DECIMAL % r"\.").any()
    ):
        values = values.str.replace(_DECIMAL % ",", "${1}.${2}")
    # NumPy writes every number as 1.000e+00.
    if values.head(1).str.contains(_SAVETXT).all() and values.str.contains(_SAVETXT).all():
        return _as_text(values.cast(pl.Float64))
    return values


def _respelled(text: pl.Series) -> pl.Series:
    """`7.0` as `7` and `True` as `true`, since programs write the same value in either way."""
    return text.str.replace(_WHOLE_DECIMAL, "${1}").replace(_FLAGS)


def spell_differently(samples: pl.Series) -> bool:
    """Whether one file writes `7` or `true` where another writes `7.0` or `True`."""
    has_both = samples.str.contains(_WHOLE_DECIMAL).any() and samples.str.contains(r"^-?\d+$").any()
    return has_both or _respelled(samples).n_unique() < samples.n_unique()


def _in_one_spelling(cells: Cells, values: pl.Series) -> pl.Series:
    """Files may differ in this, but two spellings side by side could be meant to differ."""
    usual = _respelled(values)
    if (usual != values).any():
        second = values.is_first_distinct() & ~usual.is_first_distinct()
        cells.check(second, "{} is also written in another way. If they are one, spell them alike.")
    return usual


def _as_text(values: pl.Series) -> pl.Series:
    if not (values.dtype.is_nested() or values.dtype.is_float()):
        return values.cast(pl.String)
    codes, firsts = number_rows([values])
    texts = map(json_text, to_labels(values.gather(firsts), "typed"))
    return pl.Series(texts, dtype=pl.String).gather(codes)


def to_labels(values: pl.Series, spelling: Spelling) -> list[Label]:
    cells = values.to_list()
    if values.dtype == pl.String and spelling == "json":
        _check_keys(cells)
    if values.dtype == pl.String and spelling != "typed":
        read = {"text": from_text, "json": _from_json, "literal": from_literal}[spelling]
        return list(map(read, cells))
    if values.dtype.is_integer() or values.dtype in (pl.String, pl.Boolean, pl.Float64):
        return cells
    labels = [_plain(to_label(cell)) for cell in cells]
    return list(map(with_short_floats, labels)) if "Float32" in str(values.dtype) else labels


def _check_keys(texts: list[str]) -> None:
    """An object's label is its values alone, so objects with other keys could be taken for one."""
    objects = (parse_container(text) for text in texts if text.startswith("{"))
    keys = sorted({tuple(sorted(map(str, each))) for each in objects if isinstance(each, dict)})
    if len(set(map(len, keys))) < len(keys):
        raise ValueError(f"its objects differ in their keys: {show_some(keys)}. Give all the same.")


def with_short_floats(label: Label) -> Label:
    """A label whose 32-bit floats are the numbers that they show: 0.1, not 0.10000000149."""
    if isinstance(label, tuple):
        return tuple(map(with_short_floats, label))
    if isinstance(label, float) and abs(label) < 1e38 and float(np.float32(label)) == label:
        return float(str(np.float32(label)))
    return label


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
