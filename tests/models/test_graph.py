import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from models import mdp_oracle as oracle

from mcrl.models.edges import edges_of
from mcrl.models.graph import (
    distances_from,
    leads_to,
    model_order,
    reachable,
    recurrent,
    steps_to_end,
)
from mcrl.models.model import END, Model
from mcrl.tasks.racetrack import racetrack

MODELS, SEEDS = oracle.models(most_states=8), st.integers(0, 100)


@settings(max_examples=100)
@given(MODELS, SEEDS, st.sets(st.integers(0, 7)))
def test_searches_match_the_oracle(model, seed, some):
    policy, states = oracle.random_policy(model, seed), model.states
    edges, marked = edges_of(model, policy), np.isin(states, list(some))
    reach = [oracle.depths(model, policy, [state]) for state in states]

    depths = oracle.depths(model, policy, np.flatnonzero(marked).tolist())
    found = distances_from(edges, np.flatnonzero(marked))
    assert found.tolist() == [depths.get(state, -1) for state in states]
    assert leads_to(edges, marked).tolist() == [not some.isdisjoint(seen) for seen in reach]
    assert recurrent(edges).tolist() == [
        all(to != END and state in reach[to] for to in reach[state]) for state in states
    ]
    assert steps_to_end(model).tolist() == [
        oracle.depths(model, model.legal, [state]).get(END, 0) - 1 for state in states
    ]


@given(MODELS)
def test_a_state_comes_after_its_successors_unless_they_lead_back(model):
    order, fill = model_order(model)
    assert sorted(order) == list(model.states)
    known, late = {END}, set()
    for state in order:
        known.add(state)
        for following in {to for _, to, _ in oracle.steps(model, model.legal, state)} - known:
            assert state in oracle.depths(model, model.legal, [following])
            late.add(following)
    assert min(len(late), 1) <= fill <= len(late)


def test_a_ring_fills_in_one_column_however_it_is_numbered():
    ring = np.random.default_rng(0).permutation(5000).tolist()
    model = Model({ring[at - 1]: [[(1, ring[at], 0)]] for at in np.argsort(ring)})
    assert model_order(model)[1] == 1


def test_a_racetrack_fills_in_only_at_its_start_line():
    model = racetrack("bend")
    assert model_order(model)[1] == np.count_nonzero(model.start)


def test_distances_along_a_long_corridor():
    size = 5000
    model = Model([[[(1, state + 1, 0, state + 1 == size)]] for state in range(size)], start=0)
    assert reachable(model).tolist() == list(range(size))
    assert steps_to_end(model).tolist() == list(reversed(range(size)))
