"""Telling a table's header from the title and notes above it, and those from data."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from mcrl.core.errors import McrlError
from mcrl.logs.sheet import plain_name

Rows = Sequence[Sequence[str]]

_NUMBER = re.compile(r"[-+−(]?[.,]?[0-9][0-9.,]*([eE][-+]?[0-9]+)?[%)]?")
_NOTE = re.compile(r"^#|:( |$)")


class Expected(NamedTuple):
    """The names that a table's columns may have, and those that only this kind of table has."""

    names: Collection[str]
    telling: Collection[str]


class Header(NamedTuple):
    """A row that may be the header."""

    matches: int
    filled: int
    row: int


def names_in(row: Sequence[str]) -> list[str]:
    """A row's cells as the names of columns. NumPy writes `# ` before the first."""
    names = [cell.strip() for cell in row]
    return [re.sub(r"^#\s*(?=\S)", "", names[0]), *names[1:]] if names else []


def find_header(rows: Rows, expected: Collection[str]) -> Header | None:
    """The row with the most expected names, or else the first that is about as full as most."""
    wanted = _plain_names(expected)
    candidates = [
        Header(len(wanted.intersection(map(plain_name, names_in(row)))), filled, index)
        for index, row in enumerate(rows)
        if (filled := sum(bool(cell.strip()) for cell in row))
    ]
    if not candidates:
        return None
    usual = median_low(candidate.filled for candidate in candidates)
    most = max(candidate.matches for candidate in candidates)
    best = [candidate for candidate in candidates if candidate.matches == most]
    best.sort(key=lambda candidate: _is_comment(rows[candidate.row]))
    return next((candidate for candidate in best if 2 * candidate.filled > usual), best[0])


def check_title(name: str, title: Rows, body: Rows, expected: Collection[str]) -> None:
    """Refuse rows above the header that could be data, since they would be lost."""
    start = find_table(title, expected)
    shapes = set(map(shape, body))
    for index, row in enumerate(title):
        cells = shape(row)
        is_data = cells.count("9") > 1 or (cells in shapes and (len(cells) > 1 or cells == "9"))
        if index == start or (is_data and not _NOTE.search(row[0])):
            raise McrlError(
                f"{name}, row {index + 1}: the row looks like part of a table, but the header is "
                f"on row {len(title) + 1}. Put one header above all the rows, and any other table "
                "in a file of its own. If this is only a note, begin it with # or remove it."
            )


def find_table(rows: Rows, expected: Collection[str]) -> int | None:
    """The first row that heads others: with two expected names, or with one above a number."""
    wanted = _plain_names(expected)
    filled = [(index, row) for index, row in enumerate(rows) if shape(row)]
    for (index, row), (_, below) in pairwise(filled):
        named = [at for at, name in enumerate(names_in(row)) if plain_name(name) in wanted]
        beneath = "".join(shape(below)[at : at + 1] for at in named)
        if not _is_comment(below) and ("9" in beneath or beneath.count("a") > 1):
            return index
    return None


def shape(row: Sequence[str]) -> str:
    """A character for each cell: `9` for a number, `a` for other text, a space for none."""
    cells = (cell.strip() for cell in row)
    return "".join("9" if _NUMBER.fullmatch(c) else "a" if c else " " for c in cells).rstrip()


def _plain_names(names: Collection[str]) -> set[str]:
    return {plain_name(name) for name in names} - {""}


def _is_comment(row: Sequence[str]) -> bool:
    return row[0].startswith("#")
