"""The doubly robust estimator, and the Q̂ that it fits before the run."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mcrl.core.arrays import Floats, Ints, with_rows
from mcrl.core.chunks import Chunk
from mcrl.core.episodes import Episodes
from mcrl.core.errors import McrlError
from mcrl.core.labels import Index, Label
from mcrl.core.limits import check_pairs
from mcrl.core.scratch import scratch
from mcrl.core.views import Column, LookedUp
from mcrl.estimators.base import Estimation, OfTargets
from mcrl.estimators.scores import Scores
from mcrl.methods import fitted_q
from mcrl.methods.importance import doubly_robust_returns
from mcrl.sources.base import Needs, Sampler


class DoublyRobust(OfTargets):
    needs = Needs(actions=True, rewards=True, target_rows=True)

    def prepare(self, sampler: Sampler, learn_first: Callable[[Any], None]) -> None:
        if not sampler.has_states:
            raise McrlError("The doubly robust estimator needs states. Pass --bins or --features.")
        states = None if sampler.states is None else len(sampler.states)
        self._fit = FittedQ(self.how, states, len(sampler.actions))
        self._is_fitted_on_them = sampler.is_finite  # as there are no others
        learn_first(self._fit)

    def targets(self, scores: Scores) -> tuple[Floats, None]:
        fitted = self._fit.look_up(scores.episodes, leave_out=self._is_fitted_on_them)
        targets = scores.array("targets")
        doubly_robust_returns(*scores.steps, *fitted, scores.own_action, targets)
        return targets, None


ESTIMATOR = DoublyRobust


class FittedQ:
    """A learner of Q̂. `states` is how many numbered states there are, or None for labels."""

    def __init__(self, how: Estimation, states: int | None, actions: int) -> None:
        self._how, self._shape = how, (states, actions)
        self._index = Index() if states is None else None
        self._sums: Floats = np.zeros((states or 0, actions, fitted_q.WIDTH))
        self._tables: tuple[Floats, Floats] | None = None  # V̂ and Q̂ by the pair, once it is fitted

    def fresh(self, chunk: Chunk) -> "FittedQ":
        return FittedQ(self._how, *self._shape)

    def update(self, episodes: Episodes) -> None:
        states = episodes.states
        if self._index is not None:
            states = self._rows_for(self._index, episodes.state_labels).astype(np.uint32)[states]
        pairs = states * np.uint32(self._sums.shape[1]) + episodes.actions
        fitted_q.fit(pairs, *self._returns_and_weights(episodes), _by_pair(self._sums))

    def trim(self) -> None:
        pass

    def merge(self, other: "FittedQ") -> None:
        if self._index is None or other._index is None:
            self._sums += other._sums
        else:
            rows = self._rows_for(self._index, other._index.labels)
            self._sums[rows] += other._sums[: len(rows)]

    def look_up(self, episodes: Episodes, *, leave_out: bool) -> tuple[Column, Column]:
        """V̂ and Q̂ at every step, perhaps with each episode left out of its own."""
        sums, weighing = self._sums, episodes.sampling.weighings[self._how.target or 0]
        if weighing.target_rows is episodes.states and self._index is None and not leave_out:
            return self._from_tables(episodes, weighing.target)
        if self._index is not None:
            found = np.array([self._index.ids.get(label, -1) for label in episodes.state_labels])
            sums = np.zeros((len(found), *sums.shape[1:]))
            sums[found >= 0] = self._sums[found[found >= 0]]
        fitted = scratch("fitted v", episodes.steps), scratch("fitted q", episodes.steps)
        pairs = episodes.states, episodes.actions
        rest: Any = weighing.target, weighing.target_rows, _by_pair(sums), *fitted
        if leave_out:
            returns, weights = self._returns_and_weights(episodes)
            fitted_q.look_up_leaving_out(*pairs, episodes.last, returns, weights, *rest)
        else:
            fitted_q.look_up(*pairs, *rest)
        return fitted

    def _from_tables(self, episodes: Episodes, target: Floats) -> tuple[Column, Column]:
        """Where the target has a row for each state, each pair is worked out only once."""
        width = np.uint32(target.shape[1])
        if self._tables is None:
            states, actions = np.divmod(np.arange(target.size, dtype=np.uint32), width)
            tables = np.empty(target.size), np.empty(target.size)
            fitted_q.look_up(states, actions, target, states, _by_pair(self._sums), *tables)
            self._tables = tables
        (V, Q), pairs = self._tables, episodes.states * width + episodes.actions
        return LookedUp(V, pairs), LookedUp(Q, pairs)

    def _returns_and_weights(self, episodes: Episodes) -> tuple[Floats, Any]:
        scores = Scores(episodes, self._how.gamma, self._how.target, own_action=False)
        return scores.returns, scores.weights

    def _rows_for(self, index: Index, labels: Sequence[Label]) -> Ints:
        rows = index.add_all(labels)
        check_pairs(len(index), self._sums.shape[1])
        self._sums = with_rows(self._sums, len(index))
        return rows


def _by_pair(sums: Floats) -> Floats:
    return sums.reshape(-1, fitted_q.WIDTH)
