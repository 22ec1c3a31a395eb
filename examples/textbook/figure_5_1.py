"""Figure 5.1: the value of sticking only on 20 or 21, by first-visit Monte Carlo prediction.

Each state's value is the average of the returns that followed it. Hands with a usable ace are
rare, so after 10,000 episodes their surface is still rough. After 500,000 both are smooth.

    python figure_5_1.py [PICTURE]
"""

import sys

from matplotlib.figure import Figure

import mcrl

STICK, HIT = 0, 1


def stick_on_20(state):
    total, _dealer, _usable_ace = state
    return STICK if total >= 20 else HIT


def evaluate(episodes):
    return mcrl.predict("mcrl/Blackjack-v0", stick_on_20, episodes=episodes, seed=0)


def main(out="figure_5_1.png", sizes=(10_000, 500_000)):
    figure = Figure(figsize=(6.4, 6.4), layout="constrained")
    for ax, episodes in zip(figure.subplots(2), sizes, strict=True):
        result = evaluate(episodes)
        result.plot("values", ax=ax, title=f"After {episodes:,} episodes")
        print(f"{episodes:,} episodes: {result.value:.4f}, where the truth is {result.exact:.4f}")
    figure.savefig(out)


if __name__ == "__main__":
    main(*sys.argv[1:2])
