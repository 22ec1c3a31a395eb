"""The methods for chains with many cycles. Small models are steered to each, to meet the oracle."""

import math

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


@pytest.mark.parametrize("method", ["sweeps", "lgmres", "lu"])
@settings(max_examples=60)
@given(
    model=oracle.models(most_states=8) | oracle.models(rewards=(-1e100, 0, 1e100)),
    seed=st.integers(0, 100),
    gamma=st.sampled_from([0, 0.5, 0.99, 1]),
)
def test_each_method_matches_the_oracle(method, model, seed, gamma):
    policy = oracle.random_policy(model, seed)
    sweeping = 0 if method == "sweeps" and gamma < 1 else math.inf
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(linear, "_FEW_FEEDBACK_NODES", -1)
        patch.setattr(linear, "work", lambda *_: (math.inf, sweeping))
        if method == "lu":
            patch.setattr(linear, "_lgmres", lambda *_, **__: False)
        values = evaluate(model, policy, gamma)
    expected, scale = oracle.values(model, policy, gamma), np.abs(model.reward).max()
    np.testing.assert_allclose(values, expected, rtol=1e-11, atol=1e-11 * scale)


def well_mixed(length, reward):
    """Every step pays `reward`, and ends the episode one time in `length`."""
    size = 3000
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


@pytest.mark.parametrize("length", [20, 1e6, 1e10])
@pytest.mark.parametrize("reward", [0, 1e-200, -1, 1e100])
def test_a_well_mixed_chain_is_accurate_at_any_scale(length, reward):
    model = well_mixed(length, reward)
    values = evaluate(model, uniform_policy(model), 1)
    np.testing.assert_allclose(values, length * reward, rtol=1e-12)


def test_a_well_mixed_chain_that_lasts_too_long_is_refused():
    model = well_mixed(1e15, 1)
    with pytest.raises(McrlError, match="last too long"):
        evaluate(model, uniform_policy(model), 1)
