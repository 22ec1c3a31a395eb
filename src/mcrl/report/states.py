"""Reading a result's frames by state, for charts and pictures."""

from collections import defaultdict
from typing import Any

import polars as pl

from mcrl.report.data import ComparisonData, ControlData, RankingData, ResultData, SolutionData

State = tuple[Any, ...]  # a row's state columns, less `step`
Choices = dict[State, dict[Any, float]]

_NUMBERS = {"value", "low", "high", "visits", "exact", "greedy", "learned", "probability"}
_STATE_WIDTHS = {"grid": 1, "blackjack": 3, "racetrack": 4}


def key_columns(frame: pl.DataFrame) -> list[str]:
    """The columns that say what a row is about: [step], the state and [action]."""
    return [name for name in frame.columns if name not in _NUMBERS]


def state_column_names(frame: pl.DataFrame) -> list[str]:
    return [name for name in key_columns(frame) if name not in ("step", "action")]


def state_table(result: ResultData) -> pl.DataFrame | None:
    """The result's table, if its rows are states and there are any."""
    table, is_tree = result.table, isinstance(result, ControlData) and result.rules
    is_other = is_tree or isinstance(result, ComparisonData | RankingData)
    return None if table is None or table.is_empty() or is_other else table


def task_kind(result: ResultData) -> str | None:
    """The kind of the result's layout, if its states have the form that the layout describes."""
    table = state_table(result)
    if result.layout is None or table is None:
        return None
    types = [table.schema[name] for name in state_column_names(table)]
    whole = all(each.is_integer() or each == pl.Boolean for each in types)
    return result.layout.kind if whole and len(types) == _STATE_WIDTHS[result.layout.kind] else None


def at_step(frame: pl.DataFrame, step: int | None = None) -> pl.DataFrame:
    """Under a horizon, the rows of one step, or by default of each state's earliest."""
    if "step" not in frame.columns:
        return frame
    wanted = pl.col("step").min().over(state_column_names(frame)) if step is None else step
    return frame.filter(pl.col("step") == wanted).drop("step")


def state_values(result: ResultData, step: int | None = None) -> pl.DataFrame:
    """The table at one step, less rows without a value. Control's Q becomes the greedy V."""
    assert result.table is not None
    table = result.table.drop_nulls("value")
    if isinstance(result, ControlData):
        table = table.filter("greedy").drop("action")
    return at_step(table, step)


def policy_frame(result: ResultData) -> pl.DataFrame | None:
    """The state, action and probability. States that learned nothing have no row."""
    if result.chart is not None:
        return result.chart
    if isinstance(result, ControlData) and result.table is not None:
        chosen = result.table.filter("greedy")
    elif isinstance(result, SolutionData) and result.optimal and result.table is not None:
        # A policy's table renames parts of the state that its file format reserves, such as rank.
        chosen = result.policy.table
        names = zip(state_column_names(chosen), state_column_names(result.table), strict=False)
        chosen = chosen.rename(dict(names))
    else:
        return None
    return chosen.select(*key_columns(chosen), probability=pl.lit(1.0))


def choices(result: ResultData, step: int | None = None) -> Choices:
    """Each state's actions, with their probabilities."""
    found: Choices = defaultdict(dict)
    if (frame := policy_frame(result)) is not None:
        frame = at_step(frame, step)
        rows = frame.select(*state_column_names(frame), "action", "probability").iter_rows()
        for *state, action, probability in rows:
            found[tuple(state)][action] = probability
    return dict(found)
