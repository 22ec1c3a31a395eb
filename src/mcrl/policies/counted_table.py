"""Control's table under --markov: counts of the steps seen, and the best policy for them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from mcrl.core.arrays import Flags, Floats, Ids, Ints, with_rows
from mcrl.core.episodes import NO_FLAGS, Columns
from mcrl.core.errors import McrlError
from mcrl.core.labels import Label
from mcrl.core.stored import Tree, checked
from mcrl.core.views import Discounts
from mcrl.methods.control import SoftGreedy
from mcrl.methods.novelty import HIGHEST, LOWEST, span_of, widen
from mcrl.methods.planning import (
    EARLIER,
    NEXT_STATE,
    NONE,
    TIMES,
    Counts,
    Explorer,
    Optimism,
    count_steps,
    look_ahead,
    sweep,
)
from mcrl.methods.prediction import discounted_returns
from mcrl.models import solver
from mcrl.models.model import Model
from mcrl.policies.q_table import RETURNS, REWARDS, Method, QTable

FEWEST_IN_A_LOG = 10  # tries of an action. Among rarer ones, the best-looking is mostly lucky
_GROWTH, _MOST_SWEEPS = 1.1, 50
_EXPLORING_GAMMA = 0.99  # at most. Nearer to 1, a loop keeps its optimism and wastes steps
_NEARLY_1 = 1 - 1e-6
_STEPS_A_TRY = 10  # a pair is tried once more each time that the mean pair's steps double from here
_UNKNOWN_STEPS = 100  # of the lowest reward, are charged for a state in which nothing was counted


class CountedTable(QTable):
    """Its Q is optimistic, and only for exploring. `settled` has the learned model's own.

    Args:
        has_horizon: Whether a cut is the task's own end.
    """

    def __init__(
        self, method: Method, actions: Sequence[Label], legal: Flags | None, has_horizon: bool
    ) -> None:
        self._has_horizon, self._is_log = has_horizon, method.updating.off_policy
        self._outcomes: Ints = np.zeros((0, 3), np.int64)
        self._used = self._episodes = self._swept_at = 0
        gamma = min(method.updating.gamma, 1.0 if has_horizon else _EXPLORING_GAMMA)
        self._optimism = Optimism(gamma, best_return=0.0, span=1.0, enough=1)
        self._settled: QTable | None = None
        super().__init__(method, actions, legal)

    def _blank_arrays(self) -> dict[str, Any]:
        by_pair = {name: np.zeros((0, self.width), np.int64) for name in ("latest", "pending")}
        by_state = {"V": np.zeros(0), "starts": np.zeros(0, np.int64)}
        return super()._blank_arrays() | by_pair | by_state | {"paid": np.zeros((0, self.width))}

    def meet(self, legal: Flags) -> None:
        super().meet(legal)
        self.column("latest")[self.size - len(legal) :] = NONE

    @property
    def actor(self) -> Explorer:
        return self._explorer

    def acting_in(self, state: int, legal: Sequence[int] | None) -> tuple[SoftGreedy, int]:
        if state == self.size:
            self.meet(self.as_flags(legal))
        look_ahead(self._explorer, state)
        policy, row = super().acting_in(state, legal)
        self.arrays["pending"][state, policy.greedy[row]] += 1
        return policy, row

    def learn(
        self, steps: Columns, starts: Ids, counted: Ints | None = None, cut: Flags = NO_FLAGS
    ) -> float:
        if len(self._outcomes) < (most := self._used + len(steps.rewards)):
            self._outcomes = with_rows(self._outcomes, most)
            self._name_arrays()
        count, self._settled = len(starts) - 1, None
        cut = np.zeros(count, np.bool_) if self._has_horizon or not len(cut) else cut
        self._used = count_steps(self._explorer.counts, self._used, steps, starts, cut)
        np.add.at(self.arrays["starts"], steps.states[starts[:-1]], 1)
        returns, last = np.empty(len(steps.rewards)), np.zeros(len(steps.rewards), np.bool_)
        last[starts[1:] - 1] = True
        discounted_returns(steps.rewards, Discounts(self.method.updating.gamma, last), returns)
        for ends, numbers in zip(self.extremes, (steps.rewards, returns), strict=False):
            widen(ends, numbers.min())
            widen(ends, numbers.max())
        self._episodes += count
        if self._episodes >= _GROWTH * self._swept_at and not self._is_log:
            self._plan()
        return float(returns[starts[:-1]].sum())

    def _plan(self) -> None:
        visits, span = self.column("visits"), span_of(self.extremes[REWARDS])
        mean_steps = visits.sum() / max(np.count_nonzero(visits), 1)
        self._optimism = self._optimism._replace(
            best_return=max(float(self.extremes[RETURNS, HIGHEST]), 0.0),
            span=span,
            enough=1 + int(math.log2(1 + mean_steps / _STEPS_A_TRY)),
        )
        self._name_arrays()
        states, self._swept_at = np.flatnonzero(visits.any(axis=1))[::-1].copy(), self._episodes
        for _ in range(_MOST_SWEEPS):
            if sweep(self._explorer, states) < 1e-4 * span:
                break

    def settled(self) -> QTable:
        if self._settled is None:
            Q, best = self._solve()
            plain = QTable(replace(self.method, trusts_initial=False), self.actions, self.legal)
            plain.is_numbered, plain.index = self.is_numbered, self.index
            plain.masks_vary = self.masks_vary
            plain.column("Q")[:], plain.column("visits")[:] = Q, self.column("visits")
            plain.column("C")[:] = self.column("visits")
            self._settled = plain.choosing(best)
        return self._settled

    def _solve(self) -> tuple[Floats, Ints]:
        """Q, and each state's best action, or -1."""
        if not self.column("visits")[self.column("starts") > 0].any():
            return np.full((self.size, self.width), np.nan), np.full(self.size, -1)
        model, gamma = self._model(), self.method.updating.gamma
        try:
            values, best = solver.optimise(model, gamma)
        except McrlError:  # by these counts no policy may end, or a loop may pay
            values, best = solver.optimise(model, gamma := min(gamma, _NEARLY_1))
        Q = solver.action_values(model, values, gamma)
        return Q[:, : self.width], np.where(best == self.width, -1, best)

    def _model(self) -> Model:
        """It has one more action: to act as the log does, where that has rare actions."""
        visits, outcomes = self.column("visits"), self._outcomes[: self._used]
        state, action = np.divmod(self._pairs_of_outcomes(), self.width)
        successor, times = outcomes[:, NEXT_STATE], outcomes[:, TIMES]
        reward = self.column("paid")[state, action] / visits[state, action]
        is_known = visits.sum(axis=1) > 0
        is_unknown = (successor != NONE) & ~is_known[successor]
        reward += is_unknown * _UNKNOWN_STEPS * min(self.extremes[REWARDS, LOWEST], 0.0)
        is_rare = (visits > 0) & (visits < FEWEST_IN_A_LOG) & self._is_log
        own, pooled = np.flatnonzero(~is_rare[state, action]), np.flatnonzero(is_rare.sum(1)[state])
        rows, starts = np.append(own, pooled), self.column("starts") * is_known
        totals = np.append(visits[state, action][own], visits.sum(axis=1)[state[pooled]])
        return Model.from_flat(
            states=range(self.size),
            actions=range(self.width + 1),
            state=state[rows],
            action=np.append(action[own], np.full(len(pooled), self.width)),
            probability=times[rows] / totals,
            successor=successor[rows],
            reward=reward[rows],
            start=starts / starts.sum(),
        )

    def _pairs_of_outcomes(self) -> Ints:
        owners, latest = np.zeros(self._used, np.int64), self.column("latest").ravel()
        pairs, outcomes = np.arange(len(latest)), latest
        while len(pairs := pairs[outcomes != NONE]):
            owners[outcomes := outcomes[outcomes != NONE]] = pairs
            outcomes = self._outcomes[outcomes, EARLIER]
        return owners

    def copy(self, *, only_to_act: bool = False) -> Self:
        """It needs all that it has in order to act."""
        twin = super().copy()
        twin._outcomes = self._outcomes.copy()
        twin._name_arrays()
        return twin

    def store(self) -> Tree:
        progress = [self._episodes, self._swept_at, *self._optimism[1:]]
        return super().store() | {"outcomes": self._outcomes[: self._used], "progress": progress}

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        self._outcomes = outcomes = checked(tree["outcomes"], np.int64, None, 3)
        episodes, swept_at, best_return, span, enough = tree["progress"]
        self._used, self._episodes, self._swept_at = len(outcomes), int(episodes), int(swept_at)
        self._optimism = Optimism(
            self._optimism.gamma, float(best_return), float(span), int(enough)
        )
        for numbers, bound in (
            (outcomes[:, NEXT_STATE], self.size),
            (outcomes[:, EARLIER], np.arange(self._used)),
            (self.column("latest"), self._used),
        ):
            if not ((numbers >= NONE) & (numbers < bound)).all():
                raise ValueError("its counts are out of range")
        self._name_arrays()

    def _name_arrays(self) -> None:
        super()._name_arrays()
        counts = Counts._make([*map(self.arrays.get, Counts._fields[:-1]), self._outcomes])
        self._explorer = Explorer(
            counts, self._optimism, self.arrays["Q"], self.arrays["V"], self.policy
        )
