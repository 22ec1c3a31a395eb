"""Rows that each hold a whole episode, with a list in each column and one item a step."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from mcrl.logs import limits
from mcrl.logs.frames import json_text
from mcrl.logs.literals import parse_container
from mcrl.logs.numbers import read_flags
from mcrl.logs.roles import FLAG_ROLES, Columns
from mcrl.logs.sheet import Cells, Sheet, Spelling, reading, windows

# Columns that stand in for an absent episode or step.
ROW, ITEM = "(row)", "(item)"


def holds_lists(sheet: Sheet, column: str) -> bool:
    kind, _ = sheet.kind(column)
    if kind != pl.String:
        return kind in (pl.List, pl.Array)
    first = sheet.sample(column).head(1).to_list()
    return bool(first) and first[0][:1] == "[" and parse_container(first[0]) is not None


class ListRows(Sheet):
    """The same sheet with one row a step. A cell that is no list holds for all of its row."""

    def __init__(self, sheet: Sheet, roles: Columns) -> None:
        super().__init__(sheet.origin, sheet.columns)
        self.rolled, self._reward = sheet, roles["reward"][0]
        self._lists = {n for names in roles.values() for n in names if holds_lists(sheet, n)}
        self._states = roles.get("state", [])
        self._flags = [name for role in FLAG_ROLES for name in roles.get(role, [])]
        self.roles = {"episode": [ROW]} | roles
        if self._lists.isdisjoint(self.roles["episode"]):
            # With steps of its own, an episode that is listed twice is refused, not joined.
            self.roles = {"step": [ITEM]} | self.roles

    def kind(self, column: str) -> tuple[pl.DataType, Spelling]:
        if column in (ROW, ITEM):
            return pl.Int64(), "typed"
        kind, spelling = self.rolled.kind(column)
        if column not in self._lists:
            return kind, spelling
        if isinstance(kind, pl.List | pl.Array):
            return pl.Series(dtype=kind.inner).dtype, "typed"
        return kind, "typed" if all(isinstance(x, str) for x in self.examples(column)) else "json"

    def sample(self, column: str) -> pl.Series:
        for cells in windows(self.rolled, self._own([column]), 1):
            return self._unroll(cells, [column]).values(column).drop_nulls()
        return pl.Series(dtype=pl.String)

    def examples(self, column: str) -> list[Any]:
        cells = self.rolled.examples(column)
        if column not in self._lists or not cells:
            return cells
        return list(parse_container(cells[0]) if isinstance(cells[0], str) else cells[0])

    def remarks(self) -> list[str]:
        return [*self.rolled.remarks(), "Each row holds lists, with one item a step."]

    def blocks(self, columns: Sequence[str]) -> Iterator[Cells]:
        rows = limits.PART_ROWS // max(len(self.examples(self._reward)), 10) + 1
        for cells in windows(self.rolled, self._own(columns), rows):
            yield self._unroll(cells, columns)

    def _own(self, columns: Sequence[str]) -> list[str]:
        return [name for name in dict.fromkeys([self._reward, *columns]) if name not in (ROW, ITEM)]

    def _unroll(self, cells: Cells, columns: Sequence[str]) -> Cells:
        with reading(self.name, ValueError):
            lists = {
                name: _lists_in(cells, name) for name in self._own(columns) if name in self._lists
            }
        lengths = lists[self._reward].list.len()
        if (lengths == 0).any():
            cells.refuse(
                self._reward, lengths == 0, "the list is empty, so the episode has no step."
            )
        counts = lengths.to_numpy().astype(np.int64)
        row = np.repeat(np.arange(cells.size), counts)
        item = np.arange(len(row)) - (counts.cumsum() - counts)[row]
        numbers = cells.row_numbers()[row]
        found = {ROW: pl.Series(numbers), ITEM: pl.Series(item)}
        for name in self._own(columns):
            if name in lists:
                extra = lists[name].list.len().cast(pl.Int64) - lengths
                # No action follows the last observation.
                fits = extra.is_in([0, 1] if name in self._states else [0])
                if not fits.all():
                    problem = f"the list is not as long as that in {self._reward!r}."
                    cells.refuse(name, ~fits, problem)
                found[name] = lists[name].list.head(pl.lit(lengths)).explode()
            elif name in self._flags:
                flags = read_flags(cells, name).gather(row) & pl.Series(item == counts[row] - 1)
                found[name] = flags.cast(pl.String)
            else:
                found[name] = cells.values(name).gather(row)
        return Cells(pl.DataFrame({name: found[name] for name in columns}), numbers, self.origin)


def _lists_in(cells: Cells, column: str) -> pl.Series:
    """A column of lists. The items of a list that is written as text come as JSON."""
    values = cells.filled(column)
    if values.dtype != pl.String:
        return values.arr.to_list() if values.dtype == pl.Array else values
    if values.str.contains(r"^\[[^\[{]*$").all():
        with suppress(pl.exceptions.PolarsError):
            return values.str.json_decode(pl.List(pl.String))
    parsed = [parse_container(text) for text in values]
    is_list = pl.Series([isinstance(each, list) for each in parsed])
    if not is_list.all():
        cells.refuse(column, ~is_list, "{} is not a list, as others in the column are.")
    return pl.Series([list(map(json_text, each)) for each in parsed], dtype=pl.List(pl.String))
