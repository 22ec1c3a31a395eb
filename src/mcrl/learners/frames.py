"""The tables that results carry."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from mcrl.core.arrays import Array, Floats, Ints
from mcrl.core.chunks import Chunk
from mcrl.core.labels import Label, plain
from mcrl.core.seeds import derive
from mcrl.logs import label_column, state_columns
from mcrl.models.horizon import TimedLabels
from mcrl.sources.base import About, Sampler

_TRAJECTORIES, _TRAJECTORY_STEPS = 6, 100
WEIGHTS = "(weight)"  # a name that no part of a state has
_MOST_CHARTED_STATES = 50_000


def keyed_frame(
    states: Sequence[Label],
    actions: Sequence[Label] | None,
    names: Sequence[str],
    numbers: Mapping[str, Array],
) -> pl.DataFrame:
    """One row for each state, or state and action, in order. What is not finite is null."""
    keys = state_columns(states, names) + (
        [] if actions is None else [label_column("action", actions)]
    )
    frame = pl.DataFrame([*keys, *(number_column(*column) for column in numbers.items())])
    return frame.sort([key.name for key in keys])


def numbered_frame(
    states: Sequence[Label],
    actions: Sequence[Label] | None,
    keys: Ints,
    names: Sequence[str],
    numbers: Mapping[str, Array],
) -> pl.DataFrame:
    """One row for each key, which is a state's number, or state × actions + action."""
    rows, taken = np.divmod(keys, 1 if actions is None else len(actions))
    columns = _columns_of(states, rows, names)
    if actions is not None:
        columns.append(label_column("action", actions).gather(taken))
    return pl.DataFrame([*columns, *(number_column(*column) for column in numbers.items())])


def _columns_of(states: Sequence[Label], rows: Ints, names: Sequence[str]) -> list[pl.Series]:
    if isinstance(states, TimedLabels) and len(rows):  # which spares making a label for each
        steps = pl.Series("step", states.steps[rows])
        return [steps, *_columns_of(states.untimed, states.positions[rows], names)]
    used, position = np.unique(rows, return_inverse=True)
    return [c.gather(position) for c in state_columns([states[s] for s in used.tolist()], names)]


def split_weights(frame: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """A table, and any column of WEIGHTS that was put in order with it."""
    if WEIGHTS not in frame.columns:
        return frame, None
    return frame.drop(WEIGHTS), frame.select(pl.col(WEIGHTS).alias("weight"))


def without_intervals(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(low=pl.lit(None, pl.Float64), high=pl.lit(None, pl.Float64))


def number_column(name: str, values: Array) -> pl.Series:
    if values.dtype.kind == "f":
        values = np.where(np.isfinite(values), values + 0.0, np.nan)
    return pl.Series(name, values, nan_to_null=True)


def history_frame(
    episodes: Array, values: Array, low: Array, high: Array, last: Sequence[Any]
) -> pl.DataFrame:
    """The estimate as the run grew, ending in the reported one."""
    rows = np.column_stack([episodes, values, low, high])
    rows = np.vstack([rows[rows[:, 0] < last[0]], np.array(last, float)])
    columns = map(number_column, ("value", "low", "high"), rows.T[1:])
    return pl.DataFrame([pl.Series("episodes", rows[:, 0].astype(np.int64)), *columns])


def sample_frame(sample: Floats) -> pl.DataFrame:
    return pl.DataFrame({"return": sample[:, 0].copy(), "weight": sample[:, 1].copy()})


def chart_frame(
    about: About,
    states: Sequence[Label] | None,
    actions: Sequence[Label],
    policy: Floats | None,
) -> pl.DataFrame | None:
    """The policy in full, for a task whose picture shows it."""
    if about.layout is None or shows_trajectories(about) or states is None or policy is None:
        return None
    if len(states) > _MOST_CHARTED_STATES:
        return None
    keys = np.flatnonzero(policy)
    return numbered_frame(
        states, actions, keys, about.state_names, {"probability": policy.ravel()[keys]}
    )


def shows_trajectories(about: About) -> bool:
    return about.layout is not None and about.layout.kind == "racetrack"


def trajectories_frame(sampler: Sampler, seed: int) -> pl.DataFrame:
    seed, laps = derive(seed, "picture"), []
    for number in range(_TRAJECTORIES):
        episode = next(sampler.batches(seed, Chunk(number, number, 1)))
        laps.append([plain(episode.state_labels[s]) for s in episode.states[:_TRAJECTORY_STEPS]])
    states = [state for lap in laps for state in lap]
    numbers = pl.Series("episode", [number for number, lap in enumerate(laps) for _ in lap])
    return pl.DataFrame([numbers, *state_columns(states, sampler.about.state_names)])
