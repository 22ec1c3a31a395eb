"""Blocks of a log's sheets as checked rows, in a form that is the same for every sheet.

The frame has a column for each role, `episode 0`, `state 0`, ... for those that hold labels,
and `place`, which packs the numbers of the row and of its sheet.
"""

import re
from collections.abc import Collection, Sequence
from functools import partial

import polars as pl

from mcrl.core.arrays import Ints
from mcrl.core.errors import McrlError
from mcrl.core.limits import MAX_REWARD
from mcrl.logs import limits
from mcrl.logs.blocks import Block
from mcrl.logs.cells import Cells, Spelling, reading
from mcrl.logs.covariate_cells import holds_numbers, read_covariate
from mcrl.logs.label_cells import read_ids, read_labels, spell_differently
from mcrl.logs.list_rows import ROW
from mcrl.logs.numbers import read_flags, read_numbers
from mcrl.logs.observations import is_literal
from mcrl.logs.roles import DONE, FLAG_ROLES, LABEL_ROLES
from mcrl.logs.sheet import Kind, Sheet, plain_name
from mcrl.logs.steps import StepFormat, find_step_format

PLACE = "place"
ROW_BITS = 40
_FRACTION = re.compile(r"(?<![\w.])[0-9]*\.0*[1-9]|[0-9]e-[0-9]|^-?[0-9]+,0*[1-9]")
_RANGES = {
    "reward": (-MAX_REWARD, MAX_REWARD),
    "propensity": (5e-324, 1.0),  # From the least float above 0.
    "target_propensity": (0.0, 1.0),
}
_NUMBERED = (*LABEL_ROLES, "target_propensity", "covariate")
# Where sheets differ, a column takes the first of these that any of them has.
_SPELLINGS: list[Spelling] = ["literal", "text", "json", "typed"]


class RowReader:
    """Reads some roles of a log, so that the rows of its sheets can stand side by side."""

    def __init__(self, sheets: Sequence[Sheet], roles: Sequence[str], ids_per_file: bool) -> None:
        self.roles = [*roles, PLACE]
        self.fields = [_fields(sheet, roles, sheets[0]) for sheet in sheets]
        self.has_own_ids = ids_per_file or any(s.roles.get("episode") == [ROW] for s in sheets)
        self.steps = StepFormat()
        self.spellings: dict[str, Spelling] = {}
        # With continuous actions the two columns hold densities, and only their ratio matters.
        self.has_densities = "target_propensity" in roles and all(map(may_be_continuous, sheets))
        self._origins = [sheet.origin for sheet in sheets]
        self._kinds: dict[str, list[Kind]] = {}
        self._mixed: set[str] = set()  # The columns of labels that are compared as text.
        self._hold_numbers: dict[str, bool] = {}  # For each covariate.
        for name in self.fields[0]:
            columns = [(sheet, own[name]) for sheet, own in zip(sheets, self.fields, strict=True)]
            if name == "step":
                self.steps = find_step_format(columns)
            elif name.startswith("covariate"):
                self._hold_numbers[name] = holds_numbers(columns)
            elif name.startswith(LABEL_ROLES):
                self._agree_on_labels(name, columns)

    def _agree_on_labels(self, name: str, columns: Sequence[tuple[Sheet, str]]) -> None:
        kinds = self._kinds[name] = [_kind(*each) for each in columns]
        spelling = min((spelling for _, spelling in kinds), key=_SPELLINGS.index)
        if len(set(kinds)) > 1:
            self._mixed.add(name)
            spelling = "json" if spelling == "typed" else spelling
        elif spelling == "text" and columns[1:]:
            samples = pl.concat(sheet.sample(column) for sheet, column in columns)
            if spell_differently(samples):
                self._mixed.add(name)
        self.spellings[name] = spelling

    def read(self, blocks: Sequence[Block], roles: Collection[str]) -> pl.DataFrame:
        frames = [self._read_block(block, roles) for block in blocks]
        return pl.concat(frames, how="diagonal_relaxed")

    def _read_block(self, block: Block, roles: Collection[str]) -> pl.DataFrame:
        if (sheet := block.sheet) is None:
            names = block.source.collect_schema()
            return pl.DataFrame(block.read(name for name in names if name.split()[0] in roles))
        fields = {name: own for name, own in self.fields[sheet].items() if name.split()[0] in roles}
        with reading(block.origin.name, ValueError):
            cells = zip(fields, block.cells(*fields.values()), strict=True)
            rows = {name: self._convert(each, name, sheet) for name, each in cells}
        if set(FLAG_ROLES) <= set(rows) and plain_name(fields["terminated"]) in DONE:
            rows["terminated"] &= ~rows["truncated"]
        if self.has_own_ids and "episode" in roles:
            rows["episode sheet"] = pl.repeat(sheet, len(block), dtype=pl.Int64, eager=True)
        if PLACE in roles:
            rows[PLACE] = _places(block.rows, sheet << ROW_BITS)
        return pl.DataFrame(rows)

    def _convert(self, cells: Cells, name: str, sheet: int) -> pl.Series:
        if name == "step":
            return self.steps.read(cells)
        if name in FLAG_ROLES:
            return read_flags(cells)
        if name in self._hold_numbers:
            return read_covariate(cells, self._hold_numbers[name])
        if (role := name.split()[0]) in _RANGES:
            return _read_in_range(cells, role, self.has_densities)
        dtype, spelling = self._kinds[name][sheet]
        read = partial(read_labels, spelling=spelling, as_text=name in self._mixed)
        values = (
            read_ids(cells, read) if role in ("episode", "cluster") else cells.by_distinct(read)
        )
        return values.cast(dtype) if values.dtype.is_integer() else values

    def describe(self, place: int, role: str | None = None) -> str:
        """A packed `place` in words."""
        sheet, row = divmod(place, 1 << ROW_BITS)
        columns = (own for name, own in self.fields[sheet].items() if name.split()[0] == role)
        return self._origins[sheet].place(row, *columns)


def _places(rows: Ints | range, first: int) -> pl.Series:
    if isinstance(rows, range):
        return pl.int_range(first + rows.start, first + rows.stop, eager=True)
    return pl.Series(rows, dtype=pl.Int64) + first


def _fields(sheet: Sheet, roles: Sequence[str], first: Sheet) -> dict[str, str]:
    """The frame's name for each column of these roles, and the sheet's."""
    for role in roles:
        if len(sheet.roles[role]) != len(first.roles[role]):
            raise McrlError(
                f"The {role} is in {first.roles[role]} in {first.name}, but in "
                f"{sheet.roles[role]} in {sheet.name}. Every file needs the same columns."
            )
    return {
        f"{role} {position}" if role in _NUMBERED else role: column
        for role in roles
        for position, column in enumerate(sheet.roles[role])
    }


def _kind(sheet: Sheet, column: str) -> Kind:
    """A column's type and spelling, taking the types that mix freely as one."""
    dtype, spelling = sheet.kind(column)
    if isinstance(dtype, pl.Categorical | pl.Enum):
        dtype = pl.String()
    elif dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128, pl.UInt128):
        dtype = pl.Int64()
    return dtype, "literal" if is_literal(sheet, column) else spelling


def may_be_continuous(sheet: Sheet) -> bool:
    """Unless its first actions are all names or whole numbers."""
    if "action" not in sheet.roles:
        return True
    sample = sheet.sample(sheet.roles["action"][0]).head(limits.HEAD_ROWS)
    return any(_FRACTION.search(str(cell)) for cell in sample.to_list())


def _read_in_range(cells: Cells, role: str, are_densities: bool) -> pl.Series:
    values, (low, high) = read_numbers(cells), _RANGES[role]
    high = MAX_REWARD if are_densities else high
    if not len(values) or low <= values.min() <= values.max() <= high:  # type: ignore[operator]
        return values
    sound = values.is_between(low, high)
    if role == "reward":
        raise cells.error(~sound, f"the reward {{}} is beyond the limit of ±{MAX_REWARD:g}.")
    if (first := values.filter(~sound)[0]) < 0:
        advice = "If these are log-probabilities, take exp() of them."
    elif first == 0:
        advice = "An action that was taken had some chance. Was it rounded to 0?"
    else:
        advice = (
            "It must be a probability, and not a percentage or a weight. Densities are for "
            "continuous actions, with a target_propensity column in place of --policy."
        )
    bounds = f"{'(' if role == 'propensity' else '['}0, {'∞)' if are_densities else '1]'}"
    raise cells.error(~sound, f"the {role.replace('_', ' ')} {{}} is outside {bounds}. {advice}")
