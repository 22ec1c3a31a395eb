"""The estimator with control variates, and the fit of one policy's steps that it rests on."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import bicgstab

from mcrl.core.arrays import Floats, Ids, Ints, sums_by_key
from mcrl.core.episodes import NO_IDS, NO_INTS, Chance, Episodes
from mcrl.core.labels import Index, printed
from mcrl.core.numbering import only_met
from mcrl.core.stored import Tree, checked
from mcrl.estimators.weighted import Weighted
from mcrl.methods.control_variates import BINS, RESET, Variates, haar_fit, subtract_variates
from mcrl.sources.base import Needs

_MOST_STEPS, _MOST_PAIRS, _MOST_ROWS = 4_000_000, 4_000_000, 50_000  # that are fitted
_END = RESET  # as a next state, which a reset never is
_STATES = 1 << 24  # more than there can be
_MAY_BE_CUT = 0.11  # an episode whose discount has fallen to this
_NEARLY_1 = 1 - 1e-7


class ControlVariates(Weighted):
    """Its sums are the plain average's, which states keep. `StagedVariates` has the start's."""

    needs = Needs(chance=True)


ESTIMATOR = ControlVariates


class Watched(NamedTuple):
    """A batch of episodes, in arrays of its own. A state is known by how it prints."""

    names: Sequence[str]
    states: Ids
    actions: Ids
    rewards: Floats
    starts: Ids
    chance: Chance
    G: Floats

    @classmethod
    def of(cls, episodes: Episodes, G: Floats) -> Self:
        states, labels = only_met(episodes.states, episodes.state_labels)
        if (chance := episodes.sampling.chance) is None:
            unseen = np.full(len(episodes), np.nan), np.full(episodes.steps, np.nan)
            chance = Chance(*unseen, np.empty((0, 0)), NO_IDS)
        actions = episodes.actions.copy()
        if len(chance.rows):
            rows, used = only_met(chance.rows, range(len(chance.policy)))
            chance = chance._replace(policy=chance.policy[np.array(used)], rows=rows)
        else:  # their probabilities are unknown, so all count as one action
            actions[:] = 0
            chance = chance._replace(policy=np.ones((1, 1)), rows=actions)
        columns = states, actions, episodes.rewards.copy(), episodes.starts.copy()
        return cls(list(map(printed, labels)), *columns, chance, G)

    def between(self, begin: int, end: int) -> Self:
        starts, (resets, draws, policy, rows) = self.starts[begin : end + 1], self.chance
        steps = slice(starts[0], starts[-1])
        chance = Chance(resets[begin:end], draws[steps], policy, rows[steps])
        columns = self.states[steps], self.actions[steps], self.rewards[steps], starts - starts[0]
        return type(self)(self.names, *columns, chance, self.G[begin:end])


class VariatesFit:
    """Q̂ and h, from counts of the steps by state, action, bin of u and next state."""

    def __init__(self, gamma: float) -> None:
        self._gamma, self._index, self._steps, self._width = gamma, Index([""]), 0, 1
        # For each key: the count, and the sums of R, R² and π(A|S). The first is the merged one.
        self._sums: list[tuple[Ints, Floats]] = [(NO_INTS, np.empty((0, 4)))]
        self._variates = _no_variates(1)

    def terms(self, watched: Watched) -> Floats:
        """Y for each episode, which it then learns from."""
        is_open = self._steps < _MOST_STEPS and len(self._index) * self._width < _MOST_PAIRS
        self._width, ids = watched.chance.policy.shape[1], self._index.ids
        if self._variates.Q.shape[1] != self._width:
            self._variates = _no_variates(self._width)
        numbers = [self._index.add(n) if is_open else ids.get(n, len(ids)) for n in watched.names]
        states, Y = np.array(numbers)[watched.states], watched.G.copy()
        given = states, watched.actions, watched.starts, watched.chance
        subtract_variates(self._variates, *given, self._gamma, Y)
        if is_open:
            self._count(watched, states)
        return Y

    def _count(self, watched: Watched, states: Ints) -> None:
        (resets, draws, policy, rows), lasts = watched.chance, watched.starts[1:] - 1
        following, counts = np.roll(states, -1), np.ones(len(states))
        following[lasts] = _END
        counts[lasts] = self._gamma ** np.diff(watched.starts) > _MAY_BE_CUT
        of_steps = self._keys(states * self._width + watched.actions, draws, following)
        of_resets = self._keys(RESET, resets, states[watched.starts[:-1]])
        R, chances = watched.rewards, policy[rows, watched.actions]
        sums = counts[:, None] * np.column_stack([counts, R, R * R, chances])
        sums = np.vstack([sums, np.tile([1.0, 0, 0, 1], (len(resets), 1))])
        self._sums.append(sums_by_key(np.append(of_steps, of_resets), sums))
        self._steps += len(states)

    def _keys(self, pairs: Ints | int, draws: Floats, following: Ints) -> Ints:
        bins = np.nan_to_num(np.minimum(draws * BINS, BINS - 1), nan=BINS).astype(np.int64)
        return (pairs * (BINS + 1) + bins) * _STATES + following

    def refit(self) -> None:
        if len(self._sums) > 1:
            keys, sums = sums_by_key(*map(np.concatenate, zip(*self._sums, strict=True)))
            self._sums = [(keys[sums[:, 0] > 0], sums[sums[:, 0] > 0])]
            self._variates = self._fitted(*self._sums[0])

    def _fitted(self, keys: Ints, sums: Floats) -> Variates:
        cells, following = np.divmod(keys, _STATES)
        (pairs, bins), (n, R, R2, chances) = np.divmod(cells, BINS + 1), sums.T
        size, shape = len(self._index) * self._width, (len(self._index), self._width)
        visits, states = np.bincount(pairs, n, size), pairs // self._width
        policy = (np.bincount(pairs, chances, size) / np.maximum(visits, 1)).reshape(shape)
        policy /= np.maximum(policy.sum(axis=1, keepdims=True), 1e-300)
        V = self._values(states, following, policy.ravel()[pairs] * n / visits[pairs], R / n)
        later = np.where(states == RESET, 1.0, self._gamma) * V[following]
        total, squares = R + n * later, R2 + 2 * R * later + n * later**2
        Q = np.bincount(pairs, total, size) / np.maximum(visits, 1)
        Q = np.where(visits > 0, Q, V.repeat(self._width))

        # h is fitted for the commonest pairs whose outcomes vary. Row 0 is all 0, for the others.
        spread = np.bincount(pairs, squares, size) - visits * Q**2
        chosen = np.flatnonzero((visits > 2) & (spread > 1e-12 * visits * Q**2))
        chosen = chosen[np.argsort(-visits[chosen], kind="stable")[:_MOST_ROWS]]
        rows = np.zeros(size, np.int64)
        rows[chosen] = np.arange(1, len(chosen) + 1)
        places, room = rows[pairs] * (BINS + 1) + bins, (len(chosen) + 1) * (BINS + 1)
        by_bin = (
            np.bincount(places, each, room).reshape(-1, BINS + 1) for each in (n, total, squares)
        )
        h = haar_fit(*(each[:, :BINS].astype(float) for each in by_bin))
        h[0] = 0
        return Variates(Q.reshape(shape), rows.reshape(shape), h)

    def _values(self, states: Ints, following: Ints, chances: Floats, R: Floats) -> Floats:
        """V̂ of the chain that the counts make. It need not be exact."""
        count, chances = len(self._index), np.where(states == RESET, 0.0, chances)
        moves = sparse.csr_array((chances, (states, following)), (count, count))
        matrix = sparse.eye_array(count) - min(self._gamma, _NEARLY_1) * moves
        with np.errstate(all="ignore"):
            V: Floats = bicgstab(
                matrix, np.bincount(states, chances * R, count), rtol=1e-7, maxiter=300
            )[0]
        return V if np.isfinite(V).all() else np.zeros(count)

    def store(self) -> Tree:
        counts = {"steps": self._steps, "names": self._index.labels}
        return counts | {"sums": list(map(list, self._sums)), "variates": list(self._variates)}

    def restore(self, tree: Tree) -> None:
        self._steps, self._index = int(tree["steps"]), Index(map(str, tree["names"]))
        Q, rows, h = tree["variates"]
        Q, h = checked(Q, np.float64, None, None), checked(h, np.float64, None, BINS)
        self._variates, self._width = Variates(Q, checked(rows, np.int64, *Q.shape), h), Q.shape[1]
        self._sums = [
            (checked(keys, np.int64, None), checked(sums, np.float64, len(keys), 4))
            for keys, sums in tree["sums"]
        ]
        if not (Q.size and 0 <= rows.min() <= rows.max() < len(h)):
            raise ValueError("its control variates are out of range")


def _no_variates(width: int) -> Variates:
    return Variates(np.zeros((1, width)), np.zeros((1, width), np.int64), np.zeros((1, BINS)))
