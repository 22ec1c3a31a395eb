"""Where a policy can go, by SciPy's graph searches. A policy of None may take any legal action."""

from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from mcrl.core.arrays import Array, Flags, Floats, Ints
from mcrl.models.edges import Edges, edges_of, inner_policy, per_model, read_only, terminal_states
from mcrl.models.model import END, Model


def reachable(model: Model, policy: Floats | None = None) -> Ints:
    """The fewest steps from a start to each inner state, or -1 where there is no way.

    A state that the policy does not cover is reached, but not left.
    """
    return distances_from(_supported(model, policy), np.flatnonzero(model.start))


def can_end(model: Model, policy: Floats | None = None) -> Flags:
    """Whether an episode can end from each inner state. In a terminal state it has ended."""
    if _takes_every_action(model, policy):
        return (steps_to_end(model) >= 0) | terminal_states(model)
    return leads_to_end(_supported(model, policy)) | terminal_states(model)


@per_model
def steps_to_end(model: Model) -> Ints:
    """The fewest steps from each inner state to one whose next step can end the episode, or -1."""
    return read_only(distances_to_end(edges_of(model, None)))


def distances_from(edges: Edges, roots: Ints) -> Ints:
    """The fewest edges from a root to each node, or -1."""
    return _depths(_parents(_adjacency(csr_array, edges, roots)))


def distances_to_end(edges: Edges) -> Ints:
    """The fewest edges from each node to one with an edge to END, or -1."""
    return _depths(_parents(_adjacency(csc_array, edges)))


def leads_to_end(edges: Edges) -> Flags:
    """Whether each node has a path to END."""
    return _parents(_adjacency(csc_array, edges)) >= 0


def leads_to(edges: Edges, targets: Flags) -> Flags:
    """Whether each node is a target, or has a path to one."""
    # Let the targets stand in for END, and turn the real endings into self-loops.
    successor = np.where(edges.successor == END, edges.sources(), edges.successor)
    successor[targets[successor]] = END
    return targets | leads_to_end(edges._replace(successor=successor))


def recurrent(edges: Edges) -> Flags:
    """Whether each node is in a closed class: a strongly connected set that no edge leaves."""
    graph = _adjacency(csr_array, edges).copy()
    graph.sum_duplicates()  # SciPy's search for strong components needs each edge only once
    _, component = connected_components(graph, connection="strong")
    source, target = component[edges.sources()], component[edges.successor]
    return ~np.isin(component[:-1], source[source != target])


def _takes_every_action(model: Model, policy: Floats | None) -> bool:
    return policy is None or np.array_equal(policy > 0, model.legal)


def _supported(model: Model, policy: Floats | None) -> Edges:
    if policy is None or _takes_every_action(model, policy):
        return edges_of(model, None)
    return edges_of(model, inner_policy(model, policy))


def _adjacency(layout: Any, edges: Edges, roots: Array | tuple[()] = ()) -> Any:
    """The adjacency matrix, with END as an extra last node that has an edge to each root.

    With `csc_array` as the layout, the same arrays give the graph with every edge reversed.
    """
    size, count = edges.nodes + 1, len(edges.successor) + len(roots)
    first = np.concatenate([edges.first, [count]], dtype=np.int32)
    successor = np.concatenate([edges.successor, roots], dtype=np.int32, casting="unsafe")
    successor[successor == END] = edges.nodes
    return layout((np.ones(count), successor, first), shape=(size, size))


def _parents(graph: Any) -> Array:
    """Each node's parent in a breadth-first search from END, or a negative number."""
    parents: Array = breadth_first_order(graph, graph.shape[0] - 1)[1]
    return parents[:-1]


def _depths(parents: Array) -> Ints:
    """The depths in a search tree, from 0 for the children of END, or -1 outside the tree.

    They are summed by pointer jumping, as SciPy's `dijkstra` takes several times as long.
    """
    end, found = len(parents), parents >= 0
    ancestor = np.append(np.where(found, parents, end), end)
    depth = (ancestor != end).astype(np.int64)
    while ancestor.min() < end:
        depth += depth[ancestor]
        ancestor = ancestor[ancestor]
    return np.where(found, depth[:-1], -1)
