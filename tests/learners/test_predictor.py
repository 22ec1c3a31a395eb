"""Prediction one episode at a time, against cases worked by hand and against `predict`."""

import copy
import enum
import pickle
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_logs import BEHAVIOR, ESTIMATORS, TARGET, log_of, random_episodes

import mcrl

WORKED = [("S0", "go", 1), ("S1", "go", -1), ("S2", "go", 5)]
EPISODES = random_episodes(0, 40)
LISTS = [[tuple(step) for step in episode] for episode in EPISODES]
QUESTIONS = [
    {"values": values, "visits": visits, "gamma": 0.9, **more}
    for values in ("state", "action")
    for visits in ("first", "every")
    for more in (
        {},
        {"step_size": 0.2, "initial": 5},
        {"horizon": 2},
        *({"policy": TARGET, "estimator": name} for name in ESTIMATORS[:-1]),
    )
]


def fed(episodes, **options):
    learner = mcrl.Predictor(**options)
    for episode in episodes:
        learner.update(episode)
    return learner


def values_of(learner):
    return dict(learner.Q if hasattr(learner, "Q") else learner.V)


def test_the_worked_episode():
    learner = mcrl.Predictor(gamma=0.9, initial={"S0": 3.0}, initial_visits={"S0": 4})
    assert dict(learner.V) == {"S0": 3} and (learner.N["S0"], learner.N["S1"]) == (4, 0)
    changes = learner.update(WORKED)
    assert (learner.V["S0"], learner.N["S0"]) == (pytest.approx(3.23), 5)
    assert changes.table.rows() == [
        (2, "S2", 5, 1, None, 5),
        (1, "S1", 3.5, 1, None, 3.5),
        (0, "S0", pytest.approx(4.15), 5, 3, pytest.approx(3.23)),
    ]
    assert repr(changes).splitlines()[-1].split() == ["0", "S0", "4.15", "5", "3", "3.23"]
    assert learner.result().V["S0"] == pytest.approx(3.23)


def test_changes_are_those_of_their_own_update_however_late_they_are_read():
    learner = mcrl.Predictor(visits="every", step_size=0.5, initial=0)
    kept = [learner.update([("s", 0, 0), ("s", 0, reward)]) for reward in (8, 0, 0)]
    learner.update([("s", 0, 100)])
    pairs = [(row["before"], row["after"]) for changes in kept[:2] for row in changes]
    assert pairs == [(0, 4), (4, 6), (6, 3), (3, 1.5)]


def test_the_textbooks_c():
    learner = mcrl.Predictor({"s": "a"}, values="action", visits="every")
    changes = learner.update([("s", "b", 1, 0.5), ("s", "a", 2, 0.25)])
    assert dict(learner.C) == {("s", "a"): 1, ("s", "b"): 4}
    assert [row["weight"] for row in changes] == [1, 4]
    learner.update([("s", "b", 13, 0.5)])
    assert (learner.Q["s", "b"], learner.C["s", "b"]) == ((4 * 3 + 13) / 5, 5)


@pytest.mark.parametrize("question", QUESTIONS, ids=lambda each: str(each | {"policy": ""}))
def test_one_by_one_or_all_at_once_it_is_predict(question):
    expected, at_once = mcrl.predict(log_of(*EPISODES), **question), mcrl.Predictor(**question)
    at_once.update(mcrl.Episodes(LISTS))
    for learner in (fed(LISTS, **question), at_once):
        result = learner.result()
        assert (result.value, result.low) == pytest.approx((expected.value, expected.low))
        numbers = [each.table["value", "low", "visits"].to_numpy() for each in (result, expected)]
        assert numbers[0] == pytest.approx(numbers[1], nan_ok=True)
        live = learner.Q if question["values"] == "action" else learner.V
        assert {key: live[key] for key in values_of(expected)} == pytest.approx(values_of(expected))


def test_predict_drives_it(monkeypatch):
    update, counts = mcrl.Predictor.update, []
    monkeypatch.setattr(
        mcrl.Predictor, "update", lambda me, e: counts.append(len(e)) or update(me, e)
    )
    mcrl.predict("FrozenLake-v1", "uniform", episodes=999)
    assert sum(counts) == 999


def test_a_behaviour_or_a_function_serves_too():
    expected, bare = values_of(fed(LISTS, policy=TARGET)), [[s[:3] for s in e] for e in LISTS]
    assert values_of(fed(bare, policy=TARGET.get, behavior=BEHAVIOR)) == pytest.approx(expected)


@given(st.integers(0, 40), st.sampled_from(QUESTIONS))
def test_merging_is_one_pass(split, question):
    first = fed(LISTS[:split], **question)
    first.merge(fed(LISTS[split:], **question))
    assert values_of(first) == pytest.approx(values_of(fed(LISTS, **question)))


def test_unlike_learners_do_not_merge():
    with pytest.raises(mcrl.McrlError, match="differ in their gamma"):
        mcrl.Predictor().merge(mcrl.Predictor(gamma=0.5))


@pytest.mark.parametrize(
    ("episode", "message"),
    [
        ([], "is empty"),
        (5, "must be a sequence"),
        (("s", "a", 1), r"step 0: 's' is not \(state"),
        ([("new", "a", 1, 0.5), ("s", "a", np.nan, 0.5)], "step 1: the reward nan"),
        ([("new", "a", "1", 0.5)], "the reward '1'"),
        ([("new", "a", None, 0.5)], "the reward None"),
        ([("s", "a", 1, 0.5), ("s", "a", 1)], "step 1: it has 3 items"),
        ([("s", "a", 1, 0)], "the propensity 0"),
        ([("s", "a", 1, 1.5)], "the propensity 1.5"),
        ([({1}, "a", 1, 0.5)], "must be hashable"),
        ([((1, np.nan), "a", 1, 0.5)], "not NaN"),
        ([("s", "a", 1)], "fourth item"),
        ([("s", "a", 1, 0.5), ("other", "a", 1, 0.5)], "does not cover state 'other'"),
        ([[("s", "a", 1, 0.5)], [("other", "a", 1, 0.5)]], "does not cover state 'other'"),
    ],
)
def test_a_bad_episode_leaves_the_learner_as_it_was(episode, message):
    learner = fed([[("s", "a", 3, 0.5)]], policy={"s": "a", "new": "a"})
    with pytest.raises(mcrl.McrlError, match=message):
        learner.update(episode)
    assert (dict(learner.V), dict(learner.C), learner.episodes) == ({"s": 3}, {"s": 2}, 1)


def test_an_episode_that_is_reused_afterwards_is_learned_as_it_was():
    learner, state = mcrl.Predictor(), np.array([1, 2])
    learner.update(steps := [(state, 0, 1.0)])
    state[:], steps[0] = 9, (state, 0, 5.0)
    assert dict(learner.V) == {(1, 2): 1} and learner.V[np.array([1, 2])] == 1


@pytest.mark.parametrize("question", QUESTIONS[:9] + QUESTIONS[-2:], ids=str)
def test_it_goes_on_from_its_file(question, tmp_path):
    fed(LISTS[:20], **question).save(tmp_path / "learner")
    loaded, whole = mcrl.load(tmp_path / "learner"), fed(LISTS, **question)
    loaded.update(LISTS[20:])
    assert values_of(loaded) == pytest.approx(values_of(whole))
    assert values_of(copy.deepcopy(whole)) == values_of(whole)
    assert loaded.result().low == pytest.approx(whole.result().low)


def test_its_file_keeps_initial_values_and_asks_for_a_function(tmp_path):
    fed([], policy=TARGET.get, initial={(1, "a"): 3}, initial_visits=4).save(tmp_path / "learner")
    with pytest.raises(mcrl.McrlError, match=r"load\(path, policy=...\)"):
        mcrl.load(tmp_path / "learner")
    loaded = mcrl.Predictor.load(tmp_path / "learner", policy=TARGET.get)
    assert (loaded.V[1, "a"], loaded.N[1, "a"]) == (3, 4)


def test_it_starts_from_an_earlier_result():
    later = fed(LISTS[20:], initial=fed(LISTS[:20]).result())
    assert dict(later.V) == pytest.approx(dict(fed(LISTS).V))
    assert dict(later.N) == dict(fed(LISTS).N)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"initial": {"s": "x"}}, "finite number"),
        ({"initial_visits": 3}, "needs the values"),
        ({"initial": 0, "initial_visits": {"s": -1}}, "whole number"),
        ({"initial": {"s": 1}, "values": "action"}, r"keys are \(state, action\)"),
        ({"estimator": "ordinary"}, "give policy="),
        ({"policy": "uniform"}, "must know the actions"),
        ({"policy": TARGET, "estimator": "doubly-robust"}, "pass them to predict"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, message):
    with pytest.raises(mcrl.McrlError, match=message):
        mcrl.Predictor(**options)


@pytest.mark.parametrize("online", [True, False])
def test_the_history_shows_a_change_in_the_task(online):
    episodes = [[("s", 0, float(number >= 1500))] for number in range(2000)]
    result = (
        fed(episodes, step_size=0.02).result() if online else mcrl.predict(episodes, step_size=0.02)
    )
    counts, values = result.history["episodes", "value"].to_numpy().T
    assert values == pytest.approx(1 - 0.98 ** np.maximum(counts - 1500, 0))
    assert np.diff(counts).max() <= 40


def test_a_tracked_history_is_right_across_chunks():
    options = {"policy": "uniform", "episodes": 5000, "seed": 0}
    result = mcrl.predict("Blackjack-v1", step_size=0.01, initial=3, **options)
    expected = [3.0]
    for episode in mcrl.sample("Blackjack-v1", **options):
        expected.append(expected[-1] + 0.01 * (episode[-1][2] - expected[-1]))
    counts = result.history["episodes"].to_numpy()
    assert len(counts) > 200 and np.diff(counts).max() <= 200
    assert result.history["value"].to_numpy() == pytest.approx(np.array(expected)[counts])


def test_copies_arrays_and_generators_of_episodes_are_taken_alike():
    lists = [[(0, 0, 1), (1, 0, 2)], [(1, 0, 4)]]
    made = mcrl.Episodes(lists)
    forms = [copy.deepcopy(made), pickle.loads(pickle.dumps(made)), list(map(np.array, lists))]
    for make in [*(lambda form=form: form for form in forms), lambda: iter(lists)]:
        learner, agent = mcrl.Predictor(), mcrl.Agent(1, step_size="average")
        agent.update([("z", 0, 9)])
        assert len(learner.update(make())) == 2 and agent.update(make()) is None
        assert dict(learner.V) == {0: 3, 1: 3} and dict(agent.V) == {"z": 9, 0: 3, 1: 3}
    assert [mcrl.predict(form).value for form in forms] == [3.5] * 3


Colour = enum.Enum("Colour", "RED BLUE")


@pytest.mark.parametrize("values", ["state", "action"])
@pytest.mark.parametrize("horizon", [None, 3])
@pytest.mark.parametrize(
    "states",
    [
        [((0, 1), 2), ((1, 1), 2)],
        list(Colour),
        [None, "a"],
        ["start", (1, 2)],
        [1, "1"],
        [(1,), (1, 2)],
    ],
    ids=repr,
)
def test_an_earlier_result_is_found_whatever_its_table_made_of_the_labels(states, horizon, values):
    options = {"values": values, "horizon": horizon}
    earlier = fed([[(state, "go", 4 * n + 4)] for n, state in enumerate(states)], **options)
    later = fed([[(state, "go", 0)] for state in states], initial=earlier.result(), **options)
    assert values_of(later) == {key: value / 2 for key, value in values_of(earlier).items()}


def test_an_earlier_result_brings_its_weights(tmp_path):
    mcrl.predict(LISTS[:20], TARGET, save=tmp_path / "run")
    fed([], policy=TARGET, initial=mcrl.load(tmp_path / "run")).save(tmp_path / "learner")
    later, whole = mcrl.load(tmp_path / "learner"), fed(LISTS, policy=TARGET)
    later.update(LISTS[20:])
    assert dict(later.V) == pytest.approx(dict(whole.V))
    assert dict(later.C) == pytest.approx(dict(whole.C))


def test_initial_values_of_another_task_are_refused():
    timed = mcrl.predict("FrozenLake-v1", "uniform", horizon=5, episodes=9)
    binned = mcrl.predict("CartPole-v1", "uniform", bins=2, episodes=2)
    for options, message in [
        ({"initial": timed}, "another horizon"),
        ({"initial": binned}, "over bins or features"),
        ({"initial": {"a": 3}, "horizon": 2}, r"keys are \(step, state\)"),
    ]:
        with pytest.raises(mcrl.McrlError, match=message):
            mcrl.Predictor(**options)


def test_a_defaultdict_gives_its_default():
    assert fed([[("s", 0, 1)]], initial=defaultdict(lambda: 3), step_size=0.5).V["s"] == 2


def test_a_merge_loses_no_initial_value(tmp_path):
    options = {"policy": {(0, 1): "go"}, "initial": {(0, 1): 3}, "initial_visits": 2}
    (learner := fed([[((0, 1), "go", 0, 1)]], **options)).save(tmp_path / "learner")
    learner.merge(mcrl.load(tmp_path / "learner"))
    assert learner.V[0, 1] == 1.5
    for other in (learner, mcrl.Agent(2)):
        with pytest.raises(mcrl.McrlError, match=r"a merge would lose|another Predictor"):
            mcrl.Predictor(options["policy"]).merge(other)


@pytest.mark.parametrize("bad", [[("s", "a", 3, 0.5)], [("s", "a", 1, 0.1)]])
def test_an_episode_outside_the_declared_bounds_is_refused_at_once(bad):
    learner = fed([[("s", "a", 1, 0.5)]], policy={"s": "a"}, return_range=(0, 1), max_weight=2)
    for form in (bad, [bad]):
        with pytest.raises(mcrl.McrlError, match=r"return_range must|above max_weight"):
            learner.update(form)
    assert learner.result().episodes == 1
