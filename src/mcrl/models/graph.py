"""Where a policy can go. A policy of None may take any legal action."""

from mcrl.core.arrays import Flags, Floats, Ints
from mcrl.models.edges import (
    Edges,
    distances,
    distances_to_end,
    edges_of,
    inner_policy,
    terminal_states,
)
from mcrl.models.model import Model


def reachable(model: Model, policy: Floats | None = None) -> Ints:
    """The fewest steps from a start to each inner state, or -1 where there is no way.

    A state that the policy does not cover is reached, but not left.
    """
    edges = _supported(model, policy)
    return distances(edges.first, edges.successor, model.start > 0)


def can_end(model: Model, policy: Floats | None = None) -> Flags:
    """Whether an episode can end from each inner state. In a terminal state it has ended."""
    return (distances_to_end(_supported(model, policy)) >= 0) | terminal_states(model)


def steps_to_end(model: Model) -> Ints:
    """The fewest steps in which an episode can end from each inner state, or -1."""
    return distances_to_end(_supported(model, None))


def _supported(model: Model, policy: Floats | None) -> Edges:
    return edges_of(model, None if policy is None else inner_policy(model, policy))
