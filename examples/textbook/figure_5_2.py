"""Figure 5.2: the best way to play Blackjack, by Monte Carlo control with exploring starts.

Each episode begins with a random hand and a random action, and then follows the greedy policy.
The closest calls, such as 12 against a 4, turn on 0.0025 and take millions of episodes to settle.

    python figure_5_2.py [PICTURE]
"""

import sys

import mcrl


def learn(episodes):
    # Plain averages, as in the textbook's box.
    return mcrl.control(
        "mcrl/Blackjack-v0",
        method="exploring-starts",
        step_size="average",
        episodes=episodes,
        seed=0,
    )


def main(out="figure_5_2.png", episodes=50_000_000):
    result = learn(episodes)
    print(result)
    result.plot(file=out, title=f"Blackjack, learned from {episodes:,} episodes")


if __name__ == "__main__":
    main(*sys.argv[1:2])
