"""The speed of exact solving, in CPU time: on the usual tasks, and on large models of each shape.

Pass a number of states for the large models, such as 1e6. The default is 1e5.
"""

import sys
import time
from functools import partial

import numpy as np
from measuring import heading, row
from prediction import random_model

import mcrl
from mcrl.models.edges import uniform_policy
from mcrl.models.horizon import with_horizon
from mcrl.models.solver import evaluate, optimise

TASKS = "Blackjack-v1", "FrozenLake-v1", "Taxi-v4", "mcrl/Racetrack-v0"


def milliseconds(job, repeats):
    times = []
    for _ in range(repeats):
        began = time.process_time()
        job()
        times.append(time.process_time() - began)
    return f"{1000 * min(times):,.1f} ms"


def grid(rows, columns):
    """Four moves that cost 1 and slip sideways one time in five. The last cell is the end."""
    cells = rows * columns
    state, action, slip = np.indices((cells - 1, 4, 3)).reshape(3, -1)
    direction = (action + slip - 1) % 4
    down = np.clip(state // columns + np.array([1, 0, -1, 0])[direction], 0, rows - 1)
    across = np.clip(state % columns + np.array([0, 1, 0, -1])[direction], 0, columns - 1)
    return mcrl.Model.from_flat(
        states=range(cells),
        actions=range(4),
        state=state,
        action=action,
        probability=np.array([0.1, 0.8, 0.1])[slip],
        successor=down * columns + across,
        reward=-np.ones(len(state)),
    )


if __name__ == "__main__":
    states = int(float(sys.argv[1])) if len(sys.argv) > 1 else 100_000
    heading("Exact values", "Model", "Uniform policy", "Optimum")
    for task in TASKS:
        jobs = partial(mcrl.solve, task, "uniform"), partial(mcrl.solve, task)
        row(task, *(milliseconds(job, 20) for job in jobs))
    side, taxi = round(states**0.5), mcrl.Model.from_gymnasium("Taxi-v4")
    for name, make in {
        "Random": partial(random_model, states, 20),
        "Square grid": partial(grid, side, side),
        "Corridor": partial(grid, 1, states),
        "Taxi under a horizon": partial(with_horizon, taxi, states // 400),
    }.items():
        model = make()
        jobs = partial(evaluate, model, uniform_policy(model), 1), partial(optimise, model, 1)
        row(f"{name}, {states:,} states", *(milliseconds(job, 1) for job in jobs))
