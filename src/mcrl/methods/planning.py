"""Planning on a learned model (Sutton and Barto, chapter 8), which is not Monte Carlo.

Counts of the steps seen stand for the task. That is right only if the state tells all that matters.
While exploring, a pair is valued by optimism:

    tried too seldom    far above the best return seen
    any other           q + max(0, top − q) / (n + 1), where q is the mean of R + γV(S′),
                        and top is a little above that best return
"""

from typing import NamedTuple

import numpy as np

from mcrl.core.arrays import Flags, Floats, Ids, Ints
from mcrl.core.episodes import Columns
from mcrl.core.jit import inline, kernel
from mcrl.methods.control import SoftGreedy

NONE = -1  # as a next state, the episode's end
NEXT_STATE, TIMES, EARLIER = range(3)
_FAR = 100.0  # spans


class Counts(NamedTuple):
    """The first four are by state and action."""

    visits: Ints
    paid: Floats  # the sum of the rewards
    latest: Ints  # the pair's newest outcome, or NONE
    pending: Ints  # how often it has been chosen in this episode, which is yet to be counted
    outcomes: Ints  # a row for each: its next state, its times, and its pair's earlier outcome


class Optimism(NamedTuple):
    gamma: float
    best_return: float
    span: float  # of the rewards
    enough: int  # tries


class Explorer(NamedTuple):
    """Looks one step ahead before it acts, so that it leaves a loop within the episode."""

    counts: Counts
    optimism: Optimism
    Q: Floats
    V: Floats
    policy: SoftGreedy

    def choose(self, state: int, step: int, unit: float) -> tuple[int, float]:
        look_ahead(self, state)
        action, propensity = self.policy.choose(state, step, unit)
        self.counts.pending[state, action] += 1
        return action, propensity


@kernel
def count_steps(counts: Counts, used: int, steps: Columns, starts: Ids, cut: Flags) -> int:
    """`used` outcomes are listed already. Returns how many there are now."""
    for episode in range(len(starts) - 1):
        last = np.int64(starts[episode + 1]) - 1
        for t in range(np.int64(starts[episode]), last + 1):
            S, A = steps.states[t], steps.actions[t]
            counts.pending[S] = 0
            if t == last and cut[episode]:  # where it led is not known
                break
            next_state = NONE if t == last else np.int64(steps.states[t + 1])
            outcome = counts.latest[S, A]
            while outcome != NONE and counts.outcomes[outcome, NEXT_STATE] != next_state:
                outcome = counts.outcomes[outcome, EARLIER]
            if outcome == NONE:
                outcome, used = used, used + 1
                counts.outcomes[outcome, NEXT_STATE] = next_state
                counts.outcomes[outcome, EARLIER], counts.latest[S, A] = (
                    counts.latest[S, A],
                    outcome,
                )
            counts.outcomes[outcome, TIMES] += 1
            counts.visits[S, A] += 1
            counts.paid[S, A] += steps.rewards[t]
    return used


@inline
def _optimistic_value(explorer: Explorer, S: int, A: int) -> float:
    counts, (gamma, best_return, span, enough) = explorer.counts, explorer.optimism
    n = counts.visits[S, A] + counts.pending[S, A]
    if n < enough:
        return best_return + _FAR * span
    if counts.visits[S, A] == 0:  # as yet nothing is known but how often it was chosen
        return float(best_return - n * span)
    total, outcome = counts.paid[S, A], counts.latest[S, A]
    while outcome != NONE:
        next_state = counts.outcomes[outcome, NEXT_STATE]
        if next_state != NONE:
            total += counts.outcomes[outcome, TIMES] * gamma * explorer.V[next_state]
        outcome = counts.outcomes[outcome, EARLIER]
    q = total / counts.visits[S, A]
    return float(q + max(0.0, best_return + span - q) / (n + 1))


@kernel
def look_ahead(explorer: Explorer, S: int) -> None:
    """V(S) ← max Q(S, ·), and π(S) ← the action that has it."""
    policy, highest = explorer.policy, -np.inf
    for slot in range(policy.legal_count[S]):
        A = policy.legal[S, slot]
        explorer.Q[S, A] = _optimistic_value(explorer, S, A)
        if explorer.Q[S, A] > highest:
            policy.greedy[S], highest = A, explorer.Q[S, A]
    explorer.V[S] = highest


@kernel
def sweep(explorer: Explorer, states: Ints) -> float:
    """Value iteration's sweep (section 4.4). Returns the largest change."""
    largest = 0.0
    for S in states:
        before = explorer.V[S]
        look_ahead(explorer, S)
        largest = max(largest, abs(explorer.V[S] - before))
    return largest
