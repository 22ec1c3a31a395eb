import pickle
from collections import namedtuple
from enum import Enum

import numpy as np
import pytest

import mcrl

Place = namedtuple("Place", "x y")
Colour = Enum("Colour", "RED GREEN")


def paying(states, actions=("a", "b")):
    """One step, which pays ten times the state's position in the list, plus the action's."""
    return mcrl.Model(
        {
            state: {action: [(1.0, None, 10 * s + a, True)] for a, action in enumerate(actions)}
            for s, state in enumerate(states)
        }
    )


@pytest.mark.parametrize("name", ["lake", "paired", "log control", "cliff"])
def test_a_pickled_result_is_the_same_result(run, name):
    result = run(name)
    values = getattr(result, "V", None)
    copy = pickle.loads(pickle.dumps(result))
    assert type(copy) is type(result) and type(copy).__module__ == "mcrl.results.types"
    assert repr(copy) == repr(result) and copy.to_dict() == result.to_dict()
    assert getattr(copy, "V", None) == values


@pytest.mark.parametrize(
    "states",
    [
        ["x", "y"],
        [3, -1],
        [0.5, 2.0],
        [(0, "a"), (1, "b")],
        [(0,), (1,)],
        [Place(0, 1), Place(1, 0)],
    ],
    ids=str,
)
def test_values_are_mappings_from_the_users_labels(states):
    first, second = states
    assert mcrl.solve(paying(states)).V == {first: 1, second: 11}
    Q = mcrl.solve(paying(states), values="action").Q
    assert Q == {(first, "a"): 0, (first, "b"): 1, (second, "a"): 10, (second, "b"): 11}
    assert len(Q) == 4 and (first, "c") not in Q and first not in Q


@pytest.mark.parametrize(
    "labels",
    [
        [1, "one"],
        ["start", (1, "a,b")],
        ["start", Place(1, 2)],
        [(0, 0.5), (0.5, 0)],
        [((0, 1), 2), ((0, 2), 1)],
        [(0, 1), (0, 1, 2)],
        [None, frozenset({1})],
        list(Colour),
    ],
    ids=str,
)
def test_labels_that_the_table_flattens_or_writes_as_text_are_found(labels):
    Q = mcrl.solve(paying(labels, labels), values="action").Q
    assert [Q[state, action] for state in labels for action in labels] == [0, 1, 10, 11]
    assert sorted(Q[key] for key in Q) == [0, 1, 10, 11]


def test_labels_that_print_alike_keep_their_own_values():
    for labels in ([1, "1"], [(1, "a"), ("1", "a")]):
        apart = mcrl.solve(paying([0, 1])).V
        V = mcrl.solve(paying(labels)).V
        assert [V[label] for label in labels] == [apart[0], apart[1]] and apart[0] != apart[1]


def test_numpy_keys_find_plain_labels(run):
    V = run("blackjack").V
    (value,) = run("blackjack").table.filter(state_0=20, state_1=10, state_2=0)["value"]
    assert V[20, 10, False] == V[np.array([20, 10, 0])] == V[np.int8(20), 10.0, np.False_] == value
    assert run("cliff").V[np.int64(36)] == -13
    assert mcrl.solve(paying([(0, 0.5), (0.5, 0)])).V[np.array([0.5, 0])] == 11


def test_under_a_horizon_the_step_comes_first():
    model = mcrl.Model({(0, 1): {"stay": [(1.0, (0, 1), 1)]}})
    V, Q = mcrl.solve(model, horizon=3).V, mcrl.solve(model, horizon=3, values="action").Q
    assert V == {(0, (0, 1)): 3, (1, (0, 1)): 2, (2, (0, 1)): 1}
    assert Q[1, (0, 1), "stay"] == 2
    with pytest.raises(KeyError, match=r"A key is \[step, state\], such as \(0, \(0, 1\)\)"):
        V[0, 1]


def test_controls_v_is_the_greedy_value_and_untried_actions_have_none(run):
    result = run("blackjack barely learned")
    assert len(result.Q) == result.table["value"].count() < len(result.table)
    assert len(result.V) == result.table["greedy"].sum() > 0
    assert all(value == result.Q[state, result.policy(state)] for state, value in result.V.items())


def test_a_loaded_run_has_the_same_values(tmp_path):
    result = mcrl.control(paying([(0, "a"), (1, "b")]), episodes=200, save=tmp_path / "a.run")
    loaded = mcrl.load(tmp_path / "a.run")
    assert loaded.V == {(0, "a"): 1, (1, "b"): 11} and loaded.Q == result.Q


def test_values_are_read_only_and_print_briefly(run):
    V = run("cliff").V
    with pytest.raises(TypeError):
        V[0] = 1
    assert repr(V).startswith("{0: -14.0, 1: -13.0") and repr(V).endswith(f"{len(V) - 6} more}}")


def test_what_a_result_lacks_names_the_mend(run):
    for name, wanted, mend in [
        ("lake", "Q", 'values="action"'),
        ("lake q", "V", 'values="state"'),
        ("stepped", "V", "bins="),
    ]:
        assert not hasattr(run(name), wanted)
        with pytest.raises(mcrl.McrlError, match=mend):
            getattr(run(name), wanted)
