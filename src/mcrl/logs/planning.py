"""Settling how a log's sheets are read, so that their rows can stand side by side."""

from collections.abc import Sequence

import polars as pl

from mcrl.core.errors import McrlError
from mcrl.logs.label_cells import WHOLE_DECIMAL, respelled
from mcrl.logs.list_rows import ROW
from mcrl.logs.observations import is_literal
from mcrl.logs.roles import LABEL_ROLES, Columns
from mcrl.logs.rows import FileReader
from mcrl.logs.sheet import Kind, Sheet, Spelling
from mcrl.logs.steps import StepFormat, find_step_format

File = tuple[Sheet, Columns]


def plan_readers(
    files: Sequence[File], ids_per_file: bool
) -> tuple[list[FileReader], dict[str, Spelling]]:
    """A reader for each sheet, and the spelling of each column of labels that they give."""
    spellings, mixed = _agree_on_labels(files)
    steps = StepFormat()
    if "step" in files[0][1]:
        steps = find_step_format([(sheet, columns["step"][0]) for sheet, columns in files])
    has_own_ids = ids_per_file or any(columns.get("episode") == [ROW] for _, columns in files)
    readers = []
    for number, (sheet, columns) in enumerate(files):
        kinds = {name: _kind(sheet, name) for names in columns.values() for name in names}
        readers.append(FileReader(number, columns, kinds, mixed, steps, has_own_ids))
    return readers, spellings


def _kind(sheet: Sheet, column: str) -> Kind:
    """A column's type and spelling, taking the types that mix freely as one."""
    kind, spelling = sheet.kind(column)
    if isinstance(kind, pl.Categorical | pl.Enum):
        kind = pl.String()
    elif kind.is_integer() and kind not in (pl.UInt64, pl.Int128, pl.UInt128):
        kind = pl.Int64()
    return kind, "literal" if is_literal(sheet, column) else spelling


def _agree_on_labels(files: Sequence[File]) -> tuple[dict[str, Spelling], frozenset[str]]:
    """Each label column's spelling, and the columns that are compared as text."""
    spellings: dict[str, Spelling] = {}
    mixed = set()
    first, first_columns = files[0]
    for role in LABEL_ROLES:
        width = len(first_columns.get(role, []))
        for sheet, columns in files:
            if len(columns.get(role, [])) != width:
                raise McrlError(
                    f"The {role} is in {first_columns[role]} in {first.name}, but in "
                    f"{columns[role]} in {sheet.name}. Every file needs the same columns."
                )
        for position in range(width):
            name, places = f"{role} {position}", [(s, c[role][position]) for s, c in files]
            kinds = {_kind(*place) for place in places}
            found = [spelling for _, spelling in kinds]
            if len(kinds) == 1:
                spellings[name] = found[0]
            else:
                spellings[name] = (
                    "literal" if "literal" in found else "text" if "text" in found else "json"
                )
            if len(kinds) > 1 or (found == ["text"] and _differ_in_spelling(places)):
                mixed.add(name)
    return spellings, frozenset(mixed)


def _differ_in_spelling(columns: Sequence[tuple[Sheet, str]]) -> bool:
    """Whether one file writes `7` or `true` where another writes `7.0` or `True`."""
    if len(columns) == 1:
        return False
    cells = pl.concat(sheet.sample(column) for sheet, column in columns).unique()
    usual = respelled(cells)
    has_both = cells.str.contains(WHOLE_DECIMAL).any() and cells.str.contains("^-?[0-9]+$").any()
    return has_both or usual.n_unique() < len(cells)
