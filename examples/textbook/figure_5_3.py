"""Figure 5.3: ordinary against weighted importance sampling, on one Blackjack hand.

The player holds 13 with a usable ace, and the dealer shows a 2. What is sticking only on 20 worth,
if all we have seen is random play? Both estimators weight each return by how much likelier its
episode is under the target. Ordinary sampling divides the sum by the number of episodes, and has no
bias. Weighted sampling divides it by the sum of the weights, and has far less error early on.

    python figure_5_3.py [PICTURE]
"""

import sys

import mcrl

TASK, HAND = "mcrl/Blackjack-v0", (13, 2, 1)


def stick_on_20(state):
    return int(state[0] < 20)  # 0 sticks, 1 hits


def evaluate(runs, episodes):
    return mcrl.predict(
        TASK, stick_on_20, behavior="uniform", start=HAND, episodes=episodes, runs=runs, seed=0
    )


def main(out="figure_5_3.png", runs=100, episodes=10_000):
    result = evaluate(runs, episodes)
    print(f"The true value is {result.exact:.6f}. Mean squared errors:")
    print(result.errors["episodes", "mse_ordinary", "mse_weighted"])
    result.plot("error", file=out)


if __name__ == "__main__":
    main(*sys.argv[1:2])
