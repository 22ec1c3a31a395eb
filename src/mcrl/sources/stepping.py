"""Stepping an environment in Python, into the arrays that the compiled rules take."""

import math
import random
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcrl.core.arrays import Floats
from mcrl.core.episodes import Episodes, last_steps
from mcrl.core.errors import IllegalAction, McrlError
from mcrl.core.labels import Index, Label, Timed, to_label
from mcrl.core.limits import MAX_REWARD, check_pairs
from mcrl.core.seeds import derive
from mcrl.core.user_code import blame
from mcrl.sources.faults import bad_reward, no_legal_action
from mcrl.sources.masks import KEY
from mcrl.sources.worlds import Legal, World

# (state's number, its label, the observation, the step, a draw from [0, 1), the legal actions)
# → the action's number
Act = Callable[[int, Label, Any, int, float, Legal], int]
# (a draw from [0, 1), the observation and the info after a reset) → those to start from
Move = Callable[[float, Any, Any], tuple[Any, Any]]


@dataclass(frozen=True)
class Cutoff:
    """Visits count for `window` steps, or until `patience` steps have shown no new state. The
    episode then runs `tail` steps more. Whether a visit counts is settled before its return."""

    window: int
    tail: int = 0
    patience: float = math.inf
    is_horizon: bool = False  # whether the environment is told of the cut


def as_it_is(observation: Any) -> Any:
    """The label of an observation that is a state already."""
    return observation


class Stepper:
    """Collects episodes, numbering their states as they turn up."""

    def __init__(
        self, world: World, label: Callable[[Any], Label], timed: bool, index: Index | None = None
    ) -> None:
        self.world, self.label, self.timed = world, label, timed
        self.index = Index() if index is None else index
        self.labels = self.index.labels
        self._random = random.Random()
        self._world_seed: int | None = None
        self.window = 0  # of the episode under way
        self.clear()

    def clear(self) -> None:
        self.starts = [0]
        self.states: list[int] = []
        self.actions: list[int] = []
        self.rewards = array("d")  # which copies each, in case the environment reuses an array
        self.counted: list[int] = []  # how many of each episode's visits count
        self.truncated: list[bool] = []  # by the environment
        self.stopped: list[bool] = []  # by the cutoff

    def seed(self, *key: Any) -> None:
        # Apart, since a policy that shared the environment's stream would be correlated with it.
        self._world_seed = derive(*key, "environment") >> 1
        self._random.seed(derive(*key, "policy"))

    def draw(self, count: int) -> int:
        return self._random.randrange(count)

    def play(
        self, act: Act, cutoff: Cutoff, number: int, move: Move | None = None, elapsed: int = 0
    ) -> None:
        """Add episode `number`. `move` may shift its start, and gives the new observation.
        Under a horizon, it begins with `elapsed` steps gone."""
        try:
            self._play(act, cutoff, move, elapsed)
        except IllegalAction as error:
            raise McrlError(f"{error} {self.world.illegal_mend}".rstrip()) from None
        except McrlError:
            raise
        except Exception as error:
            steps = len(self.rewards) - self.starts[-1]
            where = f"The simulator failed in episode {number + 1:,}, after {steps:,} steps."
            raise blame(error, where) from error

    def _play(self, act: Act, cutoff: Cutoff, move: Move | None, elapsed: int) -> None:
        # Locals, as this loop competes with one that does nothing but step the environment.
        world, ids, labels, timed = self.world, self.index.ids, self.labels, self.timed
        step, natives = world.stepper(), world.native_actions
        label_of, unit = self.label, self._random.random
        add_state, add_action = self.states.append, self.actions.append
        add_reward = self.rewards.append
        first_seen: dict[int, int] = {}
        counted = self.window = int(min(cutoff.window, cutoff.patience))
        limit = counted + cutoff.tail - elapsed

        observation, info = world.reset(self._world_seed)
        self._world_seed = None
        if move is not None:
            observation, info = move(unit(), observation, info)
        restricted, legal = world.restricts_actions(info), None
        cut_next = world.timer() if cutoff.is_horizon else None
        last = limit - 1 if cut_next else -1
        t, terminated, truncated = 0, False, False
        while t < limit:
            label = observation if label_of is as_it_is else label_of(observation)
            if timed:
                label = Timed(elapsed + t, label)
            try:
                state = ids[label]  # as it is, which spares converting every observation
            except (KeyError, TypeError):
                state = self._meet(label)
            if restricted or (
                info and KEY in info and (restricted := world.restricts_actions(info))
            ):
                legal = world.legal(observation, info)
                if legal == ():
                    raise no_legal_action(labels[state], world.illegal_mend)
            action = act(state, labels[state], observation, t, unit(), legal)
            if t == last:
                cut_next(t)  # type: ignore[misc]
            observation, reward, terminated, truncated, info = step(natives[action])
            add_state(state)
            add_action(action)
            try:
                add_reward(reward)
            except (TypeError, OverflowError):
                add_reward(self._as_number(reward))
            t += 1
            if terminated or truncated:
                break
            if t == counted < cutoff.window:
                counted = self.window = self._renew_patience(cutoff, t, first_seen)
                limit = counted + cutoff.tail
        self.starts.append(len(self.rewards))
        self.counted.append(counted)
        self.truncated.append(bool(truncated and not terminated))
        self.stopped.append(not (terminated or truncated))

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

    def episodes(self) -> Episodes:
        """What has been played since `clear`."""
        starts = np.array(self.starts, np.uint32)
        episodes = Episodes(
            starts,
            last_steps(starts),
            self.checked_rewards(),
            np.array(self.states, np.uint32),
            np.array(self.actions, np.uint32),
            self.labels,
            self.world.actions,
            cut=np.array(self.truncated),
        )
        lengths = np.diff(starts)
        if (lengths > self.counted).any():
            episodes.counted = episodes.step_numbers() < np.repeat(self.counted, lengths)
        return episodes

    def checked_rewards(self) -> Floats:
        rewards = np.array(self.rewards)
        for t in np.flatnonzero(~(np.abs(rewards) <= MAX_REWARD))[:1].tolist():
            raise self._bad_reward(rewards[t], t)
        return rewards

    def _as_number(self, reward: Any) -> float:
        """Such as an array of one number."""
        try:
            if reward is not None:
                return float(np.array(reward, float).item())
        except (TypeError, ValueError, OverflowError):
            pass
        raise self._bad_reward(reward, len(self.rewards))

    def _bad_reward(self, reward: Any, t: int) -> McrlError:
        return bad_reward(reward, self.labels[self.states[t]], self.world.actions[self.actions[t]])
