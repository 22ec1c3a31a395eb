"""What the Python stepper needs of an environment."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from mcrl.core.arrays import Flags, Floats
from mcrl.core.errors import McrlError
from mcrl.core.generators import Generators, Turns
from mcrl.core.labels import Label, to_label
from mcrl.core.user_code import blame
from mcrl.sources.stepped.draws import Watcher
from mcrl.sources.stepped.free_actions import FreeActions, free_actions
from mcrl.sources.stepped.spaces import can_list, flags_by_part, list_actions, why_not_discrete

_MOST_SURVEYED = 300

Legal = tuple[int, ...] | None  # the legal actions' numbers, or None where all are


class World:
    """Gymnasium's reset and step, with the actions listed unless they are `free`."""

    actions: Sequence[Label]
    action_names: Sequence[str] = ()  # where an action is a dict
    native_actions: Sequence[Any]  # each action in the form that `step` takes
    free: FreeActions | None = None
    action_space: Any = None  # Gymnasium's
    states: Sequence[Label] | None = None
    state_names: Sequence[str] = ()
    observation_space: Any = None  # Gymnasium's
    box: tuple[Floats, Floats] | None = None  # the bounds of a continuous observation
    # Why observations cannot be a table's states as they are, or "" if they can.
    not_discrete = ""
    # Makes the environment's own vector form, of a given width, where that is the same task.
    own_vector: Callable[[int], Any] | None = None
    warnings: Sequence[str] = ()
    honours_masks = True
    can_be_put = False
    draws_starts = False
    watcher: Watcher | None = None
    illegal_mend = ""  # what else the user can do about a policy that takes an illegal action

    def describe(self, observation_space: Any, action_space: Any) -> None:
        """Take all that Gymnasium's spaces tell."""
        space = self.observation_space = observation_space
        self.action_space, self.not_discrete = action_space, why_not_discrete(space)
        self.free = None if can_list(action_space) else free_actions(action_space)
        self.native_actions = [] if self.free else list_actions(action_space)
        self.actions = [to_label(action) for action in self.native_actions]
        if isinstance(action_space, spaces.Dict):
            self.action_names = sorted(action_space.spaces)
        if isinstance(space, spaces.Discrete):
            self.states = range(int(space.start), int(space.start + space.n))
        elif isinstance(space, spaces.Dict):
            self.state_names = sorted(space.spaces)
        elif isinstance(space, spaces.Box):
            self.box = space.low.ravel().astype(float), space.high.ravel().astype(float)

    def copy(self) -> "World":
        """Another, to be stepped beside this one."""
        raise NotImplementedError

    @cached_property
    def turns(self) -> Turns:
        return Turns()

    @property
    def code(self) -> Any:
        """Whatever of the user's it runs."""
        raise NotImplementedError

    @property
    def game(self) -> Any:
        """The part of that which is not shared with its copies."""
        return self.code

    def reset(self, seed: int | None) -> tuple[Any, Any]:
        """The observation and the info. Without a seed, the random stream goes on."""
        raise NotImplementedError

    @contextmanager
    def watched_by(self, watcher: Watcher | None) -> Iterator[None]:
        """A generator that it makes from mcrl's seed is then the watcher's."""
        self.watcher = watcher
        try:
            yield
        finally:
            self.watcher = None

    def repeats_unless_seeded(self) -> bool:
        return False

    def stepper(self) -> Callable[[Any], tuple[Any, Any, Any, Any, Any]]:
        raise NotImplementedError

    def restricts_actions(self) -> bool:
        """Whether `legal` must be asked even where `info` holds no mask."""
        return False

    def legal(self, observation: Any, info: Any) -> Legal:
        return None

    def mask_of(self, legal: Sequence[int]) -> Flags:
        """The legal actions as a trained model takes them."""
        if self.free is not None:
            return self.free.flags(tuple(legal))
        if self.action_space is None:
            return np.isin(np.arange(len(self.actions)), legal)
        return flags_by_part(self.action_space, legal)

    def random_action(self, rng: np.random.Generator, legal: Legal) -> Any:
        if self.free is not None:
            return self.free.draw(rng, legal)
        numbers = range(len(self.actions)) if legal is None else legal
        return self.native_actions[numbers[rng.integers(len(numbers))]]

    def put(self, state: Label, info: Any) -> tuple[Any, Any]:
        """Just after a reset, which gave `info`, move to this state."""
        raise NotImplementedError

    def draw_start(self) -> Any:
        """Just after a reset, move to a random state. Returns the observation."""
        raise NotImplementedError

    def timer(self) -> Callable[[int], None] | None:
        """At an episode's start: a function that tells the environment, after so many steps, that
        the next is the last. None if nothing in it would notice."""
        return None

    def examples(self, count: int) -> list[Any]:
        """Observations that are the same in every run."""
        return self.survey(min(count, _MOST_SURVEYED), lambda observation: observation)

    def survey(self, steps: int, take: Callable[[Any], Any]) -> list[Any]:
        """What `take` makes of each observation under random play, from a fixed seed."""
        return self._play_at_random(steps, take)[0]

    def ends_at_random(self, steps: int) -> bool:
        """Whether that play ends an episode within so many steps."""
        return self._play_at_random(steps, lambda observation: None, once=True)[1]

    def _play_at_random(
        self, steps: int, take: Callable[[Any], Any], once: bool = False
    ) -> tuple[list[Any], bool]:
        choices, seen, ended = np.random.default_rng(0), [], True
        try:
            with self.running(), Generators().seeded(0, {"world": self.code}):
                step = self.stepper()
                for count in range(steps):
                    if ended and count and once:
                        break
                    if ended:
                        observation, info = self.reset(None if count else 1)
                    seen.append(take(observation))
                    if ended := (legal := self.legal(observation, info)) == ():
                        continue
                    action = self.random_action(choices, legal)
                    observation, _, terminated, truncated, info = step(action)
                    ended = terminated or truncated
        except McrlError:
            raise
        except Exception as error:
            raise blame(error, "Random play, to see some observations, failed.") from error
        return seen, bool(ended)

    @contextmanager
    def running(self) -> Iterator[None]:
        yield

    def close(self) -> None:
        pass
