"""Solving v = r + γPv on a large graph with many cycles.

A graph in which states mix fast, such as a random one, fills an LU factorisation in, but takes a
Krylov method only tens of steps. A chain or a flat grid is the other way round.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mcrl.core.arrays import Floats
from mcrl.core.errors import McrlError
from mcrl.models.edges import Edges
from mcrl.models.model import END

# Takes a constant and values, and updates the values in place to constant + γP values.
Sweep = Callable[[Floats, Floats], None]

_RESIDUAL = 1e-13
_MOST_ROUNDS = 300
_LONGEST_EPISODE = 1e13


def solve_large(
    edges: Edges, gamma: float, expected: Floats, sweep: Sweep, guess: Floats
) -> Floats:
    krylov = _Krylov(expected, sweep, guess)
    if krylov.run(rounds=30, gain=10.0):
        return krylov.values
    matrix = _matrix(edges, gamma)
    width, has_hubs = _width(matrix)
    nodes = edges.nodes
    if nodes * width <= 5e7 or (width <= 1.5 * math.sqrt(nodes) and nodes <= 3e6):
        return _refined(edges, gamma, expected, _factorise(matrix, has_hubs))
    if krylov.run(rounds=_MOST_ROUNDS, gain=0.0):
        return krylov.values
    raise _too_long()


class _Krylov:
    """LGMRES on the fixed point of a Gauss–Seidel sweep."""

    def __init__(self, expected: Floats, sweep: Sweep, guess: Floats) -> None:
        self._expected, self._sweep = expected, sweep
        self._directions: list[Any] = []
        self.values = guess.copy()

    def run(self, rounds: int, gain: float) -> bool:
        """Whether it converged. It gives up after a round that gains less than a factor `gain`."""
        from scipy.sparse.linalg import LinearOperator, lgmres

        nothing = np.zeros_like(self.values)
        operator = LinearOperator(
            (len(nothing), len(nothing)), lambda step: -self._change(nothing, step), dtype=float
        )
        before = math.inf
        for _ in range(rounds):
            residual = self._change(self._expected, self.values)
            size = float(np.linalg.norm(residual))
            if np.abs(residual).max() <= _RESIDUAL * np.abs(self.values).max():
                return True
            if size * gain > before:
                break
            before = size
            step, _ = lgmres(
                operator,
                residual / size,
                rtol=1e-10,
                maxiter=1,
                inner_m=20,
                outer_v=self._directions,
            )
            self.values += size * step
        return False

    def _change(self, constant: Floats, values: Floats) -> Floats:
        swept = values.copy()
        self._sweep(constant, swept)
        return swept - values


def _matrix(edges: Edges, gamma: float) -> Any:
    """I − γP."""
    from scipy.sparse import csc_array, eye_array

    inside = edges.successor != END
    places = (edges.sources()[inside], edges.successor[inside])
    moves = csc_array((edges.probability[inside], places), shape=(edges.nodes, edges.nodes))
    return (eye_array(edges.nodes) - gamma * moves).tocsc()


def _width(matrix: Any) -> tuple[float, bool]:
    """The mean width of the band into which the matrix can be ordered, and whether it has hubs."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    links = (abs(matrix) + abs(matrix.T)).tocsr()
    degree = np.diff(links.indptr)
    ordinary = np.flatnonzero(degree <= max(100, 10 * degree.mean()))
    hubs = len(degree) - len(ordinary)
    if hubs:
        links = links[ordinary][:, ordinary]
    position = np.argsort(reverse_cuthill_mckee(links, symmetric_mode=True))
    earliest = position.copy()
    np.minimum.at(earliest, links.indices, np.repeat(position, np.diff(links.indptr)))
    return float((position - earliest).mean()) + hubs, hubs > 0


def _factorise(matrix: Any, has_hubs: bool) -> Any:
    from scipy.sparse.linalg import splu

    try:
        # The diagonal dominates, so no pivoting is needed. Minimum degree is quadratic in a hub.
        factors = splu(
            matrix,
            permc_spec="COLAMD" if has_hubs else "MMD_AT_PLUS_A",
            diag_pivot_thresh=0.0,
            options={"SymmetricMode": True},
        )
    except RuntimeError:
        raise _too_long() from None
    # Rounding errors grow with the expected length of an episode.
    steps = factors.solve(np.ones(matrix.shape[0]))
    if not 0.5 <= steps.min() <= steps.max() <= _LONGEST_EPISODE:
        raise _too_long()
    return factors


def _refined(edges: Edges, gamma: float, expected: Floats, factors: Any) -> Floats:
    """Solve, then mend the rounding with residuals in which large values cancel exactly."""
    sources = edges.sources()
    values: Floats = factors.solve(expected)
    for _ in range(2):
        rise = edges.probability * (np.append(values, 0.0)[edges.successor] - values[sources])
        onward = gamma * np.bincount(sources, rise, edges.nodes)
        values += factors.solve(expected + onward - (1 - gamma) * values)
    return values


def _too_long() -> McrlError:
    return McrlError(
        "Episodes last too long for a model of this size to be solved exactly. "
        "Pass a lower --gamma, or a --horizon."
    )
