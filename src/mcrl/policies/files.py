"""Policies as tables: the state's columns, `action`, and whatever else is needed to read them."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl

from mcrl.core.errors import McrlError
from mcrl.core.labels import Label, Timed, from_text, outline, show, show_some
from mcrl.logs import Table, label_column, read_table
from mcrl.logs.label_columns import state_cells
from mcrl.logs.literals import from_literal, to_literal
from mcrl.policies.bins import Grid
from mcrl.policies.rules import UNIFORM, FeatureRule, Origin, RankedActions, Rule, TableRule

# A row for all the states that are not listed, and the way to say "any legal action".
ANY_OTHER, AT_RANDOM = "(any other)", "(at random)"
SUM_TOLERANCE = 5e-4  # room for probabilities that were rounded to four places

_REMARKS = ("note", "notes", "comment", "comments")  # for people
_ORIGINS = ("bins", "features", "learned_from")  # of the whole table, so on one row only
_OPTIONAL = ("probability", "rank", "step", "steps_taken", *_ORIGINS, "label_types", *_REMARKS)
# What `label_types` may say of a column, and how its text is then read.
_LABEL_TYPES: dict[str, Callable[[str], Label]] = {
    "int": int,
    "float": float,
    "bool": lambda text: bool(["false", "true"].index(text.lower())),
    "str": str,
    "literal": from_literal,
}
# Text that the reader would not leave as it is: blank, padded, quoted, or a number of NumPy's.
_FRAGILE_TEXT = re.compile(r"""^$|^[\s'"]|\s$|[0-9]e[+-][0-9]+$""")


def read_policy(source: Any, state_names: Sequence[str] = (), action_name: str = "") -> Rule:
    """`state_names` and `action_name` are the source's own names, which the table may use."""
    expected = ("action", "state", "probability", action_name, *state_names)
    table = read_table(source, expected=expected)
    action = table.find("action") or (action_name and table.find(action_name))
    if not action:
        raise McrlError(
            f"{table.name} has no column 'action'. A policy has the state's column(s), 'action' "
            f"and optionally 'probability'. Its columns are: {', '.join(table.columns)}."
        )
    if not table.height:
        raise McrlError(f"{table.name} has a header but no rows.")
    found = {name: column for name in _OPTIONAL if (column := table.find(name))}
    columns = _find_state_columns(table, state_names, {action, *found.values()})
    found = {name: column for name, column in found.items() if column not in columns}
    _refuse_unread(table, [*columns, action], found)

    step = found.get("step") or found.get("steps_taken")
    types = _read_label_types(table, found.get("label_types"))
    *cells, actions = (
        _read_labels(table, column, types.get(column))
        for column in (step, *columns, action)
        if column
    )
    states = _read_states(table, cells, columns, step)
    answers = _read_answers(table, states, actions, columns, action, found)
    otherwise = answers.pop(ANY_OTHER, None)
    bins, features, log = (_only_cell(table, found.get(name)) for name in _ORIGINS)
    origin = Origin(counts_steps="steps_taken" in found or bool(log), features=features, log=log)
    rule = TableRule(answers, otherwise, origin)
    return FeatureRule(rule, _read_grid(table, found["bins"], bins)) if bins else rule


def _find_state_columns(table: Table, names: Sequence[str], taken: set[str]) -> list[str]:
    own = [table.find(f"state_{name}") or table.find(name) for name in names]
    if own and all(own):
        return [column for column in own if column]
    if single := table.find("state"):
        return [single]
    numbered: list[str] = []
    while column := table.find(f"state_{len(numbered)}"):
        numbered.append(column)
    others = [column for column in table.columns if column not in taken]
    # Unfamiliar names are taken in order, unless some are familiar and the order is in doubt.
    if numbered or (others and not any(own) and len(names) in (0, len(others))):
        return numbered or others
    wanted = ", ".join(names) if names else "'state', or state_0, state_1, ..."
    raise McrlError(
        f"{table.name}: cannot tell which columns hold the state. Name them {wanted}. "
        f"Its columns are: {', '.join(table.columns)}."
    )


def _refuse_unread(table: Table, read: list[str], found: dict[str, str]) -> None:
    for one, other in (("probability", "rank"), ("step", "steps_taken")):
        if one in found and other in found:
            raise McrlError(f"{table.name} has the columns {one!r} and {other!r}. Keep one.")
    if unread := [column for column in table.columns if column not in (*read, *found.values())]:
        raise McrlError(
            f"{table.name}: nothing would read the column {show_some(unread)}, as the state and "
            f"action are in {show_some(read)}. Probabilities go in a 'probability' column, and "
            "remarks in 'note'. Rename it, or remove it."
        )


def _read_label_types(table: Table, column: str | None) -> dict[str, str]:
    """Those of each column whose labels a file could not otherwise keep."""
    types: dict[str, str] = {}
    for row, text in table.texts(column) if column else ():
        try:
            types |= json.loads(text)
            is_sound = set(types.values()) <= set(_LABEL_TYPES)
        except (TypeError, ValueError, RecursionError):
            is_sound = False
        if not is_sound:
            raise McrlError(
                f"{table.place(row, column)}: {show(text)} does not give columns one of the types "
                f'{", ".join(_LABEL_TYPES)}, as {{"action":"float"}} does.'
            )
    return {own: kind for name, kind in types.items() if (own := table.find(str(name)))}


def _read_labels(table: Table, column: str, kind: str | None) -> list[Label]:
    if kind is None:
        return table.labels(column)
    labels = table.labels(column, verbatim=True)
    for row, cell in enumerate(labels):
        if isinstance(cell, str) and not (_says(cell, ANY_OTHER) or _says(cell, AT_RANDOM)):
            try:
                labels[row] = _LABEL_TYPES[kind](cell)
            except ValueError:
                raise McrlError(
                    f"{table.place(row, column)}: {show(cell)} is not of the type {kind}, which "
                    "'label_types' gives this column. Mend it, or make that type literal."
                ) from None
    return labels


def _read_states(
    table: Table, cells: list[list[Label]], columns: list[str], step: str | None
) -> list[Label]:
    """Each row's state, or ANY_OTHER."""
    states: list[Label] = []
    for row, values in enumerate(zip(*cells, strict=True)):
        catches = [_says(value, ANY_OTHER) for value in values]
        if any(catches) and not all(catches):
            raise McrlError(
                f"{table.place(row)}: {ANY_OTHER} stands for whole states, so it must fill each "
                f"of the columns {show_some(([step] if step else []) + columns)}. To cover only "
                "some states, give each a row."
            )
        if step and not (catches[0] or re.fullmatch(r"[0-9]+(\.0+)?", str(values[0]))):
            raise McrlError(f"{table.place(row, step)}: {show(values[0])} is not a step's number.")
        state = values[-1] if len(columns) == 1 else values[-len(columns) :]
        states.append(ANY_OTHER if catches[0] else Timed(values[0], state) if step else state)
    return states


def _says(cell: Label, words: str) -> bool:
    return isinstance(cell, str) and cell[:1] == "(" and outline(cell) == outline(words)


def _read_answers(
    table: Table,
    states: list[Label],
    actions: list[Label],
    columns: list[str],
    action: str,
    found: dict[str, str],
) -> dict[Label, Any]:
    probability, rank = found.get("probability"), found.get("rank")
    numbered = probability or rank
    numbers = table.numbers(numbered).tolist() if numbered else [1.0] * table.height
    answers: dict[Label, dict[Label, float]] = {}
    first_row: dict[Label, int] = {}
    rows = zip(states, actions, numbers, strict=True)
    for row, (state, taken, number) in enumerate(rows):
        if probability and not 0 <= number <= 1:
            raise McrlError(f"{table.place(row, probability)}: {number:g} is not between 0 and 1.")
        answer, taken = (
            answers.setdefault(state, {}),
            AT_RANDOM if _says(taken, AT_RANDOM) else taken,
        )
        if taken in answer or (answer and not numbered):
            mend = "Keep one row." if taken in answer else "Add a 'probability' column."
            raise McrlError(
                f"{table.place(row, action)}: state {show(state)} already has an action, at "
                f"{table.place(first_row[state])}. The state is read from {show_some(columns)}. "
                f"{mend}"
            )
        if answer and AT_RANDOM in (taken, *answer):
            raise McrlError(
                f"{table.place(row, action)}: {AT_RANDOM} must be its state's only action. "
                "Give each action's probability instead."
            )
        if rank and number in answer.values():
            raise McrlError(f"{table.place(row, rank)}: two actions of a state share this rank.")
        answer[taken] = number
        first_row.setdefault(state, row)
    for state, answer in answers.items():
        if not rank and abs(sum(answer.values()) - 1) > SUM_TOLERANCE:
            raise McrlError(
                f"{table.place(first_row[state], probability)}: the probabilities of state "
                f"{show(state)} sum to {sum(answer.values()):.6g}, not 1."
            )
    return {state: _as_answer(answer, bool(rank)) for state, answer in answers.items()}


def _as_answer(numbers: dict[Label, float], are_ranks: bool) -> Any:
    if AT_RANDOM in numbers:
        return UNIFORM
    return RankedActions(tuple(sorted(numbers, key=numbers.__getitem__))) if are_ranks else numbers


def _only_cell(table: Table, column: str | None) -> str:
    if column is None:
        return ""
    texts = {text for _, text in table.texts(column)}
    if len(texts) != 1:
        raise McrlError(
            f"{table.name}: the column {column!r} has {len(texts)} values, where mcrl writes one, "
            "on the first row. Put it back as it was, or write the policy again."
        )
    return texts.pop()


def _read_grid(table: Table, column: str, text: str) -> Grid:
    try:
        return Grid.of(json.loads(text))
    except (TypeError, ValueError, RecursionError):
        raise McrlError(
            f"{table.place(table.texts(column)[0][0], column)}: {show(text)} is not a list of "
            "rising edges for each number of an observation, such as [[],[-1,0,1]]."
        ) from None


def policy_frame(
    answers: Mapping[Label, Mapping[Label, float]],
    rule: Rule,
    state_names: Sequence[str],
    *,
    for_file: bool = False,
) -> pl.DataFrame:
    """The table that `read_policy` reads back.

    Args:
        answers: Each state's actions, with their probabilities or ranks. ANY_OTHER comes last.
        for_file: Add the `label_types` with which any format gives back the same labels. A table
            with ANY_OTHER or AT_RANDOM always has those, as either turns a column into text.
    """
    assert rule.table is not None
    rows = [(state, *each) for state, answer in answers.items() for each in answer.items()]
    states, actions, numbers = (list(column) for column in zip(*rows, strict=True))
    catching = len(answers.get(ANY_OTHER, ()))
    listed = states[: len(states) - catching]
    cells = state_cells(listed, [_unreserved(name) for name in state_names])
    labels = [(name, [*each, *[ANY_OTHER] * catching]) for name, each in cells]
    has_types = for_file or catching or AT_RANDOM in actions
    typed = [
        _typed_column(name, each) if has_types else (label_column(name, each), None)
        for name, each in [*labels, ("action", actions)]
    ]
    frame = pl.DataFrame([column for column, _ in typed])
    types = {column.name: kind for column, kind in typed if kind}
    if any(isinstance(answer, RankedActions) for answer in rule.table.answers):
        frame = frame.with_columns(pl.Series("rank", numbers, pl.Float64).cast(pl.Int64))
    elif any(number != 1 for number in numbers):
        frame = frame.with_columns(pl.Series("probability", numbers, pl.Float64))

    grid, origin = getattr(rule, "features", None), rule.table.origin
    bins = json.dumps(grid.edges, separators=(",", ":")) if isinstance(grid, Grid) else ""
    once = dict(zip(_ORIGINS, (bins, origin.features, origin.log), strict=True))
    once["label_types"] = json.dumps(types, separators=(",", ":")) if types else ""
    on_first_row = pl.when(pl.int_range(pl.len()) == 0)
    return frame.with_columns(
        on_first_row.then(pl.lit(text)).alias(name) for name, text in once.items() if text
    )


def _typed_column(name: str, labels: Sequence[Label]) -> tuple[pl.Series, str | None]:
    """A column, and its entry in `label_types` if some format would lose its labels without one."""
    own = [label for label in labels if label not in (ANY_OTHER, AT_RANDOM)]
    kinds = {type(label).__name__ for label in own} or {"str"}
    is_fragile = any(isinstance(label, str) and _FRAGILE_TEXT.search(label) for label in own)
    if len(kinds) > 1 or (kind := kinds.pop()) not in _LABEL_TYPES or is_fragile:
        return pl.Series(name, map(to_literal, labels), pl.String), "literal"
    column = label_column(name, labels)
    is_plain = all(from_text(str(label)) == label for label in own)
    keeps_type = kind == "str" or (kind == "int" and column.dtype == pl.Int64)
    return column, None if is_plain and keeps_type else kind


def _unreserved(name: str) -> str:
    return f"state_{name}" if name.lower() in _OPTIONAL else name
