"""Logs whose every cell is sound, but whose rows do not mean what they would be taken for."""

import math
import re
from contextlib import suppress

import polars as pl

from mcrl.core.errors import McrlError
from mcrl.core.labels import show
from mcrl.logs.blocks import Block
from mcrl.logs.numbers import read_numbers

_TOTAL = re.compile(
    r"(?i)((grand |sub-?)?totals?|sum|summe|gesamt(ergebnis|summe)?|insgesamt|somme|suma|soma"
    r"|totale|totaal|totalt|итого|всего|合計|合计|总计):?"
)
_MAY_BE_TOTAL = re.compile(r"(?i)total|^sum|^all\b|^overall|^$")
_MEAN = re.compile(r"(?i)(mean|average|avg)\b")


def check_no_total(block: Block, column: str, reward: str) -> None:
    """Refuse a row of totals at either end of a block, which would pass for an episode.

    It is known by a word that no other row has in this column or, in the last row, by an odd cell
    there and a reward that sums up those above it.
    """
    values = block.cells(column).values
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
        rewards = read_numbers(block[since:].cells(reward)).to_numpy()
        above, last = rewards[:-1], rewards[-1]
        if is_mean:  # A mean is often rounded.
            return len(set(above)) > 1 and math.isclose(above.mean(), last, rel_tol=0.01)
        return (above != 0).sum() > 1 and math.isclose(above.sum(), last, rel_tol=1e-6)
    return False


class Numbering:
    """Notices files that each count their episodes from the same number."""

    def __init__(self) -> None:
        self._starts: dict[str, str] = {}

    def check(self, name: str, ids: pl.DataFrame) -> None:
        """Take the next file's name, and its first ids."""
        text = pl.concat_str(pl.all().cast(pl.String), separator=", ").alias("id")
        counters = (
            ids.unique()
            .select(text, pieces=text.str.extract_groups(r"^(?P<stem>.*?)(?P<count>[0-9]{1,18})$"))
            .unnest("pieces")
            .drop_nulls()
            .cast({"count": pl.Int64})
            .bottom_k(2, by=["stem", "count"])
            .sort("stem", "count")
            .rows()
        )
        if not counters:
            return
        lowest, stem, count = counters[0]
        if lowest in self._starts:
            raise McrlError(
                f"The ids of {self._starts[lowest]} and of {name} both count from {lowest}, and "
                "no step column shows whether the same id is the same episode. If each file has "
                "its own, pass --ids-per-file (in Python, ids_per_file=True). If episodes run on "
                "from file to file, name the column that orders them with --column step=NAME, or "
                "join the files."
            )
        if counters[-1][1:] == (stem, count + 1):
            self._starts[lowest] = name
