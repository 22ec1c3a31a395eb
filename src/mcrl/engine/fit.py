"""The doubly robust estimator's Q̂, gathered over chunks."""

from collections.abc import Iterable, Sequence

import numpy as np

from mcrl.core.arrays import Floats, Ints, with_rows
from mcrl.core.episodes import Episodes
from mcrl.core.labels import Index, Label
from mcrl.core.limits import check_pairs
from mcrl.core.scratch import scratch
from mcrl.engine.estimators import Fitted, Scores
from mcrl.methods import control_variate


class Fit:
    """Args:
    states: How many numbered states there are, or None for labels.
    leave_out: Whether the episodes to be corrected are the ones that were fitted.
    """

    def __init__(self, gamma: float, states: int | None, actions: int, leave_out: bool) -> None:
        self.gamma, self.leave_out = gamma, leave_out
        self.episodes = 0
        self._index = Index() if states is None else None
        self._sums: Floats = np.zeros((states or 0, actions, control_variate.WIDTH))

    def add(self, batches: Iterable[Episodes]) -> "Fit":
        for episodes in batches:
            assert episodes.states is not None and episodes.actions is not None
            scores = Scores(episodes, self.gamma, own_action=False)
            assert scores.weights is not None
            states = episodes.states
            if self._index is not None:
                states = self._rows_for(episodes.state_labels).astype(np.uint32)[states]
            pairs = states * np.uint32(self._sums.shape[1]) + episodes.actions
            control_variate.fit(pairs, scores.returns, scores.weights, _by_pair(self._sums))
            self.episodes += len(episodes)
        return self

    def merge(self, other: "Fit") -> None:
        if other._index is None:
            self._sums += other._sums
        else:
            rows = self._rows_for(other._index.labels)
            self._sums[rows] += other._sums[: len(rows)]
        self.episodes += other.episodes

    def look_up(self, episodes: Episodes) -> Fitted:
        states, actions = episodes.states, episodes.actions
        target, rows = episodes.target, episodes.target_rows
        assert not (states is None or actions is None or target is None or rows is None)
        sums = self._sums
        if self._index is not None:
            found = np.array([self._index.ids.get(label, -1) for label in episodes.state_labels])
            sums = np.zeros((len(found), *sums.shape[1:]))
            sums[found >= 0] = self._sums[found[found >= 0]]
        fitted = scratch("fitted v", episodes.steps), scratch("fitted q", episodes.steps)
        if self.leave_out:
            scores = Scores(episodes, self.gamma, own_action=False)
            assert scores.weights is not None
            own = episodes.last, scores.returns, scores.weights
            control_variate.look_up_leaving_out(
                states, actions, *own, target, rows, _by_pair(sums), *fitted
            )
        else:
            control_variate.look_up(states, actions, target, rows, _by_pair(sums), *fitted)
        return fitted

    def _rows_for(self, labels: Sequence[Label]) -> Ints:
        assert self._index is not None
        rows = self._index.add_all(labels)
        check_pairs(len(self._index), self._sums.shape[1])
        self._sums = with_rows(self._sums, len(self._index))
        return rows


def _by_pair(sums: Floats) -> Floats:
    return sums.reshape(-1, control_variate.WIDTH)
