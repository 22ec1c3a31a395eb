"""Every form of a policy, on every kind of source."""

import random
from collections import defaultdict

import gymnasium
import numpy as np
import pandas as pd
import polars as pl
import pytest
from small_logs import column, log_of

import mcrl

LAKE, RUN = "FrozenLake-v1", {"episodes": 150, "seed": 0}
MOVES = [1, 2, 1, 0, 1, 0, 1, 0, 2, 1, 1, 0, 0, 2, 2, 0]
CHANCES = 0.1 + 0.6 * np.eye(4)[MOVES]
TABLE = {"state": list(range(16)), "action": MOVES}
CERTAIN = {
    "array": np.array(MOVES),
    "floats": np.array(MOVES, float),
    "one-hot": np.eye(4)[MOVES],
    "dict": dict(enumerate(MOVES)),
    "dict of NumPy": dict(zip(np.arange(16), np.array(MOVES), strict=True)),
    "dict of text": {str(state): f"{move}.0" for state, move in enumerate(MOVES)},
    "defaultdict": defaultdict(int, {state: move for state, move in enumerate(MOVES) if move}),
    "function": lambda state: MOVES[state],
    "function of NumPy": lambda state: np.array([MOVES[state]]),
    "Policy": mcrl.Policy(MOVES),
    "Polars": pl.DataFrame(TABLE),
    "pandas": pd.DataFrame(TABLE),
    "pandas Series": pd.Series(MOVES)[::-1],
    "mixed list": [[0, 1, 0, 0], *MOVES[1:]],
}
RANDOM = {
    "lists": CHANCES.tolist(),
    "dict of lists": dict(enumerate(CHANCES.tolist())),
    "dict of dicts": {state: dict(enumerate(row)) for state, row in enumerate(CHANCES)},
    "list of dicts": [dict(enumerate(row)) for row in CHANCES],
    "function": lambda state: CHANCES[state],
    "table": mcrl.Policy(CHANCES).table,
}


@pytest.fixture(scope="module", params=["compiled", "stepped", "log"])
def evaluate(request, tmp_path_factory):
    if request.param == "log":
        path = tmp_path_factory.mktemp("log") / "log.csv"
        mcrl.record(LAKE, "uniform", out=path, episodes=2000, seed=0)
        return lambda policy: mcrl.predict(path, policy)
    source = LAKE if request.param == "compiled" else gymnasium.Wrapper(gymnasium.make(LAKE))
    return lambda policy: mcrl.predict(source, policy, **RUN)


def assert_same(result, expected):
    assert result.steps == expected.steps
    assert column(result) == pytest.approx(column(expected))
    assert result.ess == pytest.approx(expected.ess)


@pytest.mark.parametrize("form", CERTAIN)
def test_forms_of_a_certain_policy(evaluate, form):
    assert_same(evaluate(CERTAIN[form]), evaluate(MOVES))


@pytest.mark.parametrize("form", RANDOM)
def test_forms_of_a_random_policy(evaluate, form):
    assert_same(evaluate(RANDOM[form]), evaluate(CHANCES))


def test_files(evaluate, tmp_path):
    (tmp_path / "code.py").write_text(f"def act(state):\n    return {MOVES}[state]\n")
    assert_same(evaluate(f"{tmp_path / 'code.py'}:act"), evaluate(MOVES))
    for name in ("policy.csv", "policy.parquet"):
        mcrl.Policy(CHANCES).save(tmp_path / name)
        assert_same(evaluate(tmp_path / name), evaluate(CHANCES))


def test_uniform_is_over_all_actions_unless_it_is_given_some(evaluate):
    assert_same(evaluate("Uniform"), evaluate(np.full((16, 4), 0.25)))
    assert_same(evaluate(mcrl.Policy("uniform", actions=[1, 2])), evaluate([[0, 0.5, 0.5, 0]] * 16))


def test_states_that_cannot_be_reached_need_no_action(evaluate):
    along_the_top = {0: 3, 1: 3, 2: 3, 3: 1, 7: 0}
    with pytest.raises(mcrl.McrlError, match="does not cover state 4, which it can reach"):
        evaluate({0: 0})
    # From 3, "down" slips left or right, or falls into the hole at 7.
    # No episode of the log goes that way, so there it has no estimate.
    result = evaluate(along_the_top)
    assert result.value == (None if result.path == "log" else 0)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([[0.5, 0.4, 0, 0]] * 16, r"state 0 .* sum to 1, not 0\.9"),
        ([[1.5, -0.5, 0, 0]] * 16, "must not be negative"),
        ([[np.nan, 1, 0, 0]] * 16, "sum to 1"),
        (lambda state: {0: "half", 1: 0.5}, "sum to 1"),
        (lambda state: {}, "sum to 1"),
        (lambda state: None, "does not cover state 0"),
        (lambda state: 1 / 0, r"(?s)failed in state 0.*ZeroDivisionError"),
        ([[1, [0]], [0, 1]], "state 0"),
        ("missing.csv", "no policy file missing.csv"),
        (3, "3 is not a policy"),
    ],
)
def test_faults_on_any_source(evaluate, policy, message):
    with pytest.raises(mcrl.McrlError, match=message):
        evaluate(policy)


@pytest.mark.parametrize("stepped", [False, True])
@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ([4] * 16, r"gives 4 for state 0.*The actions are 0, 1, 2, 3"),
        ([-1] * 16, "gives -1 for state 0"),
        ([0.5] * 16, r"gives 0\.5 for state 0"),
        ({0: 0, 15: "left"}, "gives 'left' for state 15"),
        (lambda state: {1, 2}, "neither an action"),
        (lambda state: [{1}, {2}], "neither an action"),
        (np.full((16, 3), 1 / 3), "neither an action nor one probability for each"),
        ([0] * 15, r"shape \(15,\), but there are 16 states"),
    ],
)
def test_faults_on_a_simulator(policy, message, stepped):
    source = gymnasium.Wrapper(gymnasium.make(LAKE)) if stepped else LAKE
    with pytest.raises(mcrl.McrlError, match=message):
        mcrl.predict(source, policy, **RUN)


def test_an_illegal_action_is_named():
    model = mcrl.Model({"a": {"go": [(1.0, "b", 0)]}, "b": {"stop": [(1.0, None, 1, True)]}})
    assert mcrl.predict(model, "uniform", episodes=10).value == 1
    with pytest.raises(
        mcrl.McrlError, match=r"action 'go' in state 'b', where the legal .* 'stop'"
    ):
        mcrl.predict(model, lambda state: "go")


def test_an_array_can_be_indexed_by_the_parts_of_a_state():
    hits = np.zeros((32, 11, 2), int)
    hits[:20] = 1
    assert mcrl.solve("Blackjack-v1", hits).value == pytest.approx(-0.350111, abs=1e-6)


def test_a_function_that_draws_at_random_is_stepped_and_cannot_be_weighed():
    rng = random.Random(0)

    def drawing(state):
        return rng.randrange(4)

    result = mcrl.predict(LAKE, drawing, **RUN)
    assert (result.path, "its own random numbers" in result.warnings[0]) == ("stepped", True)
    for source, options in ((LAKE, {"behavior": "uniform"}), (log_of([(0, 1, 0, 0.25)]), {})):
        with pytest.raises(mcrl.McrlError, match="two different answers"):
            mcrl.predict(source, drawing, **options)


def test_a_function_sees_a_text_files_numbers_and_flags_but_keeps_its_codes(tmp_path):
    (tmp_path / "log.csv").write_text(
        "state_0,state_1,state_2,state_3,action,reward,propensity\n"
        "0.25,FALSE,007,1.1,a,1,0.5\n3,TRUE,7,1.10,a,1,0.5\n"
    )
    seen = set()
    mcrl.predict(tmp_path / "log.csv", lambda state: seen.add(state) or "a", one_step=True)
    assert seen == {(0.25, False, "007", "1.1"), (3, True, 7, "1.10")}
