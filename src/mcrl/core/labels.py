"""Users' own names for states and actions, and the numbers that stand for them inside."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mcrl.core.arrays import Ints

Label = Hashable
Observe = Callable[[Sequence[Label]], list[Any]]  # gives the observations that labels stand for

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_WHOLE_DECIMAL = re.compile(r"(0|-?[1-9][0-9]*)[.,]0+")
_TRUTH = {"true": "1", "false": "0"}


class Timed(NamedTuple):
    """A state together with the steps taken so far, which matter under a horizon."""

    step: int
    state: Label


_PLAIN = frozenset([int, float, bool, str])
_NUMPY = np.ndarray, np.generic


def plain(state: Label) -> Label:
    """Without its step."""
    return state.state if isinstance(state, Timed) else state


def to_label(value: Any) -> Label:
    """An observation as a hashable value made of plain Python parts."""
    if type(value) is int:  # by far the commonest, and this is called at every step
        return value
    if isinstance(value, _NUMPY):
        value = value.tolist()
    if type(value) in (tuple, list) and _PLAIN.issuperset(map(type, value)):
        return tuple(value)
    if isinstance(value, Timed):
        return Timed(value.step, to_label(value.state))
    if isinstance(value, Mapping):
        value = [value[name] for name in sorted(value)]
    if isinstance(value, tuple | list):
        return tuple([to_label(part) for part in value])
    label: Label = value
    return label


def from_text(text: str) -> Label:
    """A cell of a text file as a label: `7` is a number, while `007` and `7.0` stay text."""
    return int(text) if _INTEGER.fullmatch(text) else text


def parts(label: Label) -> tuple[Label, ...]:
    """The cells that a label fills in a table. Nested tuples are flattened."""
    if not isinstance(label, tuple):
        return (label,)
    if _PLAIN.issuperset(map(type, label)):
        return tuple(label)
    return tuple(cell for part in label for cell in parts(part))


def printed(label: Any) -> str:
    """Its repr, but the same in every process, where a set of texts has an order of its own."""
    if "frozenset" not in (text := repr(label)):
        return text
    if isinstance(label, frozenset) and ("'" in text or '"' in text):
        return "frozenset({" + ", ".join(sorted(map(printed, label))) + "})"
    for part in label if isinstance(label, tuple | list) else ():
        text = text.replace(repr(part), printed(part))
    return text


def show(label: Label) -> str:
    """A label for a message."""
    if isinstance(label, Timed):
        return f"{show(label.state)} at step {label.step}"
    text = repr(label)
    return text if len(text) <= 80 else text[:77] + "..."


def show_some(labels: Sequence[Label], most: int = 8) -> str:
    """The first few labels for a message, and how many more there are."""
    more = f" and {len(labels) - most:,} more" if len(labels) > most else ""
    return ", ".join(show(label) for label in labels[:most]) + more


def _spelling(label: Label) -> tuple[str, ...]:
    return tuple(str(part) for part in parts(label))


def loose_spelling(label: Label) -> tuple[str, ...]:
    cells = _spelling(label)
    if isinstance(label, str) and label.startswith("(") and label.endswith(")"):
        # A tuple that was written in one cell.
        cells = tuple(cell.strip(" '()") for cell in label.rstrip(",)").split(","))
    cells = tuple(unicodedata.normalize("NFC", cell) for cell in cells)
    return tuple(
        whole[1] if (whole := _WHOLE_DECIMAL.fullmatch(text)) else _TRUTH.get(text.lower(), text)
        for text in cells
    )


def outline(text: str) -> str:
    """What is left of a label without its letter case, accents, spaces and final full stop."""
    letters = unicodedata.normalize("NFKD", text).casefold().rstrip(".")
    return "".join(each for each in letters if not (unicodedata.combining(each) or each.isspace()))


class Index:
    """Numbers labels in the order in which they are first seen."""

    def __init__(self, labels: Iterable[Label] = ()) -> None:
        self.ids: dict[Label, int] = {label: number for number, label in enumerate(labels)}

    def __len__(self) -> int:
        return len(self.ids)

    def add(self, label: Label) -> int:
        return self.ids.setdefault(label, len(self.ids))

    def add_all(self, labels: Sequence[Label]) -> Ints:
        ids = self.ids
        return np.array([ids.setdefault(label, len(ids)) for label in labels], np.int64)

    @property
    def labels(self) -> list[Label]:
        return list(self.ids)


class Matcher:
    """Finds a label that was written elsewhere, as `3.0` or `"3"` for 3, or `TRUE` for 1.

    An equal label wins, then one spelled the same. A looser match counts only if it is the
    only one. `007` never matches 7, nor `1.10` 1.1.
    """

    def __init__(self, labels: Sequence[Label]) -> None:
        self._labels = labels
        self._equal = Index(labels).ids
        self._spelled: list[dict[tuple[str, ...], int | None]] = []

    def find(self, label: Label) -> int | None:
        found = self._equal.get(label)
        if found is not None:
            return found
        for level, spell in enumerate((_spelling, loose_spelling)):
            if level == len(self._spelled):
                table: dict[tuple[str, ...], int | None] = {}
                for number, known in enumerate(self._labels):
                    spelling = spell(known)
                    table[spelling] = None if spelling in table else number
                self._spelled = [*self._spelled[:level], table]
            found = self._spelled[level].get(spell(label))
            if found is not None:
                return found
        return None
