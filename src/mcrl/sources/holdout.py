"""The episodes of a log that control holds out, and knowing that log again.

A policy looks too good on the episodes that it was learned from. So it carries a trace of its log,
and is later judged only on the episodes that were held out.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mcrl.core.arrays import Array, Flags
from mcrl.core.errors import McrlError
from mcrl.core.labels import Label, loose_spelling
from mcrl.core.seeds import derive
from mcrl.logs import LoggedEpisodes

_ODD = np.uint64(0x9E3779B97F4A7C15)
_OPENING = 256  # episodes
# How surprising a match must be, in nats, before it is taken for more than chance.
_TELLING_TOTAL, _TELLING_OPENING = 9.0, 40.0


@dataclass(frozen=True)
class Share:
    """The episodes that control holds out, or those that it learns from."""

    seed: int
    holdout: float
    held_out: bool
    else_as_logged: bool = False  # whether a policy acts as the log does where it has no action

    def members(self, part: int, episodes: int) -> Flags:
        draws = np.random.default_rng(derive(self.seed, "holdout", part)).random(episodes)
        members: Flags = (draws < self.holdout) == self.held_out
        return members


class LogTrace(NamedTuple):
    """Hashes of a log's states, actions and rewards, which are the same in every file format."""

    seed: int
    holdout: float
    in_order: int  # of all its episodes, part by part
    in_any_order: int  # 0 where another log could match it by chance
    opening: int  # of the first steps of its first episodes, which a log that has grown holds too
    length: int  # of that opening; 0 where another log could match it by chance

    @classmethod
    def of(cls, parts: Iterable[LoggedEpisodes], seed: int, holdout: float) -> Self:
        sums, first = _Sums(), None
        for part in parts:
            hashes = sums.add(part)
            first = first or hashes
        assert first is not None
        wholes, openings = first
        counts = np.sort(np.unique(wholes, return_counts=True)[1])[:-1]
        is_telling = np.log(4 * np.pi * counts).sum() / 2 > _TELLING_TOTAL
        _, kinds, times = np.unique(openings, return_inverse=True, return_counts=True)
        surprise = -np.log(times[kinds[:_OPENING]] / len(openings)).sum()
        length = min(len(openings), _OPENING) if surprise > _TELLING_OPENING else 0
        opening = int((openings[:length] * _powers(length)).sum())
        return cls(seed, holdout, sums.in_order, sums.total * bool(is_telling), opening, length)

    @classmethod
    def read(cls, text: str, title: str) -> Self:
        try:
            seed, holdout, *hashes = text.removeprefix("log/").split("/")
            trace = cls(int(seed), float(holdout), *(int(each, 16) % 2**64 for each in hashes))
            if 0 < trace.holdout < 1 and trace.length <= _OPENING:
                return trace
        except (TypeError, ValueError):
            pass
        raise McrlError(f"{title} has a 'learned_from' that mcrl did not write. Write it again.")

    def __str__(self) -> str:
        return "/".join(["log", str(self.seed), repr(self.holdout), *(f"{n:x}" for n in self[2:])])

    def share_in(self, parts: Iterable[LoggedEpisodes], title: str) -> Share | None:
        """The held-out episodes if this is the log, and None if it is another."""
        sums, overlaps = _Sums(), False
        for part in parts:
            overlaps |= self._opens_within(sums.add(part)[1])
        if sums.in_order == self.in_order:
            return Share(self.seed, self.holdout, held_out=True)
        if overlaps or sums.total == self.in_any_order:
            raise McrlError(
                f"{title} was learned from episodes that this log holds, and would look too good "
                "on them. Use the very log that it was learned from, whose held-out episodes then "
                "count, or a log of later episodes only."
            )
        return None

    def _opens_within(self, openings: Array) -> bool:
        if not 0 < self.length <= len(openings):
            return False
        powers = _powers(len(openings))
        running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(openings * powers)])
        stretches = running[self.length :] - running[: -self.length]
        return bool((stretches == powers[: len(stretches)] * np.uint64(self.opening)).any())


class _Sums:
    def __init__(self) -> None:
        self.in_order = self.total = 0

    def add(self, part: LoggedEpisodes) -> tuple[Array, Array]:
        """Returns the hashes of its episodes, and of their first steps."""
        assert part.states is not None and part.actions is not None
        # In single precision, which is all that some formats keep.
        with np.errstate(over="ignore"):
            steps = (part.rewards.astype(np.float32) + 0).view(np.uint32).astype(np.uint64)
        steps = _mixed(steps + _hashed(part.state_labels, "state")[part.states])
        steps = _mixed(steps + _hashed(part.action_labels, "action")[part.actions])
        wholes = _mixed(np.add.reduceat(steps, part.starts[:-1].astype(np.intp)))
        self.in_order = derive(self.in_order, hashlib.sha256(wholes.tobytes()).digest())
        self.total = (self.total + int(wholes.sum())) % 2**64
        return wholes, steps[part.starts[:-1]]


def _hashed(labels: list[Label], role: str) -> Array:
    return np.array([derive(0, role, loose_spelling(label)) for label in labels], np.uint64)


def _mixed(numbers: Array) -> Array:
    numbers = numbers * _ODD
    mixed: Array = numbers ^ (numbers >> np.uint64(29))
    return mixed


def _powers(count: int) -> Array:
    powers = np.full(count, _ODD)
    powers[:1] = 1
    return np.cumprod(powers)
