"""Figure 9.1: gradient Monte Carlo prediction with state aggregation, on a walk of 1,000 states.

Each step jumps to one of the 100 states on either side. Leaving on the left pays −1, and on the
right +1. Ten weights stand for the thousand values, so the estimate is a staircase. Each stair
leans towards the states of its group that are visited most, which are those nearer the middle.

    python figure_9_1.py [PICTURE]
"""

import sys

import numpy as np
import polars as pl
from matplotlib.figure import Figure

import mcrl

STATES, REACH, GROUP = 1000, 100, 100


def random_walk():
    def jump(to):
        ends = not 1 <= to <= STATES
        return 1 / (2 * REACH), to, np.sign(to - 1) * ends, ends

    jumps = [each for each in range(-REACH, REACH + 1) if each]
    outcomes = {s: {"jump": [jump(s + each) for each in jumps]} for s in range(1, STATES + 1)}
    return mcrl.Model(outcomes, start=500, name="random walk")


def group_of(state):
    return np.arange(STATES // GROUP) == (state - 1) // GROUP


def evaluate(episodes):
    return mcrl.predict(
        random_walk(), "uniform", basis=group_of, step_size=2e-5, episodes=episodes, seed=0
    )


def main(out="figure_9_1.png", episodes=100_000):
    result = evaluate(episodes)
    print("The ten weights:", result.coefficients.round(2))
    table, figure = result.table, Figure(figsize=(7, 4.2), layout="constrained")
    values = figure.subplots()
    truth = mcrl.solve(random_walk(), "uniform").table.filter(pl.col("state").is_between(1, STATES))
    values.plot(truth["state"], truth["value"], label="True value")
    values.plot(table["state"], table["value"], label="Gradient Monte Carlo")
    values.set(xlabel="State", ylabel="Value", ylim=(-1, 1))
    values.legend(loc="upper left")
    shares = values.twinx()
    shares.fill_between(table["state"], table["visits"] / result.steps, color="grey", alpha=0.3)
    shares.set(ylabel="Share of visits", ylim=(0, None))
    figure.savefig(out, dpi=150)


if __name__ == "__main__":
    main(*sys.argv[1:2])
