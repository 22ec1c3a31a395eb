"""Control one step at a time."""

import math

import gymnasium
import numpy as np
import pytest

import mcrl

METHODS = ("epsilon-soft", "exploring-starts", "off-policy")


def walk(agent, rng, anywhere=False):
    """A corridor of three cells. Going on through all pays 10, and stopping pays 1."""
    steps, cell = [], int(rng.integers(3)) if anywhere else 0
    while cell < 3:
        action = agent.act(cell)
        steps.append((cell, action, 1 if action == "stop" else 10 * (cell == 2)))
        cell = 3 if action == "stop" else cell + 1
    return steps


def trained(episodes, agent=None, **options):
    agent, rng = agent or mcrl.Agent(["stop", "on"], seed=0, **options), np.random.default_rng(0)
    for _ in range(episodes):
        agent.update(walk(agent, rng, options.get("method") == "exploring-starts"))
    return agent


@pytest.mark.parametrize(
    "options", [*({"method": method} for method in METHODS), {"behavior": "uniform"}], ids=str
)
def test_each_method_finds_the_best_policy(options):
    agent = trained(500, **options)
    assert [agent.policy(cell) for cell in range(3)] == ["on"] * 3
    assert (agent.Q[2, "on"], agent.Q[0, "stop"], agent.V[2]) == (10, 1, 10)
    assert agent.result().Q[2, "on"] == 10 and agent.result().episodes == 500


def test_the_box_of_section_5_7_by_hand():
    agent = mcrl.Agent(2, method="off-policy", step_size="average", initial=0)
    agent.update([("s", 0, 1, 0.5), ("t", 1, 2, 0.25)])
    agent.update([("s", 0, 1, 0.5), ("t", 1, 6, 0.5)])
    agent.update([("s", 0, 100, 0.5), ("t", 0, 0, 0.5)])  # not greedy, so s learns nothing
    assert (agent.Q["t", 1], agent.Q["s", 0]) == (4, pytest.approx((4 * 3 + 2 * 7) / 6))


def test_off_policy_it_knows_the_chances_of_its_own_actions():
    own, told = (mcrl.Agent(["stop", "on"], method="off-policy", epsilon=0.5, seed=0) for _ in "ab")
    rng = np.random.default_rng(0)
    for _ in range(200):
        steps = [(s, a, r + rng.random()) for s, a, r in walk(own, rng)]
        greedy = [own.table.actions[own.table.policy.greedy[s]] for s, _, _ in steps]
        told.update(
            [(*step, 0.75 if step[1] == g else 0.25) for step, g in zip(steps, greedy, strict=True)]
        )
        own.update(steps)
    assert dict(own.Q) == pytest.approx(dict(told.Q))


def test_epsilon_follows_the_states_count():
    agent, counts = mcrl.Agent(2, epsilon=lambda n: 100 / (100 + n), initial=0, seed=0), 4000
    for _ in range(counts):
        action = agent.act("s")
        agent.update([("s", action, 1 - action)])
    expected = sum(50 / (100 + n) for n in range(counts))
    assert agent.N["s", 1] == pytest.approx(expected, abs=4 * math.sqrt(expected))


@pytest.mark.parametrize("stepped", [False, True])
def test_control_takes_functions_of_the_counts_too(stepped):
    source = gymnasium.make("Blackjack-v1")
    source = gymnasium.Wrapper(source) if stepped else source
    options = {"episodes": 2000 if stepped else 3_000_000, "evaluation_episodes": 10, "seed": 0}
    plain = mcrl.control(source, epsilon=0.2, step_size="average", **options)
    by_count = mcrl.control(source, epsilon=lambda n: 0.2, step_size=lambda n: 1 / n, **options)
    assert dict(by_count.Q) == pytest.approx(dict(plain.Q), abs=1e-7)
    assert stepped or plain.table["visits"].max() > 65_536


def test_a_function_is_refused_at_the_count_where_it_fails():
    with pytest.raises(mcrl.McrlError, match=r"epsilon\(0\) fails with ZeroDivisionError"):
        mcrl.Agent(2, epsilon=lambda n: 1 / n)
    agent = mcrl.Agent(2, step_size=lambda n: 1 - n / 3)
    agent.update([[("s", 0, 1)]] * 3)
    with pytest.raises(mcrl.McrlError, match=r"step_size\(4\) is -0.33"):
        agent.update([("new", 0, 1), ("s", 0, 1)])
    assert dict(agent.V) == {"s": 1}
    with pytest.raises(mcrl.McrlError, match=r"epsilon\(11\) is -0.1"):
        mcrl.control("FrozenLake-v1", epsilon=lambda n: 1 - n / 10)


def test_a_resumed_run_needs_the_same_function(tmp_path):
    job = {"source": "FrozenLake-v1", "gamma": 0.9, "seed": 0, "evaluation_episodes": 10}
    mcrl.control(**job, episodes=512, epsilon=lambda n: 9 / (9 + n), save=tmp_path / "run")
    later = mcrl.control(
        **job, episodes=999, epsilon=lambda k: 9 / (9 + k), resume=tmp_path / "run"
    )
    assert later.table.equals(
        mcrl.control(**job, episodes=999, epsilon=lambda n: 9 / (9 + n)).table
    )
    with pytest.raises(mcrl.McrlError, match="changed settings: epsilon"):
        mcrl.control(**job, epsilon=lambda n: 8 / (9 + n), resume=tmp_path / "run")


def test_control_drives_it(monkeypatch):
    update, counts = mcrl.Agent.update, []
    monkeypatch.setattr(mcrl.Agent, "update", lambda me, e: counts.append(len(e)) or update(me, e))
    mcrl.control(gymnasium.Wrapper(gymnasium.make("Blackjack-v1")), episodes=99)
    assert sum(counts) == 99


@pytest.mark.parametrize("method", METHODS)
def test_only_legal_actions_are_taken(method):
    agent = mcrl.Agent(["a", "b", "c"], method=method, seed=0)
    for number in range(200):
        legal = ["a", "b"] if number % 2 else np.array([False, True, True])
        action = agent.act("s", legal=legal)
        assert action != ("c" if number % 2 else "a")
        agent.update([("s", action, "bca".index(action))])
    assert (agent.policy("s"), agent.policy("s", legal=["b", "c"])) == ("a", "c")
    with pytest.raises(mcrl.McrlError, match="If it is a mask"):
        mcrl.Agent(3).act("s", legal=[1, 0, 1])


@pytest.mark.parametrize(
    ("episode", "message"),
    [
        ([("new", "on", 1, 0.5), (0, "fly", 1, 0.5)], "'fly' is not one of the agent's actions"),
        ([("new", "on", math.inf, 0.5)], "the reward inf"),
        ([("new", "on", 1)], "fourth item"),
        ([[("new", "on", 1, 0.5)], [(0, "fly", 1, 0.5)]], "'fly'"),
    ],
)
def test_a_bad_episode_leaves_the_agent_as_it_was(episode, message):
    agent, twin = (trained(20, method="off-policy") for _ in "ab")
    with pytest.raises(mcrl.McrlError, match=message):
        agent.update(episode)
    assert trained(20, agent).result().table.equals(trained(20, twin).result().table)


@pytest.mark.parametrize(
    "options", [{}, {"initial": 2, "initial_visits": 3}, {"behavior": "uniform"}, {"gamma": 0.5}]
)
def test_it_goes_on_from_its_file_with_the_same_draws(options, tmp_path):
    (agent := trained(30, **options)).save(tmp_path / "agent")
    loaded = mcrl.load(tmp_path / "agent")
    for each in (agent, loaded):
        trained(30, each).update([("new", "on", 1, 0.5)])
    assert loaded.result().table.equals(agent.result().table)


def test_its_file_asks_for_the_same_function(tmp_path):
    trained(5, epsilon=lambda n: 1 / (1 + n)).save(tmp_path / "agent")
    with pytest.raises(mcrl.McrlError, match="another epsilon"):
        mcrl.Agent.load(tmp_path / "agent", epsilon=lambda n: 0.1)
    assert mcrl.load(tmp_path / "agent", epsilon=lambda n: 1 / (1 + n)).episodes == 5
    with pytest.raises(mcrl.McrlError, match="no Predictor"):
        mcrl.Predictor.load(tmp_path / "agent")


def test_it_starts_from_an_earlier_result(tmp_path):
    mcrl.control(
        "Blackjack-v1", episodes=20_000, step_size="average", seed=0, save=tmp_path / "run"
    )
    earlier = mcrl.load(tmp_path / "run")
    agent, state = mcrl.Agent(initial=earlier, step_size="average"), (20, 10, 0)
    assert dict(agent.Q) == dict(earlier.Q)
    assert mcrl.solve("Blackjack-v1", agent).value == pytest.approx(earlier.exact, abs=0.01)
    count = agent.N[state, 0]
    agent.update([(state, 0, 100)])
    assert count > 10
    assert agent.Q[state, 0] == pytest.approx((count * earlier.Q[state, 0] + 100) / (count + 1))


def test_with_initial_values_the_policy_is_greedy_in_q():
    agent = mcrl.Agent(2, initial=0)
    agent.update([("s", 0, -1)])
    assert (agent.policy("s"), agent.V["s"], agent.result().V["s"]) == (1, 0, 0)


def test_episodes_may_overlap_off_policy():
    agent = mcrl.Agent(2, method="off-policy", epsilon=0.5, seed=0)
    first, second = ([(user, agent.act(user), 1, agent.propensity)] for user in "ab")
    assert first[0][3] == (0.75 if first[0][1] == 0 else 0.25)
    agent.update(first)
    with pytest.raises(mcrl.McrlError, match=r"agent\.propensity"):
        agent.update([second[0][:3]])
    agent.update(second)
    assert dict(agent.V) == {"a": 1, "b": 1}


def test_a_list_of_flags_is_a_mask(tmp_path):
    agent = mcrl.Agent(np.arange(2), epsilon=1)
    assert {agent.act("s", legal=[True, False]) for _ in range(30)} == {0}
    agent.save(tmp_path / "agent")
    with pytest.raises(mcrl.McrlError, match="legal is 1"):
        agent.act("s", legal=1)


def test_going_on_from_its_own_result_changes_nothing():
    episodes = [[(((0, 1), 2), "a", n % 3, 0.5), (None, "b", n % 2, 0.25)] for n in range(20)]
    first, whole = (mcrl.Agent(["a", "b"], method="off-policy") for _ in "ab")
    first.update(episodes[:9])
    later = mcrl.Agent(initial=first.result(), method="off-policy")
    later.update(episodes[9:])
    whole.update(episodes)
    assert dict(later.Q) == pytest.approx(dict(whole.Q))
