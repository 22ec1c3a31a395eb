"""Figure 5.4: ordinary importance sampling can have infinite variance.

There is one state. Left returns to it with probability 0.9, and otherwise ends with +1. Right ends
with 0. Always going left is worth exactly 1, but under random play an episode of k lefts has weight
2^k, and rare long ones keep throwing the average off, even after millions of episodes. The weighted
estimate is exactly 1 from the first episode that has any weight.

    python figure_5_4.py [PICTURE]
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import mcrl

LEFT = 0


def evaluate(episodes, seed):
    return mcrl.predict(
        "mcrl/InfiniteVariance-v0",
        {0: LEFT},
        behavior="uniform",
        estimator="ordinary",
        episodes=episodes,
        seed=seed,
    )


def running_estimate(result):
    """Episode counts, and the ordinary estimate at each.

    `sample` has the first episodes one by one, and `history` has checkpoints from there on.
    """
    scaled = (result.sample["weight"] * result.sample["return"]).to_numpy()
    counts = np.arange(1, len(scaled) + 1)
    later = result.history.filter(result.history["episodes"] > len(scaled))
    estimates = np.cumsum(scaled) / counts
    return np.append(counts, later["episodes"]), np.append(estimates, later["value"])


def main(out="figure_5_4.png", runs=10, episodes=100_000_000):
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    ax = figure.subplots()
    for seed in range(runs):
        result = evaluate(episodes, seed)
        ax.semilogx(*running_estimate(result), linewidth=0.9)
        print(f"Run {seed}: ordinary {result.value:.3f}, weighted {result.estimates['weighted']}")
    ax.axhline(1, color="black", linestyle="--", linewidth=1, label="True value")
    ax.set(xlabel="Episodes", ylabel=f"Ordinary estimate, in {runs} runs", ylim=(0, 3))
    ax.legend(frameon=False, loc="upper right")
    figure.savefig(out)


if __name__ == "__main__":
    main(*sys.argv[1:2])
