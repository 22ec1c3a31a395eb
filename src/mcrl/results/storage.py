"""Results to and from the plain form that a saved run holds."""

import json
from dataclasses import fields
from typing import Any

import numpy as np
import polars as pl

from mcrl.core.files import PathLike
from mcrl.core.layout import Layout
from mcrl.core.stored import Tree, checked, restore_labels, store_labels
from mcrl.policies.policy import Policy
from mcrl.policies.rules import UNIFORM, FeatureRule, TableRule
from mcrl.results.archive import read_archive, reading
from mcrl.results.types import Comparison, Control, Prediction, Result
from mcrl.sources.features import Grid

_KINDS: dict[str, type[Result]] = {
    kind.__name__: kind for kind in (Prediction, Comparison, Control)
}
_ESTIMATE = dict.fromkeys(("value", "low", "high"), pl.Float64)
# What each kind's table, and each other frame, must hold. None is any type.
_COLUMNS: dict[str, dict[str, Any]] = {
    "Prediction": _ESTIMATE | {"visits": pl.Int64},
    "Comparison": _ESTIMATE | {"name": pl.String},
    "Control": {"action": None, "value": pl.Float64, "visits": pl.Int64, "greedy": pl.Boolean},
    "history": _ESTIMATE | {"episodes": pl.Int64},
    "sample": {"return": pl.Float64, "weight": pl.Float64},
    "curve": {"run": None, "episodes": pl.Int64, "mean_return": pl.Float64, "exact": pl.Float64},
    "chart": {"action": pl.Int64, "probability": pl.Float64},
}


def load(path: PathLike) -> Any:
    """Open a run that `save=` wrote, as the result that it had reached. No code in it is run."""
    tree = read_archive(path)
    with reading(path):
        return restore_result(tree["result"])


def store_result(result: Result) -> Tree:
    stored = {each.name: _store(getattr(result, each.name)) for each in fields(result)}
    return {"kind": type(result).__name__, "fields": stored}


def restore_result(tree: Tree) -> Result:
    kind, values = _KINDS[tree["kind"]], {}
    for each in fields(kind):
        value = values[each.name] = _restore(tree["fields"][each.name])
        if "detail" not in each.metadata:
            values[each.name] = _validated(each.type, value)
        elif not isinstance(value, each.type):  # type: ignore[arg-type]
            raise ValueError(f"{each.name} has the wrong type")
        elif isinstance(value, pl.DataFrame):
            _check_columns(kind, each.name, value)
    result = kind(**values)
    json.dumps(result.to_dict(), allow_nan=False)  # text such as "nan" passes for a number
    _check_chart(result)
    return result


def _validated(annotation: Any, value: Any) -> Any:
    from pydantic import TypeAdapter  # slow to import, and saving does not need it

    return TypeAdapter(annotation).validate_python(value)


def _check_columns(kind: type[Result], name: str, frame: pl.DataFrame) -> None:
    wanted = _COLUMNS.get(kind.__name__ if name == "table" else name, {})
    for column, dtype in wanted.items():
        if column not in frame.columns or dtype not in (None, frame[column].dtype):
            raise ValueError(f"its {name} lacks the column {column}")


def _check_chart(result: Result) -> None:
    """Pictures look its actions up in the layout."""
    if result.chart is not None and result.layout is not None:
        actions = range(len(result.layout.moves) or 2)
        if not set(result.chart["action"]) <= set(actions):
            raise ValueError("its chart has an unknown action")


def _store(value: Any) -> Any:
    match value:
        case pl.DataFrame():
            return {"$frame": [_store_column(column) for column in value]}
        case Layout():
            return {"$layout": vars(value)}
        case Policy():
            return {"$policy": _store_policy(value)}
        case Result():
            return {"$result": store_result(value)}
    return value


def _restore(value: Any) -> Any:
    match value:
        case {"$frame": columns}:
            return pl.DataFrame([_restore_column(column) for column in columns])
        case {"$layout": layout}:
            return _validated(Layout, layout)
        case {"$policy": policy}:
            return _restore_policy(policy)
        case {"$result": result}:
            return restore_result(result)
    return value


def _store_column(column: pl.Series) -> Tree:
    if column.dtype == pl.String:
        return {"name": column.name, "text": column.to_list()}
    numbers = column.fill_null(strategy="zero").to_numpy()
    return {"name": column.name, "numbers": numbers, "missing": column.is_null().to_numpy()}


def _restore_column(tree: Tree) -> pl.Series:
    if "text" in tree:
        return pl.Series(tree["name"], tree["text"], pl.String)
    missing = checked(tree["missing"], np.bool_, None)
    column = pl.Series(tree["name"], checked(tree["numbers"], tree["numbers"].dtype, len(missing)))
    return column.scatter(np.flatnonzero(missing), None) if missing.any() else column


def _store_policy(policy: Policy) -> Tree:
    rule, edges = policy.rule, None
    if isinstance(rule, FeatureRule):
        # A function cannot be saved. The loaded policy then takes the labels that it gave.
        edges = rule.features.edges if isinstance(rule.features, Grid) else None
        rule = rule.table
    assert isinstance(rule, TableRule)
    numbers = {action: number for number, action in enumerate(policy.actions)}
    entries = [
        (row, numbers[action], chance)
        for row, answer in enumerate(rule.answers)
        for action, chance in (answer if isinstance(answer, dict) else {answer: 1.0}).items()
    ]
    return {
        "name": policy.name,
        "state_names": policy.state_names,
        "states": store_labels(rule.states),
        "actions": store_labels(policy.actions),
        "entries": np.array(entries, float).reshape(-1, 3),
        "otherwise_uniform": rule.otherwise is UNIFORM,
        "lists_otherwise": rule.lists_otherwise,
        "edges": edges,
    }


def _restore_policy(tree: Tree) -> Policy:
    states, actions = restore_labels(tree["states"]), restore_labels(tree["actions"])
    answers: list[dict[Any, float]] = [{} for _ in states]
    for row, action, chance in checked(tree["entries"], np.float64, None, 3).tolist():
        answers[int(row)][actions[int(action)]] = chance
    otherwise = UNIFORM if tree["otherwise_uniform"] else None
    table = TableRule(dict(zip(states, answers, strict=True)), otherwise)
    table.lists_otherwise = bool(tree["lists_otherwise"])
    grid = tree["edges"] and Grid(tuple(tuple(map(float, edges)) for edges in tree["edges"]))
    return Policy(
        FeatureRule(table, grid) if grid else table,
        actions=actions,
        state_names=list(map(str, tree["state_names"])),
        name=str(tree["name"]),
    )
