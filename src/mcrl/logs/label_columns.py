"""Labels as the columns of a table."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import polars as pl

from mcrl.core.labels import Label, Timed, parts
from mcrl.logs.literals import to_literal

_RESERVED = {"action", "episode", "high", "low", "probability", "propensity", "reward", "step"}
_RESERVED |= {"actions", "exact", "greedy", "learned", "terminated", "truncated", "value", "visits"}
_TYPES = {bool: pl.Boolean, int: pl.Int64, float: pl.Float64, str: pl.String}


def label_column(name: str, labels: Sequence[Label]) -> pl.Series:
    """Labels of one plain type keep it. Any others become text, in which no two are alike."""
    kinds = set(map(type, labels)) or {int}
    if len(kinds) == 1 and (dtype := _TYPES.get(kinds.pop())) is not None:
        column = pl.Series(name, labels, dtype, strict=False)
        if not column.has_nulls():  # an integer past 64 bits would be one
            return column
    texts = [str(label) for label in labels]
    if len(set(texts)) < len(set(labels)):  # such as 1 and "1"
        texts = [to_literal(label) for label in labels]
    return pl.Series(name, texts, pl.String)


def state_columns(states: Sequence[Label], names: Sequence[str] = ()) -> list[pl.Series]:
    return [label_column(name, cells) for name, cells in state_cells(states, names)]


def state_cells(states: Sequence[Label], names: Sequence[str]) -> list[tuple[str, Sequence[Label]]]:
    """`step` under a horizon, and then `state`, or one column for each part of a tuple."""
    if states and isinstance(states[0], Timed):
        steps, plain = zip(*states, strict=True)
        return [("step", steps), *state_cells(plain, names)]
    if not _has_tuples(states):
        return [("state", states)]
    rows: Sequence[Any] = states
    if set(map(type, states)) != {tuple} or _has_tuples(chain.from_iterable(rows)):
        rows = [parts(state) for state in states]
    widths = set(map(len, rows))
    if len(widths) > 1 or widths == {0} or len(set(rows)) < len(set(states)):
        return [("state", states)]
    if len(names) != len(rows[0]):
        names = [f"state_{part}" for part in range(len(rows[0]))]
    names = [f"state_{name}" if name.lower() in _RESERVED else name for name in names]
    return list(zip(names, zip(*rows, strict=True), strict=True))


def _has_tuples(labels: Iterable[Label]) -> bool:
    return any(issubclass(kind, tuple) for kind in set(map(type, labels)))
