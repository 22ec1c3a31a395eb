import pickle
from collections import namedtuple

import gymnasium
import numpy as np
import pytest
import scipy
from scipy import sparse

from mcrl.core.errors import McrlError
from mcrl.models import checks
from mcrl.models.model import END, Model

TRANSITIONS = np.array(
    [[[0.5, 0.5, 0], [0, 0, 1]], [[0, 0, 0], [0.25, 0, 0.75]], [[0, 0, 1], [0, 0, 1]]]
)
REWARDS = np.array([[1.0, 2], [3, 4], [0, 0]])
BY_SUCCESSOR = np.repeat(REWARDS[:, :, None], 3, axis=2)
OUTCOMES = {
    0: {0: [(0.5, 0, 1), (0.5, 1, 1)], 1: [(1, 2, 2)]},
    1: {1: [(0.25, 0, 4), (0.75, None, 4, True)]},
    2: {},
}


def per_action(array):
    return [sparse.csr_matrix(array[:, action]) for action in range(2)]


def flat(**changes):
    columns = {
        "states": ["a", "b"],
        "actions": ["go", "stop"],
        "state": [1, 0],
        "action": [0, 0],
        "probability": [1, 1],
        "successor": [END, 1],
        "reward": [2, 1],
    }
    return Model.from_flat(**columns | changes)


def test_outcomes_are_stored_by_row():
    model = Model(OUTCOMES, start=0)
    assert model.first.tolist() == [0, 2, 3, 3, 5, 5, 5]
    assert model.successor.tolist() == [0, 1, END, 0, END]
    assert model.probability.tolist() == [0.5, 0.5, 1, 0.25, 0.75]
    assert model.reward.tolist() == [1, 1, 2, 4, 4]
    assert model.legal.tolist() == [[True, True], [False, True], [False, False]]
    assert repr(model) == "Model('model': 3 states, 2 actions, 5 outcomes)"


@pytest.mark.parametrize(
    "transitions",
    [
        TRANSITIONS,
        TRANSITIONS.tolist(),
        TRANSITIONS.astype(np.float32),
        sparse.csr_array(TRANSITIONS.reshape(6, 3)),
        # SciPy has sparse arrays of three dimensions from 1.15.
        *([] if scipy.__version__.startswith("1.14.") else [sparse.coo_array(TRANSITIONS)]),
        per_action(TRANSITIONS),
    ],
)
@pytest.mark.parametrize(
    "rewards", [REWARDS, BY_SUCCESSOR, sparse.csr_array(REWARDS), per_action(BY_SUCCESSOR)]
)
def test_every_form_gives_the_same_model(transitions, rewards):
    model = Model.from_arrays(transitions, rewards, start=0, terminal=[2])
    assert model.fingerprint() == Model.from_outcomes(OUTCOMES, start=0).fingerprint()


def test_a_reward_per_state_is_paid_on_leaving_it():
    model = Model.from_arrays(TRANSITIONS, [7, 8, 9], terminal=np.array([False, False, True]))
    assert model.reward.tolist() == [7, 7, 7, 8, 8]


def test_flat_outcomes_may_come_in_any_order():
    assert flat().reward.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        (None, [0.5, 0.5, 0]),
        ("b", [0, 1, 0]),
        ((0, 1), [1, 0, 0]),
        ({"b": 0.75, (0, 1): 0.25}, [0.25, 0.75, 0]),
        ([0.1, 0.9, 0], [0.1, 0.9, 0]),
    ],
)
def test_forms_of_start(start, expected):
    labels = [(0, 1), "b", "end"]
    model = Model.from_arrays(TRANSITIONS, REWARDS, states=labels, terminal="end", start=start)
    assert model.start.tolist() == expected


def test_outcomes_are_dropped_only_at_zero_probability_and_rows_renormalised():
    third = 0.333333
    model = Model([[[(third, 0, 1), (0, 0, np.nan), (third, 0, 2), (third, 0, 3)]]])
    assert model.reward.tolist() == [1, 2, 3]
    assert model.probability.sum() == pytest.approx(1, abs=1e-15)


def test_labels_are_the_users_own():
    Shop = namedtuple("Shop", ["stock", "day"])
    monday = Shop(np.int64(-1), "Mon")
    model = Model({monday: {"order": [(1, Shop(0, "Tue"), 1)]}}, terminal=[Shop(0, "Tue")])
    assert model.state_names == ("stock", "day")
    assert [repr(state.stock) for state in model.states] == ["-1", "0"]
    assert model.actions == ("order",)
    assert model.successor.tolist() == [END]


def test_a_model_cannot_change_even_after_pickling():
    start = np.array([1.0, 0, 0])
    original = Model(OUTCOMES, start=start)
    start[:] = [0, 1, 0]
    for model in (original, pickle.loads(pickle.dumps(original))):
        assert model.fingerprint() == Model(OUTCOMES, start=0).fingerprint()
        with pytest.raises(AttributeError):
            model.name = "other"
        with pytest.raises(ValueError, match="read-only"):
            model.reward[0] = 5


def test_the_fingerprint_follows_the_content():
    changes = [{}, {"reward": [2, 3]}, {"states": "ac"}, {"start": [1, 0]}, {"action": [1, 0]}]
    assert len({flat(**change).fingerprint() for change in changes}) == len(changes)
    assert flat(name="other").fingerprint() == flat().fingerprint()


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        ([(0.5, "A", 0), (0.4, "A", 0)], "sum to 0.9"),
        ([(0, "A", 0)], "sum to 0"),
        ([(1.5, "A", 0), (-0.5, "A", 0)], "probability is -0.5"),
        ([(np.nan, "A", 0)], "probability is nan"),
        ([(1, "A", np.nan)], "reward is nan"),
        ([(1, "A", -np.inf)], "reward is -inf"),
        ([(1, "A", 1e101)], "reward is 1e"),
        ([(1, "Z", 0)], "next state 'Z' is not one of"),
        ([(1, "A")], "cannot read"),
        ([(1, "A", "much")], "cannot read"),
        ([(1, "A", 0, "no")], "cannot read"),
        ((1, "A", 0), "a list of outcomes"),
    ],
)
def test_a_bad_outcome_is_named_by_state_and_action(listed, message):
    with pytest.raises(McrlError, match=f"State 'B', action 'run': .*{message}"):
        Model({"A": {"walk": [(1, "B", 0)]}, "B": {"run": listed}})


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Model({}), "empty"),
        (lambda: Model({"A": {"go": []}}), "No state has an action"),
        (lambda: Model({"A": 3}), "State 'A' has 3 in place of its actions"),
        (lambda: Model(TRANSITIONS), "use Model.from_arrays"),
        (lambda: Model(OUTCOMES, start=2), "state 2 .* terminal"),
        (lambda: Model(OUTCOMES, start=-1), "names -1, which is not a state"),
        (lambda: Model(OUTCOMES, start={0: 0.5}), "sum to 0.5"),
        (lambda: Model(OUTCOMES, start=[2, -1, 0]), "state 1 the probability -1"),
        (lambda: Model(OUTCOMES, start=[1, 0]), r"shape \(2,\)"),
        (lambda: Model(OUTCOMES, state_names=["x", "y"]), "one name for each"),
        (lambda: Model.from_arrays(TRANSITIONS.swapaxes(0, 1), REWARDS), "swapaxes"),
        (lambda: Model.from_arrays(TRANSITIONS, REWARDS.T), r"`rewards` has shape \(2, 3\)"),
        (lambda: Model.from_arrays([[[1], [1, 0]]], [0]), "rectangular"),
        (lambda: Model.from_arrays([sparse.eye(2), sparse.eye(3)], [0, 0]), "Each action needs"),
        (lambda: Model.from_arrays(TRANSITIONS, REWARDS, states="aab"), "'a' twice"),
        (lambda: Model.from_arrays(TRANSITIONS, REWARDS, actions=["a"]), "has 1 labels"),
        (lambda: Model.from_arrays(TRANSITIONS, REWARDS, terminal=[3]), "`terminal` names 3"),
        (lambda: Model.from_arrays(TRANSITIONS / 2, REWARDS, states="xyz"), "State 'x', action 0"),
        (lambda: Model.from_arrays(sparse.coo_array((10**9, 10**9)), [0]), "limit is 10,000,000"),
        (lambda: flat(actions=range(10**8)), "200,000,000 state-action pairs"),
        (lambda: flat(successor=[2, 1]), "State 'b', action 'go': the successor 2"),
        (lambda: flat(state=[2, 0]), "positions from 0 to 1"),
        (lambda: flat(action=[0.5, 0]), "whole numbers"),
        (lambda: flat(reward=[1]), "one entry per outcome"),
        (lambda: flat(observed=[1, 0]), "ascending"),
        (lambda: flat(states="a", observed=[0, 0], action=[0, 1]), "different legal actions"),
        (lambda: Model.from_gymnasium("Blackjack-v1"), "no attribute `P`"),
        (lambda: Model.from_gymnasium("FrozenPond-v1"), "cannot make FrozenPond-v1"),
        (lambda: Model.from_gymnasium("FrozenLake-v1", success_rate=1.5), "probability is -0.25"),
        (lambda: Model.from_gymnasium(gymnasium.make("Taxi-v4"), is_rainy=True), "already made"),
    ],
)
def test_bad_input_is_explained(build, message):
    with pytest.raises(McrlError, match=message):
        build()


def test_the_limit_on_outcomes(monkeypatch):
    monkeypatch.setattr(checks, "MAX_ENTRIES", 3)
    with pytest.raises(McrlError, match="4 outcomes, and the limit is 3"):
        Model([[[(0.25, 0, 0)] * 4]])


@pytest.mark.parametrize(
    ("name", "options"), [("FrozenLake-v1", {"is_slippery": False}), ("CliffWalking-v1", {})]
)
def test_the_layout_matches_the_moves(name, options):
    model = Model.from_gymnasium(name, **options)
    cells, width = model.layout.cells, len(model.layout.cells[0])
    assert "".join(cells).index("S") == model.start.argmax()
    centre = 2 * width + 2 if name == "FrozenLake-v1" else width + 1
    for action, (down, right) in enumerate(model.layout.moves):
        target = centre + down * width + right
        expected = END if "".join(cells)[target] == "H" else target
        assert model.successor[model.first[4 * centre + action]] == expected


def by_action(states, actions):
    """Action a moves a states on, and pays 10 a + the state that is left."""
    moves = [np.roll(np.eye(states), action, axis=1) for action in range(actions)]
    return moves, [10.0 * action + np.arange(states) for action in range(actions)]


def same_model(one, other):
    return Model.from_arrays(*one).fingerprint() == Model.from_arrays(*other).fingerprint()


def test_a_list_of_dense_matrices_has_one_for_each_action():
    moves, pays = by_action(3, 2)
    plain = np.stack(moves, axis=1), np.stack(pays, axis=1)
    assert same_model((moves, pays), plain)
    assert same_model((list(plain[0]), list(plain[1])), plain)


def test_with_as_many_actions_as_states_a_list_of_arrays_is_ambiguous():
    moves, pays = by_action(3, 3)
    moves[1] = moves[0]
    plain = np.stack(moves, axis=1), np.stack(pays, axis=1)
    sparse_moves = [sparse.csr_array(matrix) for matrix in moves]
    for given in ((moves, plain[1]), (plain[0], pays), (sparse_moves, pays)):
        with pytest.raises(McrlError, match=r"ambiguous.*np\.stack"):
            Model.from_arrays(*given)
    assert same_model((plain[0].tolist(), plain[1].tolist()), plain)
    assert same_model((sparse_moves, [np.tile(pay[:, None], 3) for pay in pays]), plain)
