"""The prediction rules, called directly, on episodes that can be worked by hand."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcrl.core.intrinsics import list_flagged
from mcrl.core.views import Discounts
from mcrl.methods import importance, prediction
from mcrl.stats.moments import Moments

# Two episodes: states 0, 1, 0 with rewards 1, -1, 5; then state 1 with reward 2.
STATES = np.array([0, 1, 0, 1], np.uint32)
REWARDS = np.array([1.0, -1.0, 5.0, 2.0])
RATIOS = np.array([2.0, 0.5, 3.0, 4.0])
LAST = np.array([False, False, True, True])
DISCOUNTS = np.array([0.5, 0.5, 0.0, 0.0])
RETURNS = np.array([1 - 0.5 + 1.25, -1 + 2.5, 5.0, 2.0])
EVERY = np.arange(4, dtype=np.uint32)


def filled(rule, *arguments, size=4):
    rule(*arguments, out := np.empty(size))
    return out


def narrowed(weights):
    return (weights[::2] * 2.0 ** weights[1::2]).tolist()


@pytest.mark.parametrize("discounts", [DISCOUNTS, Discounts(0.5, LAST)])
def test_returns(discounts):
    assert filled(prediction.discounted_returns, REWARDS, discounts).tolist() == RETURNS.tolist()


def test_the_box_of_section_5_1():
    is_first, table = np.empty(4, bool), Moments.empty(2, weighted=False)
    prediction.first_visits(STATES, LAST, 1, np.zeros(2, np.uint32), is_first)
    assert is_first.tolist() == [True, True, False, True]
    prediction.average_returns(STATES, RETURNS, EVERY[is_first], table.rows)
    assert table.weighted_mean().tolist() == [1.75, (1.5 + 2) / 2]


def test_a_constant_step_size_goes_backwards_through_each_episode():
    V = np.array([8.0, 0.0])
    prediction.constant_alpha(STATES, RETURNS, EVERY, LAST, 0.5, V)
    assert V.tolist() == [((8 + 5) / 2 + 1.75) / 2, (1.5 / 2 + 2) / 2]


@pytest.mark.parametrize(
    ("own_action", "weights"), [(True, [3, 1.5, 3, 4]), (False, [1.5, 3, 1, 1])]
)
def test_weights_and_their_average(own_action, weights):
    found = filled(importance.importance_weights, RATIOS, 1.0 - LAST, own_action, size=8)
    assert narrowed(found) == weights
    table = Moments.empty(2, weighted=True)
    importance.average_weighted_returns(STATES, RETURNS, found, EVERY, table.rows)
    expected = [np.average(RETURNS[s::2], weights=weights[s::2]) for s in range(2)]
    assert table.weighted_mean() == pytest.approx(expected)


def test_a_product_of_thousands_of_ratios_keeps_its_exponent():
    last = np.arange(3000) == 2999
    weights = filled(importance.importance_weights, np.full(3000, 2.0), 1.0 - last, True, size=6000)
    assert np.log2(weights[0]) + weights[1] == 3000


@given(st.lists(st.floats(1e-250, 1e250), min_size=1, max_size=30))
@settings(derandomize=True, deadline=None)
def test_a_product_of_any_ratios_is_the_exact_one(ratios):
    weights, goes_on = np.empty(2 * len(ratios)), np.arange(len(ratios))[::-1].clip(max=1) * 1.0
    importance.importance_weights(np.array(ratios), goes_on, True, weights)
    ours = Fraction(weights[0]) * Fraction(2) ** int(weights[1])
    assert float(ours / math.prod(map(Fraction, ratios))) == pytest.approx(1, rel=1e-13)


def test_per_decision_weighs_each_reward_by_the_decisions_before_it():
    targets = filled(importance.per_decision_returns, REWARDS, RATIOS, DISCOUNTS, True)
    assert (targets[0], targets[3]) == (2 * 1 + 0.5 * 1 * -1 + 0.25 * 3 * 5, 8)


def test_doubly_robust_without_a_fit_is_per_decision():
    steps, nothing = (REWARDS, RATIOS, DISCOUNTS), np.zeros(4)
    robust = filled(importance.doubly_robust_returns, *steps, nothing, nothing, True)
    assert robust.tolist() == filled(importance.per_decision_returns, *steps, True).tolist()


def test_discounting_aware_without_a_discount_is_plain_importance_sampling():
    targets, discounts = np.empty(4), Discounts(1.0, LAST)
    rule = importance.discounting_aware_returns
    weights = filled(rule, REWARDS, RATIOS, discounts, True, targets, size=8)
    assert (targets.tolist(), narrowed(weights)) == ([5, 4, 5, 2], [3, 1.5, 3, 4])


def test_a_ratio_is_0_where_the_behaviour_never_acts():
    assert importance.importance_ratios(np.array([0.5, 1]), np.array([0.25, 0])).tolist() == [2, 0]


@given(st.lists(st.booleans(), max_size=200))
def test_flags_are_listed_as_numpy_lists_them(flags):
    positions = np.empty(sum(flags), np.uint32)
    assert list_flagged(np.array(flags, bool), positions) == sum(flags)
    assert positions.tolist() == np.flatnonzero(flags).tolist()
