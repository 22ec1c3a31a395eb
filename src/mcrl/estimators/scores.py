"""Each step's return and weight, and the visits that count."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from mcrl.core.arrays import Floats, Ids
from mcrl.core.episodes import NO_FLOATS, Episodes, Weighing
from mcrl.core.intrinsics import list_flagged
from mcrl.core.scratch import scratch
from mcrl.core.views import Discounts
from mcrl.methods.importance import importance_weights
from mcrl.methods.prediction import discounted_returns, first_visits
from mcrl.methods.sparse_returns import is_sparse, sparse_returns

_ON_POLICY = Weighing(NO_FLOATS)
_GLANCE = 1024  # steps, which show how often a batch pays


class Scores:
    """What the rules make of one batch, for V or for Q. It is valid until the next is made.

    Args:
        target: The policy, of those that the episodes are weighed towards. None is on-policy.
    """

    def __init__(
        self, episodes: Episodes, gamma: float, target: int | None, own_action: bool = True
    ) -> None:
        self.episodes, self.own_action = episodes, own_action
        self.discounts = Discounts(gamma, episodes.last)
        self.weighing = _ON_POLICY if target is None else episodes.sampling.weighings[target]
        known = episodes.sampling.returns
        self.returns = self.array("returns") if known is None else known
        if known is None:
            self._work_out_returns()
        self.weights: Floats | None = None
        if target is not None:
            self.weights = self.array("weights", wide=True)
            goes_on = Discounts(1.0, episodes.last)
            importance_weights(self.weighing.ratios, goes_on, own_action, self.weights)
        self.shared: Any = None  # what an estimator works out once, for the start and the table

    def _work_out_returns(self) -> None:
        episodes, rewards = self.episodes, self.episodes.rewards
        paid = np.count_nonzero(rewards[:_GLANCE]) / _GLANCE * len(rewards) / len(episodes)
        if is_sparse(len(rewards), paid):
            steps, self.returns[:] = scratch("paid", len(rewards), np.uint32), 0.0
            steps = steps[: list_flagged(rewards != 0, steps)]
            sparse_returns(steps, rewards, self.discounts.gamma, episodes.last, self.returns)
        else:
            discounted_returns(rewards, self.discounts, self.returns)
        if (beyond := episodes.sampling.beyond) is not None:
            self.returns[episodes.starts[:-1]] += beyond

    @property
    def steps(self) -> tuple[Floats, Floats, Discounts]:
        """What the off-policy rules take."""
        return self.episodes.rewards, self.weighing.ratios, self.discounts

    def array(self, name: str, *, wide: bool = False) -> Floats:
        return scratch(f"{name} {self.own_action}", self.episodes.steps * (2 if wide else 1))

    def at(self, steps: Ids) -> Floats:
        """Some steps' returns and weights, as two columns."""
        columns = np.ones((len(steps), 2))
        columns[:, 0] = self.returns[steps]
        if self.weights is not None:
            mantissa, exponent = self.weights.reshape(-1, 2)[steps].T
            columns[:, 1] = mantissa * np.exp2(exponent.clip(-800, 800))
        return columns


class Visits(NamedTuple):
    keys: Ids  # of every step
    first: Ids  # the steps that are first visits
    counted: Ids  # those, or for the every-visit method all of them


def start_visits(episodes: Episodes) -> Visits:
    """Each episode's first step, under the one key that stands for the start."""
    openings, zeros = episodes.starts[:-1], _constants(episodes.steps.bit_length())[0]
    return Visits(zeros[: episodes.steps], openings, openings)


def visits_in(
    episodes: Episodes, keys: Ids, every_visit: bool, seen_in: Ids, before: int
) -> Visits:
    """`seen_in` is the record of `first_visits`, which has had `before` episodes."""
    first = every = _constants(episodes.steps.bit_length())[1][: episodes.steps]
    if episodes.sampling.revisits:
        is_first = scratch("is first", len(keys), np.bool_)
        first_visits(keys, episodes.last, before + 1, seen_in, is_first)
        first = scratch("first visits", len(keys), np.uint32)
        first = first[: list_flagged(is_first, first)]
    if (counted := episodes.sampling.counted) is not None:
        counts = episodes.step_numbers() < np.repeat(counted, episodes.lengths)
        first, every = first[counts[first]], every[counts]
    return Visits(keys, first, every if every_visit else first)


@lru_cache(maxsize=8)
def _constants(bits: int) -> tuple[Ids, Ids]:
    return np.zeros(1 << bits, np.uint32), np.arange(1 << bits, dtype=np.uint32)
