"""Blocks of a log's files as checked rows, in a form that is the same for every file.

The frame has a column for each role, `episode 0`, `state 0`, ... for those that hold labels,
and `place`, which packs the numbers of the row and of its file.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from mcrl.core.errors import McrlError
from mcrl.core.limits import MAX_REWARD
from mcrl.logs.roles import Columns
from mcrl.logs.steps import StepFormat
from mcrl.tables.cells import Block, Cells, NumberKind, Origin, Spelling, reading
from mcrl.tables.label_cells import as_text, clean_labels
from mcrl.tables.numbers import read_bounded, read_flags

LABEL_ROLES = ("episode", "state", "action")
_REAL_ROLES = ("reward", "propensity", "target_propensity")
ROW_BITS = 40


@dataclass(frozen=True)
class FileReader:
    """How the blocks of one file are read."""

    number: int
    columns: Columns
    spellings: dict[str, Spelling]  # By the file's own column names.
    mixed: frozenset[str]  # The frame's columns whose type differs between files.
    steps: StepFormat

    def read(self, block: Block, roles: Collection[str]) -> Cells:
        names = list(dict.fromkeys(name for role in roles for name in self.columns[role]))
        numbers: dict[str, NumberKind] = {}
        if block.origin.decimal_mark == ".":
            numbers = dict.fromkeys(names, float)
        # An integer gives its spelling back, so it suits a column whatever other role it has.
        numbers |= {n: int for role in roles if role not in _REAL_ROLES for n in self.columns[role]}
        return block.read(names, numbers)

    def ids_as_written(self, keys: Sequence[pl.Series]) -> list[pl.Series]:
        """Ids in one type for all blocks, since some blocks of text may have given integers."""
        return [
            key.cast(pl.String) if self.spellings[column] == "text" else key
            for key, column in zip(keys, self.columns["episode"], strict=True)
        ]

    def convert(self, cells: Cells, role: str) -> Iterator[pl.Series]:
        for position, column in enumerate(self.columns[role]):
            if role in LABEL_ROLES:
                name = f"{role} {position}"
                values = clean_labels(cells, column, self.spellings[column])
                if role == "episode" and values.dtype.is_nested():
                    cells.refuse(column, values.is_not_null(), "{} is not a single id.")
                yield (as_text(values) if name in self.mixed else values).alias(name)
            elif role == "step":
                yield self.steps.read(cells, column).alias(role)
            elif role in ("terminated", "truncated"):
                yield read_flags(cells, column).alias(role)
            else:
                yield _read_in_range(cells, column, role).alias(role)


@dataclass(frozen=True)
class Stretch:
    """Consecutive rows of one file."""

    block: Block
    reader: FileReader

    def slice(self, start: int, stop: int) -> "Stretch":
        return Stretch(self.block.slice(start, stop), self.reader)

    def join(self, following: "Stretch") -> "list[Stretch]":
        """This stretch and the next of the log, as one if that is quicker to read."""
        same_file = self.reader.number == following.reader.number
        block = self.block.join(following.block) if same_file else None
        return [self, following] if block is None else [Stretch(block, self.reader)]

    def without_episodes(self) -> "Stretch":
        columns = {role: names for role, names in self.reader.columns.items() if role != "episode"}
        return Stretch(self.block, replace(self.reader, columns=columns))

    def episodes(self) -> list[pl.Series]:
        cells = self.reader.read(self.block, ["episode"])
        with reading(cells.origin.name, ValueError):
            return list(self.reader.convert(cells, "episode"))

    def rows(self) -> pl.DataFrame:
        reader = self.reader
        cells = reader.read(self.block, reader.columns)
        with reading(cells.origin.name, ValueError):
            columns = [values for role in reader.columns for values in reader.convert(cells, role)]
        places = cells.rows + (reader.number << ROW_BITS) if reader.number else cells.rows
        return pl.DataFrame([*columns, pl.Series("place", places)])


@dataclass(frozen=True)
class Places:
    """Turns a packed `place` back into words."""

    files: tuple[tuple[Origin, Columns], ...]

    def describe(self, place: int, role: str | None = None) -> str:
        number, row = divmod(place, 1 << ROW_BITS)
        origin, columns = self.files[number]
        names = columns.get(role or "", [])
        if len(names) > 1:
            return f"{origin.place(row)}, columns {', '.join(map(repr, names))}"
        return origin.place(row, *names)

    def error(self, place: int, role: str | None, problem: str) -> McrlError:
        return McrlError(f"{self.describe(place, role)}: {problem}")


def _read_in_range(cells: Cells, column: str, role: str) -> pl.Series:
    values, low, high = read_bounded(cells, column)
    if role == "reward":
        if max(-low, high) > MAX_REWARD:
            problem = f"the reward {{}} is beyond the limit of ±{MAX_REWARD:g}."
            cells.refuse(column, values.abs() > MAX_REWARD, problem)
    elif low < 0 or high > 1 or (low == 0 and role == "propensity"):
        bad = (values <= 0 if role == "propensity" else values < 0) | (values > 1)
        first = values.filter(bad)[0]
        if first < 0:
            advice = "If these are log-probabilities, take exp() of them."
        elif first == 0:
            advice = "An action that was taken had some chance. Was it rounded to 0?"
        else:
            advice = "It must be a probability, and not a percentage, a weight or a density."
        bounds = "(0, 1]" if role == "propensity" else "[0, 1]"
        problem = f"the {role.replace('_', ' ')} {{}} is outside {bounds}. {advice}"
        cells.refuse(column, bad, problem)
    return values
