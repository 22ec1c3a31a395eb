"""Independent runs of one sampler, each of which is a chunk."""

from collections.abc import Iterator, Sequence

from mcrl.core.chunks import Chunk, Schedule, stop_if_abandoned
from mcrl.core.episodes import Episodes
from mcrl.core.seeds import derive
from mcrl.sources.base import Sampler


class Repeated(Sampler):
    def __init__(self, sampler: Sampler, runs: int, episodes: int) -> None:
        self._sampler, self._runs, self._episodes = sampler, runs, episodes
        self.about, self.task, self.steps_per_episode = (
            sampler.about,
            sampler.task,
            sampler.steps_per_episode,
        )
        self.threaded, self.may_copy = sampler.threaded, sampler.may_copy

    @property
    def members(self) -> Sequence[Sampler]:
        return self._sampler.members

    def chunks(self, episodes: int | None, begin: int = 0) -> Iterator[Chunk]:
        return Schedule(self._episodes, self._episodes).chunks(self.length(episodes), begin)

    def length(self, episodes: int | None) -> int:
        return self._runs * self._episodes

    def resumes_at(self, number: int, episodes: int) -> bool:
        return episodes == self._episodes

    def batches(self, seed: int, chunk: Chunk) -> Iterator[Episodes]:
        """The first run has the episodes that a single one would have."""
        own_seed = derive(seed, "run", chunk.number) if chunk.number else seed
        for each in self._sampler.chunks(self._episodes):
            stop_if_abandoned()
            yield from self._sampler.batches(own_seed, each)
