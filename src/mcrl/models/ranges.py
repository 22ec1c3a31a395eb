"""The lowest and highest returns that a model can give.

Any outcome may happen, so each bound is a longest-path problem on the policy's graph. SciPy's
`bellman_ford` cannot solve it: it has no discount, and gives up on a loop that gains reward.
"""

import itertools
import math

import numpy as np

from mcrl.core.arrays import Array, Floats, Ints
from mcrl.core.jit import kernel
from mcrl.models.edges import Edges, edges_of, inner_policy, read_only
from mcrl.models.graph import sweep_orders
from mcrl.models.model import END, Model

# Edges followed for one bound, about half a second's worth.
WORK_BUDGET = 100_000_000
_FEWEST_SWEEPS = 6
_SWEEPS_PER_EVALUATION = 6


def return_ranges(model: Model, policy: Floats | None, gamma: float) -> tuple[Floats, Floats]:
    """Bounds, exact to rounding, on the return from each inner state.

    They cover the paths that the policy supports: any legal action where it is None or does not
    cover a state. With γ = 1 only paths that end have a return, and a state with none is unbounded.
    """
    weights = None
    if policy is not None:
        taken = (inner_policy(model, policy) > 0) & model.legal[model.observed]
        weights = taken | ~taken.any(axis=1, keepdims=True)
    edges, orders = edges_of(model, weights), sweep_orders(model)
    high = _highest(edges, float(gamma), orders)
    low = 0.0 - _highest(edges._replace(reward=read_only(-edges.reward)), float(gamma), orders)
    return np.minimum(low, high), np.maximum(low, high)


def ranges_by_key(
    model: Model, inner: tuple[Floats, Floats], gamma: float, by_action: bool
) -> list[Floats]:
    """From the inner states' bounds, those of each observed state, or each state and action."""
    bounds = []
    for bound, extreme in zip(inner, (np.minimum, np.maximum), strict=True):
        if by_action:
            later = gamma * np.append(bound, 0.0)[model.successor] if gamma else 0.0
            returns = model.reward + later
            # The last one is repeated, so that rows of illegal actions at the end have a place.
            bound = extreme.reduceat(np.append(returns, returns[-1]), model.first[:-1])
            bound = bound.reshape(len(model.observed), -1)
        if model.hides_state:
            firsts = np.searchsorted(model.observed, range(len(model.states)))
            bound = extreme.reduceat(bound, firsts)
        bounds.append(bound.ravel())
    return bounds


def _highest(edges: Edges, gamma: float, orders: tuple[Ints, ...]) -> Floats:
    """Raise a lower bound on the best return until no edge improves it."""
    first, successor, _, reward = edges
    live = first[1:] > first[:-1]
    floor = -np.inf if gamma == 1 else min(reward.min(), 0.0) / (1 - gamma)
    best = np.append(np.where(live, floor, 0.0), 0.0)
    choice = np.full(edges.nodes, -1)
    # Without a discount, a loop whose rewards cancel must not look like a gain by rounding.
    slack = 1e-14 * float(np.abs(reward).max()) if gamma == 1 else 0.0

    sweeps = max(_FEWEST_SWEEPS, WORK_BUDGET // (len(reward) + 10 * edges.nodes + 5000))
    for sweep, order in zip(range(1, sweeps + 1), itertools.cycle(orders)):
        if not _relax(first, successor, reward, gamma, slack, order, best, choice):
            return np.where(best == -np.inf, np.inf, best)[:-1]
        if sweep % _SWEEPS_PER_EVALUATION == 0 and sweep < sweeps:
            _evaluate_choices(edges, gamma, best, choice)
    return np.where(live, _loose_bound(edges, gamma, best), 0.0)


def _evaluate_choices(edges: Edges, gamma: float, best: Floats, choice: Ints) -> None:
    """Raise `best` to the return of always taking the edge in `choice`.

    On a loop, sweeps would approach that return by only one lap at a time.
    """
    chosen = np.append(choice >= 0, False)
    edge = np.append(choice, -1)
    following = np.where(chosen, edges.successor[edge], END)
    total = np.where(chosen, edges.reward[edge], best)
    steps = 1
    # Each round doubles the number of steps summed.
    while (following != END).any() and (steps <= edges.nodes or 1e-18 < gamma**steps < 1):
        if gamma < 1:
            total += gamma**steps * total[following]
        following = following[following]
        steps *= 2
    if gamma == 1:
        # Choices change only for a strict gain, so a cycle among them gains on every lap.
        best[following != END] = np.inf
    else:
        np.maximum(best, total, out=best)


def _loose_bound(edges: Edges, gamma: float, best: Floats) -> Floats:
    """An upper bound from a search that was stopped early."""
    ends = edges.successor == END
    on_the_way = edges.reward[~ends].max(initial=0.0)
    at_the_end = edges.reward[ends].max(initial=0.0)
    if gamma == 1:
        return np.full(edges.nodes, math.inf if on_the_way > 0 else at_the_end)
    gain = (edges.reward + gamma * best[edges.successor] - best[edges.sources()]).max(initial=0.0)
    bound: Floats = np.minimum(
        best[:-1] + gain / (1 - gamma), max(at_the_end, on_the_way / (1 - gamma))
    )
    return bound


@kernel
def _relax(
    first: Ints,
    successor: Array,
    reward: Floats,
    gamma: float,
    slack: float,
    order: Ints,
    best: Floats,
    choice: Ints,
) -> bool:
    """One Bellman–Ford sweep. Says whether any value rose."""
    rose = False
    for node in order:
        for edge in range(first[node], first[node + 1]):
            value = reward[edge] + gamma * best[successor[edge]]
            if value > best[node] + slack:
                best[node], choice[node], rose = value, edge, True
    return rose
