"""What a worker does for control.

A trainer's `train` improves the policy after every episode. Its `play` leaves the agent as it is
and hands the episodes back, so that workers can play a batch while the policy is frozen.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from mcrl.core.chunks import Chunk
from mcrl.engine.agent import Agent
from mcrl.engine.experience import Experience
from mcrl.engine.stepped_training import SteppedTrainer
from mcrl.engine.training import CompiledTrainer

Trainer = CompiledTrainer | SteppedTrainer
Spread = Callable[[list[tuple[Agent, range]]], Iterable[list[Experience]]]


@dataclass
class PlayJob:
    trainer: Trainer

    def __call__(self, item: tuple[Agent, range]) -> list[Experience]:
        return self.trainer.play(*item)


@dataclass
class TrainingJob:
    """Takes a copy of an agent through one chunk. In batches, a chunk is a batch, and `spread`
    plays its pieces wherever it likes: they are the same for any number of workers."""

    trainer: Trainer
    batched: bool

    def __call__(self, item: tuple[Agent, Chunk], spread: Spread | None = None) -> Agent:
        agent, chunk = item[0].copy(), item[1]
        if self.batched:
            frozen = agent.copy(only_to_act=True)
            numbers = range(chunk.first, chunk.first + chunk.size)
            size = max(min(self.trainer.PIECE, chunk.size // 2), chunk.size // 256, 1)
            pieces = [(frozen, numbers[at : at + size]) for at in range(0, chunk.size, size)]
            for batches in spread(pieces) if spread else map(PlayJob(self.trainer), pieces):
                for experience in batches:
                    experience.teach(agent)
        else:
            self.trainer.train(agent, chunk)
        agent.close_curve_point()
        return agent
