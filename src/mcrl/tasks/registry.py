"""Makes the textbook's tasks known to `gymnasium.make`."""

import gymnasium

_ENTRY_POINTS = {
    "mcrl/Blackjack-v0": "mcrl.tasks.envs:BlackjackEnv",
    "mcrl/InfiniteVariance-v0": "mcrl.tasks.envs:InfiniteVarianceEnv",
    "mcrl/Racetrack-v0": "mcrl.tasks.envs:RacetrackEnv",
}


def register() -> None:
    for name, entry_point in _ENTRY_POINTS.items():
        if name not in gymnasium.registry:
            gymnasium.register(name, entry_point)
