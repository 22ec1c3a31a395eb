"""What the Python stepper needs of an environment."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from mcrl.core.arrays import Floats
from mcrl.core.labels import Label


class World:
    """Gymnasium's reset and step, with the actions listed."""

    actions: Sequence[Label]
    native_actions: Sequence[Any]  # each action in the form that `step` takes
    states: Sequence[Label] | None = None
    state_names: Sequence[str] = ()
    observation_space: Any = None  # Gymnasium's
    box: tuple[Floats, Floats] | None = None  # the bounds of a continuous observation
    # Why observations cannot be a table's states as they are, or "" if they can.
    not_discrete = ""
    legal: Callable[[Any], list[int]] | None = None
    can_be_put = False
    draws_starts = False

    def reset(self, seed: int | None) -> Any:
        raise NotImplementedError

    def stepper(self) -> Callable[[Any], tuple[Any, Any, Any, Any, Any]]:
        raise NotImplementedError

    def put(self, state: Label) -> Any:
        """Just after a reset, move to this state. Returns the observation."""
        raise NotImplementedError

    def draw_start(self) -> Any:
        """Just after a reset, move to a random state. Returns the observation."""
        raise NotImplementedError

    @contextmanager
    def running(self) -> Iterator[None]:
        yield

    def close(self) -> None:
        pass
