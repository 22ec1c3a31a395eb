"""States that fall to a table's catch-all, which must not hide a row that was meant for them."""

import re
from collections.abc import Iterable, Sequence
from itertools import product

from mcrl.core.errors import McrlError
from mcrl.core.labels import Label, outline, parts, plain, show, show_some
from mcrl.policies.rules import TableRule

_MOST_COMPARED = 200  # of the unused rows and of the unlisted states, each with each


class Lookalikes:
    """Refuses a state that the table lacks, but has under another spelling."""

    def __init__(self, table: TableRule, title: str) -> None:
        self._title = title
        listed = [] if table.origin.learned else list(dict.fromkeys(map(plain, table.states)))
        self._listed = TableRule(dict.fromkeys(listed))
        self._by_outline = {_outline(state): state for state in listed}

    def check(self, state: Label) -> None:
        state = plain(state)
        if self._listed.row_of(state) is not None:
            return
        if (outlined := _outline(state)) in self._by_outline:
            raise self._misspelled(self._by_outline[outlined], state)

    def check_all(self, states: Iterable[Label], *, are_labels: bool) -> None:
        """Given all of a source's states, a row that none of them uses shows too.

        Args:
            are_labels: Whether a program named them, so that two which look alike are distinct.
        """
        if not self._listed.states:
            return
        rows = {state: self._listed.row_of(state) for state in map(plain, states)}
        used = set(rows.values())
        unused = [state for row, state in enumerate(self._listed.states) if row not in used]
        unlisted = [state for state, row in rows.items() if row is None]
        suspects = {_outline(state) for state in unused}
        for state in unlisted if suspects or not are_labels else ():
            if not are_labels or _outline(state) in suspects:
                self.check(state)
        self._check_near_misses(unused, unlisted)
        if used == {None}:
            raise McrlError(
                f"{self._title} lists {show_some(unused, 3)}, but the states are "
                f"{show_some(unlisted, 3)}. No row fits, so only its catch-all would act. Write "
                "the states as the source does, or keep the catch-all alone."
            )

    def _check_near_misses(self, unused: Sequence[Label], unlisted: Sequence[Label]) -> None:
        outlined = (
            [(each, _outline(each)) for each in side[:_MOST_COMPARED]]
            for side in (unused, unlisted)
        )
        for (row, one), (state, other) in product(*outlined):
            if _differ_by_a_slip(one, other):
                raise self._misspelled(row, state)

    def _misspelled(self, listed: Label, state: Label) -> McrlError:
        return McrlError(
            f"{self._title} lists state {show(listed)} but not {show(state)}, which would fall to "
            f"its catch-all. If they are one state, spell them alike. If not, give {show(state)} "
            "a row of its own."
        )


def _outline(state: Label) -> tuple[str, ...]:
    return tuple(map(_cell_outline, parts(state)))


def _cell_outline(cell: Label) -> str:
    try:
        return repr(float(cell))  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return re.sub(r"(?<=\w)[-_](?=\w)", "", outline(str(cell)))


def _differ_by_a_slip(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    """Whether just one cell differs, by a letter left out or moved. Digits are never a slip."""
    pairs = [pair for pair in zip(one, other, strict=False) if pair[0] != pair[1]]
    if len(pairs) != 1:
        return False
    short, long = sorted(pairs[0], key=len)
    if len(short) < 4 or re.findall(r"[0-9]", short) != re.findall(r"[0-9]", long):
        return False
    shortened = [{text[:at] + text[at + 1 :] for at in range(len(text))} for text in (short, long)]
    is_moved = sorted(short) == sorted(long) and bool(shortened[0] & shortened[1])
    return is_moved or short in shortened[1]
