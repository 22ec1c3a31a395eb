"""Episodes that a log or an environment stopped before their end."""

from dataclasses import dataclass

import numpy as np

from mcrl.core.episodes import Episodes
from mcrl.core.errors import McrlError


class HorizonFound(Exception):
    """Every cut episode has this length and none is longer: start again with it as the horizon."""

    def __init__(self, horizon: int) -> None:
        self.horizon = horizon


@dataclass
class Cuts:
    count: int = 0
    shortest: int = 0
    longest: int = 0
    longest_episode: int = 0  # cut or not

    def add(self, episodes: Episodes) -> None:
        if episodes.cut is not None:
            lengths = np.diff(episodes.starts)
            cut = lengths[episodes.cut]
            ends = (int(cut.min()), int(cut.max())) if len(cut) else (0, 0)
            self.merge(Cuts(len(cut), *ends, int(lengths.max())))

    def merge(self, other: "Cuts") -> None:
        if other.count:
            self.shortest = min(self.shortest or other.shortest, other.shortest)
            self.longest = max(self.longest, other.longest)
        self.count += other.count
        self.longest_episode = max(self.longest_episode, other.longest_episode)

    def look_for_horizon(self, horizon: int | None) -> None:
        if horizon is None and self.count and self.shortest == self.longest_episode:
            raise HorizonFound(self.shortest)

    def check(self, source: str, episodes: int, horizon: int | None) -> None:
        """A cut is no ending. Let the run go on only if cuts fall exactly at its horizon."""
        self.look_for_horizon(horizon)
        if not self.count or self.shortest == self.longest_episode == horizon:
            return
        lengths = f"{self.shortest:,}" + f" to {self.longest:,}" * (self.longest > self.shortest)
        raise McrlError(
            f"{self.count:,} of {episodes:,} episodes of {source} were cut short (not marked as "
            f"terminated) after {lengths} steps, and the longest ran for {self.longest_episode:,}. "
            "What they would have earned is unknown, so the value is too. Pass "
            f"--horizon {self.shortest} to make the first steps the task or, if these "
            "episodes did end, mark them as terminated."
        )
