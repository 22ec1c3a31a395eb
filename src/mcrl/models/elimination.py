"""Gaussian elimination for a Markov chain whose cycles all pass through a few nodes.

This is the method of Grassmann, Taksar and Heyman (GTH), which SciPy lacks. Each pivot is summed
from the probabilities of leaving a node, where an LU factorisation would subtract that of staying
from 1. So no digits cancel, however long episodes last.
"""

import numpy as np

from mcrl.core.arrays import Array, Floats, Ints
from mcrl.core.jit import kernel
from mcrl.models.edges import Edges
from mcrl.models.model import END
from mcrl.models.ordering import Ordering


def eliminate(edges: Edges, gamma: float, ordering: Ordering) -> Floats:
    """Write every value in terms of those of the feedback nodes, then solve for these few.

    A row of `table` says what happens from a node up to the next feedback node: the discounted
    probability of arriving at each, then the reward on the way, then the probability of stopping.
    """
    acyclic, feedback = ordering
    size = len(feedback)
    table = np.zeros((edges.nodes, size + 2))
    table[:, -2] = edges.expected_rewards()
    table[:, -1] = edges.stopping(gamma)
    reduced = np.zeros(table.shape)
    reduced[feedback] = table[feedback]
    table[feedback] = np.eye(size, size + 2)
    _substitute(*edges[:3], gamma, acyclic, table, table)
    _substitute(*edges[:3], gamma, feedback, table, reduced)

    column_values = np.zeros(size + 2)
    column_values[-2] = 1.0
    _solve_dense(reduced[feedback], column_values)
    values: Floats = np.einsum("ij,j->i", table, column_values)
    return values


@kernel
def _substitute(
    first: Ints,
    successor: Array,
    probability: Floats,
    gamma: float,
    nodes: Ints,
    table: Floats,
    out: Floats,
) -> None:
    """Add γP `table` to the row of `out` for each node in turn, and divide out its self-loops."""
    width = table.shape[1]
    for node in nodes:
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
def _solve_dense(rows: Floats, values: Floats) -> None:
    """Eliminate the feedback nodes one by one, then fill in their `values` from last to first."""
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
            values[node] += rows[node, column] * values[column]
