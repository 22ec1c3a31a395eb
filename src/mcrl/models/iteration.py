"""Policy iteration over inner states."""

import itertools

import numpy as np

from mcrl.core.arrays import Array, Flags, Floats, Ints
from mcrl.core.errors import McrlError, NeverEndsError
from mcrl.core.jit import kernel
from mcrl.core.labels import show
from mcrl.models.edges import (
    Edges,
    distances,
    distances_to_end,
    edges_of,
    offsets,
    reverse,
    terminal_states,
)
from mcrl.models.linear import solve_chain
from mcrl.models.model import END, Model
from mcrl.models.ordering import model_ordering, sweep_orders

# A gain smaller than this share of the sums behind it is rounding, and the action stays.
_TIE = 1e-12
_MOST_ROUNDS = 1000
_LARGE = 2000


def best_inner_policy(model: Model, gamma: float) -> tuple[Floats, Ints]:
    """The optimal value and action of each inner state.

    With γ = 1 the first policy ends, and an action changes only for a strict gain. A later policy
    can then fail to end only by a loop that pays. Where no policy ends, the value is NaN.
    """
    allowed = model.legal[model.observed]
    if gamma == 1:
        allowed = _sure_to_end(model, allowed)
    actions = _towards_the_end(model, allowed)
    values = solve_chain(_chosen(model, actions), gamma, model_ordering(model))
    large = len(values) > _LARGE
    sweeps = _sweeps_per_round(model) if large else 15
    orders = itertools.cycle(sweep_orders(model))
    table = (model.first, model.successor, model.probability, model.reward)

    for _ in range(_MOST_ROUNDS):
        raised, better = values.copy(), actions.copy()
        # The methods for large models are exact only relative to the largest value.
        noise = 10 * _TIE * float(np.abs(values).max()) if large else 0.0
        # Sweeps cost far less than solving, and carry a gain across many states.
        quiet = 0
        for _ in range(sweeps):
            changed = _improve(*table, allowed, gamma, noise, next(orders), raised, better)
            quiet = 0 if changed else quiet + 1
            if quiet == 2:
                break
        if gamma == 1 and (better != actions).any():
            _undo_loops(model, better, actions, raised - values > 1e-9 * np.abs(values).max())
        if (better == actions).all():
            break
        actions = better
        values = solve_chain(_chosen(model, actions), gamma, model_ordering(model), raised)
    else:
        raise McrlError("The optimal policy did not settle. Pass a lower --gamma, or a --horizon.")

    hopeless = (actions < 0) & ~terminal_states(model)
    values[hopeless] = np.nan
    actions[hopeless] = model.legal[model.observed[hopeless]].argmax(axis=1)
    return values, actions


def _sweeps_per_round(model: Model) -> int:
    """Many where a gain has far to travel, as on a grid, and few where all states are near."""
    edges = edges_of(model, None)
    from_start = distances(
        edges.first, edges.successor, np.arange(edges.nodes) == model.start.argmax()
    )
    return int(np.clip(max(from_start.max(), distances_to_end(edges).max()) // 4, 3, 300))


def _chosen(model: Model, actions: Ints) -> Edges:
    return edges_of(model, actions[:, None] == np.arange(len(model.actions)))


def _rows(model: Model) -> Ints:
    return np.repeat(np.arange(len(model.first) - 1), np.diff(model.first))


def _sure_to_end(model: Model, allowed: Flags) -> Flags:
    """The actions after which some policy still ends with probability 1."""
    stuck = distances_to_end(edges_of(model, None)) < 0
    while (stuck & allowed.any(axis=1)).any():
        allowed = _avoiding(model, allowed, stuck)
        stuck = distances_to_end(edges_of(model, allowed)) < 0
    doomed = stuck & (model.start > 0)
    if doomed.any():
        raise NeverEndsError(
            f"No policy is sure to end an episode from state {_name(model, doomed)}, so without a "
            "discount there is no value. Pass a --gamma below 1 or a --horizon, or mark the "
            "model's terminal states."
        )
    return allowed


def _avoiding(model: Model, allowed: Flags, stuck: Flags) -> Flags:
    """Drop each action that may lead to a stuck state, and so on from states left with none."""
    states, width = allowed.shape
    # One search, over states and then rows: a row falls with any successor, a state with all rows.
    first, row_before = reverse(model.first, model.successor, states)
    owner = np.flatnonzero(allowed) // width
    fallen = distances(
        np.concatenate([first[:-1], first[-1] + offsets(allowed.reshape(-1))]),
        np.concatenate([row_before + states, owner], dtype=np.int32),
        np.concatenate([stuck, np.zeros(allowed.size, dtype=bool)]),
        np.concatenate([allowed.sum(axis=1), np.ones(allowed.size, dtype=np.int64)]),
    )
    kept: Flags = allowed & (fallen[states:] < 0).reshape(states, width)
    return kept


def _towards_the_end(model: Model, allowed: Flags) -> Ints:
    """In each state, the action most likely to bring the end nearer; -1 where none is allowed."""
    rows = _rows(model)
    distance = np.append(distances_to_end(edges_of(model, allowed)) + 1.0, 0.0)
    distance[:-1][distance[:-1] == 0] = np.inf
    nearer = distance[model.successor] < distance[rows // len(model.actions)]
    chance = np.bincount(rows, model.probability * nearer, allowed.size).reshape(allowed.shape)
    return np.where(allowed.any(axis=1), np.where(allowed, chance, -1).argmax(axis=1), -1)


def _undo_loops(model: Model, better: Ints, before: Ints, gained: Flags) -> None:
    """Raise if the new actions loop for gain. If they loop by rounding, take them back."""
    edges = _chosen(model, better)
    trapped = (distances_to_end(edges) < 0) & (better >= 0)
    if not trapped.any():
        return
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    sources = edges.sources()
    inside = trapped[sources]
    source, target = sources[inside], edges.successor[inside]
    links = csr_array((np.ones(len(source)), (source, target)), shape=(edges.nodes, edges.nodes))
    _, group = connected_components(links, connection="strong")
    looping = trapped & ~np.isin(group, group[source[group[source] != group[target]]])
    paying = np.zeros_like(trapped)
    paying[sources[edges.reward > 0]] = True
    if (looping & paying & gained).any():
        raise McrlError(
            f"The optimum is unbounded: a policy can loop through state "
            f"{_name(model, looping & paying & gained)} and gain reward for as long as it likes. "
            "Pass a --gamma below 1, or a --horizon."
        )
    better[trapped] = before[trapped]


def _name(model: Model, among: Flags) -> str:
    return show(model.states[model.observed[among.argmax()]])


@kernel
def _improve(
    first: Ints,
    successor: Array,
    probability: Floats,
    reward: Floats,
    allowed: Flags,
    gamma: float,
    noise: float,
    order: Ints,
    values: Floats,
    actions: Ints,
) -> bool:
    """One sweep of value iteration from below. Says whether any action changed."""
    width = allowed.shape[1]
    changed = False
    for state in order:
        current = actions[state]
        for turn in range(width):
            # The current action goes first, so it keeps every tie.
            action = current + turn if current + turn < width else current + turn - width
            if current < 0 or not allowed[state, action]:
                continue
            row = state * width + action
            value = size = 0.0
            for outcome in range(first[row], first[row + 1]):
                later = 0.0 if successor[outcome] == END else gamma * values[successor[outcome]]
                value += probability[outcome] * (reward[outcome] + later)
                size += probability[outcome] * (abs(reward[outcome]) + abs(later))
            if value > values[state] + _TIE * size + noise:
                values[state], actions[state] = value, action
        changed |= actions[state] != current
    return changed
