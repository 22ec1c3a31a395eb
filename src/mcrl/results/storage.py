"""Results to and from the plain form that a saved run holds."""

import json
from dataclasses import fields
from typing import Any

import numpy as np
import polars as pl

from mcrl.core.layout import Layout
from mcrl.core.stored import Tree, checked, restore_labels, store_labels
from mcrl.policies.bins import Grid
from mcrl.policies.json_files import JsonRule, restored_rule
from mcrl.policies.policy import Policy
from mcrl.policies.rules import UNIFORM, FeatureRule, Origin, RankedActions, TableRule
from mcrl.results import types
from mcrl.results.linear_value import LinearValue
from mcrl.results.types import Result

_KINDS: dict[str, type[Result]] = {
    kind.__name__: kind
    for kind in (types.Prediction, types.Comparison, types.Ranking, types.Control)
}
_SINCE_VERSION_2 = {"save_error", "run_values", "runs", "errors", "weights"}
_SINCE_VERSION_2 |= {"quantiles", "cut_share", "baseline_quantiles", "baseline_cut_share"}
_SINCE_VERSION_2 |= {"title", "rests_on", "reward_name", "segments", "lift", "undoing_cost"}
_SINCE_VERSION_2 |= {"max_weight", "weight_origin", "without_markov"}
_SINCE_VERSION_2 |= {"overlap", "balance", "undoing_odds", "rules"}
_SINCE_VERSION_2 |= {"random_value", "beats_random", "still_improving", "fit"}
_ESTIMATE = dict.fromkeys(("value", "low", "high"), pl.Float64)
# What each kind's table, and each other frame, must hold. None is any type.
_COLUMNS: dict[str, dict[str, Any]] = {
    "Prediction": _ESTIMATE | {"visits": pl.Int64},
    "Comparison": _ESTIMATE | {"name": pl.String},
    "Ranking": _ESTIMATE | {"name": pl.String, "may_be_best": pl.Boolean},
    "segments": _ESTIMATE | {"segment": None, "episodes": pl.Int64},
    "Control": {"action": None, "value": pl.Float64, "visits": pl.Int64, "greedy": pl.Boolean},
    "history": _ESTIMATE | {"episodes": pl.Int64},
    "sample": {"return": pl.Float64, "weight": pl.Float64},
    "curve": {"run": None, "episodes": pl.Int64, "mean_return": pl.Float64, "exact": pl.Float64},
    "runs": {"run": pl.Int64, "episodes": pl.Int64, "value": pl.Float64},
    "overlap": {
        "action": pl.String,
        "propensity": pl.Float64,
        "took": pl.Int64,
        "others": pl.Int64,
    },
    "balance": {"covariate": pl.String, "before": pl.Float64, "after": pl.Float64},
    "errors": {"episodes": pl.Int64, "mse": pl.Float64},
    "chart": {"action": pl.Int64, "probability": pl.Float64},
}


def store_result(result: Result) -> Tree:
    stored = {each.name: store_value(getattr(result, each.name)) for each in fields(result)}
    return {"kind": type(result).__name__, "fields": stored}


def restore_result(tree: Tree) -> Result:
    kind, values = _KINDS[tree["kind"]], {}
    for each in fields(kind):
        if each.name in _SINCE_VERSION_2 and each.name not in tree["fields"]:
            continue
        value = values[each.name] = restore_value(tree["fields"][each.name])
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


def store_value(value: Any) -> Any:
    match value:
        case pl.DataFrame():
            return {"$frame": [_store_column(column) for column in value]}
        case Layout():
            return {"$layout": vars(value)}
        case Policy():
            return {"$policy": _store_policy(value)}
        case LinearValue():
            return {"$fit": value.store()}
        case Result():
            return {"$result": store_result(value)}
    return value


def restore_value(value: Any) -> Any:
    match value:
        case {"$frame": columns}:
            return pl.DataFrame([_restore_column(column) for column in columns])
        case {"$layout": layout}:
            return _validated(Layout, layout)
        case {"$policy": policy}:
            return _restore_policy(policy)
        case {"$fit": fit}:
            return LinearValue.restored(fit)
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
    if isinstance(rule, JsonRule):
        names = {"name": policy.name, "action_names": policy.action_names}
        return names | {"json": json.dumps(rule.store())}
    if isinstance(rule, FeatureRule):
        # A function cannot be saved. The loaded policy then takes the labels that it gave.
        edges = rule.features.edges if isinstance(rule.features, Grid) else None
        rule = rule.table
    assert isinstance(rule, TableRule)
    numbers = {action: number for number, action in enumerate(policy.actions)}
    entries = [
        (row, numbers[action], number)
        for row, answer in enumerate(rule.answers)
        for action, number in _numbered(answer).items()
    ]
    return {
        "name": policy.name,
        "state_names": policy.state_names,
        "action_names": policy.action_names,
        "states": store_labels(rule.states),
        "actions": store_labels(policy.actions),
        "entries": np.array(entries, float).reshape(-1, 3),
        "ranked": any(isinstance(answer, RankedActions) for answer in rule.answers),
        "otherwise_uniform": rule.otherwise is UNIFORM,
        "lists_otherwise": rule.lists_otherwise,
        "edges": edges,
        "features": rule.origin.features,
        "learned_from": rule.origin.log,
    }


def _numbered(answer: Any) -> dict[Any, float]:
    """Each action with its probability or its rank. A uniform answer has none."""
    if isinstance(answer, RankedActions):
        return answer.ranks
    return answer if isinstance(answer, dict) else {} if answer is UNIFORM else {answer: 1.0}


def _restore_policy(tree: Tree) -> Policy:
    name = str(tree["name"])
    is_json = "json" in tree
    policy = (
        Policy(restored_rule(tree["json"]), name=name) if is_json else _table_policy(tree, name)
    )
    policy.action_names = tuple(map(str, tree.get("action_names", ())))
    return policy


def _table_policy(tree: Tree, name: str) -> Policy:
    states, actions = restore_labels(tree["states"]), restore_labels(tree["actions"])
    answers: list[dict[Any, float]] = [{} for _ in states]
    for row, action, chance in checked(tree["entries"], np.float64, None, 3).tolist():
        answers[int(row)][actions[int(action)]] = chance
    read = [RankedActions(tuple(each)) if tree.get("ranked") else each for each in answers]
    table = TableRule(
        {
            state: answer if rows else UNIFORM
            for state, answer, rows in zip(states, read, answers, strict=True)
        },
        UNIFORM if tree["otherwise_uniform"] else None,
        Origin(True, True, str(tree.get("features", "")), str(tree.get("learned_from", ""))),
    )
    table.lists_otherwise = bool(tree["lists_otherwise"])
    return Policy(
        FeatureRule(table, Grid.of(tree["edges"])) if tree["edges"] else table,
        actions=actions,
        state_names=list(map(str, tree["state_names"])),
        name=name,
    )
