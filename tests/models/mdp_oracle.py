"""Small random MDPs, and their answers worked out in the plainest way."""

import itertools

import numpy as np
from hypothesis import strategies as st

from mcrl.models.model import END, Model


@st.composite
def models(draw, rewards=(-3, -1, 0, 0, 0.5, 2), most_states=4):
    size = draw(st.integers(1, most_states))
    outcome = st.tuples(st.integers(1, 4), st.integers(END, size - 1), st.sampled_from(rewards))
    choice = st.dictionaries(
        st.integers(0, 2), st.lists(outcome, min_size=1, max_size=3), min_size=1
    )
    table = {}
    for state in range(size):
        table[state] = {
            action: [(w / sum(o[0] for o in listed), to, r, to == END) for w, to, r in listed]
            for action, listed in draw(choice).items()
        }
    return Model(table, start=0)


def random_policy(model, seed):
    """A policy that covers every state, with some legal actions left out."""
    rng = np.random.default_rng(seed)
    weights = rng.random(model.legal.shape) * model.legal
    weights[weights < weights.max(axis=1, keepdims=True) / 2] = 0
    return weights / weights.sum(axis=1, keepdims=True)


def as_matrix(model, actions):
    return np.eye(len(model.actions))[list(actions)] * model.legal


def deterministic_policies(model):
    for actions in itertools.product(*map(np.flatnonzero, model.legal)):
        yield as_matrix(model, actions)


def steps(model, policy, state):
    """Each (probability, successor, reward) of one step."""
    for action, chance in enumerate(policy[model.observed[state]]):
        row = state * len(model.actions) + action
        for at in range(model.first[row], model.first[row + 1]):
            if chance > 0:
                yield chance * model.probability[at], int(model.successor[at]), model.reward[at]


def depths(model, policy, roots):
    """The fewest steps to each state, and to END, that can be reached."""
    found, queue = dict.fromkeys(roots, 0), list(roots)
    for state in queue:
        for _, following, _ in () if state == END else steps(model, policy, state):
            if following not in found:
                found[following] = found[state] + 1
                queue.append(following)
    return found


def values(model, policy, gamma):
    size = len(model.observed)
    reach = [depths(model, policy, [state]) for state in range(size)]
    known = [gamma < 1 or all(END in reach[to] for to in seen if to != END) for seen in reach]
    matrix, expected = np.eye(size), np.zeros(size)
    for state in np.flatnonzero(known):
        for chance, following, reward in steps(model, policy, state):
            expected[state] += chance * reward
            if following != END:
                matrix[state, following] -= gamma * chance
    return np.where(known, np.linalg.solve(matrix, expected), np.nan)


def extreme_returns(model, policy, gamma, length, pick):
    """By `pick` (min or max), the extreme return of paths that end within `length` steps.

    With γ < 1, paths that are still going count too.
    """
    none = np.inf if pick is min else -np.inf
    moves = [list(steps(model, policy, state)) for state in range(len(model.observed))]
    best = [none if gamma == 1 else 0.0] * len(moves) + [0.0]
    for _ in range(length):
        best = [pick(r + gamma * best[to] for _, to, r in step) for step in moves] + [0.0]
    return np.array(best[:-1])


def start_value(model, per_state):
    return per_state[model.start > 0] @ model.start[model.start > 0]
