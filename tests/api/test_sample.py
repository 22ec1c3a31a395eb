"""`sample`, and episodes in memory as a source."""

import dataclasses

import gymnasium
import numpy as np
import pytest

import mcrl

LAKE = "FrozenLake-v1", "uniform"
RIGHT_OR_DOWN = [[0, 0.5, 0.5, 0]] * 16
HAND = [[("a", "go", 1.0, 0.5), ("b", "stop", 2.0, 0.25)], [("a", "stop", 7.0, 0.5)]]


@pytest.fixture(scope="module")
def episodes():
    return mcrl.sample(*LAKE, episodes=1000, seed=0)


def test_they_are_the_episodes_that_predict_draws(episodes):
    drawn = mcrl.predict(*LAKE, episodes=1000, seed=0, gamma=0.9)
    by_hand = [sum(0.9**t * reward for t, (_, _, reward) in enumerate(each)) for each in episodes]
    assert (len(episodes), episodes.steps) == (1000, drawn.steps)
    assert np.mean(by_hand) == pytest.approx(drawn.value)
    for source in (episodes, list(episodes), [list(each) for each in episodes]):
        assert dict(mcrl.predict(source, gamma=0.9).V) == pytest.approx(dict(drawn.V))


def test_they_serve_each_verb_as_their_log_does(episodes, tmp_path):
    mcrl.record(*LAKE, episodes=1000, seed=0, out=(log := tmp_path / "log.parquet"))
    for source in (episodes, list(episodes)):
        for verb in (mcrl.predict, mcrl.compare):
            ours, theirs = verb(source, RIGHT_OR_DOWN), verb(log, RIGHT_OR_DOWN)
            assert (ours.value, ours.low) == pytest.approx((theirs.value, theirs.low))
        assert mcrl.control(source, seed=1).table.equals(mcrl.control(log, seed=1).table)


def test_a_list_comes_back_as_it_was_given():
    episodes = mcrl.Episodes(HAND)
    assert list(episodes) == HAND and episodes[-1] == HAND[1] and list(episodes[1:]) == HAND[1:]
    assert list(episodes[::-1]) == HAND[::-1] and not episodes[2:]
    assert mcrl.predict(HAND, {"a": "go", "b": "stop"}, estimator="ordinary").value == 8 * 3 / 2


def test_they_cannot_be_changed(episodes):
    with pytest.raises(ValueError, match="read-only"):
        episodes.rewards[0] = 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        episodes.rewards = None


def test_arrays_that_do_not_fit_are_refused(episodes):
    with pytest.raises(mcrl.McrlError, match="do not fit together"):
        mcrl.predict(dataclasses.replace(episodes, state_labels=(0,)))


def test_a_cut_is_no_ending():
    cut = mcrl.sample("CliffWalking-v1", [0] * 48, horizon=5, episodes=20)
    assert all(episode.cut for episode in cut)
    for source in (cut, list(cut)):
        result = mcrl.predict(source)
        assert (result.value, result.horizon) == (-5, 5)
    for given in (cut, cut[0]):
        with pytest.raises(mcrl.McrlError, match=r"cut short.*horizon=5"):
            mcrl.Predictor().update(given)
        learner = mcrl.Predictor(horizon=5)
        learner.update(given)
        assert learner.V[0, 36] == -5


def test_states_come_as_the_environment_gave_them():
    episodes, seen = mcrl.sample("CartPole-v1", "uniform", episodes=3, seed=0), []
    assert episodes[0][0][0] in gymnasium.make("CartPole-v1").observation_space
    mcrl.predict(episodes, lambda observation: seen.append(observation) or 0)
    assert {(type(each), each.dtype.name) for each in seen} == {(np.ndarray, "float32")}


def test_workers_change_nothing():
    one, two = (mcrl.sample(*LAKE, episodes=300_000, seed=1, workers=n) for n in (1, 2))
    assert (one.rewards == two.rewards).all() and one[-1] == two[-1]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ([[("a", "go", 1)], [("a", "go", "x")]], {}, "Episode 2, step 0: the reward 'x'"),
        ([[("a", "go", 1)]], {"policy": {"a": "go"}}, "fourth item"),
        ([[("a", "go", 1)], HAND[1]], {}, "Episode 2 has propensities and episode 1 has none"),
        (HAND, {"policy": {"a": "go"}}, r"does not cover state 'b'.*Episode 1, step 1"),
        (HAND, {"one_step": True}, "one_step does not apply"),
        (mcrl.Episodes([]), {}, "no episodes"),
    ],
)
def test_bad_episodes_are_refused(source, options, message):
    with pytest.raises(mcrl.McrlError, match=message):
        mcrl.predict(source, **options)
