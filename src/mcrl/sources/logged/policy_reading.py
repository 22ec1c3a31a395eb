"""Setting a policy's table against a log: what its steps and its cells stand for there."""

from collections.abc import Callable

import numpy as np

from mcrl.core.errors import McrlError
from mcrl.core.labels import parts, show
from mcrl.logs import LoggedEpisodes
from mcrl.policies.bins import Grid
from mcrl.policies.rules import FeatureRule, RankedActions, Rule, TableRule
from mcrl.sources.faults import unknown_first_step


class PolicyReading:
    """`first` loads the log's first part, by which the reading is settled."""

    def __init__(self, rule: Rule, title: str, first: Callable[[], LoggedEpisodes]) -> None:
        self.rule, self._title = rule, title
        self.notes: list[str] = []
        self._first_step: int | None = None  # the number that each episode's first must have
        if (table := rule.table) is None:
            return
        if any(isinstance(answer, RankedActions) for answer in table.answers):
            raise McrlError(
                f"{title} ranks its actions, and a log does not say which were legal. Give the log "
                "a target_propensity column instead, with 1 where the policy would have acted so."
            )
        if rule.timed and not table.origin.counts_steps:
            table = self._counted_from_0(table, first())
        features = rule.features if isinstance(rule, FeatureRule) else None
        # One that was learned from a log has binned that log's own numbers, whole or not.
        may_get_cells = (
            isinstance(rule, FeatureRule) and rule.may_get_cells and not table.origin.log
        )
        if may_get_cells and isinstance(features, Grid) and self._holds_cells(first(), features):
            features = None
        self.rule = table if features is None else FeatureRule(table, features)

    def check(self, part: LoggedEpisodes) -> None:
        """Refuse a part in which the policy's steps could be read in two ways."""
        if self._first_step is None or (numbers := part.logged_steps()) is None:
            return
        expected = part.step_numbers().astype(np.int64) + self._first_step
        for row in np.flatnonzero(numbers != expected)[:1].tolist():
            raise McrlError(
                f"{part.place(row, 'step')}: the step is {numbers[row]} where counting gives "
                f"{expected[row]}, so {self._title.lower()}'s steps could mean either. For the "
                "log's own numbers, make its step a part of the state, with --column state=NAME "
                "for each part. To count from 0, rename the policy's 'step' to 'steps_taken'."
            )

    def _counted_from_0(self, table: TableRule, part: LoggedEpisodes) -> TableRule:
        numbers = part.logged_steps()
        if numbers is None:
            if table.has_otherwise and 0 not in table.steps:
                raise unknown_first_step(self._title)
            return table
        first = int(numbers.min())
        if first > 0 and 0 in table.steps:  # which cannot be one of the log's own numbers
            self.notes.append(f"{self._title} counts steps from 0, whatever the log calls them.")
            return table
        if (
            first == 0
            and table.has_otherwise
            and min(table.steps) > 0
            and max(table.steps) > numbers.max()
        ):
            raise unknown_first_step(self._title)
        self._first_step = first
        if first != 0:
            self.notes.append(f"{self._title}'s steps are the log's own, which begin at {first}.")
        return table.counted_from(first)

    def _holds_cells(self, part: LoggedEpisodes, grid: Grid) -> bool:
        """As a log does that was recorded with bins."""
        states = part.state_labels
        if not all(type(cell) is int for state in states for cell in parts(state)):
            return False
        if strangers := [state for state in states if not grid.has_cell(state)]:
            raise McrlError(
                f"{self._title} was learned with --bins {grid.counts}, and the log's state "
                f"{show(strangers[0])} is no cell of those. Record the log with the same bins or "
                "with none. If its states are observations, write them as decimals, such as 3.0."
            )
        self.notes.append(f"The log's states are taken as cells of --bins {grid.counts}.")
        return True
