"""Stepping an environment in Python, into the arrays that the compiled rules take."""

import math
import random
from collections.abc import Callable, Iterable
from operator import or_
from typing import Any

import numpy as np

from mcrl.core.arrays import Floats
from mcrl.core.episodes import Episodes, Sampling
from mcrl.core.errors import BadAction, McrlError
from mcrl.core.labels import Index, Label, Timed, to_label
from mcrl.core.limits import MAX_REWARD, check_pairs
from mcrl.core.seeds import derive
from mcrl.core.user_code import blame
from mcrl.sources.faults import bad_action, bad_reward, no_legal_action
from mcrl.sources.stepped.draws import Watcher
from mcrl.sources.stepped.masks import KEYS
from mcrl.sources.stepped.world import Legal, World
from mcrl.sources.task import Cutoff

# (state's number, its label, the observation, the step, a draw from [0, 1), the legal actions)
# → the action's number
Act = Callable[[int, Label, Any, int, float, Legal], int]
# (a draw from [0, 1), the observation and the info after a reset, the world) → those to start from
Move = Callable[[float, Any, Any, World], tuple[Any, Any]]


def as_it_is(observation: Any) -> Any:
    """The label of an observation that is a state already."""
    return observation


class Stepper:
    """Collects episodes, numbering their states as they turn up."""

    def __init__(
        self, world: World, label: Callable[[Any], Label], timed: bool, index: Index | None = None
    ) -> None:
        self.world, self._label, self._timed = world, label, timed
        self._is_label = label is as_it_is and not timed
        self.index = Index() if index is None else index
        self.labels = self.index.labels
        # By each action's number. Free actions are put here by whoever takes them.
        self.natives: Any = {} if world.free else world.native_actions
        self.action_labels = world.actions
        self._random = random.Random()
        self._world_seed: int | None = None
        self.watcher: Watcher | None = None
        self.window = 0  # of the episode under way
        self.starts = [0]
        self.states: list[int] = []
        self.actions: list[int] = []
        self.rewards: list[Any] = []
        self.counted: list[int] = []  # how many of each episode's visits count
        self.truncated: list[bool] = []  # by the environment
        self.stopped: list[bool] = []  # by the cutoff

    def clear(self) -> None:
        del self.starts[1:]
        for steps in (self.states, self.actions, self.rewards):
            steps.clear()
        for episodes in (self.counted, self.truncated, self.stopped):
            episodes.clear()

    def seed(self, *key: Any) -> None:
        # Apart, since a policy that shared the environment's stream would be correlated with it.
        self._world_seed = derive(*key, "environment") >> 1
        self._random.seed(derive(*key, "policy"))

    def play(
        self,
        act: Act,
        cutoff: Cutoff,
        numbers: Iterable[int],
        move: Move | None = None,
        *,
        at_any_step: bool = False,
    ) -> None:
        """Add an episode for each number. Each is asked for once the one before has been added.

        Args:
            move: May shift an episode's start.
            at_any_step: Under a horizon, begin each with a random number of steps gone.
        """
        # Locals, as this loop competes with one that does nothing but step the environment.
        world, ids, labels, rewards = self.world, self.index.ids, self.labels, self.rewards
        step, natives, is_label = world.stepper(), self.natives, self._is_label
        add_state, add_action, add_reward = self.states.append, self.actions.append, rewards.append
        reset = world.reset
        if self.watcher is not None:
            reset, step = self.watcher.around(reset, step)
        always_restricted, (key, other_key) = world.restricts_actions(), KEYS
        unit = self._random.random
        first_window, last_window = int(min(cutoff.window, cutoff.patience)), cutoff.window
        for number in numbers:
            elapsed = self._random.randrange(last_window) if at_any_step else 0
            counted = self.window = first_window
            limit, terminated, truncated = counted + cutoff.tail - elapsed, False, False
            limit = limit if cutoff.limit_of is None else int(cutoff.limit_of(number))
            first_seen: dict[int, int] = {}
            try:
                observation, info = reset(self._world_seed)
                self._world_seed = None
                if move is not None:
                    observation, info = move(unit(), observation, info, world)
                restricted, legal = always_restricted, None
                cut_next = world.timer() if cutoff.is_horizon else None
                t, pause = 0, 0
                while True:
                    if t == pause:  # a step at which something else must be done
                        if t == counted < last_window:
                            counted = self.window = self._renew_patience(cutoff, t, first_seen)
                            limit = counted + cutoff.tail
                        if t == limit:
                            break
                        pause = counted if t < counted < last_window else limit
                        if cut_next is not None and t < limit - 1:
                            pause = limit - 1
                        elif cut_next is not None:
                            cut_next(t)
                    label = observation if is_label else self._label_of(observation, elapsed + t)
                    try:
                        state = ids[label]  # as it is, which spares converting every observation
                    except (KeyError, TypeError):
                        state = self._meet(label)
                    if restricted or (info and (key in info or other_key in info)):
                        restricted, legal = True, self._legal(state, observation, info)
                    action = act(state, labels[state], observation, t, unit(), legal)
                    observation, reward, terminated, truncated, info = step(natives[action])
                    add_state(state)
                    add_action(action)
                    try:
                        add_reward(reward + 0.0)  # a copy, in case the environment reuses an array
                    except (TypeError, OverflowError):
                        add_reward(reward)
                    if terminated or truncated:
                        break
                    t += 1
            except BadAction as error:
                steps = len(rewards) - self.starts[-1]
                raise bad_action(error, number, steps, world.illegal_mend) from None
            except McrlError:
                raise
            except Exception as error:
                raise blame(error, self._where(number)) from error
            self.starts.append(len(rewards))
            self.counted.append(counted)
            self.truncated.append(bool(truncated and not terminated))
            self.stopped.append(not (terminated or truncated))

    def _where(self, number: int) -> str:
        steps = len(self.rewards) - self.starts[-1]
        return f"The simulator failed in episode {number + 1:,}, after {steps:,} steps."

    def state_of(self, observation: Any, step: int) -> int:
        label = self._label_of(observation, step)
        try:
            return self.index.ids[label]
        except (KeyError, TypeError):
            return self._meet(label)

    def _label_of(self, observation: Any, step: int) -> Label:
        label = self._label(observation)
        return Timed(step, label) if self._timed else label

    def _legal(self, state: int, observation: Any, info: Any) -> Legal:
        if (legal := self.world.legal(observation, info)) == ():
            raise no_legal_action(self.labels[state], self.world.illegal_mend)
        return legal

    def _renew_patience(self, cutoff: Cutoff, t: int, first_seen: dict[int, int]) -> int:
        """The window, given the newest state. Looking only now keeps this out of every step."""
        for step in range(t - int(cutoff.patience), t):
            first_seen.setdefault(self.states[step - t], step)
        return int(min(cutoff.window, next(reversed(first_seen.values())) + cutoff.patience))

    def _meet(self, label: Label) -> int:
        label = to_label(label)
        if label != label:
            raise McrlError("An observation is NaN, so it cannot be a state.")
        state = self.index.ids.setdefault(label, len(self.labels))
        if state == len(self.labels):  # the plain form of an observation may be known already
            self.labels.append(label)
            check_pairs(len(self.labels), len(self.world.actions))
        return state

    def episodes(self, propensities: list[float], *, stops_are_cuts: bool) -> Episodes:
        """What has been played since `clear`. The environment's own cuts always count as such."""
        return Episodes(
            starts=np.array(self.starts, np.uint32),
            states=np.array(self.states, np.uint32),
            actions=np.array(self.actions, np.uint32),
            rewards=self.checked_rewards(),
            propensities=np.array(propensities),
            cut=np.array(
                [*map(or_, self.truncated, self.stopped)] if stops_are_cuts else self.truncated
            ),
            state_labels=self.labels,
            action_labels=self.action_labels,
            sampling=Sampling(counted=np.array(self.counted)),
        )

    def checked_rewards(self) -> Floats:
        rewards = as_numbers(self.rewards)
        if not np.abs(rewards).max() <= MAX_REWARD:
            t = int(np.argmin(np.abs(rewards) <= MAX_REWARD))
            action = self.action_labels[self.actions[t]]
            raise bad_reward(self.rewards[t], self.labels[self.states[t]], action)
        return rewards


def as_numbers(rewards: list[Any]) -> Floats:
    """NaN for what is no number."""
    try:
        return np.array(rewards, float).reshape(len(rewards))
    except (TypeError, ValueError, OverflowError):
        return np.array(list(map(_as_number, rewards)))


def _as_number(reward: Any) -> float:
    try:
        return float(np.array(reward, float).item())
    except (TypeError, ValueError, OverflowError):
        return math.nan
