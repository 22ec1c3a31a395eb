"""What short tails and control variates save."""

import dataclasses
import runpy
import statistics
import time
from pathlib import Path

import gymnasium
from measuring import heading, row
from tasks import Unknown, epsilon_greedy

import mcrl

SHOP = runpy.run_path(Path(__file__).parents[1] / "examples" / "stock_reordering.py")
STEPPED_SHOP = dataclasses.replace(SHOP["shop"], compile=False)
EPISODES, SEEDS = 10_000, range(3)


class Slow(gymnasium.Wrapper):
    def step(self, action):
        until = time.perf_counter() + 100e-6
        while time.perf_counter() < until:
            pass
        return self.env.step(action)


def width(result):
    return result.high - result.low


def short_tails():
    policies = SHOP["rule_of_thumb"], "uniform"
    for name, shop, episodes in (
        ("compiled", SHOP["shop"], 100_000),
        ("stepped", STEPPED_SHOP, 2000),
    ):
        options = {"gamma": 0.95, "episodes": episodes, "seed": 0}
        short, whole = (mcrl.compare(shop, *policies, max_steps=n, **options) for n in (None, 1))
        figures = f"{short.steps / episodes / 2:.0f}", f"{width(short) / width(whole):.3f}"
        row(f"The shop, {name}", *figures, "150 and 1.05")


def times_fewer(source, policy, gamma, seed):
    options = {"gamma": gamma, "episodes": EPISODES, "seed": seed}
    # The start's value is the same with a short window, and so is its interval.
    plain = mcrl.predict(source, policy, max_steps=1 if source is STEPPED_SHOP else None, **options)
    ours = mcrl.predict(source, policy, estimator="control-variates", **options)
    return (width(plain) / width(ours)) ** 2


def control_variates():
    for name, policy, gamma, target in [
        ("FrozenLake8x8-v1", 0.0, 0.99, 15),
        ("CliffWalking-v1", 0.1, 1, 100),
        ("Taxi-v4", 0.1, 1, 0.9),
        ("Blackjack-v1", 0.0, 1, 0.9),
        ("FrozenLake8x8-v1", 1.0, 0.99, 0.9),
    ]:
        table = epsilon_greedy(name, policy)
        for path, source in ("compiled", name), ("stepped", Unknown(gymnasium.make(name))):
            gains = [times_fewer(source, table, gamma, seed) for seed in SEEDS]
            row(f"{name}, ε = {policy:g}, {path}", *summary(gains), target)
    gains = [times_fewer(STEPPED_SHOP, SHOP["rule_of_thumb"], 0.95, seed) for seed in SEEDS]
    row("The shop, stepped", *summary(gains), 30)


def summary(gains):
    return f"{statistics.median(gains):.3g}", f"{min(gains):.3g}"


def wall_time():
    for name, epsilon, gamma, precision in [
        ("FrozenLake8x8-v1", 0.0, 0.99, 0.005),
        ("CliffWalking-v1", 0.1, 1, 1.0),
    ]:
        options = {"gamma": gamma, "precision": precision, "seed": 0, "workers": 1}
        source, policy = Slow(gymnasium.make(name)), epsilon_greedy(name, epsilon)
        plain, ours = (
            mcrl.predict(source, policy, estimator=each, **options)
            for each in (None, "control-variates")
        )
        times = (f"{each.seconds:.1f}" for each in (plain, ours))
        row(f"{name}, ε = {epsilon:g}", precision, *times, f"{plain.seconds / ours.seconds:.1f}")


if __name__ == "__main__":
    heading("Short tails", "compare on", "Steps an episode", "Width over whole episodes'", "Target")
    short_tails()
    heading("Control variates: times fewer episodes", "Task", "Median", "Worst", "Target")
    control_variates()
    heading("At 100 µs a step", "Task", "Precision", "Plain, s", "Control variates, s", "Gain")
    wall_time()
