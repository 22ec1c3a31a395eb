"""How each estimator puts the rules of `methods` together."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mcrl.core.arrays import Flags, Floats, Ids
from mcrl.core.episodes import Episodes
from mcrl.core.scratch import scratch
from mcrl.methods import importance
from mcrl.methods.prediction import discounted_returns

Fitted = tuple[Floats, Floats]  # V̂ and Q̂ at every step
Targets = tuple[Floats, Floats | None]  # what each step contributes, and with what weight


class Scores:
    """What the rules make of one batch of episodes, for V or for Q. Each is worked out once."""

    def __init__(
        self, episodes: Episodes, gamma: float, own_action: bool, fitted: Fitted | None = None
    ) -> None:
        self.episodes, self.gamma, self.own_action = episodes, gamma, own_action
        self.fitted = fitted
        self.returns = self.array("returns") if episodes.returns is None else episodes.returns
        if episodes.returns is None:
            discounted_returns(episodes.rewards, episodes.last, gamma, self.returns)
        self.weights: Floats | None = None
        if episodes.ratios is not None:
            self.weights = self.array("weights", wide=True)
            importance.importance_weights(episodes.ratios, episodes.last, own_action, self.weights)
        self._targets: Targets | None = None

    def array(self, name: str, *, wide: bool = False) -> Floats:
        return scratch(f"{name} {self.own_action}", self.episodes.steps * (2 if wide else 1))

    def targets(self, rule: Callable[["Scores"], Targets]) -> Targets:
        self._targets = self._targets or rule(self)
        return self._targets

    def at(self, steps: Ids) -> Floats:
        """Some steps' returns and weights, as two columns."""
        weights = np.ones(len(steps))
        if self.weights is not None:
            mantissa, exponent = self.weights.reshape(-1, 2)[steps].T
            weights = mantissa * np.exp2(exponent.clip(-800, 800))
        return np.column_stack([self.returns[steps], weights])

    @property
    def steps(self) -> tuple[Floats, Floats, Flags, float]:
        assert self.episodes.ratios is not None
        return self.episodes.rewards, self.episodes.ratios, self.episodes.last, self.gamma


def _per_decision(scores: Scores) -> Targets:
    targets = scores.array("targets")
    importance.per_decision_returns(*scores.steps, scores.own_action, targets)
    return targets, None


def _discounting_aware(scores: Scores) -> Targets:
    targets, weights = scores.array("targets"), scores.array("target weights", wide=True)
    importance.discounting_aware_returns(*scores.steps, scores.own_action, targets, weights)
    return targets, weights


def _doubly_robust(scores: Scores) -> Targets:
    assert scores.fitted is not None
    targets = scores.array("targets")
    importance.doubly_robust_returns(*scores.steps, *scores.fitted, scores.own_action, targets)
    return targets, None


@dataclass(frozen=True)
class Estimator:
    """An average of targets. Without a rule they are the returns, weighted by ρ."""

    divide_by: Literal["visits", "weight", "each lag's weight"]
    rule: Callable[[Scores], Targets] | None = None
    weighted_targets: bool = False
    needs_fit: bool = False

    @property
    def needs_rewards(self) -> bool:
        return self.rule is not None or self.divide_by == "each lag's weight"


ESTIMATORS = {
    "weighted": Estimator("weight"),
    "ordinary": Estimator("visits"),
    "per-decision": Estimator("visits", _per_decision),
    "weighted-per-decision": Estimator("each lag's weight"),
    "discounting-aware": Estimator("visits", _discounting_aware, weighted_targets=True),
    "weighted-discounting-aware": Estimator("weight", _discounting_aware, weighted_targets=True),
    "doubly-robust": Estimator("visits", _doubly_robust, needs_fit=True),
}


@dataclass(frozen=True)
class Estimation:
    """What to estimate from the episodes, and how."""

    gamma: float
    off_policy: bool = False
    estimator: Estimator = ESTIMATORS["weighted"]
    table: bool = True  # false when only the start's value is wanted
    by_action: bool = False
    every_visit: bool = False
    alpha: float | None = None
    initial: float = 0.0
    markov: bool = False  # whether a state is known to tell all that matters
