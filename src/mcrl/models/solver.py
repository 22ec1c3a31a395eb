"""Exact values, by dynamic programming.

A policy is an [S, A] matrix of probabilities, in which a row of zeros is a state not covered.
Values are per inner state, and a terminal state is worth 0.
"""

import numpy as np

from mcrl.core.arrays import Flags, Floats, Ints
from mcrl.core.errors import McrlError
from mcrl.core.figures import finite
from mcrl.core.labels import show
from mcrl.models.checks import any_in_row
from mcrl.models.edges import edges_of, inner_policy, terminal_states
from mcrl.models.graph import can_end, leads_to, model_order, reachable
from mcrl.models.linear import solve_chain
from mcrl.models.model import Model
from mcrl.models.occupancy import label_weights
from mcrl.models.policy_iteration import policy_iteration

_CHEAP_OUTCOMES = 1_500_000
_CHEAP_STATES = 200_000


def evaluate(model: Model, policy: Floats, gamma: float) -> Floats:
    """The policy's value in each inner state.

    It is NaN wherever the policy may come to a state that it does not cover, or in which it takes
    an illegal action. With γ = 1 it is also NaN wherever an episode may go on for ever.
    """
    weights, terminal = inner_policy(model, policy), terminal_states(model)
    taken, edges = policy > 0, edges_of(model, weights)
    covered = any_in_row(taken) & ~any_in_row(taken & ~model.legal)
    unknown = ~covered[model.observed] & ~terminal
    if gamma == 1:
        unknown |= ~can_end(model, policy)
    if unknown.any():
        unknown = leads_to(edges, unknown)
        edges = edges_of(model, np.where(unknown[:, None], 0.0, weights))
    values = solve_chain(edges, float(gamma))
    values[unknown] = np.nan
    return values


def optimise(model: Model, gamma: float) -> tuple[Floats, Ints]:
    """The optimal value of each inner state, and an optimal action for each observed one.

    The action is -1 in a terminal state. With γ = 1 only policies that end are considered, and the
    value is NaN in a state from which none does.
    """
    values, actions = policy_iteration(model, float(gamma))
    if model.hides_state:
        return _optimum_over_labels(model, gamma, values, actions)
    return values, actions


def _optimum_over_labels(
    model: Model, gamma: float, values: Floats, actions: Ints
) -> tuple[Floats, Ints]:
    """Give each label the action of least regret over the inner states that can occur behind it.

    Of those that tie, it takes the one that most of these states chose for themselves.
    """
    matters = (reachable(model) >= 0) & ~np.isnan(values)
    regret = np.nan_to_num(values[:, None] - action_values(model, values, gamma), nan=np.inf)
    slack = 1e-9 * np.abs(values[matters]).max()
    regret = np.maximum(regret - slack, 0.0)
    regret[~matters] = 0.0
    votes = np.zeros(model.legal.shape)
    np.add.at(votes, (model.observed, actions), np.where(matters, len(values), 1))
    worst = np.where(model.legal, np.maximum.reduceat(regret, _group_starts(model)), np.inf)
    best = model.legal & (worst == worst.min(axis=1, keepdims=True))
    chosen = np.where(best.any(axis=1), np.where(best, votes, -1).argmax(axis=1), -1)

    reached = evaluate(model, np.equal.outer(chosen, range(len(model.actions))) * 1.0, gamma)
    short = matters & ~(reached >= values - 1000 * slack)
    if short.any():
        raise _depends_on_hidden(model, short & (chosen[model.observed] != actions))
    return reached, chosen


def start_value(model: Model, values: Floats) -> float | None:
    """The mean of the inner states' values over the start, if they all have one."""
    starts = model.start > 0
    return finite(values[starts] @ model.start[starts])


def action_values(model: Model, values: Floats, gamma: float) -> Floats:
    """[H, A]: the value of taking each action and going on with `values`. NaN where illegal."""
    returns = model.reward + gamma * np.append(values, 0.0)[model.successor]
    legal = model.first[1:] > model.first[:-1]
    q = np.full(len(legal), np.nan)
    q[legal] = np.add.reduceat(model.probability * returns, model.first[:-1][legal])
    return q.reshape(len(values), -1)


def by_observation(
    model: Model, policy: Floats, per_inner_state: Floats, by_action: bool = False
) -> Floats:
    """Fold [H] values to [S], or with `by_action` [H, A] to [S, A].

    Inner states behind one label count by how often the policy visits them, as they do in a
    Monte Carlo estimate.
    """
    if not model.hides_state:
        return per_inner_state
    weight = label_weights(model, policy)
    if by_action:
        weight = weight[:, None]
    weighted = np.where(weight > 0, per_inner_state, 0.0) * weight
    return np.add.reduceat(weighted, _group_starts(model))


def is_cheap(model: Model, gamma: float) -> bool:
    """Whether `evaluate` takes at most about a tenth of a second. It may still refuse."""
    states, outcomes = len(model.observed), len(model.reward)
    if outcomes > _CHEAP_OUTCOMES or states > _CHEAP_STATES:
        return False
    if states <= 800 or outcomes <= 1e6 * (1 - gamma):  # small factors, or few iterations
        return True
    _, fill = model_order(model)
    return states * fill**2 <= 2e8


def _group_starts(model: Model) -> Ints:
    return np.searchsorted(model.observed, np.arange(len(model.states)))


def _depends_on_hidden(model: Model, among: Flags) -> McrlError:
    state = model.states[model.observed[among.argmax()]]
    return McrlError(
        f"The best action in state {show(state)} depends on what that label hides, so no policy "
        "over the labels reaches the optimum. Make the hidden part visible, or give a policy."
    )
