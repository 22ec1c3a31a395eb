"""Episodes, written as a log."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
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
from mcrl.logs import check_table_path, write_tables
from mcrl.logs.formats import format_of
from mcrl.logs.recording import Batch, LabelColumns, encode_actions, encode_states, in_one_schema
from mcrl.policies.policy import Policy
from mcrl.policies.rules import FeatureRule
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
    policy = Policy(session.options.policy)
    sampler = session.source.sampler(session.task, policy, None, wants)
    episodes, steps = sampling.budget(session, sampler), 0

    def batches() -> Iterator[Batch]:
        nonlocal steps
        with session.progress("Recording", episodes) as progress:
            for chunk, made in pool.map(sampler.chunks(episodes)):
                steps += sum(len(batch.codes) for batch in made)
                progress.update(chunk.first + chunk.size, chunk.first + chunk.size)
                yield from made

    # A policy over bins labels the states itself, and those labels are no observations.
    relabels = isinstance(session.source.rule(policy), FeatureRule)
    space = None if relabels else session.source.observation_space
    job = _RowsJob(sampler, session.seed, space, format_of(out) == "delimited")
    with session.pool(job, sampler, may_copy=False) as pool:
        rows = map(Batch.rows, batches()) if sampler.states else in_one_schema(batches(), space)
        write_tables(rows, out)
    return Recording(
        out=str(out), episodes=episodes or 0, steps=steps, **session.describe(pool.description)
    )


class _RowsJob:
    def __init__(self, sampler: Sampler, seed: int, space: Any, as_text: bool) -> None:
        self.sampler, self.seed, self.space, self.as_text = sampler, seed, space, as_text
        # Where states are numbered, all batches share their columns.
        self.states = self._encode(sampler.states) if sampler.states else None

    def __call__(self, chunk: Chunk) -> list[Batch]:
        batches, first = [], chunk.first
        for episodes in self.sampler.batches(self.seed, chunk):
            states = self.states or self._encode(episodes.state_labels)
            actions = encode_actions(episodes.action_labels, self.as_text)
            batches.append(_batch(episodes, states, actions, first))
            first += len(episodes)
        return batches

    def _encode(self, states: Sequence[Label]) -> LabelColumns:
        return encode_states([plain(state) for state in states], self.space, self.as_text)


def _batch(episodes: Episodes, states: LabelColumns, actions: LabelColumns, first: int) -> Batch:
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
    before = [
        pl.Series("episode", np.repeat(np.arange(first, first + len(episodes)), lengths)),
        pl.Series("step", episodes.step_numbers(), pl.Int64),
    ]
    after = [
        *actions.gather(episodes.actions),
        *(frames.number_column(*column) for column in numbers.items()),
    ]
    return Batch(pl.DataFrame(before), states, episodes.states.copy(), pl.DataFrame(after))
