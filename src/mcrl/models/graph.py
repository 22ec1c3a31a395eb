"""Where a policy can go, and in what order to visit states, by SciPy's graph searches.

A policy of None may take any legal action.
"""

from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array
from scipy.sparse.csgraph import (
    breadth_first_order,
    connected_components,
    dijkstra,
    reverse_cuthill_mckee,
)

from mcrl.core.arrays import Array, Flags, Floats, Ints
from mcrl.models.edges import (
    Edges,
    edges_of,
    inner_policy,
    offsets,
    per_model,
    read_only,
    terminal_states,
)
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
    return _distances(_adjacency(csr_array, edges.first, edges.successor, roots))


def distances_to_end(edges: Edges) -> Ints:
    """The fewest edges from each node to one with an edge to END, or -1."""
    return _distances(_adjacency(csc_array, edges.first, edges.successor))


def leads_to_end(edges: Edges) -> Flags:
    """Whether each node has a path to END."""
    backwards = _adjacency(csc_array, edges.first, edges.successor)
    parents: Array = breadth_first_order(backwards, edges.nodes)[1]
    return parents[:-1] >= 0


def leads_to(edges: Edges, targets: Flags) -> Flags:
    """Whether each node is a target, or has a path to one."""
    # Let the targets stand in for END, and turn the real endings into self-loops.
    successor = np.where(edges.successor == END, edges.sources(), edges.successor)
    successor[targets[successor]] = END
    return targets | leads_to_end(edges._replace(successor=successor))


def recurrent(edges: Edges) -> Flags:
    """Whether each node is in a closed class: a strongly connected set that no edge leaves."""
    component = np.append(_components(moves_of(edges)), END)
    source, target = component[edges.sources()], component[edges.successor]
    return ~np.isin(component[:-1], source[source != target])


def moves_of(edges: Edges) -> Any:
    """The sparse matrix of the probabilities of moving from each node to each other one."""
    moving = (edges.successor != END) & (edges.successor != edges.sources())
    first = offsets(moving)[edges.first].astype(np.int32)
    entries = edges.probability[moving], edges.successor[moving], first
    moves = csr_array(entries, shape=(edges.nodes, edges.nodes))
    moves.sum_duplicates()  # SciPy's search for strong components needs each edge only once
    return moves


def successors_first(moves: Any) -> tuple[Ints, int]:
    """An order that puts nodes after their successors, as far as the cycles allow, and its fill.

    The fill is about the most entries that an LU factorisation in this order adds to a row. It is 0
    if there is no cycle.
    """
    nodes, component = moves.shape[0], _components(moves)
    if component.max() == nodes - 1:
        return np.argsort(component, kind="stable"), 0
    # A task that restarts after a failure has most of its cycles through a few hubs. They go last.
    source, target = moves.tocoo().coords
    hubs = _hubs(np.bincount(target[component[source] == component[target]], minlength=nodes))
    if hubs.any():
        kept = ~hubs[target]
        entries = moves.data[kept], (source[kept], target[kept])
        component = _components(csr_array(entries, moves.shape)) + nodes * hubs

    # Within a component, a breadth-first search finds most nodes before their successors.
    inside = np.where(component[source] == component[target], target, END)
    roots = np.unique(component, return_index=True)[1]
    found, _ = breadth_first_order(_adjacency(csr_array, moves.indptr, inside, roots), nodes)
    found = np.flip(found[1:])
    order = found[np.argsort(component[found], kind="stable")]

    # Only the column of a node that comes after a predecessor can fill in.
    position, late = np.argsort(order), np.zeros(nodes, dtype=bool)
    late[target[position[target] > position[source]]] = True
    fill = hubs.sum() + np.bincount(component[late & ~hubs]).max(initial=0)
    return order.astype(np.int64), int(fill)


@per_model
def model_order(model: Model) -> tuple[Ints, int]:
    """The result of `successors_first` for all actions together."""
    return successors_first(moves_of(edges_of(model, None)))


@per_model
def sweep_orders(model: Model) -> tuple[Ints, ...]:
    """Orders for sweeps to take in turn, so that a change of value spreads fast in any direction.

    One is enough if the graph has few cycles.
    """
    order, fill = model_order(model)
    if fill**2 <= len(order):
        return (order,)
    nearest_the_end = np.argsort(steps_to_end(model), kind="stable")
    forwards = np.arange(len(order))
    return nearest_the_end, forwards, forwards[::-1].copy()


def bandwidth(moves: Any) -> tuple[float, bool]:
    """The mean width of the band into which the matrix can be ordered, and whether it has hubs.

    A hub is left out of the band, and widens it by 1.
    """
    links = (moves + moves.T).tocsr()
    hubs = _hubs(np.diff(links.indptr))
    if hubs.any():
        links = links[~hubs][:, ~hubs]
    position = np.argsort(reverse_cuthill_mckee(links, symmetric_mode=True))
    earliest = position.copy()
    np.minimum.at(earliest, links.indices, np.repeat(position, np.diff(links.indptr)))
    return float((position - earliest).mean() + hubs.sum()), bool(hubs.any())


def _hubs(degree: Array) -> Flags:
    """The nodes with far more neighbours than most."""
    hubs: Flags = degree > 8 * max(degree.mean(), 4)
    return hubs


def _components(moves: Any) -> Array:
    """Each node's strongly connected component. SciPy numbers one after all that it leads to."""
    component: Array = connected_components(moves, connection="strong")[1]
    return component


def _takes_every_action(model: Model, policy: Floats | None) -> bool:
    return policy is None or np.array_equal(policy > 0, model.legal)


def _supported(model: Model, policy: Floats | None) -> Edges:
    if policy is None or _takes_every_action(model, policy):
        return edges_of(model, None)
    return edges_of(model, inner_policy(model, policy))


def _adjacency(layout: Any, first: Ints, successor: Array, roots: Array | tuple[()] = ()) -> Any:
    """The adjacency matrix, with END as an extra last node that has an edge to each root.

    With `csc_array` as the layout, the same arrays give the graph with every edge reversed.
    """
    size, count = len(first), len(successor) + len(roots)
    first = np.concatenate([first, [count]], dtype=np.int32)
    successor = np.concatenate([successor, roots], dtype=np.int32, casting="unsafe")
    successor[successor == END] = size - 1
    return layout((np.ones(count), successor, first), shape=(size, size))


def _distances(graph: Any) -> Ints:
    """The fewest edges to each node from those that END leads to, or -1."""
    steps = dijkstra(graph, indices=graph.shape[0] - 1, unweighted=True, min_only=True)[:-1]
    return np.where(np.isfinite(steps), steps - 1, -1).astype(np.int64)
