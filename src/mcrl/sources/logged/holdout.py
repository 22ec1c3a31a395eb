"""The episodes of a log that control holds out, and knowing that log again.

A policy looks too good on the episodes that it was learned from. So it carries a trace of its log,
and is later judged only on the episodes that were held out.
"""

import hashlib
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mcrl.core.arrays import Array, Flags
from mcrl.core.episodes import Episodes
from mcrl.core.errors import McrlError
from mcrl.core.labels import Label, loose_spelling
from mcrl.core.references import references
from mcrl.core.seeds import derive
from mcrl.logs import LoggedEpisodes
from mcrl.policies.rules import Rule, TableRule
from mcrl.policies.tree import TreeRule
from mcrl.sources.base import Holdout

WHOLE_LOG = "digest/"  # begins the trace of a policy that knows its log only by its digest
HELD_OUT_NOTE = "A policy was learned from this log, so only the episodes held out count."
_ODD = np.uint64(0x9E3779B97F4A7C15)
_SAMPLE_SIZE = 40  # hashes in each of the two samples
_DROPPED_BITS = np.uint64(16)  # of each, to keep the trace short
_RUN_LENGTHS = (4, 8, 16, 32, 64)
_SELDOM = 0.002  # the share of a log's hashes that may be repeats, if they are to tell it apart
_TELLING_TOTAL = 9.0  # how surprising a match of totals must be, in nats, to be more than chance


@dataclass(frozen=True)
class Share:
    """The episodes that control holds out, or those that it learns from."""

    seed: int
    holdout: float
    held_out: bool
    else_as_logged: bool = False  # whether a policy acts as the log does where it has no action

    @classmethod
    def to_learn_from(cls, holdout: Holdout) -> Self:
        return cls(holdout.seed, holdout.share or 0.5, held_out=False)

    def members(self, part: int, episodes: Episodes) -> Flags:
        """A cluster stays whole."""
        if (keys := getattr(episodes, "clusters", None)) is None:
            draws = np.random.default_rng(derive(self.seed, "holdout", part)).random(len(episodes))
        else:
            draws = _mixed(_mixed(keys.astype(np.uint64) + np.uint64(derive(self.seed)))) / 2**64
        members: Flags = (draws < self.holdout) == self.held_out
        return members


@dataclass(frozen=True)
class LogTrace:
    """Hashes of a log's states, actions and rewards, which are the same in every file format.

    A part that another log could match by chance is left as 0 or empty.
    """

    seed: int
    holdout: float
    in_order: int  # of all its episodes, part by part
    in_any_order: int
    size: int  # the episodes from which the samples were taken
    run_length: int
    runs: tuple[int, ...]  # a sample of stretches of that many episodes, whatever the reward's unit
    singles: tuple[int, ...]  # a sample of episodes, where nearly all differ

    @classmethod
    def of(cls, parts: Iterable[LoggedEpisodes], seed: int, holdout: float) -> Self:
        sums = _Sums()
        hashes = map(sums.add, parts)
        exact, rough = next(hashes)  # the samples are of the first part
        deque(hashes, maxlen=0)
        counts = np.sort(np.unique(exact, return_counts=True)[1])[:-1]
        total = sums.total if np.log(4 * np.pi * counts).sum() / 2 > _TELLING_TOTAL else 0
        # Twice the length at which stretches stop recurring within this log is past all chance.
        length = next((2 * n for n in _RUN_LENGTHS if _seldom_recur(_stretches(rough, n))), 0)
        runs = _sample(_stretches(rough, length)) if length else ()
        singles = _sample(exact) if _seldom_recur(exact) and len(exact) * _SELDOM >= 1 else ()
        return cls(seed, holdout, sums.in_order, total, len(exact), length, runs, singles)

    @classmethod
    def read(cls, text: str, title: str) -> Self:
        try:
            _, seed, holdout, *numbers, runs, singles = text.split("/")
            in_order, total, size, length = (int(each, 16) for each in numbers)
            samples = [tuple(int(n, 16) % 2**48 for n in each.split()) for each in (runs, singles)]
            if 0 < float(holdout) < 1 and size > 0 and 0 <= length <= 2 * _RUN_LENGTHS[-1]:
                return cls(int(seed), float(holdout), in_order, total, size, length, *samples)
        except ValueError:
            pass
        raise McrlError(f"{title} has a 'learned_from' that mcrl did not write. Write it again.")

    def __str__(self) -> str:
        numbers = (f"{n:x}" for n in (self.in_order, self.in_any_order, self.size, self.run_length))
        samples = (" ".join(f"{n:x}" for n in each) for each in (self.runs, self.singles))
        return "/".join(["log", str(self.seed), repr(self.holdout), *numbers, *samples])

    def share_in(self, parts: Iterable[LoggedEpisodes], title: str) -> Share | None:
        """The held-out episodes if this is the log, and None if it is another."""
        sums, runs, singles = _Sums(), set[int](), set[int]()
        for part in parts:
            exact, rough = sums.add(part)
            runs |= _found(self.runs, _stretches(rough, self.run_length or 1))
            singles |= _found(self.singles, exact)
        if sums.in_order == self.in_order:
            return Share(self.seed, self.holdout, held_out=True)
        by_chance = _SAMPLE_SIZE * _SELDOM * sums.size / self.size
        if runs or len(singles) > 2 + 5 * by_chance or sums.total == self.in_any_order:
            raise McrlError(
                f"{title} was learned from episodes that this log holds, and would look too good "
                "on them. Use the very log that it was learned from, with the same clusters, whose "
                "held-out episodes then count, or a log of later episodes only."
            )
        return None


def held_out_of(
    rules: Mapping[str, Rule], readings: Sequence[Iterable[LoggedEpisodes]]
) -> Share | None:
    """The episodes on which policies that were learned from this log can be judged.

    Args:
        readings: Each gives the log's parts, with the roles that some trace may have been made of.
    """
    traces = [(text, title) for title, rule in rules.items() for text in _traces_in(rule)]
    shares = {
        LogTrace.read(text, title).share_in(parts, title)
        for text, title in traces
        for parts in readings
    } - {None}
    if len(shares) > 1:
        raise McrlError(
            "Both policies were learned from this log, but from different episodes of it. "
            "Learn them with one --seed and --holdout, or compare them on a later log."
        )
    return next(iter(shares), None)


def _traces_in(rule: Rule) -> set[str]:
    """Those of a learned table or tree, or of any that a function calls."""
    within = [rule, rule.table, *references({"": rule.code}).objects.values()]
    traces = {each.origin.log for each in within if isinstance(each, TableRule)}
    traces |= {each.learned_from for each in within if isinstance(each, TreeRule)}
    return {trace for trace in traces if trace and not trace.startswith(WHOLE_LOG)}


class _Sums:
    def __init__(self) -> None:
        self.in_order = self.total = self.size = 0

    def add(self, part: LoggedEpisodes) -> tuple[Array, Array]:
        """Returns two hashes of each episode. The second has only whether its return is above
        that of the episode before."""
        moves = _mixed(_hashed(part.state_labels, "state")[part.states])
        moves = _mixed(moves + _hashed(part.action_labels, "action")[part.actions])
        with np.errstate(all="ignore"):  # in single precision, which is all that some formats keep
            rewards, starts = part.rewards.astype(np.float32) + 0, part.starts[:-1].astype(np.intp)
            rises = np.diff(np.add.reduceat(rewards, starts), prepend=np.float32(0)) > 0
        exact = _mixed(np.add.reduceat(_mixed(moves + rewards.view(np.uint32)), starts))
        self.in_order = derive(self.in_order, hashlib.sha256(exact.tobytes()).digest())
        if part.clusters is not None:  # by which other episodes are held out
            self.in_order = derive(self.in_order, hashlib.sha256(part.clusters.tobytes()).digest())
        self.total, self.size = (self.total + int(exact.sum())) % 2**64, self.size + len(exact)
        return exact, _mixed(np.add.reduceat(moves, starts) + rises)


def _stretches(hashes: Array, length: int) -> Array:
    """A hash of each `length` in a row, where that is a power of two."""
    done = 1
    while done < length:
        hashes, done = _mixed(_mixed(hashes[:-done]) + hashes[done:]), 2 * done
    return hashes


def _seldom_recur(hashes: Array) -> bool:
    return len(hashes) >= _SAMPLE_SIZE and len(np.unique(hashes)) >= (1 - _SELDOM) * len(hashes)


def _sample(hashes: Array) -> tuple[int, ...]:
    """Evenly spaced, so that any large piece of the log holds some."""
    return tuple((hashes[:: -(-len(hashes) // _SAMPLE_SIZE) or 1] >> _DROPPED_BITS).tolist())


def _found(sample: tuple[int, ...], hashes: Array) -> set[int]:
    wanted = np.array(sample, np.uint64)
    return set(wanted[np.isin(wanted, hashes >> _DROPPED_BITS)].tolist())


def _hashed(labels: Sequence[Label], role: str) -> Array:
    return np.array([derive(0, role, loose_spelling(label)) for label in labels], np.uint64)


def _mixed(numbers: Array) -> Array:
    numbers = numbers * _ODD
    mixed: Array = numbers ^ (numbers >> np.uint64(29))
    return mixed
