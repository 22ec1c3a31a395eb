"""A result's V and Q: its table of values, looked up by label."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import polars as pl

from mcrl.core.errors import McrlError
from mcrl.core.labels import Label, Matcher, parts, show, to_label
from mcrl.report.data import ControlData, ResultData
from mcrl.report.states import state_column_names

_SHOWN_IN_REPR = 6
_NO_KEY = object()


class NotInResult(McrlError, AttributeError):
    """A result lacks V or Q. As an AttributeError, it lets `hasattr` ask."""


class TableValues(Mapping[Any, float]):
    """A read-only mapping with the keys `state` or `(state, action)`.

    Under a horizon the step comes first: `(step, state)` or `(step, state, action)`.
    """

    def __init__(self, table: pl.DataFrame, column: str = "value") -> None:
        table = table.drop_nulls(column)
        columns = {"step": ["step"], "state": state_column_names(table), "action": ["action"]}
        self._roles = {
            role: _Labels(table.select(names))
            for role, names in columns.items()
            if names[0] in table.columns
        }
        keys = zip(*(labels.by_row for labels in self._roles.values()), strict=True)
        rows = (key if len(key) > 1 else key[0] for key in keys)
        self._values: dict[Any, float] = dict(zip(rows, table[column], strict=True))

    def key_in_table(self, key: Any) -> Any:
        """The key as the table's cells spell it."""
        given = key if len(self._roles) > 1 else (key,)
        if not (isinstance(given, tuple) and len(given) == len(self._roles)):
            return _NO_KEY
        roles = zip(self._roles.values(), given, strict=True)
        found = tuple(labels.as_in_table(label) for labels, label in roles)
        return found if len(found) > 1 else found[0]

    def __getitem__(self, key: Any) -> float:
        if (found := self.key_in_table(key)) in self._values:
            return self._values[found]
        example = f", such as {show(next(iter(self)))}" if self else ""
        raise KeyError(
            f"There is no value for {show(to_label(key))}. "
            f"A key is [{', '.join(self._roles)}]{example}."
        )

    def __iter__(self) -> Iterator[Any]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return first_entries(self)


def first_entries(mapping: Mapping[Any, Any]) -> str:
    entries = [f"{show(key)}: {value!r}" for key, value in islice(mapping.items(), _SHOWN_IN_REPR)]
    if len(mapping) > _SHOWN_IN_REPR:
        entries.append(f"... and {len(mapping) - _SHOWN_IN_REPR:,} more")
    return "{" + ", ".join(entries) + "}"


class _Labels:
    """The steps, states or actions of a table, which has a column for each part of a tuple."""

    def __init__(self, columns: pl.DataFrame) -> None:
        self._has_parts = columns.width > 1 or columns.columns[0] not in ("step", "state", "action")
        self.by_row: Sequence[Label] = (
            columns.rows() if self._has_parts else list(columns.to_series())
        )
        # A column of mixed or unusual types holds text, which is matched by its spelling.
        self._distinct = list(dict.fromkeys(self.by_row)) if pl.String in columns.dtypes else []
        self._matcher = Matcher(self._distinct)
        # Where two labels would be written alike, as 1 and "1" would, the text is in quotes.
        self._cells = {cell for label in self._distinct for cell in parts(label)}

    def as_in_table(self, given: Any) -> Label:
        label = to_label(given)
        if self._distinct:
            cells = [
                repr(c) if isinstance(c, str) and repr(c) in self._cells else c
                for c in parts(label)
            ]
            quoted = tuple(cells) if isinstance(label, tuple) else cells[0]
            for spelling in (quoted, str(label), str(given)):
                if (number := self._matcher.find(spelling)) is not None:
                    return self._distinct[number]
        return parts(label) if self._has_parts else label


def state_values(result: ResultData) -> TableValues:
    table = _table(result, "V")
    if isinstance(result, ControlData):
        return TableValues(table.filter("greedy").drop("action"))
    if "action" in table.columns:
        raise NotInResult('This result has Q, and no V. For V, run it with values="state".')
    return TableValues(table)


def action_values(result: ResultData) -> TableValues:
    table = _table(result, "Q")
    if "action" not in table.columns:
        raise NotInResult('This result has V, and no Q. For Q, run it with values="action".')
    return TableValues(table)


def _table(result: ResultData, wanted: str) -> pl.DataFrame:
    if result.table is None:
        raise NotInResult(
            f"This result has no {wanted}, as {result.source} has no states. Name a log's with "
            'columns={"state": NAME}, or pass bins= or features=.'
        )
    return result.table
