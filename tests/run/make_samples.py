"""The sample runs that the tests load and resume, as release 0.1.0 wrote them.

They stand for users' files, so a sample is never made again: if a change makes its test fail, it
breaks those too. Running this file writes only the samples that are missing.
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
    # Its weights leave a float's range, so that its sums have exponents of their own.
    "lags": partial(
        mcrl.predict,
        "FrozenLake-v1",
        [[1e-30, 0.5, 0.5, 1e-50]] * 16,
        behavior="uniform",
        estimator="weighted-per-decision",
        gamma=0.9,
        env_args={"reward_schedule": (1, -2, 1e-45)},
    ),
}
STEPPED = {
    "stepped-prediction": partial(
        mcrl.predict, "Blackjack-v1", lambda hand: int(hand[0] < 18), visits="every", features=max
    ),
    "stepped-control": partial(
        mcrl.control, "CartPole-v1", bins=[1, 1, 4, 4], gamma=0.8, evaluation_episodes=5
    ),
}

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, job in (JOBS | STEPPED).items():
        if not (run := FOLDER / f"{name}.run").exists():
            result = job(episodes=EPISODES, seed=SEED, save=run)
            if name == "stepped-control":
                result.policy.save(FOLDER / "bins.csv")
