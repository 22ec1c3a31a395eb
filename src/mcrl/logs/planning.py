"""Settling how a log's files are read, so that their rows can stand side by side."""

from collections.abc import Sequence

import polars as pl

from mcrl.core.errors import McrlError
from mcrl.logs.part import LogPart
from mcrl.logs.roles import Columns
from mcrl.logs.rows import LABEL_ROLES, FileReader, Places, Stretch
from mcrl.logs.splitting import split
from mcrl.logs.steps import StepFormat, find_step_format
from mcrl.tables.cells import Block, Sheet, Spelling, reading
from mcrl.tables.scratch import Scratch

File = tuple[Sheet, Columns, list[Block]]


def plan_parts(
    name: str, sheets: Sequence[tuple[Sheet, Columns]], scratch: Scratch
) -> list[LogPart]:
    """The parts of a log, given each of its tables and the columns to read from it."""
    files = [
        (sheet, columns, blocks)
        for sheet, columns in sheets
        if (blocks := sheet.blocks([n for names in columns.values() for n in names], scratch))
    ]
    if not files:
        raise McrlError(f"{name} has no rows, so there is nothing to estimate from.")
    with reading(name):
        spellings, mixed = _agree_on_labels(files)
        steps = _agree_on_steps(files)
        stretches = []
        for number, (sheet, columns, blocks) in enumerate(files):
            own = {n: sheet.kind(n)[1] for role in LABEL_ROLES for n in columns.get(role, [])}
            reader = FileReader(number, columns, own, mixed, steps)
            stretches += [Stretch(block, reader) for block in blocks]
        shares = split(stretches, scratch, one_step="episode" not in files[0][1])
    places = Places(tuple((blocks[0].origin, columns) for _, columns, blocks in files))
    return [LogPart(name, share, spellings, places) for share in shares]


def _kinds(files: Sequence[File], role: str, position: int) -> set[tuple[pl.DataType, Spelling]]:
    """The types that a column has in the files, taking those that mix freely as one."""
    kinds = set()
    for sheet, columns, _ in files:
        kind, spelling = sheet.kind(columns[role][position])
        if kind in (pl.Categorical, pl.Enum):
            kind = pl.String()
        elif kind.is_integer() and kind not in (pl.UInt64, pl.Int128, pl.UInt128):
            kind = pl.Int64()
        kinds.add((kind, spelling))
    return kinds


def _agree_on_labels(files: Sequence[File]) -> tuple[dict[str, Spelling], frozenset[str]]:
    """Each label column's spelling, and the columns that are compared as text."""
    spellings: dict[str, Spelling] = {}
    mixed = set()
    first, first_columns, _ = files[0]
    for role in LABEL_ROLES:
        width = len(first_columns.get(role, []))
        for sheet, columns, _ in files:
            if len(columns.get(role, [])) != width:
                raise McrlError(
                    f"The {role} is in {first_columns[role]} in {first.name}, but in "
                    f"{columns[role]} in {sheet.name}. Every file needs the same columns."
                )
        for position in range(width):
            name, kinds = f"{role} {position}", _kinds(files, role, position)
            found = {spelling for _, spelling in kinds}
            if len(kinds) == 1:
                spellings[name] = found.pop()
            else:
                spellings[name] = "text" if "text" in found else "json"
                mixed.add(name)
    return spellings, frozenset(mixed)


def _agree_on_steps(files: Sequence[File]) -> StepFormat:
    if "step" not in files[0][1]:
        return StepFormat()
    kinds = {kind for kind, _ in _kinds(files, "step", 0)}
    if pl.String() not in kinds and (len(kinds) == 1 or all(k.is_numeric() for k in kinds)):
        return StepFormat()
    found = find_step_format([(blocks, columns["step"][0]) for _, columns, blocks in files])
    if found.kind is None and any(kind.is_temporal() for kind in kinds):
        raise McrlError(
            f"The step is a number in {files[0][0].name}, but a time in another file of the log."
        )
    return found
