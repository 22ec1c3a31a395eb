"""A policy that is code runs as it would in the user's own loop."""

import itertools
import random
from collections import defaultdict
from functools import lru_cache, partial
from typing import ClassVar

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_logs import assert_near, log_of
from toys import Stepped

import mcrl

PLAN = [1, 1, 2, 1, 2, 2]  # from the start of the lake to its goal
FIRM = {"env_args": {"is_slippery": False}, "episodes": 20, "seed": 0}
_moves_made = 0


def by_global_counter(state):
    global _moves_made
    _moves_made += 1
    return PLAN[(_moves_made - 1) % 6]


def by_iterator():
    moves = itertools.cycle(PLAN)
    return lambda state: next(moves)


def by_closure():
    made = -1

    def act(state):
        nonlocal made
        made += 1
        return PLAN[made % 6]

    return act


def by_list():
    left = PLAN * 20  # just enough
    return lambda state: left.pop(0)


def with_reset():
    left = []

    def act(state):
        return left.pop(0)

    act.reset = lambda: left.__init__(PLAN)
    return act


def by_array():
    made = np.zeros(1, int)

    def act(state):
        made[0] += 1
        return PLAN[(made[0] - 1) % 6]

    return act


class Slotted:
    __slots__ = ("made",)

    def __init__(self):
        self.made = 0

    def __call__(self, state):
        self.made += 1
        return PLAN[(self.made - 1) % 6]


class Planner:
    def __init__(self):
        self.made = 0

    def reset(self):
        self.made = 0

    def act(self, state):
        self.made += 1
        return PLAN[self.made - 1]


class CallablePlanner(Planner):
    __call__ = Planner.act


class HitsTwice:
    def __init__(self):
        self.hits = self.resets = 0

    def reset(self):
        self.hits, self.resets = 0, self.resets + 1

    def __call__(self, hand):
        self.hits += 1
        return int(self.hits <= 2 and hand[0] < 17)


PLANS = [by_iterator, by_closure, by_list, by_array, Slotted, CallablePlanner]
PLANS += [lambda: by_global_counter, lambda: Planner().act]


@pytest.mark.parametrize("make", PLANS)
def test_a_plan_is_played_and_not_tabulated(make):
    result = mcrl.predict("FrozenLake-v1", make(), **FIRM)
    assert (result.value, result.path, result.exact) == (1, "stepped", None)
    assert "keeps something between calls" in result.notes[0]


@pytest.mark.parametrize("make", [by_iterator, by_closure, with_reset])
def test_a_plan_wherever_a_policy_is_taken(make, tmp_path):
    assert mcrl.compare("FrozenLake-v1", "uniform", make(), **FIRM).baseline_value == 1
    assert mcrl.predict("FrozenLake-v1", mcrl.Policy(make()), workers=2, **FIRM).value == 1
    assert mcrl.predict("FrozenLake-v1", make(), save=tmp_path / "run", **FIRM).value == 1
    mcrl.record("FrozenLake-v1", make(), out=tmp_path / "log.csv", **FIRM)
    assert mcrl.predict(tmp_path / "log.csv").value == 1
    with pytest.raises(mcrl.McrlError, match=r"keeps something between calls.*no exact value"):
        mcrl.solve("FrozenLake-v1", make())


def test_a_plan_from_a_start_of_the_users_choice():
    moves = itertools.cycle(PLAN[3:])
    assert mcrl.predict("FrozenLake-v1", lambda state: next(moves), start=9, **FIRM).value == 1


def test_reset_is_called_before_each_episode():
    counts = []

    class Counting(Stepped):
        def reset(self, **arguments):
            counts.append(policy.hits)
            return super().reset(**arguments)

    policy = HitsTwice()
    mcrl.predict(Counting(gymnasium.make("Blackjack-v1")), policy, episodes=50, seed=0)
    assert (policy.resets, counts) == (50, [0] * 50)


def stays_once():
    """Three steps, each paying its action. It takes action 1 at the first only, so is worth 1."""
    taken = []

    def act(state):
        taken.append(state)
        return int(len(taken) == 1)

    act.reset = taken.clear
    return act


THREE_STEPS = mcrl.Simulator(
    lambda rng: 0, lambda t, action, rng: (t + 1, action + rng.random() - 0.5, t == 2), 2
)


@pytest.mark.parametrize("estimator", ["weighted", "per-decision", "doubly-robust"])
def test_memory_off_policy_and_on_a_log(estimator, tmp_path):
    alike = {"features": lambda t: "same", "episodes": 4000, "seed": 0}
    played = mcrl.predict(
        THREE_STEPS, stays_once(), behavior="uniform", estimator=estimator, **alike
    )
    mcrl.record(THREE_STEPS, "uniform", out=tmp_path / "log.csv", **alike)
    logged = mcrl.predict(tmp_path / "log.csv", stays_once(), estimator=estimator)
    assert_near(played, 1)
    assert_near(logged, 1)
    assert logged.estimates["weighted"] == pytest.approx(played.estimates["weighted"])


def test_one_object_as_both_policy_and_behaviour():
    policy = stays_once()
    assert mcrl.predict(THREE_STEPS, policy, behavior=policy, episodes=50).mean_weight == 1


def test_a_plan_is_not_asked_past_where_a_logged_episode_leaves_it():
    log = log_of([(0, move, 1, 0.5) for move in PLAN], [(0, 3, 0, 0.5)] * 9)
    assert mcrl.predict(log, CallablePlanner()).value == 6


def test_memory_without_a_reset_cannot_follow_a_log():
    log = log_of([(0, 1, 0, 0.5)] * 4, [(0, 1, 0, 0.5)] * 3)
    for make in (by_iterator, by_closure):
        with pytest.raises(mcrl.McrlError, match=r"give it a reset\(\)"):
            mcrl.predict(log, make())


def test_a_behaviour_with_memory_may_not_draw_its_actions():
    class Restless(HitsTwice):
        def __call__(self, hand):
            return super().__call__(hand) if random.random() < 0.9 else 0

    with pytest.raises(mcrl.McrlError, match="two different answers"):
        mcrl.predict("Blackjack-v1", lambda hand: 0, behavior=Restless(), episodes=9)


@pytest.mark.parametrize("wrap", [lambda act: act, lambda act: lambda state: act(state), partial])
@pytest.mark.parametrize("made", [0, 2, 6])
def test_the_reset_of_an_object_that_holds_the_memory_is_called(wrap, made):
    planner = Planner()
    planner.made = made  # as the user's own loop left it
    assert mcrl.predict("FrozenLake-v1", wrap(planner.act), **FIRM).value == 1


BEST = dict(zip([0, 4, 8, 9, 13, 14], PLAN, strict=True))


class Learner:
    best: ClassVar = {}

    def reset(self):
        self.best.clear()

    def learn(self, state, action):
        self.best[state] = action

    def act(self, state):
        return self.best.get(state, 0)


def test_a_reset_that_forgets_what_was_learned_is_never_called():
    class Calling(Learner):
        def __call__(self, state):
            return self.act(state)

    Learner.best.update(BEST)
    result = mcrl.predict("FrozenLake-v1", Learner().act, **FIRM)
    assert (result.value, result.path) == (1, "compiled")
    with pytest.raises(mcrl.McrlError, match=r"reset\(\) changes 'best'.*reset=False"):
        mcrl.predict("FrozenLake-v1", Calling(), **FIRM)
    assert mcrl.predict("FrozenLake-v1", mcrl.Policy(Calling(), reset=False), **FIRM).value == 1
    assert Learner.best == BEST


def test_nor_is_one_that_empties_a_table_which_the_user_filled_in():
    class Greedy:
        def reset(self):
            self.Q = np.zeros((16, 4))

        def __call__(self, state):
            return self.Q[state].argmax()

    agent = Greedy()
    agent.reset()
    agent.Q[list(BEST), PLAN] = 1
    with pytest.raises(mcrl.McrlError, match=r"reset\(\) changes 'Q'"):
        mcrl.predict("FrozenLake-v1", agent, **FIRM)
    assert mcrl.predict("FrozenLake-v1", agent.__call__, **FIRM).value == 1


def test_a_reset_that_could_be_either_is_asked_about():
    class Moody:
        action = 0

        def reset(self):
            self.action = random.randrange(2)

        def act(self, state):
            return self.action

    moody = Moody()
    with pytest.raises(mcrl.McrlError, match=r"a Moody, whose reset.*reset=its\.reset"):
        mcrl.predict(THREE_STEPS, moody.act)
    assert_near(mcrl.predict(THREE_STEPS, mcrl.Policy(moody.act, reset=moody.reset), seed=0), 1.5)


def test_memory_that_only_rare_histories_show_is_not_tabulated():
    seen = {"latest": None}

    def act(state):
        before, seen["latest"] = seen["latest"], state
        return 2 if (before, state) == (4, 8) else 1

    assert mcrl.predict("FrozenLake-v1", act, episodes=5).path == "stepped"


def test_caches_and_constants_are_no_memory():
    lake, Q = gymnasium.make("FrozenLake-v1"), defaultdict(lambda: np.zeros(4))
    harmless = [
        lambda state: int(Q[state].argmax()),
        lru_cache(lambda state: state % 4),
        lambda state: np.ones(lake.action_space.n) / lake.action_space.n,
        mcrl.solve(lake).policy.__call__,
    ]
    assert {mcrl.predict(lake, each, episodes=5).path for each in harmless} == {"compiled"}


def test_a_policy_that_looks_at_the_environment_has_it_stepped():
    lake, moves = gymnasium.make("FrozenLake-v1", is_slippery=False), np.zeros(16, int)
    moves[[0, 4, 8, 9, 13, 14]] = PLAN
    lake.reset()
    result = mcrl.predict(lake, lambda _: moves[lake.unwrapped.s], episodes=9, horizon=9)
    assert (result.value, result.path) == (1, "stepped")


def test_so_does_one_that_looks_only_now_and_then():
    table, lake = gymnasium.make("Blackjack-v1"), gymnasium.make("FrozenLake-v1", is_slippery=False)

    def act(hand):
        return int(hand[0] < 17 or (len(table.unwrapped.player) > 5 and hand[0] < 21))

    assert mcrl.predict(table, act, episodes=5).path == "stepped"
    assert mcrl.predict(lake, lambda _: PLAN[lake._elapsed_steps], horizon=6, episodes=5).value == 1


def test_a_rare_random_draw_is_not_tabulated():
    result = mcrl.predict("FrozenLake-v1", lambda state: int(random.random() < 1e-9), episodes=5)
    assert result.path == "stepped"


@given(
    st.lists(st.integers(0, 3), min_size=1, max_size=8),
    st.sampled_from(["FrozenLake-v1", "CliffWalking-v1"]),
)
def test_any_plan_earns_what_it_does_in_a_plain_loop(plan, name):
    def replaying():
        made = 0

        def act(state):
            nonlocal made
            made += 1
            return plan[made % len(plan)]

        return act

    env, act, total = gymnasium.make(name, is_slippery=False), replaying(), 0
    for _ in range(3):
        state, _ = env.reset()
        for _ in range(10):
            state, reward, ended, _, _ = env.step(act(state))
            total += reward
            if ended:
                break
    assert mcrl.predict(env, replaying(), horizon=10, episodes=3).value == pytest.approx(total / 3)
