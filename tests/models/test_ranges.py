import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import mdp_oracle as oracle

from mcrl.models import ranges
from mcrl.models.edges import uniform_policy
from mcrl.models.model import Model
from mcrl.models.ranges import return_ranges


def at_the_start(model, policy, gamma):
    return [bound[model.start.argmax()] for bound in return_ranges(model, policy, gamma)]


def test_gymnasium_tasks():
    lake, cliff = Model.from_gymnasium("FrozenLake-v1"), Model.from_gymnasium("CliffWalking-v1")
    assert at_the_start(lake, None, 0.9) == [0, pytest.approx(0.9**5)]
    assert at_the_start(lake, None, 1) == [0, 1]
    assert at_the_start(cliff, uniform_policy(cliff), 1) == [-np.inf, -13]
    up = oracle.as_matrix(cliff, [0] * 48)
    assert at_the_start(cliff, up, 0.99) == pytest.approx([-100, -100], abs=1e-9)
    assert at_the_start(cliff, up, 1) == [-np.inf, np.inf]


@settings(max_examples=150)
@given(oracle.models(most_states=6), st.integers(0, 100), st.sampled_from([0, 0.7, 1]))
def test_bounds_are_the_extreme_returns(model, seed, gamma):
    policy = oracle.random_policy(model, seed)
    for bound, pick, sign in zip(
        return_ranges(model, policy, gamma), (min, max), (-1, 1), strict=True
    ):
        early, late = (oracle.extreme_returns(model, policy, gamma, n, pick) for n in (90, 150))
        bounded = np.isfinite(late) & np.isclose(early, late, atol=1e-9)
        np.testing.assert_allclose(bound, np.where(bounded, late, sign * np.inf), atol=1e-9)


@pytest.mark.parametrize("gamma", [0.9, 1])
@given(model=oracle.models(most_states=6))
def test_bounds_stay_valid_when_the_budget_runs_out(model, gamma):
    low, high = return_ranges(model, None, gamma)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ranges, "WORK_BUDGET", 0)
        patch.setattr(ranges, "_FEWEST_SWEEPS", 1)
        loose_low, loose_high = return_ranges(model, None, gamma)
    bounded = np.isfinite(low) | np.isfinite(high)
    assert (loose_low <= low + 1e-9)[bounded].all()
    assert (loose_high >= high - 1e-9)[bounded].all()


def test_a_discount_near_one_is_as_tight():
    model, gamma = Model([[[(1, 1, 3)]], [[(1, 0, -1)]]], start=0), 1 - 1e-7
    assert at_the_start(model, None, gamma) == pytest.approx([(3 - gamma) / (1 - gamma**2)] * 2)


def test_rewards_that_cancel_round_a_loop_are_bounded():
    model = Model(
        [[[(0.5, 1, 0.1), (0.5, 0, 0, True)]], [[(1, 2, 0.2)]], [[(1, 0, -0.3)]]], start=0
    )
    assert at_the_start(model, None, 1) == pytest.approx([0, 0])


def test_an_uncovered_state_may_take_any_action():
    model = Model([[[(1, 0, 2, True)], [(1, 0, 7, True)]]])
    assert at_the_start(model, np.zeros((1, 2)), 1) == [2, 7]
