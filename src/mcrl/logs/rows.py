"""Blocks of a log's files as checked rows, in a form that is the same for every file.

The frame has a column for each role, `episode 0`, `state 0`, ... for those that hold labels,
and perhaps `place`, which packs the numbers of the row and of its file.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import polars as pl

from mcrl.core.errors import McrlError
from mcrl.core.limits import MAX_REWARD
from mcrl.logs.blocks import Block, Cells, Origin, reading
from mcrl.logs.label_cells import MISSING, as_text, clean_labels, respelled
from mcrl.logs.numbers import read_flags, read_numbers
from mcrl.logs.roles import DONE, FLAG_ROLES, LABEL_ROLES, Columns
from mcrl.logs.sheet import Kind, Spelling, plain
from mcrl.logs.steps import StepFormat

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)

PLACE = "place"
ROW_BITS = 40
_RANGES = {
    "reward": (-MAX_REWARD, MAX_REWARD),
    "propensity": (5e-324, 1.0),  # From the least float above 0.
    "target_propensity": (0.0, 1.0),
}
_NO_ID = [*MISSING, "None"]
_HARD_SPACE = "\u00a0"
# Text that needs cleaning as an id: blank, with something around it, or a decimal number.
_ODD_ID = r"^$|^[\s']|\s$|\xa0|^[+-]?[0-9]+[.,][0-9]"


@dataclass(frozen=True)
class FileReader:
    """How the blocks of one sheet are read.

    Cells are mostly plain, and one query converts and checks those on all cores. A column that
    fails it is read again with care, which either takes its odd cells or names the one at fault.
    """

    number: int
    columns: Columns
    kinds: dict[str, Kind]  # By the sheet's own column names.
    mixed: frozenset[str]  # The frame's columns whose type or spelling differs between files.
    steps: StepFormat
    has_own_ids: bool

    def can_scan(self, origin: Origin) -> bool:
        """Whether each column has its proper type, so that the query alone will mostly do."""
        for name, column in self._fields(self.columns).items():
            dtype, spelling = self.kinds[column]
            is_parsed = dtype == pl.String and (
                spelling == "text" or not name.startswith(LABEL_ROLES)
            )
            if is_parsed or self._plain(name, column, origin) is None:
                return False
        return True

    def scan(self, block: Block, roles: Collection[str]) -> pl.LazyFrame:
        """The rows, with a column `sound` in place of errors. For a sheet that `can_scan`."""
        rows, checks = self._query(block, roles), pl.selectors.starts_with("sound ")
        sound = pl.all_horizontal(checks).fill_null(False)
        return self._finish(rows.with_columns(sound=sound).drop(checks), roles)

    def read(self, block: Block, roles: Collection[str]) -> pl.DataFrame:
        with reading(block.origin.name, ValueError):
            rows = block.collect(self._query(block, roles)).to_dict()
            for name, column in self._fields(roles).items():
                if not rows.pop(f"sound {name}").all(ignore_nulls=False):
                    rows[name] = self._read_with_care(block.cells(column), name)
            return self._finish(pl.DataFrame(rows), roles)

    def _fields(self, roles: Collection[str]) -> dict[str, str]:
        """The frame's name for each column of these roles, and the sheet's."""
        return {
            f"{role} {position}" if role in LABEL_ROLES else role: column
            for role in roles
            for position, column in enumerate(self.columns.get(role, []))
        }

    def _query(self, block: Block, roles: Collection[str]) -> pl.LazyFrame:
        fields, values, checks = self._fields(roles), {}, {}
        for name, column in fields.items():
            quick = self._plain(name, column, block.origin)
            values[name], checks[f"sound {name}"] = quick or (pl.col(name), pl.lit(False))
        if PLACE in roles:
            values[PLACE] = pl.col(PLACE).cast(pl.Int64) + (self.number << ROW_BITS)
        scan = block.scan(fields, PLACE if PLACE in roles else None)
        return scan.with_columns(**values).with_columns(**checks)

    def _plain(self, name: str, column: str, origin: Origin) -> tuple[pl.Expr, pl.Expr] | None:
        """How a column is converted, and then whether each cell is plain and sound."""
        cells, role, (dtype, spelling) = pl.col(name), name.split()[0], self.kinds[column]
        if role == "step":
            steps = self.steps.read_plain(cells, dtype)
            return None if steps is None else (steps, cells.is_not_null())
        if role in _RANGES:
            if dtype.is_numeric() or dtype == pl.Boolean or origin.decimal_mark == ".":
                number = cells.cast(pl.Float64, strict=False), cells.is_between(*_RANGES[role])
                return None if dtype.is_nested() or dtype.is_temporal() else number
        elif role in FLAG_ROLES:
            if dtype == pl.Boolean or dtype.is_numeric():
                flags = pl.when(cells.cast(pl.Float64).is_in([0.0, 1.0])).then(cells != 0)
                return cells if dtype == pl.Boolean else flags, cells.is_not_null()
        elif dtype == pl.String:
            if role == "episode":
                odd = cells.str.contains(_ODD_ID) if spelling == "text" else _is_odd_id(cells)
                return cells, ~(odd | cells.is_in(["", *_NO_ID]))
            if spelling != "text" and not origin.guards_formulas:
                return cells, cells != ""
        elif name not in self.mixed and not (role == "episode" and dtype.is_nested()):
            return cells, cells.is_not_nan() if dtype.is_float() else cells.is_not_null()
        return None

    def _read_with_care(self, cells: Cells, name: str) -> pl.Series:
        role, spelling = name.split()[0], self.kinds[cells.column][1]
        if role == "step":
            return self.steps.read(cells)
        if role in FLAG_ROLES:
            return read_flags(cells)
        if role in _RANGES:
            return _read_in_range(cells, role)
        clean = partial(_read_ids if role == "episode" else clean_labels, spelling=spelling)
        values = cells.by_distinct(clean)
        is_text = spelling == "text" and name in self.mixed
        if is_text or (role == "episode" and values.dtype == pl.String):
            values = _in_one_spelling(cells, values)
        return as_text(values) if name in self.mixed else values

    def _finish(self, rows: Frame, roles: Collection[str]) -> Frame:
        if set(FLAG_ROLES) <= set(roles) and plain(self.columns["terminated"][0]) in DONE:
            rows = rows.with_columns(pl.col("terminated") & ~pl.col("truncated"))
        if self.has_own_ids and "episode" in roles:
            rows = rows.with_columns(pl.lit(self.number).alias("episode file"))
        return rows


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


def _is_odd_id(ids: pl.Expr) -> pl.Expr:
    """For typed text. Searching only what is not ASCII is far quicker."""
    accented = pl.when(ids.str.len_chars() != ids.str.len_bytes()).then(ids)
    has_hard_space = accented.str.contains(_HARD_SPACE, literal=True).fill_null(False)
    return has_hard_space | ids.str.ends_with(".0")


def _read_ids(cells: Cells, spelling: Spelling) -> pl.Series:
    ids = clean_labels(cells, spelling)
    if ids.dtype.is_nested():
        cells.refuse(ids.is_not_null(), "{} is not a single id.")
    if ids.dtype == pl.String and (missing := ids.is_in(_NO_ID)).any():
        cells.refuse(
            missing,
            "{} stands for a blank, and all such rows would pass for one episode. Fill it in or, "
            "if it is a true id, rename it.",
        )
    return ids.str.replace_all(_HARD_SPACE, " ", literal=True) if ids.dtype == pl.String else ids


def _in_one_spelling(cells: Cells, values: pl.Series) -> pl.Series:
    """Files may differ in this, but two spellings side by side could be meant to differ."""
    usual = respelled(values)
    if (usual != values).any() and usual.n_unique() < values.n_unique():
        spellings = pl.DataFrame({"usual": usual, "cell": values})
        second = spellings.select(pl.col("cell") != pl.col("cell").first().over("usual"))
        problem = "{} is also written in another way. If they are one, spell them alike."
        cells.refuse(second.to_series(), problem)
    return usual


def _read_in_range(cells: Cells, role: str) -> pl.Series:
    values = read_numbers(cells)
    bad = ~values.is_between(*_RANGES[role])
    if bad.any():
        cells.refuse(bad, _out_of_range(role, values.filter(bad)[0]))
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
