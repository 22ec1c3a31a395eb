"""A policy whose preferences are linear in features of the observation, as REINFORCE learns it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from mcrl.core.arrays import Array, Flags, Floats
from mcrl.core.errors import BadAction
from mcrl.core.figures import counted
from mcrl.core.labels import Label
from mcrl.core.stored import Tree, restore_labels, store_labels
from mcrl.methods.reinforce import softmax
from mcrl.policies.batched import BatchRule
from mcrl.policies.rules import RankedActions

_COSINES, _AMPLITUDE, _BANDWIDTH = 64, 0.25, 2.0
_FURTHEST = 5.0  # standard deviations
_UNIT = 0.25  # of a continuous action's range


def numbers_of(stacked: Any) -> Floats:
    """A row for each observation of a stack. A dict's parts are in the order of their names."""
    if isinstance(stacked, Mapping):
        stacked = tuple(stacked[name] for name in sorted(stacked))
    if isinstance(stacked, tuple):
        return np.hstack([numbers_of(part) for part in stacked])
    try:
        numbers = np.asarray(stacked, float).reshape(len(stacked), -1)
    except (TypeError, ValueError):
        raise BadAction("A linear policy needs observations that are made of numbers.") from None
    if not np.isfinite(numbers).all():
        raise BadAction("An observation holds NaN or infinity, which a linear policy cannot take.")
    return numbers


@dataclass(frozen=True, eq=False)
class Cosines:
    """The features: 1, the standardised observation z, and random cosines of z, which let a linear
    policy bend. Where an observation is one of some `states`, each of those has a feature too."""

    mean: Floats
    deviation: Floats
    frequencies: Floats
    phases: Floats
    states: Floats

    @classmethod
    def fitted(cls, observations: Floats, states: Sequence[Any], rng: np.random.Generator) -> Self:
        width, varies = observations.shape[1], np.ptp(observations, axis=0) > 0
        return cls(
            observations.mean(axis=0),
            np.where(varies, observations.std(axis=0), 1.0),
            rng.normal(0, _BANDWIDTH / np.sqrt(width), (width, _COSINES)),
            rng.uniform(0, 2 * np.pi, _COSINES),
            np.array(states, float),
        )

    def __len__(self) -> int:
        return 1 + len(self.mean) + len(self.phases) + len(self.states)

    def __call__(self, observations: Floats) -> Floats:
        if observations.shape[1] != (width := len(self.mean)):
            raise BadAction(
                f"The policy was learned on observations of {counted(width, 'number')}, and these "
                f"have {observations.shape[1]:,}."
            )
        z = ((observations - self.mean) / self.deviation).clip(-_FURTHEST, _FURTHEST)
        cosines = _AMPLITUDE * np.cos(z @ self.frequencies + self.phases)
        columns = np.ones((len(z), 1)), z, cosines, observations[:, :1] == self.states
        return np.concatenate(columns, axis=1)

    def store(self) -> Tree:
        return {each.name: getattr(self, each.name).tolist() for each in fields(self)}

    @classmethod
    def restored(cls, stored: Tree) -> Self:
        width, count = len(stored["mean"]), len(stored["phases"])
        shapes = (width,), (width,), (width, count), (count,), (len(stored["states"]),)
        basis = cls(*map(finite_array, (stored[each.name] for each in fields(cls)), shapes))
        if not (basis.deviation > 0).all():
            raise ValueError("a deviation is not above 0")
        return basis


@dataclass(frozen=True, eq=False)
class Continuous:
    """Actions between bounds. Unbounded numbers are explored as if they ran from −1 to 1."""

    low: Floats
    high: Floats
    dtype: str

    def __len__(self) -> int:
        return self.low.size

    def actions(self, h: Floats) -> Floats:
        """From preferences, which count quarters of the range from its middle."""
        is_bounded = np.isfinite(self.low) & np.isfinite(self.high)
        low = np.where(is_bounded, self.low, np.clip(0, self.low, self.high) - 1)
        span = np.where(is_bounded, self.high - low, 2.0)
        actions: Floats = low + span * (0.5 + _UNIT * h.reshape(-1, *self.low.shape))
        return actions.clip(self.low, self.high).astype(self.dtype)


class LinearRule(BatchRule):
    """Takes the action that it prefers most or, unless it is `greedy`, gives the softmax."""

    format = "mcrl-linear"
    action_names: Sequence[str] = ()  # where an action is a dict
    sigma = 1.0  # of the noise that learning adds to a continuous preference

    def __init__(
        self, basis: Cosines, theta: Floats, actions: Sequence[Label] | Continuous, greedy: bool
    ) -> None:
        super().__init__(self.actions_for, None)
        self.basis, self.theta, self.actions, self.greedy = basis, theta, actions, greedy

    @property
    def is_continuous(self) -> bool:  # type: ignore[override]
        return isinstance(self.actions, Continuous)

    def actions_for(self, observations: Any, action_masks: Flags | None = None) -> Any:
        h, actions = self.basis(numbers_of(observations)) @ self.theta, self.actions
        if isinstance(actions, Continuous):
            return actions.actions(h)
        if action_masks is not None and not action_masks.all():
            if isinstance(actions[0], tuple):  # whose masks are by the part
                orders = np.argsort(-h, axis=1).tolist()
                return [RankedActions(tuple(actions[each] for each in order)) for order in orders]
            h[~action_masks] = -np.inf
        is_numbered = list(actions) == list(range(len(actions)))
        if self.greedy:
            best = h.argmax(axis=1)
            return best if is_numbered else [actions[each] for each in best.tolist()]
        chances = softmax(h)
        return chances if is_numbered else [dict(zip(actions, c, strict=True)) for c in chances]

    def store(self) -> Tree:
        stored: Tree = {"format": self.format, "version": 1, "greedy": self.greedy}
        if isinstance(self.actions, Continuous):  # JSON has no infinity
            stored["dtype"] = self.actions.dtype
            for name, ends in ("low", self.actions.low), ("high", self.actions.high):
                stored[name] = np.where(np.isinf(ends), np.array(None), ends).tolist()
        else:
            stored["actions"] = store_labels(self.actions)
            stored |= {"action_names": list(self.action_names)} if self.action_names else {}
        return stored | {"features": self.basis.store(), "weights": self.theta.tolist()}

    @classmethod
    def restored(cls, stored: Any) -> Self:
        """Raises a ValueError, a KeyError or a TypeError unless it is what `store` gives."""
        if stored["version"] != 1 or not isinstance(stored["greedy"], bool):
            raise ValueError("its version is not 1, or `greedy` is neither true nor false")
        actions: Sequence[Label] | Continuous
        if "actions" in stored:
            actions = restore_labels(stored["actions"])
        else:
            low, high = np.array([stored["low"], stored["high"]], float)
            low, high = (
                np.where(np.isnan(low), -np.inf, low),
                np.where(np.isnan(high), np.inf, high),
            )
            if stored["dtype"] not in ("float16", "float32", "float64"):
                raise ValueError("its dtype is not one of floats")
            actions = Continuous(low, high, stored["dtype"])
        basis = Cosines.restored(stored["features"])
        theta = finite_array(stored["weights"], (len(basis), max(len(actions), 1)))
        rule = cls(basis, theta, actions, stored["greedy"])
        rule.action_names = tuple(map(str, stored.get("action_names", ())))
        return rule


def finite_array(numbers: Any, shape: tuple[int, ...]) -> Array:
    array = np.array(numbers, float)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"some numbers are not finite, or do not have the shape {shape}")
    return array
