"""Solving the Bellman equation v = r + γPv of one policy, with SciPy.

A sparse LU factorisation does it, unless the chain is large and has many cycles. The factors would
then fill in, so LGMRES goes first. The error of either grows with the length of an episode, so each
also solves for that length.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, lgmres, splu

from mcrl.core.arrays import Floats
from mcrl.core.errors import McrlError
from mcrl.models.edges import Edges
from mcrl.models.graph import bandwidth, moves_of, successors_first

SMALL = 2000  # nodes, whose factors are affordable even if they are dense
_FEW_CYCLES = 1e9  # multiplications, at most, in a factorisation with successors first
_LONGEST_EPISODE = 1e13  # beyond which too few digits are left to refine
_TOLERANCE = 1e-12  # of LGMRES, relative to the largest value
_ROUNDING = 1e-14
_MOST_REFINEMENTS = 10
_MOST_RESTARTS = 300


class _System(NamedTuple):
    """v = rewards + moves @ v. Each row of `moves` sums to 1 less its entry of `stopping`."""

    moves: Any
    stopping: Floats
    rewards: Floats

    def residual(self, values: Floats) -> Floats:
        """Neighbours' values are subtracted first, so that what they share cancels exactly."""
        source = np.repeat(np.arange(len(values)), np.diff(self.moves.indptr))
        rise = self.moves.data * (values[self.moves.indices] - values[source])
        return self.rewards + np.bincount(source, rise, len(values)) - self.stopping * values


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def solve_chain(edges: Edges, gamma: float, guess: Floats | None = None) -> Floats:
    """The values of a Markov chain. With γ = 1 it must end from every node.

    A node with no edge is worth 0. A `guess` at the values can save iterations.
    """
    moves, stopping = moves_of(edges), edges.stopping(gamma)
    # Divide out self-loops. Summing the ways to leave keeps the digits that 1 − P(stay) would lose.
    leaving = stopping + gamma * moves.sum(axis=1)
    if not leaving.all():
        raise _too_long()
    moves.data = gamma * moves.data / np.repeat(leaving, np.diff(moves.indptr))
    stopping, rewards = stopping / leaving, edges.expected_rewards() / leaving

    if edges.nodes <= SMALL:
        values = _by_lu(_System(moves, stopping, rewards), "MMD_AT_PLUS_A")
    else:
        order, fill = successors_first(moves)
        moves, values = moves[order][:, order], np.zeros(edges.nodes)
        system = _System(moves, stopping[order], rewards[order])
        if edges.nodes * fill**2 <= _FEW_CYCLES:
            values[order] = _by_lu(system, "NATURAL")
        else:
            values[order] = _with_many_cycles(system, (values if guess is None else guess)[order])
    if not np.isfinite(values).all():
        raise _too_long()
    return values


def _with_many_cycles(system: _System, guess: Floats) -> Floats:
    """States that mix fast take few iterations. A corridor or a grid takes many, but is narrow."""
    if (values := _by_lgmres(system, guess, least_gain=10)) is not None:
        return values
    nodes, (width, has_hubs) = len(guess), bandwidth(system.moves)
    if nodes * width <= 5e7 or (width <= 1.5 * math.sqrt(nodes) and nodes <= 3e6):
        # The minimum degree ordering fills in less, but takes time quadratic in a hub's degree.
        return _by_lu(system, "COLAMD" if has_hubs else "MMD_AT_PLUS_A")
    if (values := _by_lgmres(system, guess, least_gain=0)) is not None:
        return values
    raise _too_long()


def _by_lu(system: _System, ordering: str) -> Floats:
    factors = _accurate_factors(system.moves, ordering)
    return _by_excursions(system, ordering) if factors is None else _refined(system, factors)


def _by_excursions(system: _System, ordering: str) -> Floats:
    """Cut episodes that are too long for LU into short ones, at the nodes where they linger.

    A policy that is nearly always wrong on CliffWalking takes 1e28 steps, and LU loses a digit to
    each factor of 10. Joining the excursions again takes no subtraction, and so loses none.
    """
    moves, ones = system.moves.copy(), np.ones_like(system.rewards)
    cuts, arrivals, factors = list[int](), list[Floats](), None
    while factors is None:
        if len(cuts) * len(ones) > 2e6:
            raise _too_long()
        visits = _factorise((1 - 1 / _LONGEST_EPISODE) * moves, ordering).solve(ones)
        cuts.append(int(visits.argmax()))
        arrivals.append(moves[:, [cuts[-1]]].toarray().ravel())
        moves.data[moves.indices == cuts[-1]] = 0
        factors = _accurate_factors(moves, ordering)

    # An excursion's reward and steps, its probability of stopping, and that of reaching each cut.
    sides, ending = (
        (system.rewards, ones, system.stopping, *arrivals),
        system.stopping + sum(arrivals),
    )
    totals = np.array([_refined(_System(moves, ending, side), factors) for side in sides])
    for node in reversed(cuts):
        # Excursions from this node repeat until one ends elsewhere.
        totals, arriving = totals[:-1], totals[-1]
        totals += np.outer(totals[:, node] / totals[2:, node].sum(), arriving)
    values, lengths = totals[:2]
    return np.where(np.isfinite(lengths), values, np.nan)


def _accurate_factors(moves: Any, ordering: str) -> Any:
    """The LU factors, or None if episodes last so long that rounding has spoilt them."""
    try:
        factors = _factorise(moves, ordering)
    except RuntimeError:  # a pivot was rounded to zero
        return None
    lengths = factors.solve(np.ones(moves.shape[0]), "T")
    return factors if 0.5 <= lengths.min() <= lengths.max() <= _LONGEST_EPISODE else None


def _refined(system: _System, factors: Any) -> Floats:
    """Solve, then solve for the residual until every value has settled."""
    values: Floats = factors.solve(system.rewards, "T")
    for _ in range(_MOST_REFINEMENTS):
        step = factors.solve(system.residual(values), "T")
        values += step
        if (np.abs(step) <= 1e-10 * np.abs(values)).all():
            break
    return values


def _by_lgmres(system: _System, guess: Floats, least_gain: float) -> Floats | None:
    """Improve the guess until its error is within the tolerance, or give None.

    It gives up when a restart shrinks the residual by less than a factor of `least_gain`.
    """
    nodes = len(guess)
    matrix = sparse.eye_array(nodes, format="csr") - system.moves
    lower = _factorise(sparse.tril(system.moves, format="csr"), "NATURAL")

    def sweep_twice(side: Floats) -> Any:
        """Gauss–Seidel. With only one sweep, LGMRES stalls on very long episodes."""
        swept = lower.solve(side, "T")
        return swept + lower.solve(side - matrix @ swept, "T")

    gauss_seidel = LinearOperator(matrix.shape, sweep_twice, dtype=float)

    def solve(side: Floats, allowed: float) -> Floats | None:
        """A solution whose residual is nowhere above `allowed`, or else is only rounding."""
        size = _largest(side)
        found: Floats = np.zeros(nodes)
        options = {"M": gauss_seidel, "inner_m": 20, "outer_v": [], "maxiter": 1, "rtol": 0}
        for _ in range(_MOST_RESTARTS):
            found, _ = lgmres(matrix, side, found, atol=allowed, **options)
            before, size = size, _largest(side - matrix @ found)
            if size <= max(allowed, _ROUNDING * _largest(found)):
                return found
            if size * least_gain > before:
                break
        return None

    # The error is at most the residual times the length of the longest episode.
    longest = 1 / system.stopping.min()
    if longest > 100:
        lengths = solve(np.ones(nodes), 0.5)
        if lengths is None or _largest(lengths) > _LONGEST_EPISODE:
            return None
        longest = 2 * _largest(lengths)

    values = guess.copy()
    for _ in range(_MOST_REFINEMENTS):
        allowed = _TOLERANCE * max(_largest(values), _largest(system.rewards)) / longest
        if (step := solve(system.residual(values), allowed)) is None:
            return None
        values += step
        if _ROUNDING * _largest(step) <= allowed:
            return values
    return None


def _largest(vector: Floats) -> float:
    return float(np.abs(vector).max())


def _factorise(moves: Any, ordering: str) -> Any:
    """The LU factors of the transpose of I − `moves`, as SuperLU works by columns.

    The diagonal dominates, so no pivoting is needed.
    """
    matrix = (sparse.eye_array(moves.shape[0], format="csr") - moves).T
    group = 1 if ordering == "NATURAL" else None  # Grouping columns pays only where they fill in.
    options = {"SymmetricMode": True}
    return splu(
        matrix, ordering, diag_pivot_thresh=0, relax=group, panel_size=group, options=options
    )


def _too_long() -> McrlError:
    return McrlError(
        "Episodes last too long for a model of this size to be solved exactly. "
        "Pass a lower --gamma, or a --horizon."
    )
