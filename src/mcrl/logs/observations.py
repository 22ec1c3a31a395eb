"""A log's states, in the form that the environment gave, for a policy that is a function.

A form says how a label's cells make an observation. It is `"value"` for one that needs no change,
a NumPy type and shape such as `"float32[2,3]"` for an array, or a tuple or dict of forms. A
recording keeps it in the column `state_form`. Other logs show it in their first states.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from mcrl.core.errors import McrlError
from mcrl.core.labels import Label, parts, show
from mcrl.logs.literals import parse_container
from mcrl.logs.sheet import Sheet, plain_name

Form = str | tuple[Any, ...] | dict[Any, Any]

VALUE = "value"
LITERAL = "literal"  # Begins the form of a column whose labels are written as Python writes them.
DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_ARRAY = re.compile(r"(bool|u?int(?:8|16|32|64)|float(?:16|32|64))\[((?:[0-9]{1,9},?)*)\]")


@dataclass(frozen=True)
class Observer:
    """Gives the observations that labels stand for."""

    form: Form = VALUE
    is_flat: bool = False  # Whether a label has lost its nesting, as one column for each cell.
    is_exact: bool = False  # Whether the labels' own types are known to be right.

    @property
    def has_short_floats(self) -> bool:
        return not (self.is_flat or self.is_exact) and "float32[" in str(self.form)

    def __call__(self, labels: Sequence[Label]) -> list[Any]:
        values = labels if self.is_exact else from_cells(labels)
        return list(values) if self.form == VALUE else list(map(self._observe, values))

    def _observe(self, label: Any) -> Any:
        try:
            return _build(self.form, nest(self.form, label) if self.is_flat else label)
        except (ValueError, TypeError, OverflowError) as error:
            raise McrlError(
                f"The state {show(label)} does not have the form of the log's first, {self.form}."
            ) from error


def find_observer(sheet: Sheet, columns: Sequence[str], is_whole_state: bool) -> Observer:
    """`is_whole_state` is false where the user chose the columns, which may be only some."""
    written = _written_form(sheet, "state") if is_whole_state else ""
    if written:
        text = written.removeprefix(LITERAL).strip() or VALUE
        literal = written.startswith(LITERAL)
        return Observer(parse_container(text) or text, is_flat=not literal, is_exact=literal)
    forms = tuple(_form_of_column(sheet, column) for column in columns)
    return Observer(VALUE if all(f == VALUE for f in forms) else forms if forms[1:] else forms[0])


def is_literal(sheet: Sheet, column: str) -> bool:
    role = plain_name(column)
    return role in ("state", "action") and _written_form(sheet, role).startswith(LITERAL)


def _written_form(sheet: Sheet, role: str) -> str:
    column = sheet.find(f"{role}_form")
    text = str(next(iter(sheet.sample(column)), "")) if column else ""
    is_form = text.startswith(LITERAL) or _ARRAY.fullmatch(text) or parse_container(text)
    return text if is_form else ""


def _form_of_column(sheet: Sheet, column: str) -> Form:
    kind, spelling = sheet.kind(column)
    if spelling != "json" and not kind.is_nested():
        return VALUE
    examples = [parse_container(x) if isinstance(x, str) else x for x in sheet.examples(column)]
    forms = [form_of(example) for example in examples] or [VALUE]
    # JSON writes 0.0 as 0, so a list of floats may begin as one of integers.
    form = max(forms, key=lambda each: str(each).count("float"))
    return VALUE if VALUE in forms and not isinstance(form, str) else form


def form_of(example: Any) -> Form:
    """A list is taken for an array if it holds floats, and otherwise for a tuple."""
    if isinstance(example, Mapping):
        return {key: form_of(value) for key, value in example.items()}
    if isinstance(example, list):
        example = _from_list(example)
    if isinstance(example, np.ndarray) and example.dtype.kind in "biuf":
        return f"{example.dtype}[{','.join(map(str, example.shape))}]"
    inner = tuple(map(form_of, example)) if isinstance(example, tuple) else ()
    return inner if any(form != VALUE for form in inner) else VALUE


def nest(form: Form, label: Label) -> Any:
    """A label whose cells stand side by side, with the nesting that its form has."""

    def take(form: Form, cells: Iterator[Any]) -> Any:
        if not isinstance(form, str):
            return tuple([take(each, cells) for each in _members(form)])
        shape = _shape(form)
        taken = np.array(list(islice(cells, math.prod(shape))), object)
        return _as_tuples(taken.reshape(shape).tolist())

    remaining = iter(parts(label))
    nested = take(form, remaining)
    if list(remaining):
        raise ValueError("it has too many cells")
    return nested


def _build(form: Form, label: Any) -> Any:
    if isinstance(form, str):
        array = _ARRAY.fullmatch(form)
        return np.array(label, array[1]) if array else label
    built = [_build(*pair) for pair in zip(_members(form), label, strict=True)]
    if isinstance(form, tuple):
        return tuple(built)
    by_key = dict(zip(sorted(form), built, strict=True))
    return {key: by_key[key] for key in form}


def _members(form: tuple[Any, ...] | dict[Any, Any]) -> Sequence[Form]:
    """A label holds a dict's values in the order of their keys."""
    return [form[key] for key in sorted(form)] if isinstance(form, dict) else form


def _shape(form: str) -> list[int]:
    array = _ARRAY.fullmatch(form)
    return [int(size) for size in array[2].split(",") if size] if array else []


def from_cells(labels: Sequence[Label]) -> list[Any]:
    """Text as the values that it spells: a column of `0.5` holds floats, one of `false` flags, and
    a cell `(1, 2)` a tuple. A column stays text if two of its labels would become one number."""
    rows = [label for label in labels if isinstance(label, tuple)]
    if len(rows) == len(labels) and len(widths := set(map(len, rows))) == 1 and widths != {0}:
        return list(zip(*map(from_cells, zip(*rows, strict=True)), strict=True))
    texts = {label for label in labels if isinstance(label, str)}
    values: dict[Label, Any] = {}
    if all(map(DECIMAL.fullmatch, texts)):
        values = {text: float(text) for text in texts}
    elif all(text.lower() in ("true", "false") for text in texts):
        values = {text: text.lower() == "true" for text in texts}
    if len(set(values.values())) < len(values):
        return list(labels)
    for text in texts:
        if (container := parse_container(text)) is not None:
            values[text] = _from_list(container)
    return [values.get(label, label) for label in labels]


def _from_list(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _from_list(each) for key, each in value.items()}
    if isinstance(value, list):
        cells = np.array(value, object).ravel().tolist()
        if float in (kinds := set(map(type, cells))) and kinds <= {int, float}:
            return np.array(value, float)
    return tuple(map(_from_list, value)) if isinstance(value, list | tuple) else value


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value
