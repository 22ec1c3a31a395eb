"""Rows that each hold a whole episode, with a list in each column and one item a step."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from mcrl.logs import limits
from mcrl.logs.blocks import Block, in_batches
from mcrl.logs.cells import Cells
from mcrl.logs.frames import json_text
from mcrl.logs.literals import parse_container
from mcrl.logs.numbers import read_flags
from mcrl.logs.roles import FLAG_ROLES
from mcrl.logs.sheet import Columns, Kind, Sheet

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
        super().__init__(sheet.origin, sheet.columns, sheet.remarks)
        self.remarks.append("Each row holds lists, with one item a step.")
        self.rolled, self._reward = sheet, roles["reward"][0]
        self._lists = {n for names in roles.values() for n in names if holds_lists(sheet, n)}
        self._states = roles.get("state", [])
        self._flags = [name for role in FLAG_ROLES for name in roles.get(role, [])]
        self.roles = {"episode": [ROW]} | roles
        if self._lists.isdisjoint(self.roles["episode"]):
            # With steps of its own, an episode that is listed twice is refused, not joined.
            self.roles = {"step": [ITEM]} | self.roles

    def _kind(self, column: str) -> Kind:
        if column in (ROW, ITEM):
            return pl.Int64(), "typed"
        kind, spelling = self.rolled.kind(column)
        if column in self._flags and column not in self._lists:
            return pl.Boolean(), "typed"
        if column not in self._lists:
            return kind, spelling
        if isinstance(kind, pl.List | pl.Array):
            return pl.Series(dtype=kind.inner).dtype, "typed"
        return kind, "typed" if all(isinstance(x, str) for x in self.examples(column)) else "json"

    def _sample(self, column: str) -> pl.Series:
        for block in filter(len, self.rolled.blocks(self._own([column]))):
            return self._unroll(block[:1], [column]).cells(column)[0].values
        return pl.Series(dtype=pl.String)

    def examples(self, column: str) -> list[Any]:
        cells = self.rolled.examples(column)
        if column not in self._lists or not cells:
            return cells
        return list(parse_container(cells[0]) if isinstance(cells[0], str) else cells[0])

    def captions(self) -> list[str]:
        return []

    def _blocks(self, columns: Sequence[str]) -> Iterator[Block]:
        rows = limits.PART_ROWS // max(len(self.examples(self._reward)), 10) + 1
        for block in self.rolled.blocks(self._own(columns)):
            yield from (self._unroll(some, columns) for (some,) in in_batches([block], rows))

    def _own(self, columns: Sequence[str]) -> list[str]:
        return [name for name in dict.fromkeys([self._reward, *columns]) if name not in (ROW, ITEM)]

    def _unroll(self, block: Block, columns: Sequence[str]) -> Block:
        own = block.cells(*self._own(columns))
        lengths = _lists_in(own[0]).list.len().cast(pl.Int64)
        own[0].check(lengths == 0, "the list is empty, so the episode has no step.")
        counts = lengths.to_numpy()
        row = np.repeat(np.arange(len(block)), counts)
        item = np.arange(len(row)) - (counts.cumsum() - counts)[row]
        numbers = np.asarray(block.rows)[row]
        found = {ROW: pl.Series(numbers), ITEM: pl.Series(item)}
        for cells in own:
            if cells.column in self._lists:
                lists = _lists_in(cells)
                # No action follows the last observation.
                fits = (lists.list.len() - lengths).is_in([0, int(cells.column in self._states)])
                cells.check(~fits, f"the list is not as long as that in {self._reward!r}.")
                found[cells.column] = lists.list.head(pl.lit(lengths)).explode()
            elif cells.column in self._flags:
                is_last = pl.Series(item == counts[row] - 1)
                found[cells.column] = read_flags(cells).gather(row) & is_last
            else:
                found[cells.column] = cells.values.gather(row)
        return Block(pl.DataFrame({name: found[name] for name in columns}), numbers, self.origin)


def _lists_in(cells: Cells) -> pl.Series:
    """A column of lists. The items of a list that is written as text come as JSON."""
    values = cells.filled()
    if values.dtype != pl.String:
        return values.arr.to_list() if values.dtype == pl.Array else values
    if values.str.contains(r"^\[[^\[{]*$").all():
        with suppress(pl.exceptions.PolarsError):
            return values.str.json_decode(pl.List(pl.String))
    parsed = [parse_container(text) for text in values]
    is_list = pl.Series([isinstance(each, list) for each in parsed])
    cells.check(~is_list, "{} is not a list, as others in the column are.")
    return pl.Series([list(map(json_text, each)) for each in parsed], dtype=pl.List(pl.String))
