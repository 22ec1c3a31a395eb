"""Telling a table's header from the title and notes above it."""

from collections.abc import Collection, Sequence
from statistics import median_low
from typing import NamedTuple

from mcrl.tables.names import plain


class Header(NamedTuple):
    """A row that may be the header. Of two, the greater is the likelier."""

    matches: int
    filled: int
    row: int


def find_header(rows: Sequence[Sequence[str]], expected: Collection[str]) -> Header | None:
    """The row with the most expected names, or else the first that is about as full as most."""
    wanted = {plain(name) for name in expected}
    candidates = [
        Header(len(wanted.intersection(map(plain, cells))), len(cells), index)
        for index, row in enumerate(rows)
        if (cells := [cell for cell in row if cell.strip()])
    ]
    if not candidates:
        return None
    usual = median_low(candidate.filled for candidate in candidates)
    most = max(candidate.matches for candidate in candidates)
    best = [candidate for candidate in candidates if candidate.matches == most]
    return next((candidate for candidate in best if 2 * candidate.filled > usual), best[0])
