"""The values and counts that a learner starts from."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mcrl.core.errors import McrlError
from mcrl.core.labels import Label, Timed, show, to_label
from mcrl.core.limits import MAX_REWARD
from mcrl.core.stored import Tree, restore_labels, store_labels
from mcrl.estimators.base import Prior
from mcrl.report.data import ControlData, ResultData
from mcrl.results.lookup import Values
from mcrl.results.types import ResultWithValues

_MOST_VISITS = 10**15


@dataclass(frozen=True)
class Priors:
    """A key is a state, or a state and an action. Under a horizon a state is (step, state)."""

    value: float = math.nan  # of any key that is not listed
    visits: int = 0
    values: dict[Label, float] = field(default_factory=dict)
    counts: dict[Label, int] = field(default_factory=dict)
    lists_legal: bool = False  # whether a listed state has only the actions that are listed

    @classmethod
    def of(cls, initial: Any = None, visits: Any = None, by_action: bool = False) -> "Priors":
        lists_legal = isinstance(initial, ResultWithValues) and initial.path != "log"
        lists_legal &= hasattr(initial, "policy")
        if isinstance(initial, ResultWithValues):
            initial, counted = _taken_from(initial, by_action)
            visits = counted if visits is None else visits
        value, values = _read("initial", initial, math.nan, _as_value, by_action)
        count, counts = _read("initial_visits", visits, 0, _as_count, by_action)
        for key, each in counts.items():
            if each and math.isnan(values.get(key, value)):
                raise McrlError(f"initial_visits counts {show(key)}, which has no initial value.")
        if count and math.isnan(value):
            counts, count = dict.fromkeys(values, count), 0
            if not values:
                raise McrlError("initial_visits needs the values that it counts. Pass initial=.")
        return cls(value, count, values, counts, lists_legal)

    def __bool__(self) -> bool:
        return bool(self.values) or not math.isnan(self.value)

    def at(self, keys: Sequence[Label]) -> Prior:
        if not self.values and not self.counts:
            return Prior(self.value, self.visits)
        values = [self.values.get(key, self.value) for key in keys]
        return Prior(
            np.array(values), np.array([self.counts.get(key, self.visits) for key in keys])
        )

    def store(self) -> Tree:
        return {
            "value": None if math.isnan(self.value) else self.value,
            "visits": self.visits,
            "values": store_labels(list(self.values.items())),
            "counts": store_labels(list(self.counts.items())),
        }

    @classmethod
    def restored(cls, tree: Tree) -> "Priors":
        values: Any = restore_labels(tree["values"])
        counts: Any = restore_labels(tree["counts"])
        return cls(
            math.nan if tree["value"] is None else _as_value(tree["value"]),
            _as_count(tree["visits"]),
            {key: _as_value(value) for key, value in values},
            {key: _as_count(count) for key, count in counts},
        )


def as_key(given: Any, by_action: bool) -> Label:
    """Q under a horizon may also be indexed by (step, state, action)."""
    key = to_label(given)
    if by_action and isinstance(key, tuple) and len(key) == 3:
        return Timed(*key[:2]), key[2]
    return key


def _read(
    name: str, given: Any, default: Any, check: Any, by_action: bool
) -> tuple[Any, dict[Label, Any]]:
    """The number for every key, and those for some."""
    try:
        if not isinstance(given, Mapping):
            return default if given is None else check(given), {}
        listed = {as_key(key, by_action): check(each) for key, each in given.items()}
    except ValueError as error:
        raise McrlError(f"{name} has {error}, or a dict of such.") from None
    for key in listed if by_action else ():
        if not (isinstance(key, tuple) and len(key) == 2):
            raise McrlError(f"{name} has the key {show(key)}, but Q's keys are (state, action).")
    return default, listed


def _as_value(value: Any) -> float:
    if not (isinstance(value, numbers.Real) and abs(float(value)) <= MAX_REWARD):
        raise ValueError(f"{show(value)}, but must be a finite number")
    return float(value)


def _as_count(count: Any) -> int:
    if not (
        isinstance(count, numbers.Real) and 0 <= float(count) <= _MOST_VISITS and count % 1 == 0
    ):
        raise ValueError(f"{show(count)}, but must be a whole number from 0")
    return int(float(count))


def _taken_from(result: ResultWithValues, by_action: bool) -> tuple[Any, Any]:
    """An earlier result's values, and its counts, which also list the actions that it left."""
    values = result.Q if by_action else result.V
    table: Any = result.table
    if not by_action and isinstance(result, ControlData):
        table = table.filter("greedy").drop("action")
    counts = Values(table, "visits") if "visits" in table.columns else {}
    if not (by_action and (keys := _own_keys(result))):
        return dict(values), dict(counts)
    known, counted = ({key: each[key] for key in keys if key in each} for each in (values, counts))
    return known, counted


def _own_keys(result: ResultData) -> list[Label]:
    """With the very labels of its policy, where a table's cells may have flattened them."""
    policy = getattr(result, "policy", None)
    if policy is None or policy.rule.table is None or policy.rule.timed:
        return []
    return [(state, action) for state in policy.rule.table.states for action in policy.actions]
