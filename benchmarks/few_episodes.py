"""How near the optimum `control` comes on stepped tasks, which cannot start anywhere."""

import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from itertools import product

import gymnasium
import numpy as np
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from measuring import heading, row
from q_learning import q_learning
from tasks import Unknown, deep_sea, easy21

import mcrl
from mcrl.tasks.envs import ModelEnv

SEEDS = range(5)
GAMMA = 0.99
GRIDS = {
    "FrozenLake": partial(mcrl.Model.from_gymnasium, "FrozenLake-v1"),
    "FrozenLake 8x8": partial(mcrl.Model.from_gymnasium, "FrozenLake8x8-v1"),
    "CliffWalking": partial(mcrl.Model.from_gymnasium, "CliffWalking-v1"),
    "Slippery CliffWalking": partial(mcrl.Model.from_gymnasium, "CliffWalkingSlippery-v1"),
    "Taxi": partial(mcrl.Model.from_gymnasium, "Taxi-v4"),
    "Taxi in the rain": partial(mcrl.Model.from_gymnasium, "Taxi-v4", is_rainy=True),
    "A deep sea of 20": partial(deep_sea, 20),
}
# The defaults were not chosen on these.
VARIANTS = {
    "A deep sea of 25, with a current": partial(deep_sea, 25, seed=7, current=0.02),
    "A random 10 × 10 lake": partial(
        mcrl.Model.from_gymnasium, "FrozenLake-v1", desc=generate_random_map(10, 0.9, seed=5)
    ),
}
TASKS = GRIDS | VARIANTS | {"Easy21": easy21, "Blackjack": lambda: "Blackjack-v1"}


def learn(name, options, seed):
    """The distance from the optimum, the optimum, the episodes and the steps."""
    task = TASKS[name]()
    env = gymnasium.make(task) if isinstance(task, str) else ModelEnv(task)
    result = mcrl.control(Unknown(env), evaluation_episodes=10, seed=seed, **options)
    gamma = options.get("gamma", 1)
    optimum, value = (mcrl.solve(task, each, gamma=gamma).value for each in (None, result))
    return optimum - value, optimum, result.episodes, result.steps


def distances(pool, name, **options):
    gaps, optima, episodes, steps = np.array(list(pool.map(partial(learn, name, options), SEEDS))).T
    gaps = gaps.clip(0) / (abs(optima) if "gamma" in options else 1)
    shown = ("{:.1%}" if "gamma" in options else "{:.4f}").format
    return f"{shown(np.median(gaps))} ({shown(gaps.max())})", np.median(episodes), np.median(steps)


def default(pool):
    heading("The default", "Task", "Episodes", "Steps", "Median (worst)", "Target")
    jobs = [(name, {}, "0.007") for name in ("Easy21", "Blackjack")]
    for name, episodes in product(GRIDS | VARIANTS, (10_000, 100_000)):
        has_target = name in ("Taxi", "A deep sea of 20") and episodes == 100_000
        jobs.append((name, {"gamma": GAMMA, "episodes": episodes}, "1%" if has_target else ""))
    for name, options, target in jobs:
        gaps, episodes, steps = distances(pool, name, **options)
        row(name, f"{episodes:,.0f}", f"{steps:,.0f}", gaps, target)


def tuned_q_learning(name, episodes, steps):
    """The median distance under the settings that turn out best for this task and budget."""
    model = TASKS[name]()
    optimum, medians = mcrl.solve(model, gamma=GAMMA).value, []
    for settings in product((0.1, 0.3, 1.0), (0.01, 0.1, 0.3), (False, True)):
        policies = (q_learning(model, GAMMA, episodes, steps, seed, *settings) for seed in SEEDS)
        values = [mcrl.solve(model, policy, gamma=GAMMA).value for policy in policies]
        medians.append(max(optimum - statistics.median(values), 0) / abs(optimum))
    return f"{min(medians):.1%}"


def markov(pool):
    columns = "Steps", "Median (worst)", "Target", "Q-learning: as many episodes", "As many steps"
    heading("--markov", "Task", "Episodes", *columns)
    for name, episodes in product(GRIDS | VARIANTS, (1_000, 10_000)):
        gaps, _, steps = distances(pool, name, gamma=GAMMA, markov=True, episodes=episodes)
        peers = pool.map(tuned_q_learning, [name] * 2, [episodes, 10**9], [10**12, int(steps)])
        target = "3%" if episodes == 1_000 else "(2%)"
        row(name, f"{episodes:,}", f"{steps:,.0f}", gaps, target if name in GRIDS else "", *peers)


def reinforced(name, episodes, seed):
    result = mcrl.control(name, episodes=episodes, evaluation_episodes=100, seed=seed, workers=1)
    return result.value, result.seconds


def reinforce(pool):
    heading("--method reinforce", "Task", "Episodes", "Median", "Worst", "Seconds", "Target")
    targets = {"CartPole-v1": 475, "MountainCar-v0": -110, "Pendulum-v1": -200, "Acrobot-v1": -120}
    jobs = [(name, 1000, target) for name, target in targets.items()]
    others = ["MountainCarContinuous-v0"]
    if find_spec("Box2D"):  # pip install "gymnasium[box2d]"
        others += ["LunarLander-v3", "LunarLanderContinuous-v3"]
    for name, episodes, target in jobs + [(name, None, "") for name in others]:
        values, seconds = np.array(list(pool.map(partial(reinforced, name, episodes), SEEDS))).T
        figures = (f"{each:.0f}" for each in (np.median(values), values.min(), np.median(seconds)))
        row(name, f"{episodes:,}" if episodes else "The default", *figures, target)


if __name__ == "__main__":
    with ProcessPoolExecutor() as processes:
        for part in (default, markov, reinforce):
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part(processes)
