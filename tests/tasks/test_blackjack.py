from collections import Counter

import gymnasium
import numpy as np
import pytest
from models import mdp_oracle as oracle
from scipy.stats import norm

from mcrl.models.edges import uniform_policy
from mcrl.models.horizon import starting_at, with_horizon
from mcrl.models.ranges import return_ranges
from mcrl.models.solver import action_values, by_observation, evaluate, optimise
from mcrl.tasks.blackjack import STICK, gymnasium_blackjack, textbook_blackjack


def stick_on(model, total):
    return oracle.as_matrix(model, [int(state[0] < total) for state in model.states])


def behind(model, label):
    return np.flatnonzero(model.observed == model.states.index(label))


def test_exact_values():
    model = gymnasium_blackjack(natural=False, sab=True)
    assert model.start @ evaluate(model, stick_on(model, 20), 1) == pytest.approx(
        -0.350111, abs=1e-6
    )
    assert model.start @ optimise(model, 1)[0] == pytest.approx(-0.043113, abs=1e-6)
    low, high = return_ranges(model, None, 1)
    assert (low.min(), high.max()) == (-1, 1)


@pytest.mark.parametrize("model", [gymnasium_blackjack(), textbook_blackjack()])
def test_the_strategy_chart(model):
    lowest_stick = [[17, 13, 13, 12, 12, 12, 17, 17, 17, 17], [19] + [18] * 7 + [19, 19]]
    for (total, dealer, ace), action in zip(model.states, optimise(model, 1)[1], strict=True):
        assert (action == STICK) == (total >= lowest_stick[ace][dealer - 1])


def test_a_natural_hides_behind_a_soft_21():
    model = gymnasium_blackjack()
    policy, inner = stick_on(model, 20), behind(model, (21, 10, 1))
    values = evaluate(model, policy, 1)
    assert values[inner] == pytest.approx([0.888576, 0.923077], abs=1e-6)
    label = model.states.index((21, 10, 1))
    assert 0.9 < by_observation(model, policy, values)[label] < 0.92
    # A player who never hits has 21 only as a natural, and so does one who starts there.
    assert by_observation(model, stick_on(model, 0), values)[label] == values[inner[1]]
    assert starting_at(model, label).start[inner].tolist() == [0, 1]


@pytest.mark.parametrize("model", [gymnasium_blackjack(), textbook_blackjack()])
def test_a_natural_beats_three_sevens(model):
    sticking = action_values(model, np.zeros(len(model.observed)), 1)[:, STICK]
    plain, natural = sticking[behind(model, (21, 7, 1))]
    assert natural == pytest.approx(1)
    assert plain < 0.93


def test_example_5_4():
    model = textbook_blackjack()
    assert len(model.states) == 200
    model = starting_at(model, model.states.index((13, 2, 1)))
    assert model.start @ evaluate(model, stick_on(model, 20), 1) == pytest.approx(
        -0.277204, abs=1e-6
    )


def test_a_long_horizon_changes_nothing():
    model = with_horizon(gymnasium_blackjack(), 1000)
    assert model.start @ optimise(model, 1)[0] == pytest.approx(-0.043113, abs=1e-6)


class Dealt:
    """A faster stand-in for the generator from which Gymnasium draws its cards."""

    def __init__(self, seed):
        self.draws = iter(np.random.default_rng(seed).random(1_000_000).tolist())

    def choice(self, cards):
        return cards[int(next(self.draws) * len(cards))]


@pytest.mark.parametrize("natural", [False, True])
@pytest.mark.parametrize("sab", [False, True])
def test_the_model_matches_gymnasiums_sampler(natural, sab):
    """Count each (observation, action, reward, ended) under uniform play, and compare."""
    episodes, model = 30_000, gymnasium_blackjack(natural, sab)
    env = gymnasium.make("Blackjack-v1", natural=natural, sab=sab).unwrapped
    env.np_random, seen = Dealt(0), Counter()
    for _ in range(episodes):
        (state, _), ended = env.reset(), False
        while not ended:
            action = env.np_random.choice([0, 1])
            following, reward, ended, _, _ = env.step(action)
            seen[state, action, reward, ended] += 1
            state = following

    halves = [uniform_policy(model) * one for one in np.eye(2)]
    expected, present = Counter(), dict(enumerate(model.start * episodes))
    while present:
        arriving = Counter()
        for inner, count in present.items():
            for action, half in enumerate(halves):
                for chance, to, reward in oracle.steps(model, half, inner):
                    label = model.states[model.observed[inner]]
                    expected[label, action, reward, to < 0] += count * chance
                    arriving[to] += count * chance
        present = {inner: count for inner, count in arriving.items() if inner >= 0}

    assert set(seen) <= set(expected)
    # Counts are close to Poisson. Pooling over the dealer's card sharpens the test.
    for pool in (lambda key: key, lambda key: (key[0][::2], *key[1:])):
        gaps, means = Counter(), Counter()
        for key, mean in expected.items():
            gaps[pool(key)] += seen[key] - mean
            means[pool(key)] += mean
        scores = [abs(gaps[key]) / mean**0.5 for key, mean in means.items() if mean > 20]
        assert max(scores) < norm.isf(1e-4 / len(scores))
