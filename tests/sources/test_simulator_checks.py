import itertools
import random

import numpy as np
import pytest

import mcrl


def reset(rng):
    return 0


def step(state, action, rng):
    return 1, rng.random(), state == 1


def simulator(step=step, reset=reset, actions=2, **options):
    return mcrl.Simulator(reset, step, actions, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"step": 3}, "step must be a function"),
        ({"legal_actions": [0]}, "legal_actions must be a function"),
        ({"actions": 0}, "count of 1 or more"),
        ({"actions": ["a", "a"]}, "distinct labels"),
        ({"actions": 2.5}, "actions must be a count or a list"),
        ({"actions": "ab"}, "actions must be a count or a list"),
        ({"states": 2.5}, "states must be a count or a list"),
        ({"states": (3, 0)}, "counts start at 1"),
        ({"return_range": (1, 0)}, "low and a higher"),
        ({"return_range": 5}, "low and a higher"),
        ({"start_anywhere": True}, "draws from `states`"),
        ({"compile": True}, "needs `states`"),
        ({"compile": True, "states": 2, "actions": ["a"]}, "whole numbers"),
    ],
)
def test_a_bad_declaration_is_refused(options, message):
    with pytest.raises(mcrl.McrlError, match=message):
        simulator(**options)


_CALLS = itertools.count()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"states": 1}, "State 1, from action . in state 0, is out of range"),
        ({"states": ["a"]}, "State 0, from reset, is out of range"),
        ({"states": (2, 2)}, "State 0, from reset, is out of range"),
        ({"states": 2, "start_anywhere": lambda rng: 2}, "from start_anywhere, is out of range"),
        ({"step": lambda s, a, rng: (0, random.random(), True)}, "ignores the generator"),
        ({"step": lambda s, a, rng: (0, np.random.rand(), True)}, "ignores the generator"),
        ({"reset": lambda rng: next(_CALLS)}, "keeps something between calls"),
        ({"step": lambda s, a, rng: (0, 1.0)}, r"must give \(next_state, reward, ended\)"),
        ({"step": lambda s, a, rng: (1, np.nan, False)}, "in state 0 was nan"),
        ({"step": lambda s, a, rng: (1, None, True)}, "in state 0 was None"),
        ({"step": lambda s, a, rng: 1 / s}, "(?s)failed its check.*Traceback.*ZeroDivisionError"),
        ({"legal_actions": lambda s: [2]}, "legal_actions gave 2 for state 0"),
        ({"legal_actions": lambda s: np.array([True, False])}, "not mark them by flags"),
        (
            {"step": lambda s, a, rng: (0, len(open.__name__), True), "states": 1, "compile": True},
            "Numba cannot compile <lambda>.*drop compile=True",
        ),
    ],
)
def test_the_check_says_what_is_wrong(options, message):
    with pytest.raises(mcrl.McrlError, match=message):
        simulator(**options).check()


def test_every_run_makes_the_check():
    with pytest.raises(mcrl.McrlError, match="ignores the generator"):
        mcrl.control(simulator(lambda s, a, rng: (0, random.random(), True)))


def test_a_state_without_a_legal_action_is_named():
    stuck = simulator(legal_actions=lambda state: [] if state else [0])
    with pytest.raises(mcrl.McrlError, match="State 1 has no legal action"):
        mcrl.predict(stuck, "uniform")


def test_a_policy_may_not_take_an_illegal_action():
    with pytest.raises(mcrl.McrlError, match="action 1 in state 0, where the legal actions are 0"):
        mcrl.predict(simulator(legal_actions=lambda state: [0]), lambda state: 1)


def test_a_declared_range_gives_an_interval_and_is_held_to():
    result = mcrl.predict(simulator(return_range=(0, 2)), "uniform", episodes=5, seed=0)
    assert result.range_origin == "declared" and result.low < 1 < result.high
    with pytest.raises(mcrl.McrlError, match="range"):
        mcrl.predict(simulator(return_range=(0, 0.1)), "uniform", episodes=50, seed=0)


def test_a_state_that_is_changed_in_place_keeps_its_label():
    def step_in_place(state, action, rng):
        state["count"] += 1
        return state, 1.0, state["count"] == 3

    result = mcrl.predict(simulator(step_in_place, lambda rng: {"count": 0}), "uniform", episodes=2)
    assert result.table["value"].to_list() == [3, 2, 1]
