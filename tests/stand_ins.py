"""Small likenesses of the models and vectors of Stable-Baselines3, and environments for them."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Wait(gymnasium.Env):
    """It lasts 1 step or, one time in four, 41. A step pays 1 plus the action, which is 0 or 1.

    The observation is the steps taken. Under action 0 the value is 11.
    """

    observation_space, action_space = spaces.Discrete(42), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.taken, self.length = 0, 41 if self.np_random.random() < 0.25 else 1
        return 0, {}

    def step(self, action):
        assert self.taken < self.length, "it was stepped after its end"
        self.taken += 1
        return self.taken, 1.0 + action, self.taken == self.length, False, {}


WAIT_SD = 40 * (0.25 * 0.75) ** 0.5


class Aim(gymnasium.Env):
    """For three steps, an action costs its squared distance from the observation."""

    observation_space = action_space = spaces.Box(-1, 1, (2,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left, self.aim = 3, self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.aim.copy(), {}

    def step(self, action):
        assert action in self.action_space
        self.left -= 1
        return self.aim.copy(), -float(((action - self.aim) ** 2).sum()), not self.left, False, {}


class Pick(gymnasium.Env):
    """Three of four items are taken, each once, and each pays its number. A mask says which are
    left, by way of a "method", of "info" or of the "observation"."""

    action_space = spaces.Discrete(4)

    def __init__(self, where):
        self.where, self.observation_space = where, spaces.Discrete(4)
        if where == "method":
            self.action_masks = lambda: self.left.copy()
        if where == "observation":
            parts = {"taken": spaces.Discrete(4), "action_mask": spaces.MultiBinary(4)}
            self.observation_space = spaces.Dict(parts)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = np.ones(4, np.int8)
        return self._seen()

    def step(self, action):
        assert self.left[action], "a masked action was taken"
        self.left[action] = 0
        observation, info = self._seen()
        return observation, float(action), bool(self.left.sum() == 1), False, info

    def _seen(self):
        taken, mask = 4 - int(self.left.sum()), {"action_mask": self.left.copy()}
        observation = {"taken": taken} | mask if self.where == "observation" else taken
        return observation, mask if self.where == "info" else {}


class Model:
    """Takes action 1, or if it samples, 0 or 1 by a coin."""

    observation_space = Wait.observation_space

    def __init__(self):
        self.rows = []

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        self.rows.append(len(observation))
        chance = 1.0 if deterministic else 0.5
        return (np.random.default_rng().random(len(observation)) < chance).astype(int), state


class Recurrent:
    """Takes action 1 at an episode's first two steps, which it counts in its state."""

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        steps = np.zeros((1, len(observation), 1)) if state is None else state[0]
        steps = steps * ~episode_start[None, :, None]
        return (steps[0, :, 0] < 2).astype(int), (steps + 1,)


class Maskable:
    """Takes the highest action that is legal."""

    def predict(
        self, observation, state=None, episode_start=None, deterministic=False, action_masks=None
    ):
        return (action_masks * np.arange(1, 1 + action_masks.shape[1])).argmax(axis=1), None


class VecEnv:
    """As a DummyVecEnv or, `hidden`, as one whose environments are in other processes."""

    def __init__(self, make, count, hidden=False):
        self._envs, self.num_envs = [make() for _ in range(count)], count
        self.observation_space = self._envs[0].observation_space
        self.action_space, self._seeds = self._envs[0].action_space, [None] * count
        if not hidden:
            self.envs = self._envs

    def seed(self, seed):
        self._seeds = [seed + number for number in range(self.num_envs)]

    def reset(self):
        seen = [env.reset(seed=seed) for env, seed in zip(self._envs, self._seeds, strict=True)]
        self._seeds, self.reset_infos = [None] * self.num_envs, [info for _, info in seen]
        return self._stacked([observation for observation, _ in seen])

    def step(self, actions):
        rows = []
        for number, (env, action) in enumerate(zip(self._envs, actions, strict=True)):
            observation, reward, ended, cut, info = env.step(action)
            if ended or cut:
                observation, self.reset_infos[number] = env.reset()
            rows.append(
                (
                    observation,
                    reward,
                    ended or cut,
                    info | {"TimeLimit.truncated": cut and not ended},
                )
            )
        observations, rewards, dones, infos = zip(*rows, strict=True)
        return self._stacked(observations), np.float32(rewards), np.array(dones), list(infos)

    def env_method(self, name, *arguments):
        return [env.get_wrapper_attr(name)(*arguments) for env in self._envs]

    def close(self):
        pass

    def _stacked(self, observations):
        if isinstance(observations[0], dict):
            return {key: np.array([each[key] for each in observations]) for key in observations[0]}
        return np.array(observations)
