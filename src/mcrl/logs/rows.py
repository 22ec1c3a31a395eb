"""Blocks of a log's files as checked rows, in a form that is the same for every file.

The frame has a column for each role, `episode 0`, `state 0`, ... for those that hold labels,
and perhaps `place`, which packs the numbers of the row and of its file.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from mcrl.core.arrays import Ints
from mcrl.core.errors import McrlError
from mcrl.core.limits import MAX_REWARD
from mcrl.logs.label_cells import MISSING, WHOLE_DECIMAL, as_text, clean_labels
from mcrl.logs.numbers import read_flags, read_numbers
from mcrl.logs.roles import DONE, FLAG_ROLES, LABEL_ROLES, Columns
from mcrl.logs.sheet import Block, Cells, Origin, Spelling, plain, reading
from mcrl.logs.steps import StepFormat

ROW_BITS = 40
_RANGES = {
    "reward": (-MAX_REWARD, MAX_REWARD),
    "propensity": (5e-324, 1.0),  # From the least float above 0.
    "target_propensity": (0.0, 1.0),
}
_NO_ID = [*MISSING, "None"]
# Text that needs no cleaning as an id: nothing around it, and not a decimal number.
_PLAIN_ID = r"^(?:[0-9]+|[^\s'][^.,]*[^\s.,])$"


@dataclass(frozen=True)
class FileReader:
    """How the blocks of one sheet are read."""

    number: int
    origin: Origin
    columns: Columns
    spellings: dict[str, Spelling]  # By the sheet's own column names.
    mixed: frozenset[str]  # The frame's columns whose type or spelling differs between files.
    steps: StepFormat
    has_own_ids: bool

    def names(self, roles: Collection[str]) -> list[str]:
        return list(dict.fromkeys(name for role in roles for name in self.columns[role]))

    def read(self, block: Block, roles: Collection[str]) -> pl.DataFrame:
        cells = block.read(self.names(roles))
        with reading(self.origin.name, ValueError):
            found = self._read_plain(cells, roles)
            for role in roles:
                for name, column in self._fields(role):
                    if name not in found:
                        found[name] = self._read_any(cells, column, role, name)
        if found.keys() >= set(FLAG_ROLES) and plain(self.columns["terminated"][0]) in DONE:
            found["terminated"] &= ~found["truncated"]
        if self.has_own_ids and "episode" in roles:
            found["episode file"] = pl.repeat(self.number, cells.size, eager=True)
        return pl.DataFrame(dict(sorted(found.items())))

    def places(self, block: Block) -> Ints:
        return block.read([]).row_numbers() + (self.number << ROW_BITS)

    def _fields(self, role: str) -> Iterator[tuple[str, str]]:
        """The frame's name for each of a role's columns, and the sheet's."""
        for position, column in enumerate(self.columns[role]):
            yield (f"{role} {position}" if role in LABEL_ROLES else role), column

    def _read_plain(self, cells: Cells, roles: Collection[str]) -> dict[str, pl.Series]:
        """The columns of text that are plainly written, which one query converts on all cores."""
        texts, queries = {}, []
        for role in roles:
            for name, column in self._fields(role):
                values, text, query = cells.values(column), pl.col(name), None
                if values.dtype != pl.String or values.has_nulls():
                    continue
                if role == "step":
                    query = self.steps.read_plain(text, values[0])
                elif role == "episode" and self.spellings[column] == "text":
                    query = pl.when(text.str.contains(_PLAIN_ID) & ~text.is_in(_NO_ID)).then(text)
                elif role in _RANGES and self.origin.decimal_mark == ".":
                    number = text.cast(pl.Float64, strict=False)
                    query = pl.when(number.is_between(*_RANGES[role])).then(number)
                if query is not None:
                    texts[name] = values
                    queries.append(query.alias(name))
        if not queries:
            return {}
        converted = pl.LazyFrame(texts).select(queries).collect()
        return {values.name: values for values in converted if not values.has_nulls()}

    def _read_any(self, cells: Cells, column: str, role: str, name: str) -> pl.Series:
        if role == "step":
            return self.steps.read(cells, column)
        if role in FLAG_ROLES:
            return read_flags(cells, column)
        if role in _RANGES:
            return _read_in_range(cells, column, role)
        spelling = self.spellings[column]
        if role == "episode":
            values = _read_ids(cells, column, spelling)
        else:
            values = cells.by_distinct(column, lambda some: clean_labels(some, column, spelling))
        if spelling == "text" and (role == "episode" or name in self.mixed):
            values = _without_zero_decimals(cells, column, values)
        return as_text(values) if name in self.mixed else values


@dataclass(frozen=True)
class Places:
    """Turns a packed `place` back into words."""

    files: Sequence[tuple[Origin, Columns]]

    def describe(self, place: int, role: str | None = None) -> str:
        number, row = divmod(place, 1 << ROW_BITS)
        origin, columns = self.files[number]
        names = columns.get(role or "", [])
        if len(names) > 1:
            return f"{origin.place(row)}, columns {', '.join(map(repr, names))}"
        return origin.place(row, *names)

    def error(self, place: int, role: str | None, problem: str) -> McrlError:
        return McrlError(f"{self.describe(place, role)}: {problem}")


def _read_ids(cells: Cells, column: str, spelling: Spelling) -> pl.Series:
    ids = clean_labels(cells, column, spelling)
    if ids.dtype.is_nested():
        cells.refuse(column, ids.is_not_null(), "{} is not a single id.")
    if ids.dtype == pl.String:
        short = ids.str.len_bytes() <= max(map(len, _NO_ID))
        if short.any() and (missing := ids.is_in(_NO_ID)).any():
            problem = (
                "{} stands for a blank, and all such rows would pass for one episode. Fill it in "
                "or, if it is a true id, rename it."
            )
            cells.refuse(column, missing, problem)
    return ids


def _without_zero_decimals(cells: Cells, column: str, values: pl.Series) -> pl.Series:
    """`7.0` as `7`, which is how pandas writes a column of integers that once had a blank."""
    whole = values.str.replace(WHOLE_DECIMAL, "${1}")
    if (whole != values).any() and whole.n_unique() < values.n_unique():
        spellings = pl.DataFrame({"whole": whole, "cell": values})
        second = spellings.select(pl.col("cell") != pl.col("cell").first().over("whole"))
        problem = "{} is also written with other decimals. If they are one, spell them alike."
        cells.refuse(column, second.to_series(), problem)
    return whole


def _read_in_range(cells: Cells, column: str, role: str) -> pl.Series:
    values = read_numbers(cells, column)
    bad = ~values.is_between(*_RANGES[role])
    if bad.any():
        cells.refuse(column, bad, _out_of_range(role, values.filter(bad)[0]))
    return values


def _out_of_range(role: str, first: float) -> str:
    if role == "reward":
        return f"the reward {{}} is beyond the limit of ±{MAX_REWARD:g}."
    if first < 0:
        advice = "If these are log-probabilities, take exp() of them."
    elif first == 0:
        advice = "An action that was taken had some chance. Was it rounded to 0?"
    else:
        advice = "It must be a probability, and not a percentage, a weight or a density."
    bounds = "(0, 1]" if role == "propensity" else "[0, 1]"
    return f"the {role.replace('_', ' ')} {{}} is outside {bounds}. {advice}"
