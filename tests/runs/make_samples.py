"""Writes the sample runs that the tests load and resume: python tests/runs/make_samples.py

They stand for users' files. If a change makes their test fail, it breaks those too: raise the
format's version before making them anew.
"""

from functools import partial
from pathlib import Path

import mcrl

FOLDER = Path(__file__).parent / "samples"
EPISODES, SEED = 300, 0
DOWN_OR_RIGHT = {state: [0.1, 0.4, 0.4, 0.1] for state in range(16)}

JOBS = {
    "prediction": partial(mcrl.predict, "FrozenLake-v1", DOWN_OR_RIGHT, behavior="uniform"),
    "comparison": partial(mcrl.compare, "FrozenLake-v1", DOWN_OR_RIGHT, "uniform"),
    "control": partial(mcrl.control, "FrozenLake-v1", gamma=0.9, evaluation_episodes=100),
}

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, job in JOBS.items():
        job(episodes=EPISODES, seed=SEED, workers=1, save=FOLDER / f"{name}.run")
