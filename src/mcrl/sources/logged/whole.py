"""A log's parts as one, in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from mcrl.core.arrays import Ints
from mcrl.core.numbering import only_met, renumbered
from mcrl.logs import LoggedEpisodes
from mcrl.sources.logged.reshaping import first_steps


@dataclass(frozen=True)
class Loaded:
    episodes: LoggedEpisodes

    def load(self) -> LoggedEpisodes:
        return self.episodes


def joined(parts: Sequence[LoggedEpisodes]) -> LoggedEpisodes:
    first, offsets = parts[0], np.cumsum([0, *(part.steps for part in parts)])
    if len(parts) == 1:
        return first

    def every(name: str) -> list[Any]:
        return [getattr(part, name) for part in parts]

    def locate(row: int, role: str | None) -> str:
        part = int(np.searchsorted(offsets, row, "right")) - 1
        return parts[part].locate(int(row - offsets[part]), role)

    def logged_steps() -> Ints | None:
        steps: list[Any] = [part.logged_steps() for part in parts]
        return None if any(each is None for each in steps) else np.concatenate(steps)

    plain = ("rewards", "propensities", "cut", *["clusters"] * (first.clusters is not None))
    fields: dict[str, Any] = {name: np.concatenate(every(name)) for name in plain}
    for kind in ("state", "action", *["segment"] * (first.segments is not None)):
        fields[f"{kind}s"], fields[f"{kind}_labels"] = renumbered(
            every(f"{kind}s"), every(f"{kind}_labels")
        )
    return first.but(
        starts=np.append(0, np.concatenate(every("lengths")).cumsum()).astype(np.uint32),
        target_propensities=list(
            map(np.concatenate, zip(*every("target_propensities"), strict=True))
        ),
        covariates=list(map(pl.concat, zip(*every("covariates"), strict=True))),
        logged_steps=logged_steps,
        locate=locate,
        **fields,
    )


def selected(logged: LoggedEpisodes, kept: Ints) -> LoggedEpisodes:
    """So many of each episode's first steps."""
    if (kept == logged.lengths).all():
        return logged
    episodes: Any
    episodes, rows = first_steps(logged, kept)
    states, state_labels = only_met(episodes.states, logged.state_labels)
    some: LoggedEpisodes = episodes.but(
        states=states,
        state_labels=state_labels,
        target_propensities=[each[rows] for each in logged.target_propensities],
        covariates=[each[rows] for each in logged.covariates],
        clusters=None if logged.clusters is None else logged.clusters[kept > 0],
        segments=None if logged.segments is None else logged.segments[kept > 0],
        logged_steps=lambda: None if (steps := logged.logged_steps()) is None else steps[rows],
        locate=lambda row, role: logged.locate(int(rows[row]), role),
    )
    return some
