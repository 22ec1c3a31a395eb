"""An estimator with a row for each state, or each state and action, and the keys of those rows."""

from collections.abc import Sequence

import numpy as np

from mcrl.core.arrays import Ids, Ints, with_rows
from mcrl.core.episodes import NO_IDS, Episodes
from mcrl.core.labels import Index, Label
from mcrl.core.numbering import pairs_met
from mcrl.core.stored import Tree, checked, restore_labels, store_labels
from mcrl.estimators.base import Estimator
from mcrl.estimators.scores import Scores, visits_in


class ValueTable:
    """Its keys are `size` numbers that the source fixes, or else labels as they turn up."""

    def __init__(self, estimator: Estimator, size: int | None) -> None:
        self.size, self.estimator = size, estimator.for_table(size or 0)
        self.index = Index()
        self._numbers: Ints | None = None  # the key of each row, once it is trimmed
        self._seen_in, self._episodes = NO_IDS, 0

    def update(self, scores: Scores) -> None:
        episodes, how = scores.episodes, self.estimator.how
        keys = self._keys_of(episodes)
        if how.by_action and how.off_policy:
            scores = Scores(episodes, how.gamma, how.target, own_action=False)
        self._seen_in = with_rows(self._seen_in, self.estimator.size)
        visits = visits_in(episodes, keys, how.every_visit, self._seen_in, self._episodes)
        self.estimator.update(scores, visits)
        self._episodes += len(episodes)
        if len(unknown := scores.weighing.unknown):
            unknown = np.roll(unknown, -1) & ~episodes.last if how.by_action else unknown
            self.estimator.first.make_void(keys[unknown])

    def labelled_keys(self, episodes: Episodes) -> tuple[Ids, Sequence[Label]]:
        """Each step's key as a position in a list of labels, and that list."""
        states, actions = episodes.state_labels, episodes.action_labels
        if not self.estimator.how.by_action:
            return episodes.states, states
        keys, pairs = pairs_met(episodes.states, episodes.actions, len(actions))
        return keys, [(states[state], actions[action]) for state, action in pairs]

    def rows_for(self, labels: Sequence[Label]) -> Ints:
        rows = self.index.add_all(labels)
        self.estimator.reserve(len(self.index))
        return rows

    def visited(self) -> tuple[Ints, Estimator]:
        """The keys that have had a visit, and their rows."""
        keys = np.flatnonzero(self.estimator.first.count)
        return keys, self.estimator.take(keys)

    def labels_of(self, keys: Ints) -> list[Label]:
        labels = self.index.labels
        return [labels[key] for key in keys.tolist()]

    def trim(self, steps: int) -> None:
        """Drop the rows without a visit, unless there cannot be many."""
        if self.size is None or self.size > steps:
            self._numbers, self.estimator = self.visited()
        if self.size is None and self._numbers is not None:
            self.index, self._numbers = Index(self.labels_of(self._numbers)), None
        self.estimator, self._seen_in = self.estimator.sums_only(), NO_IDS

    def merge(self, other: "ValueTable") -> None:
        if self.size is None:
            theirs = other.estimator.take(np.arange(len(other.index)))
            rows = self.rows_for(other.index.labels)
            self.estimator.merge(rows, theirs)
        else:
            keys = np.arange(self.size) if other._numbers is None else other._numbers
            self.estimator.merge(keys, other.estimator)

    def store(self) -> Tree:
        keys, rows = self.visited()
        stored = store_labels(self.labels_of(keys)) if self.size is None else keys
        return {"keys": stored, "table": rows.store()}

    def restore(self, tree: Tree) -> None:
        if self.size is None:
            keys = self.rows_for(restore_labels(tree["keys"]))
        else:
            keys = checked(tree["keys"], np.int64, None)
            if len(keys) and not 0 <= keys.min() <= keys.max() < self.size:
                raise ValueError("a state is out of range")
        rows = self.estimator.for_table(len(keys))
        rows.restore(tree["table"])
        self.estimator.merge(keys, rows)

    def _keys_of(self, episodes: Episodes) -> Ids:
        if self.size is None:
            is_first, (keys, labels) = not self.index, self.labelled_keys(episodes)
            rows = self.rows_for(labels)
            return (
                keys
                if is_first and len(self.index) == len(labels)
                else rows.astype(np.uint32)[keys]
            )
        if self.estimator.how.by_action:
            return episodes.states * np.uint32(len(episodes.action_labels)) + episodes.actions
        return episodes.states
