"""What a chunk of episodes boils down to. Summaries are merged in chunk order."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from mcrl.core.arrays import Floats, Ids, Ints
from mcrl.core.episodes import Episodes, pair_keys
from mcrl.core.labels import Index, Label
from mcrl.core.scratch import scratch
from mcrl.core.stored import Tree, checked, restore_labels, store_labels
from mcrl.engine.catch_alls import CatchAlls
from mcrl.engine.cuts import Cuts
from mcrl.engine.estimators import Estimation, Scores
from mcrl.engine.fit import Fit
from mcrl.engine.tally import Tally
from mcrl.methods.prediction import first_visits
from mcrl.stats.frontier import Frontier
from mcrl.stats.moments import Moments

SAMPLE_SIZE = 10_000
_HISTORY_GROWTH = 1.15


class Summary:
    """The keys of `table` are numbers that the source fixes, or else labels as they turn up.

    Args:
        keys: How many numbered keys there are, or None for labels.
    """

    def __init__(self, estimation: Estimation, keys: int | None) -> None:
        self.estimation = estimation
        self.episodes = self.steps = 0
        self.cuts, self.catch_alls = Cuts(), CatchAlls()
        self.start = Tally(estimation, 1)
        self.table = Tally(
            estimation, (keys or 0) * estimation.table, every_visit=estimation.every_visit
        )
        self.index = Index() if keys is None else None
        self.numbers: Ints | None = None  # the key of each row, once unvisited ones are dropped
        self.frontier = Frontier() if estimation.off_policy else None
        # For pictures: some episodes' (return, weight), and the start's estimate as it grew.
        self.sample: Floats = np.empty((0, 2))
        self.history: list[Floats] = []
        # A log's state-action pairs, each with its largest propensity.
        self.shown: dict[Any, float] = {}

    def count(self, episodes: Episodes) -> None:
        self.episodes += len(episodes)
        self.steps += episodes.steps
        self.cuts.add(episodes)
        self.catch_alls.merge(episodes.unlisted)

    def merge(self, other: "Summary") -> None:
        if self.index is not None and other.index is not None:
            keys = self.index.add_all(other.index.labels)
            self.table.reserve(len(self.index))
        else:
            keys = np.arange(other.table.size) if other.numbers is None else other.numbers
        self.table.merge(keys, other.table)
        self.start.merge(np.arange(1), other.start)
        if self.frontier is not None and other.frontier is not None:
            self.frontier.merge(other.frontier)
        if not self.shown:
            self.shown = dict(other.shown)
        elif other.shown != self.shown:
            for pair, propensity in other.shown.items():
                if propensity > self.shown.get(pair, 0.0):
                    self.shown[pair] = propensity
        self.cuts.merge(other.cuts)
        self.catch_alls.merge(other.catch_alls)
        if len(other.sample):
            self.sample = np.concatenate([self.sample, other.sample])[: 2 * SAMPLE_SIZE]
        if not self.episodes:
            self.history = other.history[:]
        self.episodes += other.episodes
        self.steps += other.steps
        if not self.history or self.episodes >= _HISTORY_GROWTH * self.history[-1][0]:
            point = ([self.episodes], self.start.values(), self.start.first.rows[0])
            self.history.append(np.concatenate(point))

    def visited(self) -> tuple[Ints, Tally]:
        """The keys that have a visit, and their rows."""
        keys = np.flatnonzero(self.table.first.count)
        return keys, self.table.take(keys)

    def past(self) -> tuple[Floats, Floats, Moments]:
        """The history's episode counts, the start's estimates, and its moments at each."""
        points = np.array(self.history)
        return points[:, 0], points[:, 1], Moments(points[:, 2:])

    def store(self) -> Tree:
        keys, rows = self.visited()
        return {
            "episodes": self.episodes,
            "steps": self.steps,
            "cuts": vars(self.cuts),
            "catch_alls": dict(self.catch_alls),
            "start": self.start.store(),
            "keys": keys if self.index is None else store_labels(self.index.labels),
            "table": rows.store(),
            "frontier": self.frontier and self.frontier.store(),
            "sample": self.sample,
            "history": np.array(self.history).reshape(-1, 2 + self.start.first.width),
            "shown": store_labels(list(self.shown)),
            "shown_propensities": np.array(list(self.shown.values()), float),
        }

    def restore(self, tree: Tree) -> None:
        self.episodes, self.steps = int(tree["episodes"]), int(tree["steps"])
        self.cuts = Cuts(**{name: int(value) for name, value in tree["cuts"].items()})
        self.catch_alls.merge(tree.get("catch_alls", {}))
        self.start.restore(tree["start"])
        if self.index is None:
            keys = checked(tree["keys"], np.int64, None)
            if len(keys) and not 0 <= keys.min() <= keys.max() < self.table.size:
                raise ValueError("a state is out of range")
        else:
            keys = self.index.add_all(restore_labels(tree["keys"]))
            self.table.reserve(len(self.index))
        rows = Tally(self.estimation, len(keys), every_visit=self.estimation.every_visit)
        rows.restore(tree["table"])
        self.table.merge(keys, rows)
        if self.frontier is not None:
            self.frontier.restore(tree["frontier"])
        self.sample = checked(tree["sample"], np.float64, None, 2)
        self.history = list(checked(tree["history"], np.float64, None, 2 + self.start.first.width))
        propensities = checked(tree["shown_propensities"], np.float64, None).tolist()
        self.shown = dict(zip(restore_labels(tree["shown"]), propensities, strict=True))


def summarise(
    batches: Iterable[Episodes],
    estimation: Estimation,
    keys: int | None,
    fit: Fit | None = None,
    *,
    sample: bool = False,
) -> Summary:
    """Apply the rules to one chunk's episodes."""
    summary = Summary(estimation, keys)
    if keys is None:
        for episodes in batches:
            summary.merge(_summarise_labelled(episodes, estimation, fit, sample))
        _, summary.table = summary.visited()
        return summary

    seen_in = np.zeros(summary.table.size, np.uint32)
    for episodes in batches:
        step_keys = episodes.states
        if estimation.by_action and episodes.states is not None and episodes.actions is not None:
            step_keys = episodes.states * np.uint32(len(episodes.action_labels)) + episodes.actions
        _absorb(summary, episodes, step_keys, seen_in, fit, sample)
    if summary.table.size > summary.steps:
        summary.numbers, summary.table = summary.visited()
    return summary


def _summarise_labelled(
    episodes: Episodes, estimation: Estimation, fit: Fit | None, sample: bool
) -> Summary:
    keys, states, actions = episodes.states, episodes.state_labels, episodes.action_labels
    size = len(states)
    if estimation.by_action and keys is not None and episodes.actions is not None:
        keys, codes = pair_keys(keys, episodes.actions, len(states), len(actions))
        size = len(codes)
    summary = Summary(estimation, size)
    _absorb(summary, episodes, keys, np.zeros(size, np.uint32), fit, sample)
    visited, summary.table = summary.visited()
    labels: Sequence[Label]
    if estimation.by_action and len(visited):
        pairs = (divmod(code, len(actions)) for code in codes[visited].tolist())
        labels = [(states[state], actions[action]) for state, action in pairs]
    else:
        labels = [states[state] for state in visited.tolist()]
    summary.index, summary.shown = Index(labels), episodes.shown
    return summary


def _absorb(
    summary: Summary,
    episodes: Episodes,
    keys: Ids | None,
    seen_in: Ids,
    fit: Fit | None,
    sample: bool,
) -> None:
    estimation, openings = summary.estimation, episodes.starts[:-1]
    fitted = None if fit is None else fit.look_up(episodes)
    scores = Scores(episodes, estimation.gamma, True, fitted)
    summary.start.add(scores, _zeros(episodes.steps), openings)
    if summary.frontier is not None and scores.weights is not None:
        summary.frontier.add(scores.returns, scores.weights, openings)
    if sample and len(summary.sample) < SAMPLE_SIZE:
        chosen = openings[:: max(1, episodes.among // SAMPLE_SIZE)][: 2 * SAMPLE_SIZE]
        summary.sample = np.concatenate([summary.sample, scores.at(chosen)])

    if estimation.table and keys is not None:
        if estimation.by_action and estimation.off_policy:
            scores = Scores(episodes, estimation.gamma, False, fitted)
        first = _all_steps(episodes.steps)
        every = first if estimation.every_visit else None
        if episodes.revisits:
            first = scratch("first visits", episodes.steps, np.uint32)
            first = first[: first_visits(keys, episodes.last, summary.episodes + 1, seen_in, first)]
        if episodes.counted is not None:
            first = first[episodes.counted[first]]
            every = None if every is None else every[episodes.counted]
        summary.table.add(scores, keys, first, every)
        if episodes.unknown is not None:
            unknown = episodes.unknown
            if estimation.by_action:
                unknown = np.roll(unknown, -1) & ~episodes.last
            summary.table.first.make_void(keys[unknown])

    summary.count(episodes)


def _zeros(length: int) -> Ids:
    return _constant_arrays(length.bit_length())[0][:length]


def _all_steps(length: int) -> Ids:
    return _constant_arrays(length.bit_length())[1][:length]


@lru_cache(maxsize=4)
def _constant_arrays(bits: int) -> tuple[Ids, Ids]:
    return np.zeros(1 << bits, np.uint32), np.arange(1 << bits, dtype=np.uint32)


class Summaries(list[Summary]):
    """Summaries of the same episodes, which move together."""

    @property
    def episodes(self) -> int:
        return self[0].episodes

    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for each in self for note in each.catch_alls.notes()))

    def gist(self) -> object:
        """Enough to tell whether two chunks came out the same."""
        return [(summary.steps, summary.start.first.rows.tobytes()) for summary in self]

    def merge(self, other: "Summaries") -> None:
        for ours, theirs in zip(self, other, strict=True):
            ours.merge(theirs)

    def store(self) -> Tree:
        return {"summaries": [summary.store() for summary in self]}

    def restore(self, tree: Tree) -> None:
        for summary, stored in zip(self, tree["summaries"], strict=True):
            summary.restore(stored)
