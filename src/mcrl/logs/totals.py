"""Rows of totals, which would pass for episodes."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

import polars as pl

from mcrl.core.errors import McrlError
from mcrl.core.labels import show
from mcrl.logs import limits
from mcrl.logs.blocks import Block
from mcrl.logs.numbers import read_numbers
from mcrl.logs.sheet import Sheet

_TOTAL = re.compile(
    r"(?i)((grand |sub-?)?totals?|sum|summe|gesamt(ergebnis|summe)?|insgesamt|somme|suma|soma"
    r"|totale|totaal|totalt|итого|всего|合計|合计|总计):?"
)
_MAY_BE_TOTAL = re.compile(r"(?i)total|^sum|^all\b|^overall|^$")
_MEAN = re.compile(r"(?i)(mean|average|avg)\b")


def without_totals(sheet: Sheet, fields: Mapping[str, str]) -> Iterator[Block]:
    """A sheet's blocks, none of which is empty. A row of totals at either end is refused."""
    ids = (column for name, column in fields.items() if name.startswith("episode"))
    labels = [column for column in ids if not sheet.kind(column)[0].is_numeric()]
    labels += [] if "step" in fields else sheet.captions()
    rows = limits.PART_ROWS // 10 + 1
    ends: list[Block] = []
    for block in filter(len, sheet.blocks([*fields.values(), *labels])):
        is_whole = not ends and len(block) <= rows
        ends = [block] if is_whole else [ends[0] if ends else block[:rows], block[-rows:]]
        yield block
    for block in ends:
        for column in dict.fromkeys(labels):
            _check_no_total(block, column, fields["reward"])


def _check_no_total(block: Block, column: str, reward: str) -> None:
    """A total is known by a word that no other row has in this column.

    In the last row, an odd cell there and a reward that sums up those above it are enough.
    """
    values = block.cells(column)[0].values
    if not (values.dtype == pl.String or (values.dtype.is_numeric() and values[-1] is None)):
        return
    text = values.cast(pl.String).fill_null("").str.strip_chars()
    for row in (0, -1):
        cell = text[row]
        is_alone = _TOTAL.fullmatch(cell) and (text == cell).sum() == 1
        if is_alone or (row == -1 and _sums_up(block, text, reward)):
            raise McrlError(
                f"{block.origin.place(int(block.rows[row]), column)}: the row marked {show(cell)} "
                "looks like a total, and would count as an episode. Remove it or, if it is a true "
                "one, rename it."
            )


def _sums_up(block: Block, text: pl.Series, reward: str) -> bool:
    """Whether the last row is odd, and has the sum or mean of the rewards since one like it."""
    cell, earlier = text[-1], text.head(-1)
    is_mean = _MEAN.match(cell) is not None
    is_marked = is_mean or _TOTAL.fullmatch(cell) or _MAY_BE_TOTAL.search(cell)
    if not (is_marked or (cell[0].isalpha() and earlier.tail(100).str.contains("^[0-9]").all())):
        return False
    since = max((earlier == cell).arg_true().tail(1).to_list(), default=-1) + 1
    with suppress(McrlError):
        rewards = read_numbers(block[since:].cells(reward)[0]).to_numpy()
        above, last = rewards[:-1], rewards[-1]
        if is_mean:  # A mean is often rounded.
            return len(set(above)) > 1 and math.isclose(above.mean(), last, rel_tol=0.01)
        return (above != 0).sum() > 1 and math.isclose(above.sum(), last, rel_tol=1e-6)
    return False
