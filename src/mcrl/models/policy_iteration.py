"""Policy iteration over inner states. A proper policy is one that ends with probability 1."""

import itertools

import numpy as np
from scipy.sparse import csr_array

from mcrl.core.arrays import Array, Flags, Floats, Ints
from mcrl.core.errors import McrlError, NeverEndsError
from mcrl.core.jit import kernel
from mcrl.core.labels import show
from mcrl.models.edges import Edges, edges_of, terminal_states
from mcrl.models.graph import (
    distances_from,
    distances_to_end,
    leads_to_end,
    recurrent,
    steps_to_end,
    sweep_orders,
)
from mcrl.models.linear import SMALL, solve_chain
from mcrl.models.model import END, Model

# An action is kept unless another beats it by this fraction of the terms summed: less is rounding.
_TIE = 1e-12
_MOST_ROUNDS = 1000


def policy_iteration(model: Model, gamma: float) -> tuple[Floats, Ints]:
    """The optimal value and action of each inner state.

    With γ = 1 the first policy is proper, and an action changes only for a strict gain. A later
    policy can then be improper only if it has a loop of positive reward, which is an error. Where
    no policy is proper, the value is NaN.
    """
    allowed, distance = model.legal[model.observed], steps_to_end(model)
    if gamma == 1:
        allowed, distance = _proper_actions(model)
    actions = _towards_the_end(model, allowed, distance)
    values = solve_chain(_chain(model, actions), gamma)
    large = len(values) > SMALL
    sweeps = _sweeps_per_round(model) if large else 15
    orders = itertools.cycle(sweep_orders(model))
    table = (model.first, model.successor, model.probability, model.reward)

    for _ in range(_MOST_ROUNDS):
        improved, better = values.copy(), actions.copy()
        # An iterative solve is accurate only relative to the largest value.
        noise = 10 * _TIE * float(np.abs(values).max()) if large else 0.0
        # Improve by several sweeps, which cost far less than a solve and carry a gain further.
        quiet = 0
        for _ in range(sweeps):
            changed = _improve(*table, allowed, gamma, noise, next(orders), improved, better)
            quiet = 0 if changed else quiet + 1
            if quiet == 2:
                break
        if (better == actions).all():
            break
        chain = _chain(model, better)
        if gamma == 1 and (trapped := ~leads_to_end(chain) & (better >= 0)).any():
            gained = improved - values > 1e-9 * np.abs(values).max()
            _check_bounded(model, chain, gained)
            # The loop looked like a gain only by rounding.
            better[trapped] = actions[trapped]
            if (better == actions).all():
                break
            chain = _chain(model, better)
        actions, values = better, solve_chain(chain, gamma, improved)
    else:
        raise McrlError("The optimal policy did not settle. Pass a lower --gamma, or a --horizon.")

    never_ends = (actions < 0) & ~terminal_states(model)
    values[never_ends] = np.nan
    actions[never_ends] = model.legal[model.observed[never_ends]].argmax(axis=1)
    return values, actions


def _sweeps_per_round(model: Model) -> int:
    """Many where a gain has far to travel, as on a grid, and few where all states are near."""
    from_start = distances_from(edges_of(model, None), np.array([model.start.argmax()]))
    return int(np.clip(max(from_start.max(), steps_to_end(model).max()) // 4, 3, 300))


def _chain(model: Model, actions: Ints) -> Edges:
    """The Markov chain of a deterministic policy."""
    return edges_of(model, actions[:, None] == np.arange(len(model.actions)))


def _proper_actions(model: Model) -> tuple[Flags, Ints]:
    """The actions that a proper policy may take, and the distances to the end by them alone."""
    allowed, distance = model.legal[model.observed], steps_to_end(model)
    while (distance[allowed.any(axis=1)] < 0).any():
        _disallow_paths_to(model, distance < 0, allowed)
        distance = distances_to_end(edges_of(model, allowed))
    if (doomed := (distance < 0) & (model.start > 0)).any():
        raise NeverEndsError(
            f"No policy is sure to end an episode from state {_name(model, doomed)}, so without a "
            "discount there is no value. Pass a --gamma below 1 or a --horizon, or mark the "
            "model's terminal states."
        )
    return allowed, distance


def _disallow_paths_to(model: Model, traps: Flags, allowed: Flags) -> None:
    """Disallow each action that may lead to a trap. A state left with none is a trap too."""
    shape = (allowed.size, len(allowed) + 1)
    into = csr_array((model.probability, model.successor % shape[1], model.first), shape).tocsc()
    allowed[traps] = False
    pending = np.argsort(~traps)
    _propagate_traps(into.indptr, into.indices, pending, traps.sum(), allowed, allowed.sum(axis=1))


def _towards_the_end(model: Model, allowed: Flags, distance: Ints) -> Ints:
    """In each state, the action most likely to bring the end nearer; -1 where none is allowed."""
    rows = np.repeat(np.arange(allowed.size), np.diff(model.first))
    steps = np.append(np.where(distance < 0, np.inf, distance + 1), 0.0)
    nearer = steps[model.successor] < steps[rows // len(model.actions)]
    chance = np.bincount(rows, model.probability * nearer, allowed.size).reshape(allowed.shape)
    return np.where(allowed.any(axis=1), np.where(allowed, chance, -1).argmax(axis=1), -1)


def _check_bounded(model: Model, chain: Edges, gained: Flags) -> None:
    """Raise if a state whose value has risen earns a reward on a loop that is never left."""
    paying = np.zeros_like(gained)
    paying[chain.sources()[chain.reward > 0]] = True
    if (unbounded := recurrent(chain) & paying & gained).any():
        raise McrlError(
            f"The optimum is unbounded: a policy can loop through state "
            f"{_name(model, unbounded)} and gain reward for as long as it likes. "
            "Pass a --gamma below 1, or a --horizon."
        )


def _name(model: Model, among: Flags) -> str:
    return show(model.states[model.observed[among.argmax()]])


@kernel
def _propagate_traps(
    first: Array, row_into: Array, pending: Ints, count: int, allowed: Flags, choices: Ints
) -> None:
    """Search backwards from the first `count` of `pending`, counting down each state's `choices`.

    A state is entered only once all of its actions have been, which no search of SciPy's can do.
    """
    while count > 0:
        count -= 1
        trap = pending[count]
        for edge in range(first[trap], first[trap + 1]):
            state, action = divmod(row_into[edge], allowed.shape[1])
            if allowed[state, action]:
                allowed[state, action] = False
                choices[state] -= 1
                if choices[state] == 0:
                    pending[count] = state
                    count += 1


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
    """One in-place sweep of value iteration that only raises values. Says if an action changed."""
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
