"""Solving v = r + γPv for one policy, by whichever method suits the shape of its graph."""

import math

import numpy as np

from mcrl.core.arrays import Array, Floats, Ints
from mcrl.core.jit import kernel
from mcrl.models.edges import Edges
from mcrl.models.large import solve_large
from mcrl.models.model import END
from mcrl.models.ordering import Ordering, ordering

# A unit of work takes about a nanosecond.
CHEAP_WORK = 40_000_000
_ALWAYS_SMALL_CUT = 12


def elimination_work(nodes: int, edges: int, cut: int) -> float:
    return (edges + 8 * nodes) * (cut + 2) / 2 + cut**3 / 8


def sweeping_work(nodes: int, edges: int, gamma: float) -> float:
    return math.inf if gamma == 1 else (4 * edges + 8 * nodes + 2000) * _sweeps_needed(gamma)


def solve_chain(edges: Edges, gamma: float, known: Ordering, guess: Floats | None = None) -> Floats:
    """The values of a Markov chain, of which an ordering is `known`.

    A node with no edge is worth 0. With γ = 1 the chain must end from every node.
    """
    nodes, count, sources = edges.nodes, len(edges.reward), edges.sources()
    expected = np.bincount(sources, edges.probability * edges.reward, nodes).astype(float)
    if len(known.cut) > _ALWAYS_SMALL_CUT:
        # One policy often has far fewer cycles than all of them together.
        known = min(known, ordering(edges), key=lambda found: len(found.cut))

    eliminating = elimination_work(nodes, count, len(known.cut))
    sweeping = sweeping_work(nodes, count, gamma)
    if len(known.cut) <= _ALWAYS_SMALL_CUT or eliminating <= min(sweeping, 3 * CHEAP_WORK):
        ends = edges.successor == END
        ending = np.bincount(sources[ends], edges.probability[ends], nodes).astype(float)
        ending[edges.first[1:] == edges.first[:-1]] = 1.0
        return _by_elimination(edges, gamma, expected, ending, known)

    # Sweeps that read the edges from front to back are several times faster.
    order, in_turn = known.everything(), np.arange(nodes)
    edges, expected = edges.renumbered(order), expected[order]

    def sweep(constant: Floats, values: Floats) -> None:
        column = values.reshape(-1, 1)
        _sweep(*edges[:3], gamma, in_turn, constant.reshape(-1, 1), column, column)

    values = np.zeros(nodes)
    if sweeping <= 3 * CHEAP_WORK:
        for _ in range(_sweeps_needed(gamma)):
            sweep(expected, values)
    else:
        values = solve_large(
            edges, gamma, expected, sweep, values if guess is None else guess[order]
        )
    values[order] = values.copy()
    return values


def _sweeps_needed(gamma: float) -> int:
    """After this many sweeps, what is left of the error is rounding."""
    return math.ceil(math.log(1e-17) / math.log(max(gamma, 1e-17)))


def _by_elimination(
    edges: Edges, gamma: float, expected: Floats, ending: Floats, found: Ordering
) -> Floats:
    """Write every value in terms of those of the cut nodes, then solve for these few.

    A row of `table` says what happens up to the next cut node: the discounted chance of arriving
    at each, the reward on the way, and the chance that is lost to ending or to the discount.
    """
    order, cut = found
    size = len(cut)
    table = np.zeros((edges.nodes, size + 2))
    table[:, -2] = expected
    table[:, -1] = 1 - gamma + gamma * ending
    onward = np.zeros(table.shape)
    onward[cut] = table[cut]
    table[cut] = np.eye(size, size + 2)
    _sweep(*edges[:3], gamma, order, table, table, table)
    _sweep(*edges[:3], gamma, cut, onward, table, onward)

    worth = np.zeros(size + 2)
    worth[-2] = 1.0
    _eliminate(onward[cut], worth)
    values: Floats = np.einsum("ij,j->i", table, worth)
    return values


@kernel
def _sweep(
    first: Ints,
    successor: Array,
    probability: Floats,
    gamma: float,
    order: Ints,
    constant: Floats,
    table: Floats,
    out: Floats,
) -> None:
    """Set each row of `out` in turn to `constant` + γP `table`, with self-loops solved for."""
    width = table.shape[1]
    for node in order:
        for column in range(width):
            out[node, column] = constant[node, column]
        leaving = 1.0 if first[node] == first[node + 1] else 1 - gamma
        for edge in range(first[node], first[node + 1]):
            following, chance = successor[edge], gamma * probability[edge]
            if following != node:
                leaving += chance
                if following != END:
                    for column in range(width):
                        out[node, column] += chance * table[following, column]
        for column in range(width):
            out[node, column] /= leaving


@kernel
def _eliminate(rows: Floats, worth: Floats) -> None:
    """Gaussian elimination in which each pivot is summed from the chances of leaving.

    No chance is ever subtracted from 1, so values stay exact however long episodes last
    (the method of Grassmann, Taksar and Heyman).
    """
    size = len(rows)
    for node in range(size):
        later = rows[node, node + 1 :]
        leaving = rows[node, size + 1]
        for column in range(len(later) - 2):
            leaving += later[column]
        for column in range(len(later)):
            later[column] /= leaving
        for other in range(node + 1, size):
            chance, target = rows[other, node], rows[other, node + 1 :]
            if chance != 0:
                for column in range(len(later)):
                    target[column] += chance * later[column]
    for node in range(size - 1, -1, -1):
        for column in range(node + 1, size + 1):
            worth[node] += rows[node, column] * worth[column]
