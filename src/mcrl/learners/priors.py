"""The values and counts that a learner starts from."""

import math
import numbers
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from mcrl.core.errors import McrlError
from mcrl.core.labels import Label, Timed, show, to_label
from mcrl.core.limits import MAX_REWARD
from mcrl.core.stored import Tree, restore_labels, store_labels
from mcrl.estimators.base import Prior
from mcrl.methods.control import HEAVIEST
from mcrl.results.lookup import TableValues
from mcrl.results.storage import restore_value, store_value
from mcrl.results.types import Control, ResultWithValues

_MOST_VISITS = 10**15


@dataclass
class Priors:
    """A key is a state, or a state and an action. Under a horizon a state is (step, state)."""

    default: Prior = field(default_factory=lambda: Prior(math.nan))  # of any key not listed
    listed: dict[Label, Prior] = field(default_factory=dict)
    earlier: pl.DataFrame | None = None  # the table of the result that they were taken from

    @classmethod
    def of(cls, initial: Any, visits: Any, *, by_action: bool, horizon: int | None) -> "Priors":
        if isinstance(initial, ResultWithValues):
            priors = _taken_from(initial, by_action, horizon)
            if visits is None:
                return priors
            values = {key: each.value for key, each in priors.listed.items() if _is_known(each)}
            priors.listed = cls.of(values, visits, by_action=by_action, horizon=horizon).listed
            return priors
        value, values = _read("initial", initial, math.nan, _as_value, by_action, horizon)
        count, counts = _read("initial_visits", visits, 0, _as_count, by_action, horizon)
        if count and math.isnan(value) and not values:
            raise McrlError("initial_visits needs the values that it counts. Pass initial=.")
        listed = {}
        for key in values | counts:
            listed[key] = Prior(values.get(key, value), *[counts.get(key, count)] * 2)
            if listed[key].visits and not _is_known(listed[key]):
                raise McrlError(f"initial_visits counts {show(key)}, which has no initial value.")
        return cls(Prior(math.nan) if math.isnan(value) else Prior(value, count, count), listed)

    def __bool__(self) -> bool:
        return bool(self.listed) or _is_known(self.default)

    @property
    def has_visits(self) -> bool:
        return any(each.visits for each in (self.default, *self.listed.values()))

    def at(self, keys: Sequence[Label]) -> Prior:
        """With an array in each field, unless all keys are alike."""
        if not self.listed:
            return self.default
        return Prior(*np.array([self.one(key) for key in keys]).reshape(-1, 3).T)

    def one(self, key: Label) -> Prior:
        """A table's cells may have flattened a label or made it text. It takes its own row back."""
        if key not in self.listed and self.earlier is not None:
            cells = self._rows.key_in_table(_flat(key, "step" in self.earlier.columns))
            if (written := as_key(cells, "action" in self.earlier.columns)) in self.listed:
                self.listed[key] = self.listed.pop(written)
        return self.listed.get(key, self.default)

    def equals(self, other: "Priors") -> bool:
        if self.listed.keys() != other.listed.keys():
            return False
        rows = (
            [each.default, *map(each.listed.__getitem__, self.listed)] for each in (self, other)
        )
        return np.array_equal(next(rows), next(rows), equal_nan=True)

    def store(self) -> Tree:
        rows = store_labels([(None, tuple(self.default)), *map(_as_tuples, self.listed.items())])
        return {"rows": rows, "earlier": store_value(self.earlier)}

    @classmethod
    def restored(cls, tree: Tree) -> "Priors":
        rows: Any = restore_labels(tree["rows"])
        (_, default), *listed = [(key, Prior(*map(float, each))) for key, each in rows]
        return cls(default, dict(listed), restore_value(tree["earlier"]))

    @cached_property
    def _rows(self) -> TableValues:
        return TableValues(self.earlier, "visits")  # type: ignore[arg-type]


def as_key(given: Any, by_action: bool) -> Label:
    """Q under a horizon may also be indexed by (step, state, action)."""
    key = to_label(given)
    if by_action and isinstance(key, tuple) and len(key) == 3:
        return Timed(*key[:2]), key[2]
    return key


def _flat(key: Any, is_timed: bool) -> Any:
    """The reverse of `as_key`."""
    return (*key[0], key[1]) if is_timed and isinstance(key[0], tuple) else key


def _as_tuples(entry: tuple[Label, Prior]) -> Label:
    return entry[0], tuple(entry[1])


def _is_known(prior: Prior) -> bool:
    return not math.isnan(prior.value)


def _read(
    name: str,
    given: Any,
    default: Any,
    check: Callable[[Any], Any],
    by_action: bool,
    horizon: int | None,
) -> tuple[Any, dict[Label, Any]]:
    """The number for every key, and those for some."""
    try:
        if not isinstance(given, Mapping):
            return default if given is None else check(given), {}
        if isinstance(given, defaultdict) and given.default_factory is not None:
            default = check(given.default_factory())
        listed = {as_key(key, by_action): check(each) for key, each in given.items()}
    except ValueError as error:
        raise McrlError(f"{name} has {error}, or a dict of such.") from None
    for key in listed:
        if not _fits(key, by_action, horizon is not None):
            form = ", ".join(["step", "state", "action"][horizon is None : 2 + by_action])
            raise McrlError(f"{name} has the key {show(key)}, but the keys are ({form}).")
    return default, listed


def _fits(key: Any, by_action: bool, is_timed: bool) -> bool:
    if by_action and not (isinstance(key, tuple) and len(key) == 2):
        return False
    state = key[0] if by_action else key
    if not is_timed:
        return not isinstance(state, Timed)
    return isinstance(state, tuple) and len(state) == 2 and isinstance(state[0], int)


def _as_value(value: Any) -> float:
    if not (isinstance(value, numbers.Real) and abs(float(value)) <= MAX_REWARD):
        raise ValueError(f"{show(value)}, but must be a finite number")
    return float(value)


def _as_count(count: Any) -> int:
    is_number = isinstance(count, numbers.Real) and 0 <= float(count) <= _MOST_VISITS
    if not (is_number and count % 1 == 0):
        raise ValueError(f"{show(count)}, but must be a whole number from 0")
    return int(count)


def _taken_from(result: ResultWithValues, by_action: bool, horizon: int | None) -> Priors:
    _ = result.Q if by_action else result.V  # which says so if it has none
    table: Any = result.table
    if "bins" in result.settings or "features" in result.settings:
        raise McrlError(
            "initial is a result over bins or features, and a learner takes states as they come. "
            "If you label them in the same way yourself, pass its V or Q."
        )
    if (theirs := result.horizon if "step" in table.columns else None) != horizon:
        raise McrlError(
            f"initial is a result whose values have the horizon {theirs}, and this learner's have "
            f"{horizon}. Values under another horizon are those of another task."
        )
    if "visits" not in table.columns:
        table = table.with_columns(visits=0)
    weights = table["visits"] if result.weights is None else result.weights.to_series()
    if not by_action and isinstance(result, Control):
        table, weights = table.filter("greedy").drop("action"), weights.filter(table["greedy"])
    weights = weights.cast(pl.Float64).fill_null(HEAVIEST)
    rows = zip(table["value"].fill_null(math.nan), table["visits"], weights, strict=True)
    keys = (as_key(key, by_action) for key in TableValues(table, "visits"))
    return Priors(listed=dict(zip(keys, map(Prior._make, rows), strict=True)), earlier=table)
