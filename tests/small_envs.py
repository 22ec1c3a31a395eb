"""Environments that several tests share."""

import gymnasium
from gymnasium import spaces


class Game(gymnasium.Env):
    """One step, which pays what `pay` makes of the action."""

    observation_space = spaces.Discrete(1)

    def __init__(self, pay, action_space=None):
        self.pay, self.action_space = pay, action_space or spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, self.pay(action), True, False, {}
