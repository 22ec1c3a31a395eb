"""A model's outcomes as a directed graph, under one policy or under all."""

import functools
import weakref
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from mcrl.core.arrays import Array, Flags, Floats, Ints
from mcrl.core.errors import McrlError
from mcrl.models.model import END, Model

Result = TypeVar("Result")


class Edges(NamedTuple):
    """A graph in compressed sparse rows: the edges out of node n are `first[n]:first[n + 1]`.

    END is -1, so an array with one spare entry at its end can be indexed by any successor.
    """

    first: Ints
    successor: Array
    probability: Floats
    reward: Floats

    @property
    def nodes(self) -> int:
        return len(self.first) - 1

    def sources(self) -> Ints:
        """The node that each edge leaves."""
        return np.repeat(np.arange(self.nodes), np.diff(self.first))

    def expected_rewards(self) -> Floats:
        """The mean reward of a step from each node, if the edges are those of one policy."""
        return self._totals(self.probability * self.reward, 0.0)

    def stopping(self, gamma: float) -> Floats:
        """The probability of going no further from each node, counting the discount as an end."""
        return 1 - gamma + gamma * self._totals(self.probability * (self.successor == END), 1.0)

    def _totals(self, per_edge: Floats, without_edges: float) -> Floats:
        totals, live = np.full(self.nodes, without_edges), self.first[1:] > self.first[:-1]
        totals[live] = np.add.reduceat(per_edge, self.first[:-1][live])
        return totals


def per_model(function: Callable[[Model], Result]) -> Callable[[Model], Result]:
    """Remember a function's result for as long as the model lives."""
    known: weakref.WeakKeyDictionary[Model, Result] = weakref.WeakKeyDictionary()

    @functools.wraps(function)
    def remembering(model: Model) -> Result:
        if model not in known:
            known[model] = function(model)
        return known[model]

    return remembering


def read_only(array: Array) -> Array:
    """Make an array read-only like a model's own, so that Numba compiles each kernel only once."""
    array.flags.writeable = False
    return array


def offsets(counts: Array) -> Ints:
    """The running total of `counts`, from 0: the row pointers of a compressed sparse matrix."""
    first = np.zeros(len(counts) + 1, dtype=np.int64)
    np.cumsum(counts, out=first[1:])
    return first


def spans(begin: Ints, counts: Ints) -> Ints:
    """`range(begin[i], begin[i] + counts[i])` for every i, joined into one array."""
    first = offsets(counts)
    return np.repeat(begin - first[:-1], counts) + np.arange(first[-1])


def inner_policy(model: Model, policy: Floats) -> Floats:
    """A policy with one row per inner state."""
    if policy.shape != model.legal.shape:
        raise McrlError(
            f"The policy has shape {policy.shape}, but the model has "
            f"{len(model.states):,} states and {len(model.actions):,} actions."
        )
    return policy[model.observed] if model.hides_state else policy


def uniform_policy(model: Model) -> Floats:
    policy: Floats = model.legal / np.maximum(model.legal.sum(axis=1, keepdims=True), 1)
    return policy


@per_model
def terminal_states(model: Model) -> Flags:
    return read_only(np.diff(model.first[:: len(model.actions)]) == 0)


def edges_of(model: Model, weights: Array | None) -> Edges:
    """The graph of a policy, given as the weight of each action in each inner state.

    With None it has every outcome of every action, with the model's own probabilities.
    """
    width = len(model.actions)
    if weights is None:
        first = read_only(model.first[::width].copy())
        return Edges(first, model.successor, model.probability, model.reward)
    weights = weights.reshape(-1)
    counts = np.diff(model.first) * (weights > 0)
    first = offsets(counts)
    whole = first[-1] == len(model.reward)
    kept = slice(None) if whole else spans(model.first[:-1], counts)
    return Edges(
        read_only(first[::width].copy()),
        read_only(model.successor[kept]),
        read_only(model.probability[kept] * np.repeat(weights, counts)),
        read_only(model.reward[kept]),
    )
