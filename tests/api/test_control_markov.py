"""Control by planning on a learned model."""

from collections import defaultdict

import gymnasium
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import COMPILED_WALK, Stepped, contents, deep_sea, stepped, stepped_lake, walk

import mcrl
from mcrl.learners.control.settings import settled_for_planning
from mcrl.options.verbs import ControlOptions
from mcrl.policies.counted_table import CountedTable

STEP = st.tuples(st.integers(0, 3), st.integers(0, 1), st.integers(-3, 3))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.lists(STEP, min_size=1, max_size=6), min_size=1, max_size=8))
def test_q_is_that_of_value_iteration_on_the_steps_seen(episodes):
    seen = defaultdict(list)
    for episode in episodes:
        for t, (state, action, reward) in enumerate(episode):
            seen[state, action].append((reward, episode[t + 1][0] if episode[t + 1 :] else None))
    Q = dict.fromkeys(seen, 0.0)
    for _ in range(60):
        V = {s: max(q for (state, _), q in Q.items() if state == s) for s, _ in Q} | {None: 0}
        Q = {
            pair: sum(r + 0.5 * V[s] for r, s in steps) / len(steps) for pair, steps in seen.items()
        }

    method = settled_for_planning(ControlOptions("any"), 0.5, on_log=False)
    table, given = CountedTable(method, [0, 1], None, False), mcrl.Episodes(episodes)
    rows = table.rows_for(
        given.state_labels, table.as_flags(None).repeat(len(given.state_labels), 0)
    )
    actions = pl.Series(given.action_labels).to_numpy()[given.actions]
    columns = rows[given.states].astype("uint32"), actions.astype("uint32"), given.rewards.copy()
    table.learn(given.columns._make([*columns, given.propensities]), given.starts.copy())
    settled = table.settled()
    for (state, action), value in Q.items():
        assert settled.column("Q")[table.index.ids[state], action] == pytest.approx(value, abs=1e-9)


@pytest.mark.parametrize("gamma", [0.99, 1])
@pytest.mark.parametrize("name", ["FrozenLake-v1", "CliffWalking-v1", "Taxi-v4"])
def test_a_thousand_episodes_reach_the_optimum(name, gamma):
    result = mcrl.control(name, gamma=gamma, markov=True, episodes=1000, seed=0)
    assert result.method == "markov" and result.gap <= 0.03 * abs(result.optimum)
    assert any("assumes that the state tells all" in note for note in result.notes)


def test_stepped_it_finds_a_deep_seas_treasure():
    result = mcrl.control(stepped(deep_sea(20)), markov=True, episodes=1000, seed=0)
    assert result.value == pytest.approx(0.99) and result.Q[(0, 0), result.policy((0, 0))] > 0.98


@pytest.mark.parametrize("source", [walk(), COMPILED_WALK])
def test_only_legal_actions_are_taken_and_it_resumes_to_the_same_bits(source, tmp_path):
    options = {"markov": True, "seed": 0, "evaluation_episodes": 50}
    whole = mcrl.control(source, episodes=400, **options)
    mcrl.control(source, episodes=101, save=tmp_path / "run", **options)
    resumed = mcrl.control(source, episodes=400, resume=tmp_path / "run", **options)
    assert contents(resumed) == contents(whole)
    assert [whole.policy(state) for state in range(1, 5)] == [1] * 4
    with pytest.raises(mcrl.McrlError, match="changed settings"):
        mcrl.control(source, episodes=400, resume=tmp_path / "run")


@pytest.mark.parametrize("wrap", [lambda env: env, Stepped])
def test_a_short_horizon_is_planned_for_step_by_step(wrap):
    lake = wrap(gymnasium.make("FrozenLake-v1", is_slippery=False))
    assert mcrl.control(lake, horizon=6, markov=True, episodes=500, seed=0).value == 1


def test_the_value_does_not_rest_on_the_model():
    """Both stages look alike, and what is right at the first is ruinous at the second."""

    class Aliased(gymnasium.Env):
        observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            self.second = False
            return 0, {}

        def step(self, action):
            second, self.second = self.second, True
            return 0, action * (-1 if second else 3), second or not action, False, {}

    result = mcrl.control(Aliased(), markov=True, episodes=200, seed=0)
    assert (result.policy(0), result.value) == (1, 2)


def test_where_no_policy_ends_by_the_counts_there_is_still_one():
    loop = mcrl.Simulator(lambda rng: 0, lambda s, a, rng: (0, a - 2, False), 2)
    result = mcrl.control(loop, markov=True, episodes=3, seed=0)
    assert (result.policy(0), result.ends) == (1, False)


def test_a_log_is_planned_on_where_whole_returns_teach_little():
    log = mcrl.sample("FrozenLake-v1", "uniform", episodes=20_000, seed=0)
    result = mcrl.control(log, gamma=0.99, markov=True, seed=0)
    best, learned = (mcrl.solve("FrozenLake-v1", p, gamma=0.99).value for p in (None, result))
    assert learned > 0.95 * best and result.comparison.without_markov is None


def test_a_logs_rare_action_is_not_chosen_however_lucky():
    usual = [[("s", "a", 0.0, 0.49)], [("s", "b", 1.0, 0.49)]] * 100
    result = mcrl.control([*usual, *[[("s", "c", 5.0, 0.02)]] * 6], markov=True, seed=0)
    assert result.policy("s") == "b" and ("s", "c") not in result.Q


def test_where_only_a_bad_action_is_common_the_policy_acts_as_the_log_does():
    log = [[("s", "bad", 0.0, 0.9)]] * 60 + [[("s", "good", 1.0, 0.1)]] * 8
    result = mcrl.control(log, markov=True, seed=0)
    assert result.policy.probabilities("s").keys() == {"bad", "good"}


@pytest.mark.parametrize(
    "options",
    [{"method": "epsilon-soft"}, {"step_size": 0.1}, {"behavior": "uniform"}, {"batch": 8}],
)
def test_options_of_monte_carlo_are_refused(options):
    with pytest.raises(mcrl.McrlError, match="does not apply with markov"):
        mcrl.control(stepped_lake(), markov=True, **options)
