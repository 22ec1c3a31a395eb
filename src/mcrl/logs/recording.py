"""Recorded states and actions as columns that read back as they were."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from gymnasium import spaces

from mcrl.core.arrays import Ids
from mcrl.core.errors import McrlError
from mcrl.core.labels import Label, from_text, parts, show_some, to_label
from mcrl.logs.blocks import Scratch
from mcrl.logs.label_columns import label_column, state_columns
from mcrl.logs.literals import to_literal
from mcrl.logs.observations import LITERAL, VALUE, Form, from_cells, nest


@dataclass(frozen=True)
class LabelColumns:
    """A row for each label of one role, and the form that is needed to read it back."""

    role: str
    columns: pl.DataFrame
    form: Form
    is_literal: bool

    def gather(self, codes: Ids) -> pl.DataFrame:
        rows = pl.DataFrame([_gather(column, codes) for column in self.columns])
        if self.is_literal:
            written = LITERAL if self.form == VALUE else f"{LITERAL} {self.form}"
        elif self.form == _plain_form(self.columns.width):
            return rows
        else:
            written = str(self.form)
        return rows.with_columns(pl.lit(written).alias(f"{self.role}_form"))

    def as_literals(self, space: Any) -> "LabelColumns":
        if self.is_literal:
            return self
        labels = [nest(self.form, row) for row in self.columns.rows()]
        return _literals(self.role, labels, space)


def encode_states(states: Sequence[Label], space: Any, as_text: bool) -> LabelColumns:
    """Parts of a state are numbered, not named, so that the log needs no --column.

    `space` is the Gymnasium space that the states are from, if any. With `as_text`, the file keeps
    no types.
    """
    form = _form_of_label(states[0])
    cells = zip(*map(parts, states), strict=False)
    if (
        parts(states[0])
        and all(_form_of_label(state) == form for state in states)
        and all(_reads_back(column, as_text) for column in cells)
    ):
        columns = pl.DataFrame(state_columns(states))
        return LabelColumns("state", columns, _form_in(space, states[0]) or form, False)
    return _literals("state", states, space)


def encode_actions(actions: Sequence[Label], as_text: bool) -> LabelColumns:
    if _reads_back(actions, as_text):
        return LabelColumns("action", label_column("action", actions).to_frame(), VALUE, False)
    return _literals("action", actions, None)


def encode_free_actions(actions: Sequence[Label], space: Any) -> LabelColumns:
    """Of a space that is not listed: `action`, or a column for each number of an array."""
    if not isinstance(space, spaces.Box):
        return _literals("action", actions, None)
    numbers = np.array(actions).reshape(len(actions), -1)
    names = [f"action_{part}" for part in range(numbers.shape[1])]
    columns = pl.DataFrame(numbers, names if names[1:] else ["action"], orient="row")
    return LabelColumns("action", columns, _plain_form(len(names)), False)


@dataclass(frozen=True)
class Batch:
    """Recorded steps, whose states are still numbers."""

    before: pl.DataFrame  # The columns that come before the state's, and those that come after.
    states: LabelColumns
    codes: Ids
    after: pl.DataFrame

    def rows(self) -> pl.DataFrame:
        columns = [*self.before, *self.states.gather(self.codes), *self.after]
        return pl.DataFrame(sorted(columns, key=lambda column: column.name.endswith("_form")))


def in_one_schema(batches: Iterable[Batch], space: Any) -> Iterator[pl.DataFrame]:
    """The rows of batches whose states were met on the way, so that the last may bring a new type.

    They wait until all have come. If they then differ, every state is written as a literal.
    """
    with Scratch() as scratch:
        waiting, schemas = [], set()
        for batch in batches:
            states, rows = batch.states, batch.rows()
            schemas.add((str(rows.schema), str(states.form), states.is_literal))
            waiting.append(
                (scratch.keep(rows), states.columns.columns, states.form, states.is_literal)
            )
        for kept, names, form, is_literal in waiting:
            rows = kept.source.lazy().collect()
            if len(schemas) > 1:
                states = LabelColumns("state", rows.select(names), form, is_literal)
                others = rows.drop(*names, "state_form", strict=False)
                every = pl.int_range(rows.height, dtype=pl.UInt32, eager=True).to_numpy()
                rows = Batch(others[:, :2], states.as_literals(space), every, others[:, 2:]).rows()
            yield rows


def _gather(column: pl.Series, codes: Ids) -> pl.Series:
    """Polars would wait for its own threads, which are busy writing the rows before."""
    if column.dtype.is_numeric():
        return pl.Series(column.name, column.to_numpy().take(codes))
    return column.gather(codes)


def _literals(role: str, labels: Sequence[Label], space: Any) -> LabelColumns:
    texts = pl.Series(role, map(to_literal, labels), pl.String)
    if texts.n_unique() < len(set(labels)):
        alike = texts.filter(texts.is_duplicated()).unique(maintain_order=True).to_list()
        raise McrlError(
            f"Different {role}s are all written as {show_some(alike, 1)}, so a log would merge "
            "them. Label them with numbers, text or tuples of those."
        )
    return LabelColumns(role, texts.to_frame(), _form_in(space, labels[0]) or VALUE, True)


def _reads_back(cells: Sequence[Label], as_text: bool) -> bool:
    """Whether a column of these needs no marks: they have one plain type, and text stays text."""
    kinds = set(map(type, cells))
    if kinds != {str}:
        is_plain = len(kinds) == 1 and kinds <= {bool, int, float}
        return is_plain and (kinds != {int} or all(abs(cell) < 10**18 for cell in cells))  # type: ignore[arg-type]
    return all(
        text
        and (not as_text or (text == text.strip() and from_text(text) == text))
        and isinstance(from_cells([text])[0], str)
        for text in set(map(str, cells))
    )


def _plain_form(width: int) -> Form:
    """What the reader takes a state of so many columns for."""
    return VALUE if width == 1 else (VALUE,) * width


def _form_of_label(label: Label) -> Form:
    return tuple(map(_form_of_label, label)) if isinstance(label, tuple) else VALUE


def _form_in(space: Any, label: Label) -> Form | None:
    """The form of a space's observations, unless the label is not one of them."""
    form = _form_of_space(space)
    try:
        return form if form != VALUE and to_label(nest(form, label)) == label else None
    except ValueError:
        return None


def _form_of_space(space: Any) -> Form:
    if isinstance(space, spaces.Dict):
        return {key: _form_of_space(member) for key, member in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_form_of_space, space.spaces))
    if isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary):
        return f"{space.dtype}[{','.join(map(str, space.shape))}]"
    return VALUE
