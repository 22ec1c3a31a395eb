"""Write the logs and the policy to evaluate: `make_logs.py FOLDER EPISODES`.

The task is a random one of 500 states and 4 actions, with a reward at every step. The new policy
is near the logging one, as it must be for importance sampling to be of use.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

STATES, ACTIONS, OUTCOMES = 500, 4, 8
MEAN_LENGTH, LONGEST = 20, 100


def _log(lengths, behavior, successors, mean_rewards, random):
    episodes, steps = np.arange(len(lengths)), []
    states = random.integers(STATES, size=len(lengths))
    for step in range(lengths.max()):
        going = lengths[episodes] > step
        episodes, states = episodes[going], states[going]
        luck = random.random((len(states), 1))
        actions = (luck > behavior[states, :-1].cumsum(axis=1)).sum(axis=1)
        columns = {
            "episode": episodes,
            "step": step,
            "state": states,
            "action": actions,
            "reward": random.normal(mean_rewards[states, actions], 0.5).round(2),
            "propensity": behavior[states, actions],
        }
        steps.append(pl.DataFrame(columns))
        states = successors[states, actions, random.integers(OUTCOMES, size=len(states))]
    return pl.concat(steps).sort("episode", "step")


def main(folder, episodes):
    random = np.random.default_rng(0)
    successors = random.integers(STATES, size=(STATES, ACTIONS, OUTCOMES))
    mean_rewards = random.random((STATES, ACTIONS))
    behavior = np.where(np.eye(ACTIONS)[random.integers(ACTIONS, size=STATES)], 0.55, 0.15)
    target = 0.9 * behavior + 0.1 * np.eye(ACTIONS)[mean_rewards.argmax(axis=1)]
    state, action = np.indices(target.shape).reshape(2, -1)
    policy = pl.DataFrame({"state": state, "action": action, "probability": target.ravel()})
    policy.write_csv(folder / "policy.csv")
    for name, lengths in {
        "equal": np.full(episodes, MEAN_LENGTH),
        "uneven": random.geometric(1 / MEAN_LENGTH, episodes).clip(max=LONGEST),
    }.items():
        log = _log(lengths, behavior, successors, mean_rewards, random)
        log.write_csv(folder / f"{name}.csv")
        log.write_parquet(folder / f"{name}.parquet")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
