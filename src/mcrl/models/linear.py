"""Solving the Bellman equation v = r + γPv of one policy.

Where a few nodes break every cycle, `elimination` is the fastest and the most accurate way. Any
other chain goes to SciPy. One whose states mix fast, such as a random one, takes tens of iterations
but would fill in an LU factorisation. A corridor or a flat grid is the other way round.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import norm
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, lgmres, splu

from mcrl.core.arrays import Floats, Ints
from mcrl.core.errors import McrlError
from mcrl.models.edges import Edges
from mcrl.models.elimination import eliminate
from mcrl.models.model import END
from mcrl.models.ordering import Ordering, find_ordering

# Takes r and v, and gives v after one Gauss–Seidel sweep of v ← r + Pv.
Sweep = Callable[[Floats, Floats], Floats]

_AFFORDABLE = 120_000_000  # A unit of work takes about a nanosecond.
_FEW_FEEDBACK_NODES = 12
_TOLERANCE = 1e-13  # of a residual, relative to the largest value
_REFINEMENTS = 2
_LONGEST_EPISODE = 1e13  # beyond which too few digits are left to refine


class _System(NamedTuple):
    """v = rewards + moves @ v. Each row of `moves` sums to 1 less its entry of `stopping`."""

    moves: Any
    rewards: Floats
    stopping: Floats

    def residual(self, values: Floats) -> Floats:
        """Neighbours' values are subtracted first, so that what they share cancels exactly."""
        rise = self.moves.data * (values[self.moves.col] - values[self.moves.row])
        onward = np.bincount(self.moves.row, rise, len(values))
        return self.rewards + onward - self.stopping * values


def solve_chain(
    edges: Edges, gamma: float, ordering: Ordering, guess: Floats | None = None
) -> Floats:
    """The values of a Markov chain, given an ordering of its graph or of one with more edges.

    A node with no edge is worth 0. With γ = 1 the chain must end from every node.
    """
    if len(ordering.feedback) > _FEW_FEEDBACK_NODES:
        # One policy often has far fewer cycles than all of them together.
        ordering = min(ordering, find_ordering(edges), key=lambda found: len(found.feedback))
    feedback = len(ordering.feedback)
    eliminating, sweeping = work(edges.nodes, len(edges.reward), feedback, gamma)
    if feedback <= _FEW_FEEDBACK_NODES or eliminating <= min(sweeping, _AFFORDABLE):
        return eliminate(edges, gamma, ordering)

    order = ordering.all_nodes()
    system, values = _system(edges, gamma, order), np.zeros(edges.nodes)
    if sweeping <= _AFFORDABLE:
        values[order] = _by_sweeps(system, _sweeps_needed(gamma))
    else:
        values[order] = _by_lgmres_or_lu(system, (values if guess is None else guess)[order])
    return values


def work(nodes: int, edges: int, feedback: int, gamma: float) -> tuple[float, float]:
    """Estimates of the nanoseconds that elimination takes, and that sweeps alone take."""
    eliminating = (edges + 8 * nodes) * (feedback + 2) / 2 + feedback**3 / 8
    sweeping = math.inf if gamma == 1 else (4 * edges + 8 * nodes + 2000) * _sweeps_needed(gamma)
    return eliminating, sweeping


def _sweeps_needed(gamma: float) -> int:
    """Each sweep shrinks the error by γ, so after this many only rounding is left."""
    return math.ceil(math.log(1e-17) / math.log(max(gamma, 1e-17)))


def _system(edges: Edges, gamma: float, order: Ints) -> _System:
    """The chain's equations, with its nodes numbered in `order` and self-loops divided out."""
    sources, stopping = edges.sources(), edges.stopping(gamma)
    moving = (edges.successor != END) & (edges.successor != sources)
    sources, chance = sources[moving], gamma * edges.probability[moving]
    leaving = stopping + np.bincount(sources, chance, edges.nodes)
    number = np.empty(edges.nodes, dtype=np.int32)
    number[order] = np.arange(edges.nodes)
    places = number[sources], number[edges.successor[moving]]
    moves = sparse.coo_array((chance / leaving[sources], places), shape=(edges.nodes, edges.nodes))
    return _System(moves, (edges.expected_rewards() / leaving)[order], (stopping / leaving)[order])


def _by_sweeps(system: _System, most: int) -> Floats:
    sweep, values = _gauss_seidel(system.moves), np.zeros_like(system.rewards)
    for _ in range(most):
        before, values = values, sweep(system.rewards, values)
        if (values == before).all():
            break
    return values


def _by_lgmres_or_lu(system: _System, values: Floats) -> Floats:
    """Iterate from `values` while that is fast. Then factorise if that fits, or else iterate on."""
    sweep = _gauss_seidel(system.moves)
    if _lgmres(system, sweep, values, restarts=30, least_gain=10.0):
        return values
    nodes, (bandwidth, hubs) = len(values), _bandwidth(system.moves)
    if nodes * bandwidth <= 5e7 or (bandwidth <= 1.5 * math.sqrt(nodes) and nodes <= 3e6):
        # The minimum degree ordering fills in less, but takes time quadratic in a hub's degree.
        return _by_lu(system, "COLAMD" if hubs else "MMD_AT_PLUS_A")
    if _lgmres(system, sweep, values, restarts=300, least_gain=0.0):
        return values
    raise _too_long()


def _gauss_seidel(moves: Any) -> Sweep:
    """A sweep is a solve with the lower triangle, which is its own LU factorisation."""
    lower = _factorise(sparse.tril(moves), "NATURAL", relax=1, panel_size=1)
    upper = sparse.triu(moves)
    return lambda rewards, values: lower.solve(rewards + upper @ values)


def _lgmres(
    system: _System, sweep: Sweep, values: Floats, restarts: int, least_gain: float
) -> bool:
    """Improve `values` by LGMRES, preconditioned with sweeps, and say whether they converged.

    It gives up after a restart that shrinks the residual by less than a factor of `least_gain`.
    """

    def sweep_twice(rewards: Floats, start: Floats) -> Floats:
        # Two sweeps to an iteration halve the number of vectors that LGMRES orthogonalises.
        return sweep(rewards, sweep(rewards, start))

    zero, reward = np.zeros_like(values), np.abs(system.rewards).max()
    operator = LinearOperator(system.moves.shape, lambda v: v - sweep_twice(zero, v), dtype=float)
    before, directions, refinements = math.inf, list[Any](), _REFINEMENTS
    for _ in range(restarts):
        residual = sweep_twice(system.residual(values), zero)
        size, largest = norm(residual, check_finite=False), np.abs(values).max()
        if np.abs(residual).max() <= _TOLERANCE * largest:
            # The error is the residual times the length of an episode, so long ones need more.
            if size == 0 or refinements == 0 or largest < 100 * reward:
                return bool(largest <= _LONGEST_EPISODE * reward)
            refinements -= 1
        elif size * least_gain > before:
            break
        before, rounding = size, 1e-15 * reward * math.sqrt(len(values))
        rtol = max(1e-14, rounding / size)
        step, _ = lgmres(
            operator, residual / size, rtol=rtol, maxiter=1, inner_m=20, outer_v=directions
        )
        values += size * step
    return False


def _bandwidth(moves: Any) -> tuple[float, int]:
    """The mean width of the band into which the matrix can be ordered, and its number of hubs.

    A hub, with far more neighbours than most nodes, is left out of the band and widens it by 1.
    """
    links = (moves + moves.T).tocsr()
    degree = np.diff(links.indptr) + 1
    ordinary = np.flatnonzero(degree <= max(100, 10 * degree.mean()))
    if hubs := len(degree) - len(ordinary):
        links = links[ordinary][:, ordinary]
    position = np.argsort(reverse_cuthill_mckee(links, symmetric_mode=True))
    earliest = position.copy()
    np.minimum.at(earliest, links.indices, np.repeat(position, np.diff(links.indptr)))
    return float((position - earliest).mean()) + hubs, hubs


def _by_lu(system: _System, column_order: str) -> Floats:
    """A direct solve, then iterative refinement."""
    factors = _factorise(system.moves, column_order)
    episode_lengths = factors.solve(np.ones_like(system.rewards))
    if not 0.5 <= episode_lengths.min() <= episode_lengths.max() <= _LONGEST_EPISODE:
        raise _too_long()
    values: Floats = factors.solve(system.rewards)
    for _ in range(_REFINEMENTS):
        values += factors.solve(system.residual(values))
    return values


def _factorise(moves: Any, column_order: str, **tuning: int) -> Any:
    """The LU factors of I − `moves`. Its diagonal dominates, so no pivoting is needed."""
    diagonal = np.arange(moves.shape[0], dtype=np.int32)
    places = np.append(moves.row, diagonal), np.append(moves.col, diagonal)
    matrix = sparse.csc_array((np.append(-moves.data, np.ones(len(diagonal))), places), moves.shape)
    try:
        return splu(
            matrix, column_order, diag_pivot_thresh=0.0, options={"SymmetricMode": True}, **tuning
        )
    except RuntimeError:  # a pivot was rounded to zero
        raise _too_long() from None


def _too_long() -> McrlError:
    return McrlError(
        "Episodes last too long for a model of this size to be solved exactly. "
        "Pass a lower --gamma, or a --horizon."
    )
