"""Monte Carlo control (Sutton and Barto, sections 5.3, 5.4 and 5.7).

Exploring starts and ε-soft control learn by the same rule, and differ in how they act.
"""

import math
from typing import NamedTuple

import numpy as np

from mcrl.core.arrays import Floats, Ids, Ints
from mcrl.core.by_count import at_count
from mcrl.core.episodes import Columns
from mcrl.core.jit import inline
from mcrl.methods.prediction import step_back

# Past this, a weight has pushed every earlier one below rounding. Holding it there keeps C finite.
HEAVIEST = 1e250


class Updating(NamedTuple):
    gamma: float
    off_policy: bool
    every_visit: bool
    alpha: float  # a constant step size, or 0
    forgetting: float  # c, which is 0 for the plain average
    alpha_by_count: Floats | None = None  # a step size for each count of a pair's returns


class Values(NamedTuple):
    """Each is indexed by state and action."""

    Q: Floats
    C: Floats  # the sum of the weights, which on-policy are all 1
    visits: Ints
    first_step: Ints  # working space: where the pair first appears in this episode


class Exploration(NamedTuple):
    """Each state's ε starts at `epsilon`, and 1/ε² grows by `decay` with each of its returns.

    So a rare state goes on exploring after a common one has stopped, and the schedule does not
    depend on how long the run is meant to be.
    """

    epsilon: float
    decay: float
    at_start_only: bool  # exploring starts: the first action is random, and the rest are greedy
    epsilon_by_count: Floats | None = None  # in place of the decay: an ε for each count


class SoftGreedy(NamedTuple):
    """The policy being improved."""

    greedy: Ids
    legal: Ids  # each state's legal actions, listed from the left
    legal_count: Ids
    epsilon: Floats
    exploration: Exploration

    def choose(self, state: int, step: int, unit: float) -> tuple[int, float]:
        """The greedy action has probability 1 − ε + ε/n, and each other ε/n."""
        row = np.uint32(state)
        n, greedy = int(self.legal_count[row]), int(self.greedy[row])
        if n == 0:
            return -1, 0.0
        epsilon = self.epsilon[row] if step == 0 or not self.exploration.at_start_only else 0.0
        action = int(self.legal[row, np.uint32(unit / epsilon * n)]) if unit < epsilon else greedy
        return action, epsilon / n + (1.0 - epsilon) * (action == greedy)


@inline
def improve(values: Values, policy: SoftGreedy, state: int) -> None:
    """π(S) ← argmax Q(S, ·). A tie keeps the current action."""
    highest = values.Q[state, policy.greedy[state]]
    for slot in range(policy.legal_count[state]):
        action = policy.legal[state, slot]
        if values.Q[state, action] > highest:
            policy.greedy[state], highest = action, values.Q[state, action]


@inline
def _step_size(how: Updating, by_count: Floats | None, N: int, W: float, C: float) -> float:
    if by_count is None and how.alpha == 0.0:
        return W / C
    alpha = how.alpha if by_count is None else at_count(by_count, N)
    return 1.0 - (1.0 - alpha) ** W if how.off_policy else alpha


@inline
def _explore_less(values: Values, policy: SoftGreedy, by_count: Floats | None, S: int) -> None:
    if by_count is not None:
        returns = 0
        for action in range(values.visits.shape[1]):
            returns += values.visits[S, action]
        policy.epsilon[S] = at_count(by_count, returns)
    elif policy.exploration.decay > 0.0:
        policy.epsilon[S] /= math.sqrt(1.0 + policy.exploration.decay * policy.epsilon[S] ** 2)


@inline
def update(
    values: Values, policy: SoftGreedy, how: Updating, S: int, A: int, G: float, W: float
) -> None:
    """C ← C + W and Q ← Q + (W / C)(G − Q); then improve the policy.

    Forgetting first shrinks C, so that the returns of old policies fade. On-policy, the N-th
    step size is then (c + 1) / (c + N).
    """
    N, C, Q = values.visits[S, A], values.C[S, A], values.Q[S, A]
    C = (C * N / (N + how.forgetting) if how.forgetting > 0.0 else C) + W
    step_size = _step_size(how, how.alpha_by_count, N + 1, W, C)
    # An infinite Q is no initial value, only the mark of an untried action.
    Q = G if N == 0 and math.isinf(Q) else Q + step_size * (G - Q)
    values.visits[S, A], values.C[S, A], values.Q[S, A] = N + 1, C, Q
    _explore_less(values, policy, policy.exploration.epsilon_by_count, S)
    improve(values, policy, S)


@inline
def on_policy_control(
    values: Values,
    policy: SoftGreedy,
    how: Updating,
    steps: Columns,
    begin: int,
    end: int,
    counted: int,
    G: float,
) -> float:
    """Sections 5.3 and 5.4: average the return after each pair, and be greedy towards that."""
    for back in range(end - begin):
        t = np.uint32(end - 1 - back)
        S, A = steps.states[t], steps.actions[t]
        G = step_back(G, steps.rewards[t], how.gamma)
        if t < counted and (how.every_visit or values.first_step[S, A] == t):
            update(values, policy, how, S, A, G, 1.0)
    return G


@inline
def off_policy_control(
    values: Values,
    policy: SoftGreedy,
    how: Updating,
    steps: Columns,
    begin: int,
    end: int,
    counted: int,
    G: float,
) -> None:
    """Section 5.7: learn from the episode's tail, back to its last action that is not greedy."""
    W = 1.0
    for back in range(end - begin):
        t = np.uint32(end - 1 - back)
        S, A = steps.states[t], steps.actions[t]
        G = step_back(G, steps.rewards[t], how.gamma)
        if t < counted and (how.every_visit or values.first_step[S, A] == t):
            update(values, policy, how, S, A, G, W)
        if policy.greedy[S] != A:
            break
        W = min(W / steps.propensities[t], HEAVIEST)


@inline
def learn(
    values: Values,
    policy: SoftGreedy,
    how: Updating,
    steps: Columns,
    begin: int,
    end: int,
    counted: int,
    G: float,
) -> float:
    """Learn from the episode in steps[begin:end], counting visits before `counted`.

    G is the return after its last step, which is 0 unless it was cut. Returns the whole return.
    """
    if not how.every_visit:  # going backwards, each pair's earliest step is written last
        for back in range(end - begin):
            t = np.uint32(end - 1 - back)
            values.first_step[steps.states[t], steps.actions[t]] = t
    if not how.off_policy:
        return on_policy_control(values, policy, how, steps, begin, end, counted, G)
    off_policy_control(values, policy, how, steps, begin, end, counted, G)
    for back in range(end - begin):
        G = step_back(G, steps.rewards[end - 1 - back], how.gamma)
    return G
