"""What a worker does with one chunk. Each job can be pickled, and gives summaries, not episodes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mcrl.core.arrays import Floats
from mcrl.core.chunks import Chunk
from mcrl.core.episodes import Episodes
from mcrl.engine.estimators import Estimation, Scores
from mcrl.engine.fit import Fit
from mcrl.engine.summary import SAMPLE_SIZE, Summaries, Summary, summarise
from mcrl.sources.base import Sampler
from mcrl.sources.log_sampler import LogSampler


@dataclass(frozen=True)
class PredictionJob:
    sampler: Sampler
    estimation: Estimation
    seed: int
    fit: Fit | None = None

    @property
    def keys(self) -> int | None:
        if self.sampler.states is None:
            return None
        return len(self.sampler.states) * (
            len(self.sampler.actions) if self.estimation.by_action else 1
        )

    def empty(self) -> Summaries:
        return Summaries([Summary(self.estimation, self.keys)])

    def __call__(self, chunk: Chunk) -> Summaries:
        batches, sample = self.sampler.batches(self.seed, chunk), chunk.first < SAMPLE_SIZE
        return Summaries([summarise(batches, self.estimation, self.keys, self.fit, sample=sample)])


@dataclass(frozen=True)
class FitJob:
    sampler: Sampler
    gamma: float
    seed: int
    target: int = 0  # which of a log's

    def empty(self) -> Fit:
        states = None if self.sampler.states is None else len(self.sampler.states)
        return Fit(
            self.gamma, states, len(self.sampler.actions), isinstance(self.sampler, LogSampler)
        )

    def __call__(self, chunk: Chunk) -> Fit:
        if isinstance(self.sampler, LogSampler):
            return self.empty().add(each[self.target] for each in self.sampler.versions(chunk))
        return self.empty().add(self.sampler.batches(self.seed, chunk))


@dataclass(frozen=True)
class PairedJob:
    """Two policies on the same chance events: each one's returns, and then their differences."""

    samplers: tuple[Sampler, Sampler]
    gamma: float
    seed: int

    def empty(self) -> Summaries:
        return Summaries(Summary(_RETURNS_ONLY, 0) for _ in range(3))

    def __call__(self, chunk: Chunk) -> Summaries:
        played = [self._play(sampler.batches(self.seed, chunk)) for sampler in self.samplers]
        played.append((played[0][0] - played[1][0], Summary(_RETURNS_ONLY, 0)))
        starts, last = np.arange(chunk.size + 1, dtype=np.uint32), np.ones(chunk.size, np.bool_)
        summaries = Summaries()
        for returns, counts in played:
            batch, sample = Episodes(starts, last, returns), chunk.first < SAMPLE_SIZE
            summary = summarise([batch], _RETURNS_ONLY, 0, sample=sample)
            summary.steps, summary.cuts = counts.steps, counts.cuts
            summary.catch_alls = counts.catch_alls
            summaries.append(summary)
        return summaries

    def _play(self, batches: Iterable[Episodes]) -> tuple[Floats, Summary]:
        """The returns, and a summary that only counts the steps."""
        returns, counts = [], Summary(_RETURNS_ONLY, 0)
        for episodes in batches:
            returns.append(Scores(episodes, self.gamma, True).returns[episodes.starts[:-1]])
            counts.count(episodes)
        return np.concatenate(returns), counts


@dataclass(frozen=True)
class LogComparisonJob:
    """One summary for each target and, if there are two, a third for their weights' product."""

    sampler: LogSampler
    estimation: Estimation
    fits: Sequence[Fit | None]

    def _estimations(self) -> list[Estimation]:
        product = Estimation(self.estimation.gamma, off_policy=True, table=False)
        return [self.estimation] if len(self.fits) == 1 else [self.estimation] * 2 + [product]

    def empty(self) -> Summaries:
        return Summaries(Summary(estimation, None) for estimation in self._estimations())

    def __call__(self, chunk: Chunk) -> Summaries:
        total = self.empty()
        for versions in self.sampler.versions(chunk):
            if len(versions) == 2:
                policy, baseline = versions
                assert policy.ratios is not None and baseline.ratios is not None
                versions.append(
                    replace(policy, ratios=policy.ratios * baseline.ratios, shown={}, unlisted={})
                )
            parts = zip(versions, self._estimations(), [*self.fits, None], strict=False)
            total.merge(
                Summaries(
                    summarise([each], how, None, fit, sample=True) for each, how, fit in parts
                )
            )
        return total


_RETURNS_ONLY = Estimation(gamma=1.0, table=False)
