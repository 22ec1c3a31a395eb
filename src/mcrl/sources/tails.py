"""Short tails: where only the start's value is wanted, a discounted episode may stop early."""

from dataclasses import dataclass

import numpy as np

from mcrl.core.arrays import Ints
from mcrl.core.chunks import Chunk
from mcrl.core.episodes import Episodes
from mcrl.core.seeds import derive
from mcrl.methods.short_tails import tail_corrections

STOPPED_EARLY = "To save steps, episodes were stopped at random"


@dataclass(frozen=True)
class Tails:
    """Episodes stop at random from step `begin` on, and at `longest` at the latest.

    Args:
        overshoot: How far that may take a return past its known range, as a share of the range.
    """

    gamma: float
    begin: int
    longest: int
    overshoot: float = 0.0

    @property
    def p(self) -> float:
        """Above γ, so that a return stays bounded."""
        return float(self.gamma**0.75)

    @property
    def is_random(self) -> bool:
        return self.begin < self.longest

    @property
    def mean_limit(self) -> float:
        return self.begin + 1 / (1 - self.p) if self.is_random else self.longest

    def limits(self, seed: int, chunk: Chunk) -> Ints:
        """Each episode's steps at most. Policies that are compared get the same."""
        if not self.is_random:
            return np.full(chunk.size, self.longest)
        rng = np.random.default_rng(derive(seed, chunk.number, "tails"))
        return np.minimum(self.begin - 1 + rng.geometric(1 - self.p, chunk.size), self.longest)

    def completed(self, episodes: Episodes, limits: Ints) -> Episodes:
        """`limits` begins with those of these episodes."""
        if not self.is_random:
            return episodes
        given, more = (episodes.rewards, episodes.starts), np.empty(len(episodes))
        tail_corrections(*given, limits[: len(more)], self.begin, self.p, self.gamma, more)
        return episodes.but(sampling=episodes.sampling._replace(beyond=more))

    def notes(self) -> list[str]:
        if not self.is_random:
            return []
        return [
            f"{STOPPED_EARLY} from step {self.begin:,} on, and their returns corrected for that "
            "without bias. --max-steps turns this off."
        ]
