"""Episodes, written as a log."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from mcrl.api.job import open_job, verb
from mcrl.api.sample import needing_an_end, player
from mcrl.core.chunks import Chunk
from mcrl.core.episodes import Episodes
from mcrl.core.labels import Label, plain
from mcrl.core.numbering import only_met
from mcrl.core.progress import Progress
from mcrl.learners.common_fields import header
from mcrl.logs import write_tables
from mcrl.logs.formats import format_of
from mcrl.logs.recording import (
    Batch,
    LabelColumns,
    encode_actions,
    encode_free_actions,
    encode_states,
    in_one_schema,
)
from mcrl.options.groups import Workers
from mcrl.options.verbs import RecordOptions
from mcrl.results.types import Recording
from mcrl.run.pools import Pool
from mcrl.sources.base import Sampler


@verb(RecordOptions)
def record(options: RecordOptions) -> Recording:
    """Write a policy's episodes to `out` as a log, propensities included.

    With the same seed they are the episodes that `predict` draws, so the log gives the same
    estimate.
    """
    with open_job("record", options) as (job, options), needing_an_end():
        job, sampler, space = player(job, options)
        count = int(options.episodes or sampler.default_episodes)
        result = Recording(out=str(options.out), episodes=count, **header(sampler))
        rows_of = _RowsJob(sampler, job.seed, space, format_of(options.out) == "delimited")

        def batches() -> Iterator[Batch]:
            with Progress("Recording", count, options.progress) as progress:
                for chunk, made in pool.map(sampler.chunks(count)):
                    result.steps += sum(len(batch.codes) for batch in made)
                    progress.update(chunk.first + chunk.size, chunk.first + chunk.size)
                    yield from made

        # A model's episodes come faster than they can be written, so Polars gets the other cores.
        is_quick = sampler.model is not None and not (options.workers or options.elsewhere)
        workers = Workers(workers=1) if is_quick else options
        with Pool.for_sampler(rows_of, workers, sampler, may_copy=False) as pool:
            rows = map(Batch.rows, batches()) if sampler.states else in_one_schema(batches(), space)
            write_tables(rows, options.out)
        result.notes += sampler.notes()
        job.describe(options, pool, result)
        return result


class _RowsJob:
    def __init__(self, sampler: Sampler, seed: int, space: Any, as_text: bool) -> None:
        self.sampler, self.seed, self.space, self.as_text = sampler, seed, space, as_text
        # Where states are numbered, all batches share their columns.
        self.states = self._encode(sampler.states) if sampler.states else None

    def __call__(self, chunk: Chunk) -> list[Batch]:
        batches, first = [], chunk.first
        for episodes in self.sampler.batches(self.seed, chunk):
            if self.states is None:
                codes, labels = only_met(episodes.states, episodes.state_labels)
                episodes, states = episodes.but(states=codes), self._encode(labels)
            batches.append(_batch(episodes, self.states or states, self._actions(episodes), first))
            first += len(episodes)
        return batches

    def _actions(self, episodes: Episodes) -> pl.DataFrame:
        if self.sampler.actions:
            return encode_actions(episodes.action_labels, self.as_text).gather(episodes.actions)
        codes, labels = only_met(episodes.actions, episodes.action_labels)
        return encode_free_actions(labels, self.sampler.action_space).gather(codes)

    def _encode(self, states: Sequence[Label]) -> LabelColumns:
        return encode_states([plain(state) for state in states], self.space, self.as_text)


def _batch(episodes: Episodes, states: LabelColumns, actions: pl.DataFrame, first: int) -> Batch:
    lengths = episodes.lengths
    cut = np.repeat(episodes.cut_or_not, lengths)
    numbers = {
        "reward": episodes.rewards + 0.0,  # a copy, with no −0
        "propensity": episodes.propensities.copy(),
        "terminated": episodes.last & ~cut,
        "truncated": episodes.last & cut,
    }
    before = [
        pl.Series("episode", np.repeat(np.arange(first, first + len(episodes)), lengths)),
        pl.Series("step", episodes.step_numbers().astype(np.int64)),
    ]
    after = [
        *actions,
        *(pl.Series(name, column) for name, column in numbers.items() if len(column)),
    ]
    return Batch(pl.DataFrame(before), states, episodes.states.copy(), pl.DataFrame(after))
