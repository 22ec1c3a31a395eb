"""Episodes that know their place in a log."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from mcrl.core.arrays import Floats, Ids, Ints
from mcrl.core.episodes import Episodes
from mcrl.core.labels import Label, Observe


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LoggedEpisodes(Episodes):
    """Their labels are just those that occur here. A role that was not asked for is empty."""

    target_propensities: Sequence[Floats] = ()  # one for each such column
    covariates: Sequence[pl.Series] = ()
    # For each episode: its cluster's key, and the place of its first row's segment in the labels.
    clusters: Ints | None = None
    segments: Ids | None = None
    segment_labels: Sequence[Label] = ()
    logged_steps: Callable[[], Ints | None]  # the log's own numbers, if they are whole
    observe: Observe
    locate: Callable[[int, str | None], str]

    def place(self, row: int, role: str | None = None) -> str:
        """The file, original row and column of a row here, for a message."""
        return self.locate(row, role)
