import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import mdp_oracle as oracle

from mcrl.core.errors import McrlError
from mcrl.core.labels import Timed
from mcrl.models.horizon import starting_at, with_horizon
from mcrl.models.model import Model
from mcrl.models.solver import evaluate, is_cheap, optimise

LOOP = Model({"A": {"stay": [(1, "A", 1)]}})
LINE = Model({"A": [[(1, "B", 1)]], "B": [[(1, "C", 2)]], "C": []}, start="A")


def test_a_cut_is_an_ending_only_under_a_horizon():
    assert evaluate(LOOP, np.ones((1, 1)), 0.5).tolist() == [2]
    short = with_horizon(LOOP, 2)
    assert list(short.states) == [Timed(0, "A"), Timed(1, "A")]
    assert evaluate(short, np.ones((2, 1)), 0.5).tolist() == [1.5, 1]
    assert pickle.loads(pickle.dumps(short)).fingerprint() == short.fingerprint()


def test_frozen_lake_within_its_time_limit():
    lake = Model.from_gymnasium("FrozenLake-v1")
    model = with_horizon(lake, 100)
    assert model.start @ optimise(model, 1)[0] == pytest.approx(0.744190, abs=1e-6)
    assert model.layout == lake.layout
    assert is_cheap(with_horizon(Model.from_gymnasium("Taxi-v4"), 200), 1)


@given(oracle.models(), st.integers(0, 100), st.integers(1, 6))
def test_values_match_backward_induction(model, seed, horizon):
    policy, timed = oracle.random_policy(model, seed), with_horizon(model, horizon)
    moves = [list(oracle.steps(model, policy, state)) for state in model.states]
    left = [[0.0] * (len(moves) + 1)]
    for _ in range(horizon):
        left.append([sum(p * (r + left[-1][to]) for p, to, r in step) for step in moves] + [0.0])
    values = evaluate(timed, policy[[label.state for label in timed.states]], 1)
    assert values == pytest.approx([left[horizon - step][state] for step, state in timed.states])


def test_a_horizon_longer_than_any_episode_costs_nothing():
    assert list(with_horizon(LINE, 10**30).states) == [Timed(0, "A"), Timed(1, "B")]


@pytest.mark.parametrize("horizon", [0, 10**12])
def test_a_horizon_out_of_bounds_is_refused(horizon):
    with pytest.raises(McrlError, match="horizon"):
        with_horizon(LOOP, horizon)


def test_starting_elsewhere():
    assert starting_at(LINE, 1).start.tolist() == [0, 1, 0]
    assert LINE.start.tolist() == [1, 0, 0]
    with pytest.raises(McrlError, match="'C' is terminal"):
        starting_at(LINE, 2)
    with pytest.raises(McrlError, match="no state number 3"):
        starting_at(LINE, 3)
