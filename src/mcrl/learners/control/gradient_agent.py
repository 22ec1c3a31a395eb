"""The learner of a linear policy, by REINFORCE with a baseline."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import solve
from threadpoolctl import ThreadpoolController

from mcrl.core.arrays import Array, Floats
from mcrl.core.episodes import Episodes
from mcrl.core.seeds import derive
from mcrl.core.stored import Tree, checked
from mcrl.core.views import Discounts
from mcrl.learners.control.improver import Improver
from mcrl.methods import reinforce
from mcrl.methods.prediction import discounted_returns
from mcrl.policies.linear import Continuous, Cosines, LinearRule, finite_array
from mcrl.sources.batched.gradient_trainer import GradientTrainer

_WARM_UP = 10  # episodes of random play, which show how large the observations are
_FIRST_DIVERGENCE, _SLOWING = 0.02, 100  # the step's size halves over so many updates
# A reward is credited to the actions of about so many steps, and twice as many after 200 updates.
_FIRST_CREDIT, _LENGTHENING = 33, 200
_FADING, _RIDGE = 0.7, 1e-3  # of the baseline's sums at each update, and of their diagonal
_FORGETTING = 15  # of the average of θ, as in a table's step size
_KICK = 2.0


class GradientAgent(Improver):
    def __init__(self, trainer: GradientTrainer, seed: int) -> None:
        self._begin(seed)
        self._actions, self._states = trainer.choices, trainer.listed_states
        self._action_names = trainer.action_names
        self._gamma, self._limit = trainer.task.gamma, trainer.cutoff.window
        self._seen: Floats = np.empty((0, trainer.observation_size))  # while it warms up
        self.updates = 0
        self._start_from(np.zeros((1, trainer.observation_size)))

    def _start_from(self, observations: Floats) -> None:
        self._basis = Cosines.fitted(observations, self._states, self._rng("features"))
        self._theta: Floats = np.zeros((len(self._basis), len(self._actions)))
        self._average = self._theta  # of its latest values, which evens out each step's noise
        # The baseline's normal equations, with their right-hand side as the last column.
        self._sums: Floats = np.zeros((len(self._basis) + 1, len(self._basis) + 2))

    def rule(self, greedy: bool = True, snapshot: Array | None = None) -> LinearRule:
        theta = self._average if snapshot is None else finite_array(snapshot, self._theta.shape)
        rule = LinearRule(self._basis, theta, self._actions, greedy)
        rule.action_names = self._action_names
        return rule

    def frozen(self) -> LinearRule | None:
        """None while it warms up."""
        rule = self.rule(False, self._theta)
        rule.sigma = self._sigma
        return rule if self.episodes >= _WARM_UP else None

    def snapshot(self) -> Array:
        return self._average

    @property
    def discount(self) -> float:
        """Of the returns that it learns from. A short view makes for steadier steps, and it
        lengthens as the run goes on."""
        return min(self._gamma, 1 - 1 / (_FIRST_CREDIT * (1 + self.updates / _LENGTHENING)))

    @property
    def _sigma(self) -> float:
        """It shrinks, as the best mean for noisy actions is not the best action."""
        return 1 / (1 + self.updates / _LENGTHENING)

    def learn_batch(self, pieces: Iterable[Episodes]) -> None:
        batch, is_warm = list(pieces), self.episodes >= _WARM_UP
        seen = np.concatenate([np.asarray(each.observations) for each in batch])
        rewards = np.concatenate([each.rewards for each in batch])
        if not is_warm:
            self._start_from(seen := np.concatenate([self._seen, seen]))
            self._seen = seen if self.episodes + sum(map(len, batch)) < _WARM_UP else seen[:0]
        elif np.ptp(rewards) > 0 or not all(each.cut.all() for each in batch):
            # With more threads, the last bits would depend on how many.
            with _thread_pools().limit(limits=1):
                self._update(batch, self._basis(seen))
        elif not self.updates:  # there is no gradient to follow, so try another linear policy
            self._theta, width = np.zeros_like(self._theta), seen.shape[1]
            kick = self._rng(self.episodes).normal(0, _KICK, (width, len(self._actions)))
            self._theta[1 : 1 + width], self._average = kick, self._theta
        for each in batch:
            total = _returns(each, each.rewards, self._gamma)[each.starts[:-1]].sum()
            self.count(len(each), each.steps, float(total), int(each.cut.sum()))

    def _update(self, batch: Sequence[Episodes], x: Floats) -> None:
        t = np.concatenate([each.step_numbers() for each in batch])
        G = np.concatenate([self._credited(each) for each in batch])
        delta = G - self._baseline(x, self.discount ** (self._limit - t), G)
        delta -= delta.mean() if len(delta) > 1 else 0.0
        delta /= np.sqrt(np.mean(delta**2)) or 1.0
        scores = self._scores(batch, x @ self._theta)
        gradient = reinforce.policy_gradient(x, scores, delta, self._gamma**t)
        self.updates += 1
        divergence = _FIRST_DIVERGENCE / (1 + self.updates / _SLOWING) ** 2
        self._theta = self._theta + reinforce.natural_step(x, scores, gradient, divergence)
        share = (_FORGETTING + 1) / (_FORGETTING + self.updates)
        self._average = self._average + share * (self._theta - self._average)

    def _credited(self, episodes: Episodes) -> Floats:
        """The returns that it learns from. What an ending pays beyond the step before it counts in
        full, or the short view would prefer a small prize now to a large one later."""
        ends = (
            episodes.last & ~episodes.cut.repeat(episodes.lengths) & (episodes.step_numbers() > 0)
        )
        endings = np.diff(episodes.rewards, prepend=0.0) * ends
        on_the_way = _returns(episodes, episodes.rewards - endings, self.discount)
        return on_the_way + _returns(episodes, endings, self._gamma)

    def _scores(self, batch: Sequence[Episodes], h: Floats) -> Floats:
        if isinstance(self._actions, Continuous):
            drawn = np.concatenate([np.asarray(each.action_labels) for each in batch])
            return reinforce.gaussian_scores(h, drawn, self._sigma)
        h[~np.concatenate([np.asarray(each.sampling.legal) for each in batch])] = -np.inf
        return reinforce.softmax_scores(h, np.concatenate([each.actions for each in batch]))

    def _baseline(self, x: Floats, lost: Floats, G: Floats) -> Floats:
        """v̂(S), by least squares over the latest batches. `lost` is the share of a return that
        lies past the cut, without which late steps would all look better or worse."""
        x = np.column_stack([x * (1 - lost[:, None]), lost])
        self._sums = _FADING * self._sums + x.T @ np.column_stack([x, G])
        products, totals = self._sums[:, :-1], self._sums[:, -1]
        ridge = _RIDGE * products.diagonal().mean() * np.eye(len(products))
        fitted: Floats = x @ solve(products + ridge, totals, assume_a="pos")
        return fitted

    def _rng(self, purpose: object) -> np.random.Generator:
        return np.random.default_rng(derive(self.seed, "weights", purpose))

    def signature(self) -> object:
        return self.steps, self._theta.tobytes()

    def store(self) -> Tree:
        own = {
            "updates": self.updates,
            "theta": self._theta,
            "seen": self._seen,
            "sums": self._sums,
        }
        return super().store() | own | {"rule": self.rule().store()}

    def restore(self, tree: Tree) -> None:
        super().restore(tree)
        rule, self.updates = LinearRule.restored(tree["rule"]), max(int(tree["updates"]), 0)
        self._basis, self._average = rule.basis, finite_array(rule.theta, self._theta.shape)
        self._theta = finite_array(tree["theta"], self._theta.shape)
        self._seen = checked(tree["seen"], np.float64, None, self._seen.shape[1])
        self._sums = finite_array(tree["sums"], self._sums.shape)


def _returns(episodes: Episodes, rewards: Floats, gamma: float) -> Floats:
    returns = np.empty(len(rewards))
    discounted_returns(rewards, Discounts(gamma, episodes.last), returns)
    return returns


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()
