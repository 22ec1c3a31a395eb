"""A trained PPO model, evaluated by mcrl and by `evaluate_policy`. It prints Markdown rows."""

import sys
import time
from functools import partial

import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import mcrl

HORIZONS = {"CartPole-v1": 500, "Pendulum-v1": 200}
WIDTHS = (10, 50, 200, 1000)
TRAINING_STEPS, SINGLE_EPISODES = 8192, 40


def timed(call):
    began = time.perf_counter()
    return call(), time.perf_counter() - began


def by_peer(model, name, width, episodes):
    """Making the environments counts, as it does for mcrl."""
    envs = make_vec_env(name, width, seed=width)
    return evaluate_policy(model, envs, episodes, return_episode_rewards=True)


def measure(name, episodes, repeats):
    model = PPO("MlpPolicy", name, seed=0).learn(TRAINING_STEPS)
    ours = partial(mcrl.predict, name, model, horizon=HORIZONS[name], seed=0)
    ours(episodes=10)  # compiles
    rates, returns = {}, {}
    for _ in range(repeats):
        result, seconds = timed(partial(ours, episodes=episodes))
        rates["mcrl"] = max(rates.get("mcrl", 0), result.steps / seconds)
        for width in (1, *(each for each in WIDTHS if each <= episodes)):
            count = episodes if width > 1 else SINGLE_EPISODES
            (returns[width], lengths), seconds = timed(partial(by_peer, model, name, width, count))
            rates[width] = max(rates.get(width, 0), sum(lengths) / seconds)
    best = max(returns, key=rates.get)
    theirs = np.array(returns[best])
    error = np.sqrt((theirs.var() + result.sample["return"].var()) / episodes)
    cells = (
        name,
        f"{episodes:,}",
        f"{rates['mcrl'] / rates[1]:.1f}",
        f"{rates['mcrl'] / rates[best]:.2f}, at {best}",
        f"{result.value:.1f} and {theirs.mean():.1f} (standard error {error:.1f})",
    )
    print("| " + " | ".join(cells) + " |", flush=True)
    return abs(result.value - theirs.mean()) <= 4 * error


if __name__ == "__main__":
    sizes, repeats = ((50,), 1) if "--quick" in sys.argv else ((100, 1000), 2)
    print(
        "| Task | Episodes | Over one environment | Over its best number | Means: mcrl, the peer |"
    )
    print("|---|--:|--:|--:|---|")
    agree = [measure(name, episodes, repeats) for name in HORIZONS for episodes in sizes]
    sys.exit(0 if all(agree) else "The means disagree.")
