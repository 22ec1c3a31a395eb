"""Episodes, written as a log."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from mcrl.api import frames, sampling
from mcrl.api.options import Options
from mcrl.api.outputs import check_output
from mcrl.api.session import Session, conduct
from mcrl.core.chunks import Chunk
from mcrl.core.episodes import Episodes
from mcrl.core.errors import McrlError, NeverEndsError
from mcrl.core.files import PathLike
from mcrl.core.labels import Label, plain
from mcrl.logs import check_table_path, label_column, state_columns, write_tables
from mcrl.policies.policy import Policy
from mcrl.results.types import Recording
from mcrl.sources.base import Sampler, Wants


def record(
    source: Any,
    policy: Any = None,
    *,
    out: PathLike,
    episodes: int | None = None,
    horizon: int | None = None,
    max_steps: int | None = None,
    start: Any = None,
    env_args: Mapping[str, Any] | None = None,
    bins: Any = None,
    features: Any = None,
    set_state: Any = None,
    masks: bool = True,
    seed: int | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> Recording:
    """Write a policy's episodes to `out` as a log, propensities included.

    With the same seed they are the episodes that `predict` draws, so the log gives the same
    estimate. The extension of `out` chooses CSV, TSV, Parquet or JSON Lines. The other options
    are those of `predict`.
    """
    options = Options(**{name: value for name, value in locals().items() if name != "out"})
    check_table_path(out)
    check_output(out, options)
    try:
        return conduct("record", options, partial(_record, out))
    except NeverEndsError as error:
        cause = str(error).partition(" Pass ")[0]
        raise NeverEndsError(f"{cause} Pass --horizon to record the first steps.") from None


def _record(out: PathLike, session: Session) -> Recording:
    if session.on_log:
        raise McrlError(f"{session.source.name} is a log already. record takes a simulator.")
    if session.options.policy is None:
        raise McrlError("Say which policy to record, such as --policy uniform.")
    wants = Wants(actions=True, rewards=True, propensities=True)
    sampler = session.source.sampler(session.task, Policy(session.options.policy), None, wants)
    episodes, steps = sampling.budget(session, sampler), 0

    def tables() -> Iterator[pl.DataFrame]:
        nonlocal steps
        with session.progress("Recording", episodes) as progress:
            for chunk, rows in pool.map(sampler.chunks(episodes)):
                steps += sum(map(len, rows))
                progress.update(chunk.first + chunk.size, chunk.first + chunk.size)
                yield from rows

    job = _RowsJob(sampler, session.seed, _columns_of(sampler.states) if sampler.states else [])
    with session.pool(job, sampler, may_copy=False) as pool:
        write_tables(tables(), out)
    return Recording(
        out=str(out), episodes=episodes or 0, steps=steps, **session.describe(pool.description)
    )


@dataclass(frozen=True)
class _RowsJob:
    sampler: Sampler
    seed: int
    states: list[pl.Series]  # the columns of all states, where those are numbered

    def __call__(self, chunk: Chunk) -> list[pl.DataFrame]:
        tables, first = [], chunk.first
        for episodes in self.sampler.batches(self.seed, chunk):
            states = self.states or _columns_of(episodes.state_labels)
            tables.append(_rows(episodes, states, first))
            first += len(episodes)
        return tables


def _columns_of(states: Sequence[Label]) -> list[pl.Series]:
    """Parts of a state are numbered, not named, so that the log needs no --column."""
    return state_columns([plain(state) for state in states])


def _rows(episodes: Episodes, states: list[pl.Series], first: int) -> pl.DataFrame:
    assert not (
        episodes.states is None or episodes.actions is None or episodes.propensities is None
    )
    lengths = np.diff(episodes.starts)
    cut = np.repeat(
        np.zeros(len(episodes), bool) if episodes.cut is None else episodes.cut, lengths
    )
    numbers = {
        "reward": episodes.rewards,
        "propensity": episodes.propensities,
        "terminated": episodes.last & ~cut,
        "truncated": episodes.last & cut,
    }
    return pl.DataFrame(
        [
            pl.Series("episode", np.repeat(np.arange(first, first + len(episodes)), lengths)),
            pl.Series("step", episodes.step_numbers(), pl.Int64),
            *(column.gather(episodes.states) for column in states),
            label_column("action", episodes.action_labels).gather(episodes.actions),
            *(frames.number_column(*column) for column in numbers.items()),
        ]
    )
