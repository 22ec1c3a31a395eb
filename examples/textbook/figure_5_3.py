"""Figure 5.3: ordinary against weighted importance sampling, on one Blackjack hand.

The player holds 13 with a usable ace, and the dealer shows a 2. What is sticking only on 20 worth,
if all we have seen is random play? Both estimators weight each return by how much likelier its
episode is under the target. Ordinary sampling divides the sum by the number of episodes, and has no
bias. Weighted sampling divides it by the sum of the weights, and has far less error early on.

    python figure_5_3.py [PICTURE]
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import mcrl

TASK, HAND = "mcrl/Blackjack-v0", (13, 2, 1)


def stick_on_20(state):
    return int(state[0] < 20)  # 0 sticks, 1 hits


def running_estimates(episodes, seed):
    """The ordinary and the weighted estimate after each episode, of up to 10,000."""
    result = mcrl.predict(
        TASK, stick_on_20, behavior="uniform", start=HAND, episodes=episodes, seed=seed
    )
    returns, weights = result.sample["return"].to_numpy(), result.sample["weight"].to_numpy()
    total, weight = np.cumsum(weights * returns), np.cumsum(weights)
    ordinary = total / np.arange(1, len(total) + 1)
    # Until some episode has weight there is no weighted estimate, and the textbook takes 0.
    weighted = np.divide(total, weight, out=np.zeros_like(total), where=weight > 0)
    return ordinary, weighted


def squared_errors(runs, episodes):
    """The true value, and each estimator's mean squared error after each episode."""
    truth = mcrl.solve(TASK, stick_on_20, start=HAND).value
    estimates = np.array([running_estimates(episodes, seed) for seed in range(runs)])
    ordinary, weighted = ((estimates - truth) ** 2).mean(axis=0)
    return truth, ordinary, weighted


def main(out="figure_5_3.png", runs=100, episodes=10_000):
    truth, ordinary, weighted = squared_errors(runs, episodes)
    print(f"The true value is {truth:.6f}. Mean squared errors after {episodes:,} episodes:")
    print(f"ordinary {ordinary[-1]:.5f}, weighted {weighted[-1]:.5f}")

    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    ax, counts = figure.subplots(), np.arange(1, len(ordinary) + 1)
    ax.semilogx(counts, ordinary, "--", color="#D55E00", label="Ordinary importance sampling")
    ax.semilogx(counts, weighted, color="#0072B2", label="Weighted importance sampling")
    ax.set(xlabel="Episodes", ylabel=f"Mean squared error over {runs} runs", ylim=(-0.1, 5))
    ax.legend(frameon=False)
    figure.savefig(out)


if __name__ == "__main__":
    main(*sys.argv[1:2])
