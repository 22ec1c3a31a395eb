"""How a source's chunks reach a learner: apart, on any workers, or in order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Protocol, Self

from mcrl.core.chunks import Chunk
from mcrl.core.episodes import Episodes
from mcrl.core.seeds import derive
from mcrl.options.groups import Workers
from mcrl.run.learner import Mergeable
from mcrl.run.pools import Pool
from mcrl.sources.base import Chunked, Sampler
from mcrl.sources.training import Trainee, Trainer

_MOST_PIECES = 256
Piece = tuple[Any, int, range]  # a frozen policy, its seed, and the episodes to play


class Feed:
    source: Chunked
    workers: Workers
    pool: Pool

    def parts(self, chunks: Iterator[Chunk]) -> Iterator[tuple[Chunk, Any]]:
        """Each chunk, in order, with what was learned from it."""
        return self.pool.map(chunks)


class Apart(Feed):
    """A fresh learner takes each chunk, wherever that runs."""

    def __init__(
        self,
        sampler: Sampler,
        learner: Mergeable,
        seed: int,
        workers: Workers,
        may_copy: bool = True,
    ) -> None:
        self.source, self.workers = sampler, workers
        job = _LearnChunk(sampler, learner.fresh(Chunk(0, 0, 0)), seed)
        self.pool = Pool.for_sampler(job, workers, sampler, may_copy=may_copy)


@dataclass(frozen=True)
class _LearnChunk:
    sampler: Sampler
    blank: Mergeable
    seed: int

    def __call__(self, chunk: Chunk) -> Mergeable:
        learner = self.blank.fresh(chunk)
        for episodes in self.sampler.batches(self.seed, chunk):
            learner.update(episodes)
        learner.trim()
        return learner


def learn_first(sampler: Sampler, seed: int, workers: Workers, learner: Mergeable) -> None:
    """Before the run: from all of a log, or from some episodes of its own."""
    feed = Apart(sampler, learner, derive(seed, "fit"), workers, may_copy=False)
    with feed.pool:
        for _, part in feed.parts(sampler.chunks(sampler.default_episodes // 10)):
            learner.merge(part)


class Branching(Trainee, Protocol):
    def branch(self) -> Self: ...
    def frozen(self) -> Any: ...
    def learn_batch(self, pieces: Iterable[Episodes]) -> None: ...


class InOrder(Feed):
    """A copy of each agent goes through each chunk. Several agents run side by side, and a single
    one that is `batched` has its batch played on the workers.

    Args:
        witness: Gives episodes by which workers show that they run the same code.
    """

    def __init__(
        self,
        trainer: Trainer,
        agents: Sequence[Branching],
        batched: bool,
        workers: Workers,
        witness: Callable[[], Sampler],
    ) -> None:
        self.source, self.workers, self._agents = trainer, workers, agents
        self._train = _TrainChunk(trainer, batched)
        self._spreads_batches = batched and len(agents) == 1
        spreads = batched or len(agents) > 1
        self.pool = Pool(
            self._train.play if self._spreads_batches else self._train,
            workers if spreads else Workers(workers=1),
            [witness()] if spreads and trainer.model is None else [],
            threaded=trainer.threaded,
            may_copy=trainer.may_copy and len(agents) > 1,
        )

    def parts(self, chunks: Iterator[Chunk]) -> Iterator[tuple[Chunk, Any]]:
        for chunk in chunks:
            if self._spreads_batches:
                yield chunk, [self._train((self._agents[0], chunk), self._on_workers)]
            else:
                yield chunk, self._on_workers([(agent, chunk) for agent in self._agents])

    def _on_workers(self, items: list[Any]) -> list[Any]:
        return [result for _, result in self.pool.map(items)]


@dataclass(frozen=True)
class _TrainChunk:
    """In batches, a chunk is a batch. Its pieces are the same for any number of workers."""

    trainer: Trainer
    batched: bool

    def __call__(
        self,
        item: tuple[Branching, Chunk],
        spread: Callable[[list[Piece]], Iterable[list[Episodes]]] | None = None,
    ) -> Branching:
        agent, chunk = item[0].branch(), item[1]
        if self.batched:
            pieces = self._pieces(agent, chunk)
            played = spread(pieces) if spread else map(self.play, pieces)
            agent.learn_batch(chain.from_iterable(played))
        else:
            self.trainer.train(agent, chunk)
        agent.close_curve_point()
        return agent

    def play(self, piece: Piece) -> list[Episodes]:
        return self.trainer.play(*piece)

    def _pieces(self, agent: Branching, chunk: Chunk) -> list[Piece]:
        frozen = agent.frozen()
        numbers = range(chunk.first, chunk.first + chunk.size)
        size = max(min(self.trainer.piece, chunk.size // 2), chunk.size // _MOST_PIECES, 1)
        return [(frozen, agent.seed, numbers[at : at + size]) for at in range(0, chunk.size, size)]
