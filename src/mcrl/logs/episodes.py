"""Whole episodes of a log, as flat arrays."""

from collections.abc import Callable
from dataclasses import dataclass, field

from mcrl.core.arrays import Flags, Floats, Ids, Ints
from mcrl.core.labels import Label, Observe


@dataclass(frozen=True, eq=False)
class LoggedEpisodes:
    """Rows in order of episode, then step. Episode `e` is rows `starts[e]:starts[e + 1]`.

    `states` and `actions` index the label lists, which hold just the labels that occur here.
    A role that was not asked for is None. `cut` marks the episodes that stop before their end.
    """

    starts: Ids
    rewards: Floats
    states: Ids | None
    state_labels: list[Label]
    actions: Ids | None
    action_labels: list[Label]
    propensities: Floats | None
    target_propensities: Floats | None
    cut: Flags
    step_numbers: Callable[[], Ints | None] = field(repr=False)  # the log's own, if whole numbers
    observe: Observe = field(repr=False)
    locate: Callable[[int, str | None], str] = field(repr=False)

    def place(self, row: int, role: str | None = None) -> str:
        """The file, original row and column of a row here, for a message."""
        return self.locate(row, role)
