import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import mdp_oracle as oracle
from scipy import sparse

from mcrl.core.errors import McrlError, NeverEndsError
from mcrl.models.edges import uniform_policy
from mcrl.models.graph import can_end, reachable
from mcrl.models.model import END, Model
from mcrl.models.solver import action_values, by_observation, evaluate, is_cheap, optimise

GAMMAS = st.sampled_from([0, 0.5, 0.99, 1])
SEEDS = st.integers(0, 100)


@pytest.mark.parametrize(
    ("name", "uniform", "best", "best_undiscounted"),
    [
        ("FrozenLake-v1", 0.012356, 0.542026, 0.823529),
        ("FrozenLake8x8-v1", 0.001100, 0.414640, 1),
        ("CliffWalking-v1", -1072.236027, -12.247898, -13),
        ("Taxi-v4", -384.804037, 6.327464, 7.93),
    ],
)
def test_exact_values_of_the_start(name, uniform, best, best_undiscounted):
    model = Model.from_gymnasium(name)
    assert model.start @ evaluate(model, uniform_policy(model), 0.99) == pytest.approx(
        uniform, abs=1e-6
    )
    for gamma, expected in ((0.99, best), (1, best_undiscounted)):
        values, actions = optimise(model, gamma)
        assert model.start @ values == pytest.approx(expected, abs=1e-6)
        # A policy that does not end would be worth NaN.
        assert evaluate(model, oracle.as_matrix(model, actions), gamma) == pytest.approx(values)
        assert is_cheap(model, gamma)


def test_always_up_on_the_cliff_has_a_value_only_with_a_discount():
    model = Model.from_gymnasium("CliffWalking-v1")
    up = oracle.as_matrix(model, [0] * 48)
    assert evaluate(model, up, 0.99)[36] == pytest.approx(-100)
    assert np.isnan(evaluate(model, up, 1)[36])
    assert not can_end(model, up)[36]


@settings(max_examples=100)
@given(oracle.models(most_states=6), SEEDS, GAMMAS)
def test_values_and_graph_match_the_oracle(model, seed, gamma):
    policy, states = oracle.random_policy(model, seed), model.states
    values = evaluate(model, policy, gamma)
    np.testing.assert_allclose(values, oracle.values(model, policy, gamma), rtol=1e-9, atol=1e-9)
    mixed = np.where(policy > 0, policy * action_values(model, values, gamma), 0).sum(axis=1)
    np.testing.assert_allclose(mixed, values, atol=1e-9)
    for given_policy, support in ((policy, policy), (None, model.legal)):
        depths = oracle.depths(model, support, [0])
        assert reachable(model, given_policy).tolist() == [depths.get(s, -1) for s in states]
        ends = [END in oracle.depths(model, support, [state]) for state in states]
        assert can_end(model, given_policy).tolist() == ends


@settings(max_examples=150)
@given(oracle.models() | oracle.models(rewards=(-1, 0, 0)), GAMMAS)
def test_the_optimum_is_the_best_of_all_policies(model, gamma):
    policies = list(oracle.deterministic_policies(model))
    best = np.fmax.reduce([oracle.values(model, policy, gamma) for policy in policies])
    try:
        values, actions = optimise(model, gamma)
    except NeverEndsError:
        assert np.isnan(best[0])
    except McrlError:
        # A loop that pays is worth more the less it is discounted.
        assert gamma == 1
        assert max(oracle.values(model, policy, 1 - 1e-8).max() for policy in policies) > 1e4
    else:
        np.testing.assert_allclose(values, best, atol=1e-8)
        chosen = oracle.as_matrix(model, actions)
        np.testing.assert_allclose(oracle.values(model, chosen, gamma), best, atol=1e-8)


def test_uncovered_states_spoil_only_those_that_lead_to_them():
    go = {"A": "B", "B": "C", "C": "end"}
    model = Model({s: {"go": [(1, to, 1)]} for s, to in go.items()}, terminal=["end"], start="A")
    policy = np.array([[1.0], [0], [1], [0]])
    np.testing.assert_equal(evaluate(model, policy, 0.5), [np.nan, np.nan, 1, 0])
    assert reachable(model, policy).tolist() == [0, 1, -1, -1]
    assert optimise(model, 1)[1].tolist() == [0, 0, 0, -1]
    with pytest.raises(McrlError, match="4 states and 1 actions"):
        evaluate(model, np.ones((2, 2)), 1)


def test_an_illegal_action_has_no_value():
    model = Model([{0: [(1, 0, 3, True)]}, {1: [(1, 0, 1)]}])
    np.testing.assert_equal(action_values(model, np.array([3, 4]), 1), [[3, np.nan], [np.nan, 4]])
    np.testing.assert_equal(evaluate(model, np.array([[1, 0], [0.5, 0.5]]), 1), [3, np.nan])


def loop(there, back):
    leave = [(1, None, -5, True)]
    return Model({"A": [[(1, "B", there)], leave], "B": [[(1, "A", back)], leave]}, start="A")


def test_a_loop_that_pays_is_unbounded():
    with pytest.raises(McrlError, match=r"unbounded.* state 'A'.*gamma="):
        optimise(loop(2, -1), 1)


def test_a_free_loop_is_not_preferred_to_ending():
    values, actions = optimise(loop(0.1 + 0.2, -0.3), 1)
    assert values == pytest.approx([-4.7, -5])
    assert actions.tolist() == [0, 1]


def test_a_gamble_on_a_trap_does_not_count_as_ending():
    gamble = {"gamble": [(0.9, None, 100, True), (0.1, "trap", 0)]}
    trap = {"trap": {"wait": [(1, "trap", 0)]}}
    values, _ = optimise(Model({"A": gamble | {"quit": [(1, 0, 1, True)]}} | trap, start="A"), 1)
    np.testing.assert_equal(values, [1, np.nan])
    with pytest.raises(NeverEndsError, match=r"state 'A'.*gamma=.*horizon="):
        optimise(Model({"A": gamble} | trap, start="A"), 1)


def test_a_trap_spoils_every_state_that_cannot_keep_clear_of_it():
    size = 20_000
    gambles = {
        state: [[(chance, state - 1, 0), (1 - chance, None, 1, True)] for chance in (0.5, 0.25)]
        for state in range(1, size + 1)
    }
    gambles[size].append([(1, None, -3, True)])
    values, actions = optimise(Model({0: [[(1, 0, 0)]]} | gambles, start=size), 1)
    assert np.isnan(values[:-1]).all()
    assert (values[-1], actions[-1]) == (-3, 2)


def two_doors(rewards):
    """One label over two inner states, each with two actions that end at once."""
    return Model.from_flat(
        states=["hall"],
        actions=range(2),
        observed=[0, 0],
        state=[0, 0, 1, 1],
        action=[0, 1, 0, 1],
        probability=[1] * 4,
        successor=[END] * 4,
        reward=rewards,
        start=[0.25, 0.75],
    )


def test_hidden_states_share_an_action_and_count_by_their_visits():
    model = two_doors([1, 1, 0, 5])
    values, actions = optimise(model, 1)
    policy = oracle.as_matrix(model, actions)
    assert actions.tolist() == [1]
    assert by_observation(model, policy, values).tolist() == [4]
    folded = by_observation(model, policy, action_values(model, values, 1), by_action=True)
    assert folded.tolist() == [[0.25, 4]]


def test_an_optimum_that_needs_hidden_state_is_refused():
    model = two_doors([1, 0, 0, 5])
    with pytest.raises(McrlError, match="state 'hall' depends on what that label hides"):
        optimise(model, 1)


def walk(size, forward):
    """Steps that cost 1 each, from a wall at 0 to the end at `size`."""
    state = np.arange(size + 1)
    targets = np.concatenate([np.maximum(state - 1, 0), np.minimum(state + 1, size)])
    chances = np.repeat([1 - forward, forward], size + 1)
    moves = sparse.coo_array((chances, (np.tile(state, 2), targets)))
    return Model.from_arrays(moves, -np.ones(size + 1), terminal=[size], start=0)


def test_values_stay_exact_when_episodes_last_an_age():
    model, expected, crossing = walk(100, 0.25), 0, 0
    for _ in range(100):
        crossing = 4 + 3 * crossing  # The mean time to get one state further.
        expected += crossing
    assert evaluate(model, uniform_policy(model), 1)[0] == pytest.approx(
        -float(expected), rel=1e-12
    )


def test_a_long_chain_is_solved_or_refused_but_never_wrong():
    model = walk(20_000, 0.5)
    assert evaluate(model, uniform_policy(model), 1)[0] == pytest.approx(
        -20_000 * 20_001, rel=1e-12
    )
    with pytest.raises(McrlError, match="last too long"):
        evaluate(walk(5000, 0.25), np.ones((5001, 1)), 1)


@pytest.mark.parametrize(("gamma", "cheap"), [(0.5, True), (0.999, False)])
def test_a_random_graph_satisfies_the_bellman_equations(gamma, cheap):
    size, rng = 5000, np.random.default_rng(0)
    rows = np.repeat(np.arange(2 * size), 3)
    moves = sparse.coo_array((np.full(6 * size, 1 / 3), (rows, rng.integers(size, size=6 * size))))
    model = Model.from_arrays(moves, rng.normal(size=(size, 2)))
    assert is_cheap(model, gamma) == cheap
    values = evaluate(model, uniform_policy(model), gamma)
    np.testing.assert_allclose(action_values(model, values, gamma).mean(axis=1), values, atol=1e-9)
    best, _ = optimise(model, gamma)
    np.testing.assert_allclose(action_values(model, best, gamma).max(axis=1), best, atol=1e-7)


def test_a_large_slippery_lake_satisfies_the_bellman_equations():
    rows = ["S" + "F" * 49, *["F" * 20 + "H" + "F" * 29, "F" * 50] * 24, "F" * 49 + "G"]
    model = Model.from_gymnasium("FrozenLake-v1", desc=rows)
    best, actions = optimise(model, 1)
    np.testing.assert_allclose(action_values(model, best, 1).max(axis=1), best, atol=1e-8)
    assert can_end(model, oracle.as_matrix(model, actions)).all()
    assert best[0] > 0.9
