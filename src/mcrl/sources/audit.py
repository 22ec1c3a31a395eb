"""What is noted of episodes as they pass: cuts, catch-all rows, and the actions that they show."""

from collections.abc import Mapping
from dataclasses import dataclass

from mcrl.core.episodes import Episodes
from mcrl.core.errors import McrlError
from mcrl.core.shown import NOTHING_SHOWN, Shown
from mcrl.core.stored import Tree

_MOST_WAITING = 16


@dataclass
class Cuts:
    """Episodes that a log or an environment stopped before their end."""

    count: int = 0
    shortest: int = 0
    longest: int = 0
    longest_episode: int = 0  # cut or not
    among: int = 0  # the episodes that were looked at; not those of a run of format 1
    cut_among: int = 0

    @classmethod
    def of(cls, episodes: Episodes) -> "Cuts":
        if not len(episodes.cut):
            return cls()
        lengths = episodes.lengths
        cut = lengths[episodes.cut]
        ends = (int(cut.min()), int(cut.max())) if len(cut) else (0, 0)
        return cls(len(cut), *ends, int(lengths.max()), len(episodes), len(cut))

    def merge(self, other: "Cuts") -> None:
        if other.count:
            self.shortest = min(self.shortest or other.shortest, other.shortest)
            self.longest = max(self.longest, other.longest)
        self.count += other.count
        self.among, self.cut_among = self.among + other.among, self.cut_among + other.cut_among
        self.longest_episode = max(self.longest_episode, other.longest_episode)

    @property
    def share(self) -> float | None:
        return self.cut_among / self.among if self.among else None

    @property
    def own_horizon(self) -> int | None:
        """The length of every cut episode, if none is longer."""
        return self.shortest if self.count and self.shortest == self.longest_episode else None

    def fit(self, horizon: int | None) -> bool:
        """A cut is no ending, so cuts must fall exactly at the horizon."""
        return not self.count or (horizon is not None and self.own_horizon == horizon)

    def check(self, source: str, episodes: int, horizon: int | None) -> None:
        if self.fit(horizon):
            return
        lengths = " to ".join(f"{each:,}" for each in sorted({self.shortest, self.longest}))
        raise McrlError(
            f"{self.count:,} of {episodes:,} episodes of {source} were cut short (not marked as "
            f"terminated) after {lengths} steps, and the longest ran for {self.longest_episode:,}. "
            "What they would have earned is unknown, so the value is too. Pass "
            f"--horizon {self.shortest} to make the first steps the task or, if these "
            "episodes did end, mark them as terminated."
        )


class Audit:
    def __init__(self) -> None:
        self.cuts, self.steps = Cuts(), 0
        # By the policy's title: the steps that fell to its catch-all, out of how many.
        self.catch_alls: dict[str, tuple[int, int]] = {}
        self._shown = [NOTHING_SHOWN]  # joined now and then, as doing so for each part is slow

    @property
    def shown(self) -> Shown:
        if self._shown[1:]:
            self._shown = [Shown.joined(self._shown)]
        return self._shown[0]

    def add(self, episodes: Episodes) -> None:
        self.steps += episodes.steps
        self._add(Cuts.of(episodes), episodes.sampling.unlisted, episodes.sampling.shown)

    def merge(self, other: "Audit") -> None:
        self.steps += other.steps
        self._add(other.cuts, other.catch_alls, other.shown)

    def notes(self) -> list[str]:
        return [
            f"{title} answered from its catch-all in {100 * fell / max(steps, 1):.3g}% of steps "
            f"({fell:,} of {steps:,})."
            for title, (fell, steps) in self.catch_alls.items()
        ]

    def store(self) -> Tree:
        return {"cuts": vars(self.cuts), "catch_alls": self.catch_alls, **self.shown.store()}

    def restore(self, tree: Tree) -> None:
        cuts = Cuts(**{name: int(value) for name, value in tree["cuts"].items()})
        self._add(cuts, tree.get("catch_alls", {}), Shown.restored(tree))

    def _add(self, cuts: Cuts, catch_alls: Mapping[str, tuple[int, int]], shown: Shown) -> None:
        self.cuts.merge(cuts)
        for title, (fell, steps) in catch_alls.items():
            before = self.catch_alls.get(title, (0, 0))
            self.catch_alls[title] = before[0] + int(fell), before[1] + int(steps)
        if len(shown):
            self._shown = [*filter(len, self._shown), shown]
            if len(self._shown) > _MOST_WAITING:
                self._shown = [self.shown]
