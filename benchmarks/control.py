"""How near the optimum `control` comes with its defaults, and how fast it runs."""

import math
import statistics
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import baselines
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from measuring import heading, race, row
from tasks import gambler, with_ending_reward

import mcrl

SEEDS = range(5)
MILLION = 1_000_000
SMALL = ("FrozenLake-v1", "CliffWalking-v1", "Taxi-v4")
OTHER_METHODS = ("epsilon-soft", "off-policy")

# The id, the options, the episodes and the target. A target under 0.01 is absolute.
TASKS = [
    *(
        ("Blackjack-v1", {"method": method}, 10 * MILLION, 0.001)
        for method in ("exploring-starts", *OTHER_METHODS)
    ),
    *((name, {"gamma": gamma}, MILLION, 0.01) for name in SMALL for gamma in (0.99, 1)),
    ("FrozenLake8x8-v1", {"gamma": 0.99}, 3 * MILLION, 0.03),
    *(
        ("mcrl/Racetrack-v0", {"env_args": {"track": track}}, 3 * MILLION, 0.03)
        for track in ("bend", "sweep")
    ),
    *(
        (name, {"gamma": 0.99, "method": method}, 3 * MILLION, 0.05)
        for method in OTHER_METHODS
        for name in ("FrozenLake-v1", "Taxi-v4")
    ),
]
# The defaults were not chosen on these.
VARIANTS = [
    ("CliffWalkingSlippery-v1", {"gamma": 0.99}, MILLION, None),
    ("Taxi-v4", {"gamma": 0.99, "env_args": {"is_rainy": True}}, MILLION, None),
    ("FrozenLake8x8-v1", {"gamma": 0.99, "env_args": {"is_slippery": False}}, MILLION, None),
    (
        "FrozenLake-v1",
        {"gamma": 0.99, "env_args": {"desc": generate_random_map(6, seed=1)}},
        MILLION,
        None,
    ),
    ("mcrl/Racetrack-v0", {"gamma": 0.99, "env_args": {"noise": 0.2}}, 3 * MILLION, None),
    *(
        ("CliffWalking-v1", {"gamma": 0.99, "method": method}, 3 * MILLION, None)
        for method in OTHER_METHODS
    ),
]


def distance(name, options, episodes, target):
    absolute = target is not None and target < 0.01

    def gap(seed):
        result = mcrl.control(name, episodes=episodes, seed=seed, workers=1, **options)
        return (
            math.inf
            if result.gap is None
            else result.gap / (1 if absolute else abs(result.optimum))
        )

    with ThreadPoolExecutor() as threads:
        gaps = list(threads.map(gap, SEEDS))
    shown = ("{:.4f}" if absolute else "{:.1%}").format
    settings = {"γ": options.get("gamma", 1), **options.get("env_args", {})}
    described = ", ".join(
        f"{k} = {'random 6 × 6' if k == 'desc' else v}" for k, v in settings.items()
    )
    method = options.get("method", "exploring-starts")
    figures = shown(statistics.median(gaps)), shown(max(gaps)), shown(target) if target else ""
    row(f"{name}, {described}", method, f"{episodes // MILLION}M", *figures)


def speed(episodes=20 * MILLION, epsilon=0.1):
    options = {"method": "epsilon-soft", "episodes": episodes, "seed": 1, "workers": 1}
    (hand, _), (same, _), (default, _) = race(
        partial(baselines.blackjack_control, episodes, 1, epsilon),
        partial(mcrl.control, "Blackjack-v1", epsilon=epsilon, step_size="average", **options),
        partial(mcrl.control, "Blackjack-v1", **options),
    )
    row("ε-soft on Blackjack-v1: episodes a second", f"{episodes / same / 1e6:.1f}M", "")
    row("Over the hand-tuned loop, with its ε and its average", f"{hand / same:.2f}", "1")
    row("Over the hand-tuned loop, with the defaults", f"{hand / default:.2f}", "1")


def hard_cases():
    lake = with_ending_reward("FrozenLake-v1", 1e6)
    jobs = [("The gambler's problem, p = 0.55", gambler(0.55), n * MILLION) for n in (1, 10, 50)]
    for name, model, episodes in [*jobs, ("FrozenLake, with 1e6 at each ending", lake, MILLION)]:
        seeds = SEEDS if episodes == MILLION else [0]
        gaps = [mcrl.control(model, episodes=episodes, seed=seed).gap for seed in seeds]
        row(name, f"{episodes // MILLION}M", f"{statistics.median(gaps):.3f}", f"{max(gaps):.3f}")


if __name__ == "__main__":
    heading("Control: speed")
    speed()
    heading("Control: from the optimum", "Task", "Method", "Episodes", "Median", "Worst", "Target")
    for task in TASKS + VARIANTS:
        distance(*task)
    heading("Control: hard cases, at γ = 1", "Task", "Episodes", "Median gap", "Worst")
    hard_cases()
