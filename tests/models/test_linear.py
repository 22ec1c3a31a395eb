"""The linear solvers. Small models are steered to each, to meet the oracle."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import mdp_oracle as oracle

from mcrl.core.errors import McrlError
from mcrl.models import linear
from mcrl.models.edges import uniform_policy
from mcrl.models.model import END, Model
from mcrl.models.solver import evaluate


def by_lgmres_alone(system, guess):
    values = linear._by_lgmres(system, guess, least_gain=0)
    assert values is not None
    return values


@pytest.mark.parametrize("method", ["ordered lu", "lgmres", "lu after lgmres"])
@settings(max_examples=60)
@given(
    model=oracle.models(most_states=8) | oracle.models(rewards=(-1e100, 0, 1e100)),
    seed=st.integers(0, 100),
    gamma=st.sampled_from([0, 0.5, 0.99, 1]),
)
def test_each_method_matches_the_oracle(method, model, seed, gamma):
    policy = oracle.random_policy(model, seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(linear, "SMALL", 0)
        if method != "ordered lu":
            patch.setattr(linear, "_FEW_CYCLES", -1)
        if method == "lgmres":
            patch.setattr(linear, "_with_many_cycles", by_lgmres_alone)
        if method == "lu after lgmres":
            patch.setattr(linear, "_by_lgmres", lambda *_, **__: None)
        values = evaluate(model, policy, gamma)
    expected, scale = oracle.values(model, policy, gamma), np.abs(model.reward).max()
    np.testing.assert_allclose(values, expected, rtol=1e-11, atol=1e-11 * scale)


def well_mixed(length, reward, size=3000):
    """Every step pays `reward`, and ends the episode one time in `length`."""
    successor = np.random.default_rng(0).integers(size, size=(size, 4))
    successor[:, 0] = END
    return Model.from_flat(
        states=range(size),
        actions=["go"],
        state=np.repeat(np.arange(size), 4),
        action=np.zeros(4 * size),
        probability=np.tile([1 / length] + [(1 - 1 / length) / 3] * 3, size),
        successor=successor.ravel(),
        reward=np.full(4 * size, reward),
    )


@pytest.mark.parametrize("length", [20, 1e6, 1e10, 1e15])
@pytest.mark.parametrize("reward", [0, 1e-200, -1, 1e100])
def test_a_well_mixed_chain_is_accurate_at_any_scale(length, reward):
    model = well_mixed(length, reward)
    values = evaluate(model, uniform_policy(model), 1)
    np.testing.assert_allclose(values, length * reward, rtol=1e-12)


def test_a_chain_too_long_for_lgmres_and_too_wide_for_lu_is_refused():
    model = well_mixed(1e15, 1, size=20_000)
    with pytest.raises(McrlError, match="last too long"):
        evaluate(model, uniform_policy(model), 1)


@pytest.mark.parametrize("length", [20, 1e6, 1e10, 5e12])
@pytest.mark.parametrize("scale", [1e-200, 1, 1e100])
def test_lgmres_agrees_with_lu_when_values_differ(length, scale, monkeypatch):
    model = well_mixed(length, scale * np.random.default_rng(0).random(4000), size=1000)
    expected = evaluate(model, uniform_policy(model), 1)
    monkeypatch.setattr(linear, "SMALL", 0)
    monkeypatch.setattr(linear, "_FEW_CYCLES", -1)
    monkeypatch.setattr(linear, "_with_many_cycles", by_lgmres_alone)
    np.testing.assert_allclose(evaluate(model, uniform_policy(model), 1), expected, rtol=1e-12)


def test_a_small_residual_does_not_pass_for_a_small_error():
    """Every state is worth 1, but all except the last collect it at 1e-20 a step."""
    mixed, size = well_mixed(1e20, 0), 3000
    model = Model.from_flat(
        states=range(size + 1),
        actions=["go"],
        state=np.append(np.repeat(np.arange(size), np.diff(mixed.first)), size),
        action=np.zeros(len(mixed.reward) + 1),
        probability=np.append(mixed.probability, 1),
        successor=np.append(mixed.successor, END),
        reward=np.append(mixed.successor == END, 1.0),
    )
    np.testing.assert_allclose(evaluate(model, uniform_policy(model), 1), 1, rtol=1e-12)


def rational_values(model, policy):
    """Undiscounted values without any rounding, by substituting for one state after another."""
    rows = {}
    for state in model.states:
        row = rows[state] = {"reward": Fraction(0)}
        for chance, following, reward in oracle.steps(model, policy, state):
            row[following] = row.get(following, 0) + Fraction(chance)
            row["reward"] += Fraction(chance) * Fraction(reward)
    for state, row in rows.items():
        row.pop(state, None)
        leaving = sum(row.values()) - row["reward"]
        row.update({key: value / leaving for key, value in row.items()})
        for other in rows.values():
            if chance := other.pop(state, 0):
                other.update({key: other.get(key, 0) + chance * row[key] for key in row})
    return [float(row["reward"]) for row in rows.values()]


@pytest.mark.parametrize("action", range(4))
@pytest.mark.parametrize("epsilon", [1e-2, 1e-9])
def test_a_policy_that_almost_never_leaves_the_cliff(action, epsilon):
    model = Model.from_gymnasium("CliffWalking-v1")
    policy = (1 - epsilon) * oracle.as_matrix(model, [action] * 48) + epsilon / 4
    expected = rational_values(model, policy)
    np.testing.assert_allclose(evaluate(model, policy, 1), expected, rtol=1e-12)


@settings(max_examples=100)
@given(st.integers(0, 10**6), st.sampled_from([3, 10, 30]))
def test_chains_with_several_traps_are_exact_in_every_state(seed, digits):
    size, rng = 9, np.random.default_rng(seed)
    state = np.repeat(np.arange(size), 3)
    successor = rng.integers(size, size=(size, 3))
    successor[:, 0] = np.arange(size) - 1  # so that every state leads to END
    weight = 10 ** (-digits * rng.random((size, 3)))
    model = Model.from_flat(
        states=range(size),
        actions=["go"],
        state=state,
        action=np.zeros_like(state),
        probability=(weight / weight.sum(axis=1, keepdims=True)).ravel(),
        successor=successor.ravel(),
        reward=rng.random(len(state)) < 0.2,
    )
    policy = uniform_policy(model)
    expected = rational_values(model, policy)
    np.testing.assert_allclose(evaluate(model, policy, 1), expected, rtol=1e-12)
