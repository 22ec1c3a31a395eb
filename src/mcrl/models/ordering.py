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
    """Every cycle through two or more nodes has a node in `cut`.

    `order` holds the other nodes, each after those of its successors that are not cut.
    """

    order: Ints
    cut: Ints

    def everything(self) -> Ints:
        return np.concatenate([self.order, self.cut])


def ordering(edges: Edges) -> Ordering:
    """An ordering with a small cut, and none if the graph has no cycle."""
    plain = _ordering(edges, np.zeros(edges.nodes, dtype=bool))
    if len(plain.cut) <= 1:
        return plain
    # A task that restarts after a failure has most of its cycles through a few hubs.
    arrivals = np.bincount(edges.successor + 1, minlength=edges.nodes + 1)[1:]
    hubs = arrivals > 8 * max(arrivals.mean(), 4)
    if not hubs.any():
        return plain
    return min(plain, _ordering(edges, hubs), key=lambda found: len(found.cut))


@per_model
def model_ordering(model: Model) -> Ordering:
    """An ordering that holds under every policy."""
    return ordering(edges_of(model, None))


@per_model
def sweep_orders(model: Model) -> tuple[Ints, ...]:
    """Orders for repeated sweeps to take in turn, so that news travels fast in any direction."""
    found = model_ordering(model)
    if len(found.cut) ** 2 <= len(found.order):
        return (found.everything(),)
    nearest_the_end = np.argsort(steps_to_end(model), kind="stable")
    forwards = np.arange(len(model.observed))
    return nearest_the_end, forwards, forwards[::-1].copy()


def _ordering(edges: Edges, cut: Flags) -> Ordering:
    status = np.where(cut, _DONE, _NEW)
    finished, stack = np.empty_like(status), np.empty_like(status)
    count = _depth_first(
        edges.first, edges.successor, cut, status, edges.first.copy(), stack, finished
    )
    finished = finished[:count]
    return Ordering(finished[~cut[finished]], np.flatnonzero(cut))


@kernel
def _depth_first(
    first: Ints, successor: Array, cut: Flags, status: Ints, cursor: Ints, stack: Ints, done: Ints
) -> int:
    """List nodes in `done` as they finish, and cut each one that an edge leads back to."""
    count = 0
    for root in range(len(status)):
        top = 0 if status[root] == _NEW else -1
        stack[0] = root
        while top >= 0:
            node = stack[top]
            status[node] = _OPEN
            if cursor[node] == first[node + 1]:
                status[node] = _DONE
                done[count] = node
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
                    cut[following] = True
    return count
