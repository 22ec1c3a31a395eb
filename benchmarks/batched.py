"""A batched policy on CartPole, beside a bare loop over Gymnasium's own vector form."""

from functools import partial

import gymnasium
import numpy as np
from measuring import heading, race, row

import mcrl

POLICIES = {
    "leans with the pole, for 42 steps": lambda seen: (seen[:, 2] > 0).astype(int),
    "balances it, for 500": lambda seen: (seen @ np.array([0.1, 0.5, 3, 1]) > 0).astype(int),
}


def bare_loop(policy, width, steps):
    """It only adds up the rewards. Returns how many steps were not fillers."""
    envs = gymnasium.make_vec("CartPole-v1", width, "vector_entry_point")
    seen, total = envs.reset(seed=0)[0], np.zeros(width)
    for _ in range(steps // width):
        seen, rewards, *_ = envs.step(policy(seen))
        total += rewards
    return total.sum()


def measure(title, policy, envs, steps):
    """By default mcrl goes up to 4,096 wide."""
    evaluate = partial(mcrl.predict, "CartPole-v1", policy, batched=True, horizon=500, seed=0)
    episodes = int(steps / evaluate(episodes=64).value)
    (bare, bare_steps), (ours, result) = race(
        partial(bare_loop, policy, envs or 4096, steps),
        partial(evaluate, episodes=episodes, envs=envs, workers=1),
    )
    rate = result.steps / ours
    row(
        title,
        envs or "Default",
        f"{episodes:,}",
        f"{rate / 1e6:.1f}",
        f"{rate * bare / bare_steps:.2f}",
        "0.6",
    )


if __name__ == "__main__":
    columns = ("The policy", "envs", "Episodes", "Million steps a second", "Over the bare loop")
    heading("Batched policies", *columns, "Target")
    for title, policy in POLICIES.items():
        for envs, steps in ((64, 10**6), (1024, 10**7), (None, 2 * 10**7)):
            measure(title, policy, envs, steps)
