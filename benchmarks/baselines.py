"""What mcrl is measured against: the usual teaching loop, and loops tuned by hand for one task.

Each does first-visit prediction of every state's value, or control, and gives no interval.
"""

import random
from collections import defaultdict

import gymnasium
import numba
import numpy as np

from mcrl.core.seeds import draw  # the same generator, so that it is not what is compared

U = np.uint64
FAST = {"cache": True, "nogil": True, "error_model": "numpy"}
inline = numba.njit(inline="always", error_model="numpy")


def stick_on_20(observation):
    return int(observation[0] < 20)


def dict_loop(env, policy, gamma, episodes):
    """Returns the mean return and the number of steps. `env` is an environment or an id."""
    env = gymnasium.make(env, max_episode_steps=-1) if isinstance(env, str) else env
    env.reset(seed=0)
    totals, counts = defaultdict(float), defaultdict(int)
    overall = steps = 0
    for _ in range(episodes):
        state, _ = env.reset()
        episode, done = [], False
        while not done:
            following, reward, done, _, _ = env.step(policy(state))
            episode.append((state, reward))
            state = following
        G, firsts = 0.0, {}
        for state, reward in reversed(episode):
            G = gamma * G + reward
            firsts[state] = G
        for state, first_return in firsts.items():
            totals[state] += first_return
            counts[state] += 1
        overall += G
        steps += len(episode)
    return overall / episodes, steps


def one_of_four(state):
    return random.getrandbits(2)


@inline
def _card(bits):
    """A card, and what is left of the bits: 60 of them hold a dozen cards."""
    bits = (bits & U(2**60 - 1)) * U(13)
    return bits, min(np.int64(bits >> U(60)) + 1, 10)


@inline
def _total(points, ace):
    return points + 10 * (ace & (points <= 11))


@inline
def _showdown(bits, total, natural, shown):
    bits, card = _card(bits)
    points, ace = shown + card, (shown == 1) | (card == 1)
    dealer = _total(points, ace)
    if natural:
        return 1.0 * (dealer != 21)
    while dealer < 17:
        bits, card = _card(bits)
        points, ace = points + card, ace | (card == 1)
        dealer = _total(points, ace)
    dealer *= dealer <= 21
    return 1.0 * (total > dealer) - 1.0 * (total < dealer)


@inline
def _deal(bits):
    bits, first = _card(bits)
    bits, second = _card(bits)
    bits, shown = _card(bits)
    return bits, first + second, (first == 1) | (second == 1), shown


@inline
def _state(points, ace, shown):
    return U((_total(points, ace) * 11 + shown) * 2 + (ace & (points <= 11)))


@numba.njit(**FAST)
def blackjack_prediction(episodes, seed):
    """Blackjack-v1, sticking on 20. No state comes twice, and every visit has the same return."""
    sums, visited = np.zeros((32 * 22, 2)), np.empty(32, np.uint64)
    stream, overall = U(seed), 0.0
    for _ in range(episodes):
        stream, bits = draw(stream)
        bits, points, ace, shown = _deal(bits)
        steps, reward = U(0), -1.0
        while points <= 21:
            visited[steps] = _state(points, ace, shown)
            steps += U(1)
            total = _total(points, ace)
            if total >= 20:
                stream, bits = draw(stream)
                reward = _showdown(bits, total, (steps == 1) & (total == 21), shown)
                break
            bits, card = _card(bits)
            points, ace = points + card, ace | (card == 1)
        for step in range(steps):
            sums[visited[step], 0] += 1.0
            sums[visited[step], 1] += reward
        overall += reward
    return overall / episodes, sums


@numba.njit(**FAST)
def blackjack_control(episodes, seed, epsilon):
    """ε-soft control with the plain average, improving after every episode. Returns Q."""
    Q, counts = np.zeros(32 * 22 * 2), np.zeros(32 * 22 * 2)
    greedy, visited = np.zeros(32 * 22, np.uint64), np.empty(32, np.uint64)
    stream, switch_below = U(seed), U(epsilon / 2 * 2.0**32)
    for _ in range(episodes):
        stream, bits = draw(stream)
        bits, points, ace, shown = _deal(bits)
        steps, reward = U(0), -1.0
        while points <= 21:
            state = _state(points, ace, shown)
            stream, fresh = draw(stream)
            action = greedy[state] ^ U((fresh >> U(32)) < switch_below)
            visited[steps] = state + state + action
            steps += U(1)
            if action == 0:
                total = _total(points, ace)
                stream, bits = draw(stream)
                reward = _showdown(bits, total, (steps == 1) & (total == 21), shown)
                break
            bits, card = _card(bits)
            points, ace = points + card, ace | (card == 1)
        for step in range(steps):
            pair = visited[step]
            counts[pair] += 1.0
            Q[pair] += (reward - Q[pair]) / counts[pair]
            greedy[pair >> U(1)] = Q[pair | U(1)] > Q[pair & ~U(1)]
    return Q.reshape(32, 11, 2, 2)


def frozen_lake_moves():
    """The next cell for each cell and direction, with 64 for a hole and 65 for the goal."""
    lake = gymnasium.make("FrozenLake8x8-v1", is_slippery=False).unwrapped
    moves = np.empty(256, np.uint8)
    for cell in range(64):
        for direction in range(4):
            ((_, following, reward, ended),) = lake.P[cell][direction]
            moves[4 * cell + direction] = 64 + int(reward) if ended else following
    return moves


@numba.njit(**FAST)
def frozen_lake_prediction(episodes, seed, moves, gamma):
    """FrozenLake8x8-v1 under the uniform policy: a random action and a random slip."""
    sums, first_step = np.zeros((64, 2)), np.empty(64, np.int64)
    met, seen_in = np.empty(65, np.uint64), np.zeros(64, np.int64)
    discounts = gamma ** np.arange(1 << 14)
    stream, overall, all_steps = U(seed), 0.0, 0
    for episode in range(1, episodes + 1):
        cell, steps, distinct = U(0), 0, U(0)
        while cell < 64:
            if seen_in[cell] != episode:
                seen_in[cell], first_step[cell], met[distinct] = episode, steps, cell
                distinct += U(1)
            stream, bits = draw(stream)
            slip = ((bits >> U(32)) * U(3)) >> U(32)
            cell = U(moves[U(4) * cell + ((bits + slip + U(3)) & U(3))])
            steps += 1
        for at in range(distinct):
            sums[met[at], 0] += 1.0
        if cell == 65:  # only the goal pays, so most episodes add no return at all
            for at in range(distinct):
                sums[met[at], 1] += discounts[min(steps - 1 - first_step[met[at]], (1 << 14) - 1)]
            overall += discounts[min(steps - 1, (1 << 14) - 1)]
        all_steps += steps
    return overall / episodes, sums, all_steps
