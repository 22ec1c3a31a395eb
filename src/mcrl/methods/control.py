"""Monte Carlo control (Sutton and Barto, sections 5.3, 5.4 and 5.7).

Exploring starts and ε-soft control learn by the same rule, and differ in how they act.
"""

import math
from typing import NamedTuple

import numpy as np

from mcrl.core.arrays import Floats, Ids, Ints
from mcrl.core.episodes import Trace
from mcrl.core.jit import inline
from mcrl.methods.prediction import step_back

# Past this, a weight has pushed every earlier one below rounding. Holding it there keeps C finite.
_HEAVIEST = 1e250


class Rule(NamedTuple):
    gamma: float
    off_policy: bool
    every_visit: bool
    alpha: float  # a constant step size, or 0
    forgetting: float  # c, which is 0 for the plain average


class Values(NamedTuple):
    """Each is indexed by state and action."""

    Q: Floats
    C: Floats  # the sum of the weights, which on-policy are all 1
    visits: Ints
    first_step: Ints  # working space: where the pair first appears in this episode


class Exploration(NamedTuple):
    """In a state that has learned from n returns, ε is `epsilon` / √(1 + `decay` × n).

    So a rare state goes on exploring after a common one has stopped, and the schedule does not
    depend on how long the run is meant to be.
    """

    epsilon: float
    decay: float
    at_start_only: bool  # exploring starts: the first action is random, and the rest are greedy


class SoftGreedy(NamedTuple):
    """The policy being improved."""

    greedy: Ids
    legal: Ids  # each state's legal actions, listed from the left
    legal_count: Ids
    experience: Floats  # how many returns each state has learned from
    exploration: Exploration

    def choose(self, state: int, step: int, unit: float) -> tuple[int, float]:
        """The greedy action has probability 1 − ε + ε/n, and each other ε/n."""
        n, greedy = int(self.legal_count[state]), int(self.greedy[state])
        if n == 0:
            return -1, 0.0
        epsilon, decay, at_start_only = self.exploration
        if at_start_only:
            epsilon = 1.0 if step == 0 else 0.0
        else:
            epsilon /= math.sqrt(1.0 + decay * self.experience[state])
        action = int(self.legal[state, int(unit / epsilon * n)]) if unit < epsilon else greedy
        return action, epsilon / n + (1.0 - epsilon) * (action == greedy)


@inline
def improve(values: Values, policy: SoftGreedy, state: int) -> None:
    """π(S) ← argmax Q(S, ·). A tie keeps the current action."""
    best = policy.greedy[state]
    for slot in range(policy.legal_count[state]):
        action = policy.legal[state, slot]
        if values.Q[state, action] > values.Q[state, best]:
            best = action
    policy.greedy[state] = best


@inline
def update(
    values: Values, policy: SoftGreedy, rule: Rule, S: int, A: int, G: float, W: float
) -> None:
    """C ← C + W and Q ← Q + (W / C)(G − Q); then improve the policy.

    Forgetting first shrinks C, so that the returns of old policies fade. On-policy, the N-th
    step size is then (c + 1) / (c + N).
    """
    earlier = values.visits[S, A]
    if rule.forgetting > 0.0:
        values.C[S, A] *= earlier / (earlier + rule.forgetting)
    values.C[S, A] += W
    values.visits[S, A] = earlier + 1
    policy.experience[S] += 1.0
    step_size = W / values.C[S, A]
    if rule.alpha > 0.0:
        step_size = 1.0 - (1.0 - rule.alpha) ** W if rule.off_policy else rule.alpha
    if np.isinf(values.Q[S, A]):
        values.Q[S, A] = G  # there was no initial value, only a mark for an untried action
    else:
        values.Q[S, A] += step_size * (G - values.Q[S, A])
    improve(values, policy, S)


@inline
def on_policy_control(
    values: Values, policy: SoftGreedy, rule: Rule, trace: Trace, begin: int, end: int, counted: int
) -> None:
    """Sections 5.3 and 5.4: average the return after each pair, and be greedy towards that."""
    G = 0.0
    for t in range(end - 1, begin - 1, -1):
        S, A = trace.states[t], trace.actions[t]
        G = step_back(G, trace.rewards[t], rule.gamma)
        if t < counted and (rule.every_visit or values.first_step[S, A] == t):
            update(values, policy, rule, S, A, G, 1.0)


@inline
def off_policy_control(
    values: Values, policy: SoftGreedy, rule: Rule, trace: Trace, begin: int, end: int, counted: int
) -> None:
    """Section 5.7: learn from the episode's tail, back to its last action that is not greedy."""
    G, W = 0.0, 1.0
    for t in range(end - 1, begin - 1, -1):
        S, A = trace.states[t], trace.actions[t]
        G = step_back(G, trace.rewards[t], rule.gamma)
        if t < counted and (rule.every_visit or values.first_step[S, A] == t):
            update(values, policy, rule, S, A, G, W)
        if policy.greedy[S] != A:
            break
        W = min(W / trace.propensities[t], _HEAVIEST)


@inline
def learn(
    values: Values, policy: SoftGreedy, rule: Rule, trace: Trace, begin: int, end: int, counted: int
) -> float:
    """Learn from the episode in trace[begin:end], counting visits before `counted`.

    Returns the episode's return.
    """
    G = 0.0
    for t in range(end - 1, begin - 1, -1):
        values.first_step[trace.states[t], trace.actions[t]] = t
        G = step_back(G, trace.rewards[t], rule.gamma)
    if rule.off_policy:
        off_policy_control(values, policy, rule, trace, begin, end, counted)
    else:
        on_policy_control(values, policy, rule, trace, begin, end, counted)
    return G
