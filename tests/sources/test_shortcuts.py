"""Each shortcut for speed gives what the plain way gives."""

import copy
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcrl
from mcrl.core.episodes import NO_INTS
from mcrl.core.views import Discounts
from mcrl.estimators import lags
from mcrl.methods import sparse_returns as sparse
from mcrl.methods.prediction import discounted_returns
from mcrl.sources.compiled import lanes, timed
from mcrl.sources.compiled.play import FixedActor, ModelStage, play

SEEDED = settings(derandomize=True, deadline=None, max_examples=25)


@SEEDED
@given(st.lists(st.tuples(st.sampled_from([0, 0, 0, 1, -2]), st.booleans()), min_size=1))
def test_sparse_returns_are_the_returns(steps):
    rewards, last = np.array([r for r, _ in steps], float), np.array([end for _, end in steps])
    last[-1], plain, ours = True, np.empty(len(steps)), np.zeros(len(steps))
    discounted_returns(rewards, Discounts(0.9, last), plain)
    sparse.sparse_returns(np.flatnonzero(rewards).astype(np.uint32), rewards, 0.9, last, ours)
    assert ours.tolist() == plain.tolist()


@pytest.mark.parametrize("policies", [["uniform"], ["uniform", "always:1"]])
def test_skipping_unpaid_episodes_changes_no_result(policies, monkeypatch):
    verb, tables = mcrl.compare if policies[1:] else mcrl.predict, []
    for fewest in (1, 10**9):
        monkeypatch.setattr(sparse, "_FEWEST_STEPS", fewest)
        tables.append(verb("FrozenLake-v1", *policies, gamma=0.9, episodes=5000, seed=0).table)
    assert tables[0].equals(tables[1])


@SEEDED
@given(
    st.lists(st.sampled_from([0, 0, 1, 2, 7]), min_size=1, max_size=9),
    st.floats(0, 1, exclude_max=True),
)
def test_the_guide_gives_the_action_of_the_ladder(weights, unit):
    chances = np.array([weights]) / max(sum(weights), 1)
    actor = FixedActor.of(chances)
    action = int((unit >= actor.ladder[0]).sum())
    assert actor.choose(0, 0, unit) == ((action, chances[0, action]) if any(weights) else (-1, 0))


@pytest.mark.parametrize(
    ("name", "count"), [("FrozenLake8x8-v1", 803), ("FrozenLake-v1", 3), ("Taxi-v4", 800)]
)
@pytest.mark.parametrize("stops", [False, True])
def test_lanes_play_the_very_episodes_even_where_they_run_out_of_room(name, count, stops):
    model = mcrl.Model.from_gymnasium(name)
    stage = ModelStage(model, np.ones(len(model.states), np.bool_))
    actor, numbers = FixedActor.of(model.legal / model.legal.shape[1]), range(5, 5 + count)
    limits = np.random.default_rng(0).integers(1, 40, count) if stops else NO_INTS
    own = limits if stops else np.array([10**5])
    columns, starts, endings = lanes.play_in_lanes(stage, actor, 1, numbers, own, 30.0, False)
    ours = [each[: starts[-1]].tolist() for each in columns], starts.tolist(), endings.tolist()
    columns, starts, endings = play(stage, actor, 1, numbers[: len(endings)], 10**5, limits=limits)
    assert ours == ([c[: starts[-1]].tolist() for c in columns], starts.tolist(), endings.tolist())
    columns, starts, _ = lanes.play_in_lanes(stage, actor, 1, numbers, own, 30.0, True)
    assert (columns.rewards[: starts[-1]].tolist(), starts.tolist()) == (ours[0][2], ours[1])


@pytest.mark.parametrize("horizon", [1, 2, 7, 40])
@pytest.mark.parametrize("most_pairs", [0, 10**6])
def test_a_horizon_has_its_exact_values_by_either_chain(horizon, most_pairs, monkeypatch):
    monkeypatch.setattr(timed, "_MOST_PAIRS", most_pairs)
    options = {"horizon": horizon, "start": 14, "episodes": 20_000, "seed": 0, "confidence": 0.9999}
    result = mcrl.predict(
        "FrozenLake-v1", [[0.1, 0.2, 0.3, 0.4]] * 16, behavior="uniform", **options
    )
    table = result.table.drop_nulls()
    assert table["exact"].is_between(table["low"], table["high"]).all()
    episodes = mcrl.sample("FrozenLake-v1", "uniform", horizon=horizon, start=14, episodes=500)
    assert episodes.lengths.max() <= horizon and (episodes.lengths[episodes.cut] == horizon).all()


@pytest.mark.parametrize("values", ["state", "action"])
def test_dropping_faded_lags_changes_no_value(values, monkeypatch):
    rng = np.random.default_rng(0)
    episodes = [
        [(int(rng.integers(3)), int(rng.random() < 0.5), rng.normal(), 0.5) for _ in range(length)]
        for length in rng.integers(1, 400, 30)
    ]
    terms, tally = [], lags._tally
    monkeypatch.setattr(lags, "_tally", lambda *given: terms.append(tally(*given)) or terms[-1])
    options = {"estimator": "weighted-per-decision", "values": values}
    ours = mcrl.predict(episodes, lambda state: [0.02, 0.98], **options)
    few, terms[:] = sum(terms), []
    monkeypatch.setattr(lags, "_shorten", lambda *given: None)
    whole = mcrl.predict(episodes, lambda state: [0.02, 0.98], **options)
    assert few < sum(terms) / 2 and ours.value == pytest.approx(whole.value, rel=1e-12)
    assert ours.table["value"].to_list() == pytest.approx(whole.table["value"].to_list(), rel=1e-12)


@pytest.mark.parametrize("gamma", [0.5, 1.0])
@pytest.mark.parametrize("values", ["state", "action"])
def test_lags_add_up_exactly_where_weights_leave_a_floats_range(gamma, values):
    rng, chances = np.random.default_rng(1), [1e-30, 0.5, 1.0]
    episodes = [
        [(t % 2, int(rng.random() < 0.5), rng.normal(), rng.choice(chances)) for t in range(length)]
        for length in rng.integers(1, 90, 12)
    ]
    policy = [Fraction(1, 2**40), 1 - Fraction(1, 2**40)]

    def exact(state, action):
        paid, weights = [0] * 90, [0] * 90
        for steps in episodes:
            visits = [
                t for t, step in enumerate(steps) if step[0] == state and action in (None, step[1])
            ]
            for t in visits[:1]:
                W = 1
                for k in range(90):
                    if t + k < len(steps):
                        _, taken, reward, propensity = steps[t + k]
                        W *= policy[taken] / Fraction(propensity) if k or action is None else 1
                        paid[k] += W * Fraction(reward)
                    weights[k] += W
        return sum(gamma**k * float(paid[k] / weights[k]) for k in range(90))

    learner = mcrl.Predictor(
        policy=lambda state: [float(chance) for chance in policy],
        estimator="weighted-per-decision",
        gamma=gamma,
        values=values,
    )
    other = copy.deepcopy(learner)
    learner.update(episodes[:5])
    other.update(episodes[5:])
    learner.merge(other)
    if values == "state":
        assert dict(learner.V) == pytest.approx({s: exact(s, None) for s in (0, 1)}, rel=1e-11)
    else:
        truth = {(s, a): exact(s, a) for s in (0, 1) for a in (0, 1)}
        assert dict(learner.Q) == pytest.approx(truth, rel=1e-11)


def test_a_reward_counts_however_far_it_is_discounted():
    episode = [(t, 0, 1e20 * (t == 59), 0.5) for t in range(60)]
    options = {"gamma": 0.5, "estimator": "weighted-per-decision"}
    result = mcrl.predict([episode] * 2, lambda state: [0.5, 0.5], **options)
    assert (result.value, result.V[0]) == pytest.approx((1e20 * 0.5**59,) * 2, rel=1e-12)
