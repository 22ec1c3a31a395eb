"""Each method against a plain transcription of its box in Sutton and Barto, chapter 5."""

import math
from collections import defaultdict

import gymnasium
import numba
import numpy as np
import pytest

import mcrl
from mcrl.core.episodes import Columns
from mcrl.methods.control import Exploration, SoftGreedy, Updating, Values, learn
from mcrl.sources.compiled.trainer import CompiledTrainer

STATES, ACTIONS, GAMMA = 4, 3, 0.9
_RNG = np.random.default_rng(0)
MOVES = _RNG.dirichlet(np.ones(STATES + 1), (STATES, ACTIONS))  # the last outcome is the end
REWARDS = _RNG.normal(size=(STATES, ACTIONS, STATES + 1))
BEHAVIOR = [0.2, 0.3, 0.5]


class Recorded(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(STATES + 1)
    action_space = gymnasium.spaces.Discrete(ACTIONS)

    def __init__(self):
        self.episodes = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        self.episodes.append([])
        return self.state, {}

    def step(self, action):
        following = int(self.np_random.choice(STATES + 1, p=MOVES[self.state, action]))
        reward = REWARDS[self.state, action, following]
        self.episodes[-1].append((self.state, action, reward))
        self.state = following
        return following, reward, following == STATES, False, {}


def set_state(env, state):
    env.state = state


class Box:
    def __init__(self):
        self.Q, self.pi = defaultdict(float), defaultdict(int)
        self.returns, self.C = defaultdict(list), defaultdict(float)

    def improve(self, S):
        self.pi[S] = max([self.pi[S], *range(ACTIONS)], key=lambda a: self.Q[S, a])

    def on_policy(self, episode, visits):
        G = 0.0
        for t in reversed(range(len(episode))):
            S, A, R = episode[t]
            G = GAMMA * G + R
            if visits == "every" or (S, A) not in [step[:2] for step in episode[:t]]:
                self.returns[S, A].append(G)
                self.Q[S, A] = sum(self.returns[S, A]) / len(self.returns[S, A])
                self.improve(S)

    def off_policy(self, episode, visits, b):
        G, W = 0.0, 1.0
        for t in reversed(range(len(episode))):
            S, A, R = episode[t]
            G = GAMMA * G + R
            if visits == "every" or (S, A) not in [step[:2] for step in episode[:t]]:
                self.returns[S, A].append(G)
                self.C[S, A] += W
                self.Q[S, A] += W / self.C[S, A] * (G - self.Q[S, A])
                self.improve(S)
            if self.pi[S] != A:
                break
            W /= b(S, A)

    def learn(self, episode, case, visits):
        if case["method"] != "off-policy":
            return self.on_policy(episode, visits)
        if "behavior" in case:
            return self.off_policy(episode, visits, lambda S, A: BEHAVIOR[A])
        acted_by, epsilon = self.pi.copy(), case["epsilon"]
        return self.off_policy(
            episode, visits, lambda S, A: epsilon / ACTIONS + (1 - epsilon) * (acted_by[S] == A)
        )

    def check(self, result):
        assert result.table.height == STATES * ACTIONS
        for S, A, value, visits, greedy in result.table.iter_rows():
            assert value == pytest.approx(self.Q[S, A], abs=1e-12)
            assert (visits, greedy) == (len(self.returns[S, A]), self.pi[S] == A)
            assert result.policy(S) == self.pi[S]


CASES = [
    {"method": "exploring-starts"},
    {"method": "epsilon-soft", "epsilon": 0.3},
    {"method": "off-policy", "epsilon": 0.4},
    {"method": "off-policy", "behavior": dict.fromkeys(range(STATES), BEHAVIOR)},
]
TEXTBOOK = {"gamma": GAMMA, "step_size": "average", "initial": 0, "evaluation_episodes": 1}


def model():
    outcomes = {
        S: {
            A: [(MOVES[S, A, to], to, REWARDS[S, A, to]) for to in range(STATES + 1)]
            for A in range(ACTIONS)
        }
        for S in range(STATES)
    }
    return mcrl.Model(outcomes | {STATES: {}}, start=0)


@pytest.mark.parametrize("visits", ["first", "every"])
@pytest.mark.parametrize("case", CASES)
def test_stepped_control_is_the_box(case, visits):
    env, box = Recorded(), Box()
    result = mcrl.control(
        env, episodes=300, visits=visits, set_state=set_state, seed=1, **case, **TEXTBOOK
    )
    for episode in env.episodes[:300]:
        box.learn(episode, case, visits)
    box.check(result)
    assert result.steps == sum(map(len, env.episodes[:300]))


@pytest.mark.parametrize("visits", ["first", "every"])
@pytest.mark.parametrize("case", CASES)
def test_compiled_control_is_the_box(case, visits, monkeypatch):
    box, train = Box(), CompiledTrainer.train

    def replay_then_train(trainer, agent, chunk):
        # An episode's draws depend on its number alone, so a twin can show them one at a time.
        twin = agent.branch()
        for number in range(chunk.first, chunk.first + chunk.size):
            (played,) = trainer.play(twin.table, twin.seed, range(number, number + 1))
            steps = (column.tolist() for column in played.columns[:3])
            box.learn(list(zip(*steps, strict=True)), case, visits)
            twin.update(played)
        train(trainer, agent, chunk)

    monkeypatch.setattr(CompiledTrainer, "train", replay_then_train)
    result = mcrl.control(model(), episodes=300, visits=visits, seed=1, **case, **TEXTBOOK)
    assert result.path == "compiled"
    box.check(result)


def test_the_greedy_action_has_its_share_of_epsilon_too():
    bandit = mcrl.Model({"s": {a: [(1.0, None, float(a == 2), True)] for a in range(4)}})
    result = mcrl.control(bandit, epsilon=0.4, episodes=40_000, seed=0)
    shares = result.table["visits"].to_numpy() / 40_000
    assert shares == pytest.approx([0.1, 0.1, 0.7, 0.1], abs=4 * math.sqrt(0.21 / 40_000))


def test_epsilon_decays_with_a_states_returns():
    bandit = mcrl.Model({"s": {a: [(1.0, None, float(a), True)] for a in range(2)}})
    result = mcrl.control(bandit, epsilon_decay=10, episodes=40_000, seed=0)
    expected = (0.5 / 2 / np.sqrt(1 + np.arange(40_000) / 10)).sum()
    assert result.table["visits"][0] == pytest.approx(expected, abs=4 * math.sqrt(expected))


compiled_learn = numba.njit(learn)


def taught(rule, episodes, greedy=0):
    values = Values(np.zeros((2, 2)), np.zeros((2, 2)), *np.zeros((2, 2, 2), np.int64))
    legal = np.array([[0, 1]] * 2, np.uint32), np.full(2, 2, np.uint32)
    policy = SoftGreedy(
        np.full(2, greedy, np.uint32), *legal, np.ones(2), Exploration(1.0, 0.0, False)
    )
    for episode in episodes:
        states, actions, rewards = np.array(episode, float).T.copy()
        ids = states.astype(np.uint32), actions.astype(np.uint32)
        steps = Columns(*ids, rewards, np.full(len(episode), 0.5))
        compiled_learn(values, policy, rule, steps, 0, len(episode), len(episode), 0.0)
    return values.Q


def test_a_tie_keeps_the_current_action_so_off_policy_learning_goes_on():
    Q = taught(Updating(1.0, True, True, 0.0, 0.0), [[(0, 0, 1), (1, 1, 0)]], greedy=1)
    assert Q[0, 0] == 1


@pytest.mark.parametrize(
    ("alpha", "forgetting", "step_size"),
    [(0.0, 0.0, lambda n: 1 / n), (0.0, 10.0, lambda n: 11 / (10 + n)), (0.2, 0.0, lambda n: 0.2)],
)
def test_step_sizes(alpha, forgetting, step_size):
    returns, expected = [10, -4, 7, 0, 12], 0.0
    for n, G in enumerate(returns, 1):
        expected += step_size(n) * (G - expected)
    Q = taught(Updating(1.0, False, False, alpha, forgetting), [[(0, 0, G)] for G in returns])
    assert Q[0, 0] == pytest.approx(expected)
