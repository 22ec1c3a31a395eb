"""What the Python stepper needs of an environment."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from mcrl.core.arrays import Floats
from mcrl.core.errors import McrlError
from mcrl.core.generators import Generators, Turns
from mcrl.core.labels import Label
from mcrl.core.user_code import blame

_MOST_SURVEYED = 300

Legal = tuple[int, ...] | None  # the legal actions' numbers, or None where all are


class World:
    """Gymnasium's reset and step, with the actions listed."""

    actions: Sequence[Label]
    action_names: Sequence[str] = ()  # where an action is a dict
    native_actions: Sequence[Any]  # each action in the form that `step` takes
    states: Sequence[Label] | None = None
    state_names: Sequence[str] = ()
    observation_space: Any = None  # Gymnasium's
    box: tuple[Floats, Floats] | None = None  # the bounds of a continuous observation
    # Why observations cannot be a table's states as they are, or "" if they can.
    not_discrete = ""
    can_be_put = False
    draws_starts = False
    illegal_mend = ""  # what else the user can do about a policy that takes an illegal action

    @cached_property
    def turns(self) -> Turns:
        return Turns()

    @property
    def code(self) -> Any:
        """Whatever of the user's it runs."""
        raise NotImplementedError

    def reset(self, seed: int | None) -> tuple[Any, Any]:
        """The observation and the info. Without a seed, the random stream goes on."""
        raise NotImplementedError

    def repeats_unless_seeded(self) -> bool:
        return False

    def stepper(self) -> Callable[[Any], tuple[Any, Any, Any, Any, Any]]:
        raise NotImplementedError

    def restricts_actions(self) -> bool:
        """Whether `legal` must be asked even where `info` holds no mask."""
        return False

    def legal(self, observation: Any, info: Any) -> Legal:
        return None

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
        choices, seen, ended = np.random.default_rng(0), [], True
        try:
            with self.running(), Generators().seeded(0, {"world": self.code}):
                step = self.stepper()
                for count in range(steps):
                    if ended:
                        observation, info = self.reset(None if count else 1)
                    seen.append(take(observation))
                    legal = self.legal(observation, info)
                    legal = tuple(range(len(self.actions))) if legal is None else legal
                    if ended := not legal:
                        continue
                    action = self.native_actions[legal[choices.integers(len(legal))]]
                    observation, _, terminated, truncated, info = step(action)
                    ended = terminated or truncated
        except McrlError:
            raise
        except Exception as error:
            raise blame(error, "Random play, to see some observations, failed.") from error
        return seen

    @contextmanager
    def running(self) -> Iterator[None]:
        yield

    def close(self) -> None:
        pass
