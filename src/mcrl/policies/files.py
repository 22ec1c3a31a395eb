"""Policies as tables: the state's columns, `action`, and optionally `probability` and `step`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from mcrl.core.errors import McrlError
from mcrl.core.labels import Label, Timed, parts, show, show_some
from mcrl.logs import Table, label_column, read_table, state_columns
from mcrl.policies.rules import UNIFORM, TableRule

# A row for all the states that are not listed, and its way to say "any legal action".
ANY_OTHER, AT_RANDOM = "(any other)", "(at random)"
SUM_TOLERANCE = 5e-4  # room for probabilities that were rounded to four places


def read_policy(source: Any, state_names: Sequence[str] = (), action_name: str = "") -> TableRule:
    """`state_names` and `action_name` are the source's own names, which the table may use."""
    table = read_table(
        source, expected=("action", "state", "probability", action_name, *state_names)
    )
    action = table.find("action") or (action_name and table.find(action_name))
    if not action:
        raise McrlError(
            f"{table.name} has no column 'action'. A policy has the state's column(s), 'action' "
            f"and optionally 'probability'. Its columns are: {', '.join(table.columns)}."
        )
    if not table.height:
        raise McrlError(f"{table.name} has a header but no rows.")
    probability, step = table.find("probability"), table.find("step")
    columns = _find_state_columns(table, state_names, {action, probability, step})
    step = None if step in columns else step
    cells = [table.labels(column) for column in columns]
    states: list[Label] = cells[0] if len(cells) == 1 else list(zip(*cells, strict=True))
    if step is not None:
        states = list(map(Timed, _steps(table, step), states))

    chances = table.numbers(probability).tolist() if probability else [1.0] * table.height
    answers: dict[Label, dict[Label, float]] = {}
    first_row: dict[Label, int] = {}
    for row, (state, taken, chance) in enumerate(
        zip(states, table.labels(action), chances, strict=True)
    ):
        if not 0 <= chance <= 1:
            raise McrlError(f"{table.place(row, probability)}: {chance:g} is not between 0 and 1.")
        answer = answers.setdefault(state, {})
        if taken in answer or (answer and not probability):
            mend = "Keep one row." if taken in answer else "Add a 'probability' column."
            raise McrlError(
                f"{table.place(row, action)}: state {show(state)} already has an action, at "
                f"{table.place(first_row[state])}. The state is read from {show_some(columns)}. "
                f"{mend}"
            )
        answer[taken] = chance
        first_row.setdefault(state, row)
    for state, answer in answers.items():
        if abs(sum(answer.values()) - 1) > SUM_TOLERANCE:
            raise McrlError(
                f"{table.place(first_row[state], probability)}: the probabilities of state "
                f"{show(state)} sum to {sum(answer.values()):.6g}, not 1."
            )
    catch_all = next((state for state in answers if set(parts(state)) == {ANY_OTHER}), None)
    otherwise = answers.pop(catch_all, None)
    return TableRule(answers, UNIFORM if otherwise == {AT_RANDOM: 1.0} else otherwise)


def _steps(table: Table, column: str) -> list[Any]:
    steps = table.labels(column)
    for row, step in enumerate(steps):
        if step != ANY_OTHER and not re.fullmatch(r"[0-9]+(\.0+)?", str(step)):
            raise McrlError(
                f"{table.place(row, column)}: {show(step)} is not a number of steps. In a policy "
                "this column counts those taken so far, from 0."
            )
    return steps


def _find_state_columns(table: Table, names: Sequence[str], taken: set[str | None]) -> list[str]:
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


def policy_frame(
    answers: Mapping[Label, Mapping[Label, float]],
    otherwise: Mapping[Label, float] | None,
    state_names: Sequence[str],
) -> pl.DataFrame:
    """The table that `read_policy` reads back."""

    def rows() -> Iterator[tuple[Label, Label, float]]:
        for state, answer in answers.items():
            yield from ((state, action, chance) for action, chance in answer.items())

    states, actions, chances = (list(column) for column in zip(*rows(), strict=True))
    frame = pl.DataFrame(state_columns(states, state_names))
    if otherwise is not None:
        catch_all = pl.DataFrame({name: [ANY_OTHER] * len(otherwise) for name in frame.columns})
        frame = pl.concat([frame.cast(pl.String), catch_all])
        actions, chances = [*actions, *otherwise], [*chances, *otherwise.values()]
    frame = frame.with_columns(label_column("action", actions))
    if any(chance != 1 for chance in chances):
        frame = frame.with_columns(pl.Series("probability", chances, pl.Float64))
    return frame
