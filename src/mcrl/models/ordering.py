"""Orders in which to visit states, so that a value is known before it is needed."""

from typing import NamedTuple

import numpy as np

from mcrl.core.arrays import Array, Flags, Ints
from mcrl.core.jit import kernel
from mcrl.models.edges import Edges, edges_of, per_model
from mcrl.models.graph import steps_to_end
from mcrl.models.model import END, Model

_NEW, _OPEN, _DONE = 0, 1, 2


class Ordering(NamedTuple):
    """A feedback vertex set, and a reverse topological order of the other nodes.

    Every cycle through two or more nodes has a node in `feedback`. Each node in `acyclic` comes
    after all of its successors there.
    """

    acyclic: Ints
    feedback: Ints

    def all_nodes(self) -> Ints:
        return np.concatenate([self.acyclic, self.feedback])


def find_ordering(edges: Edges) -> Ordering:
    """An ordering with few feedback nodes, and with none if the graph has no cycle."""
    plain = _ordering(edges, np.zeros(edges.nodes, dtype=bool))
    if len(plain.feedback) <= 1:
        return plain
    # A task that restarts after a failure has most of its cycles through a few hubs.
    arrivals = np.bincount(edges.successor + 1, minlength=edges.nodes + 1)[1:]
    hubs = arrivals > 8 * max(arrivals.mean(), 4)
    if not hubs.any():
        return plain
    return min(plain, _ordering(edges, hubs), key=lambda found: len(found.feedback))


@per_model
def model_ordering(model: Model) -> Ordering:
    """An ordering that holds under every policy."""
    return find_ordering(edges_of(model, None))


@per_model
def sweep_orders(model: Model) -> tuple[Ints, ...]:
    """Orders for sweeps to take in turn, so that a change of value spreads fast in any direction.

    One is enough if the graph has few cycles.
    """
    found = model_ordering(model)
    if len(found.feedback) ** 2 <= len(found.acyclic):
        return (found.all_nodes(),)
    nearest_the_end = np.argsort(steps_to_end(model), kind="stable")
    forwards = np.arange(len(model.observed))
    return nearest_the_end, forwards, forwards[::-1].copy()


def _ordering(edges: Edges, feedback: Flags) -> Ordering:
    """Add to `feedback` as many nodes as it takes to break every cycle."""
    status = np.where(feedback, _DONE, _NEW)
    postorder, stack = np.empty_like(status), np.empty_like(status)
    count = _depth_first(
        edges.first, edges.successor, feedback, status, edges.first.copy(), stack, postorder
    )
    postorder = postorder[:count]
    return Ordering(postorder[~feedback[postorder]], np.flatnonzero(feedback))


@kernel
def _depth_first(
    first: Ints,
    successor: Array,
    feedback: Flags,
    status: Ints,
    cursor: Ints,
    stack: Ints,
    postorder: Ints,
) -> int:
    """List the nodes as they finish, and flag in `feedback` each that a back edge leads to.

    SciPy's `depth_first_order` gives neither, and takes time quadratic in a node's children.
    """
    count = 0
    for root in range(len(status)):
        top = 0 if status[root] == _NEW else -1
        stack[0] = root
        while top >= 0:
            node = stack[top]
            status[node] = _OPEN
            if cursor[node] == first[node + 1]:
                status[node] = _DONE
                postorder[count] = node
                count += 1
                top -= 1
                continue
            following = successor[cursor[node]]
            cursor[node] += 1
            if following != END and following != node:
                if status[following] == _NEW:
                    top += 1
                    stack[top] = following
                elif status[following] == _OPEN:
                    feedback[following] = True
    return count
