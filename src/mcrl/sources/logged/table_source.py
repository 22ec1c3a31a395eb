"""A log in files or in a frame, as a source."""

import copy
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import numpy as np

from mcrl.core.errors import McrlError
from mcrl.core.labels import Label, plain, show, show_some
from mcrl.core.stored import Tree
from mcrl.logs import Log, Parts
from mcrl.logs.notes import describe
from mcrl.logs.sheet import plain_name
from mcrl.policies.bins import USUAL, Grid, numbers_in
from mcrl.policies.policy import Policy
from mcrl.policies.rules import FeatureRule, Rule
from mcrl.sources.base import About
from mcrl.sources.logged.holdout import WHOLE_LOG
from mcrl.sources.logged.source import LoggedSource
from mcrl.sources.task import Task


class TableSource(LoggedSource):
    def __init__(self, log: Log, bins: Any = None) -> None:
        self._bins = bins
        self.log, self.about = log, About(log.name, "log", log.columns.get("state", ()))
        if plain_name(reward := log.columns.get("reward", ["reward"])[0]) not in (
            "reward",
            "rewards",
        ):
            self.about = self.about._replace(reward_name=reward)
        self.action_name = log.columns.get("action", [""])[0]
        self._open = ExitStack()
        self._parts: dict[tuple[frozenset[str], int | None], Parts] = {}

    def has(self, role: str) -> bool:
        return self.log.has(role)

    def read_columns(self, names: Sequence[str]) -> None:
        if any(names):
            own = self.log.columns.get("target_propensity", [""])[0]
            columns = [name or own for name in names]
            self.log = self.log.with_columns({"target_propensity": columns})
            if len(self.log.columns["target_propensity"]) < len(columns):
                raise McrlError(f"Two policies are the same column: {show_some(columns)}.")

    def may_hold_densities(self) -> bool:
        return self.log.may_hold_densities

    def parts(self, roles: set[str], horizon: int | None) -> Parts:
        if (key := (frozenset(roles), horizon)) not in self._parts:
            self._parts[key] = self._open.enter_context(self.log.parts(*key))
        return self._parts[key]

    @cached_property
    def grid(self) -> Grid | None:
        """Counts of bins divide the usual range of the states in the log's first part."""
        if self._bins is None:
            return None
        with self.log.parts({"state"}) as parts:
            first = parts[0].load()
        cells = list(map(numbers_in, first.observe(first.state_labels)))
        for state, row in zip(first.state_labels, cells, strict=True):
            if len(row) != len(cells[0]) or not all(isinstance(n, int | float) for n in row):
                raise McrlError(
                    f"--bins needs states of numbers, as many in each, and not {show(state)}."
                )
        usual = np.percentile(np.array(cells, float)[first.states], USUAL, axis=0)
        return Grid.asked_for(self._bins, len(cells[0]), lambda axis: usual[:, axis])

    def observe(self, states: Sequence[Label]) -> list[Any]:
        return self.log.observer(states)

    def rule(self, policy: Policy) -> Rule:
        rule = super().rule(policy)
        trace = "" if rule.table is None else rule.table.origin.log
        if trace.startswith(WHOLE_LOG) and self.log.has_fingerprint(trace.removeprefix(WHOLE_LOG)):
            raise McrlError(
                f"The policy was learned from {self.log.name} by mcrl 0.1.0, and would look too "
                "good on it. Learn it again, so that only the episodes held out count, or use a "
                "log of later episodes."
            )
        if self.grid is None or rule.table is None or not rule.table.states:
            return rule
        if not isinstance(rule, FeatureRule):
            if not all(self.grid.has_cell(plain(state)) for state in rule.table.states):
                return rule  # whose states are the log's own
            rule = FeatureRule(rule.table, self.grid)
        rule = copy.copy(rule)
        rule.may_get_cells = False
        return rule

    def identity(self) -> Tree:
        """A saved run can go on only from the same parts."""
        split = "; ".join(sorted({parts.split for parts in self._parts.values()}))
        edges = {} if self.grid is None else {"bins": self.grid.edges}
        return {"source": self.log.fingerprint(), "split": split} | edges

    def was_split_otherwise(self, saved: Tree) -> bool:
        is_other_split = saved.get("split") != self.identity()["split"]
        return is_other_split and self.log.has_fingerprint(saved["source"])

    def notes(self, task: Task) -> list[str]:
        return describe(self.log, next(reversed(self._parts.values()), None), task.horizon)

    def close(self) -> None:
        self._open.close()
