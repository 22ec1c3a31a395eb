"""Models as Gymnasium environments."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from mcrl.core.arrays import Floats
from mcrl.core.errors import McrlError
from mcrl.core.files import PathLike
from mcrl.core.labels import Index, Label, show, show_some, to_label
from mcrl.models.model import END, Model
from mcrl.tasks.blackjack import textbook_blackjack
from mcrl.tasks.infinite_variance import infinite_variance
from mcrl.tasks.racetrack import COAST, TOP_SPEED, racetrack


class ModelEnv(gymnasium.Env[Any, Any]):
    """Steps any model. Observations and actions are its labels.

    A model has no state after the end, so the last step repeats the observation before it.
    If some actions are illegal, `info["action_mask"]` marks the legal ones, in the order of
    `model.actions`. Taking another is an error.
    """

    def __init__(self, model: Model, render_mode: None = None) -> None:
        if render_mode is not None:
            raise McrlError(f"{model.name} cannot be rendered. Leave render_mode out.")
        self.model = model
        self.observation_space = _space(model.states)
        self.action_space = _space(model.actions)
        self._action_numbers = Index(model.actions).ids
        self._masked = not model.legal[model.legal.any(axis=1)].all()
        self._cumulative_start = np.cumsum(model.start)
        self._state = END

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = self._draw(self._cumulative_start)
        return self._observe(self._state)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        model, state = self.model, self._state
        if state == END:
            raise gymnasium.error.ResetNeeded("No episode is under way. Call reset first.")
        number = self._action_numbers.get(to_label(action))
        if number is None:
            raise McrlError(
                f"{show(action)} is not an action. The actions are {show_some(model.actions)}."
            )
        if not model.legal[model.observed[state], number]:
            number = self._instead_of(number)
        row = state * len(model.actions) + number
        begin, stop = model.first[row : row + 2]
        outcome = begin + self._draw(model.probability[begin:stop].cumsum())
        self._state = int(model.successor[outcome])
        ended = self._state == END
        observation, info = self._observe(state if ended else self._state)
        return observation, float(model.reward[outcome]), ended, False, info

    def action_masks(self) -> Any:
        """The mask of the present state, or None if every action is always legal."""
        return self.model.legal[self.model.observed[self._state]].copy() if self._masked else None

    def _instead_of(self, illegal: int) -> int:
        """The action to take in place of an illegal one."""
        state, _ = self._observe(self._state)
        raise McrlError(
            f"Action {show(self.model.actions[illegal])} is not legal in state {show(state)}. "
            "info['action_mask'] marks those that are."
        )

    def _draw(self, cumulative: Floats) -> int:
        return int(cumulative.searchsorted(self.np_random.random() * cumulative[-1], "right"))

    def _observe(self, state: int) -> tuple[Label, dict[str, Any]]:
        seen = self.model.observed[state]
        info = {"action_mask": self.model.legal[seen].astype(np.int8)} if self._masked else {}
        return self.model.states[seen], info


class BlackjackEnv(ModelEnv):
    """The textbook's Blackjack, with the spaces of Blackjack-v1. Action 0 sticks and 1 hits."""

    def __init__(self, render_mode: None = None) -> None:
        super().__init__(textbook_blackjack(), render_mode)
        self.observation_space = spaces.Tuple(map(spaces.Discrete, (32, 11, 2)))


class InfiniteVarianceEnv(ModelEnv):
    """Example 5.5. Action 0 is left and 1 is right."""

    def __init__(self, render_mode: None = None) -> None:
        super().__init__(infinite_variance(), render_mode)


class RacetrackEnv(ModelEnv):
    """Exercise 5.12. An illegal acceleration leaves the velocity as it is."""

    def __init__(
        self, track: PathLike = "bend", noise: float = 0.1, render_mode: None = None
    ) -> None:
        model = racetrack(track, noise)
        super().__init__(model, render_mode)
        assert model.layout is not None
        sizes = (len(model.layout.cells), len(model.layout.cells[0]), TOP_SPEED + 1, TOP_SPEED + 1)
        self.observation_space = spaces.Tuple(map(spaces.Discrete, sizes))

    def _instead_of(self, illegal: int) -> int:
        return COAST


class LabelSpace(spaces.Space[Label]):
    """A finite set of labels of any kind."""

    def __init__(self, labels: Sequence[Label]) -> None:
        super().__init__()
        self.labels = labels
        self._members = frozenset(labels)

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def sample(self, mask: Any = None, probability: Any = None) -> Label:
        weights = probability if mask is None else mask / np.sum(mask)
        return self.labels[self.np_random.choice(len(self.labels), p=weights)]

    def contains(self, x: Any) -> bool:
        return to_label(x) in self._members

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LabelSpace) and self._members == other._members

    def __repr__(self) -> str:
        return f"LabelSpace({show_some(self.labels)})"


def _space(labels: Sequence[Any]) -> spaces.Space[Any]:
    first = labels[0]
    if type(first) is int and all(label == first + at for at, label in enumerate(labels)):
        return spaces.Discrete(len(labels), start=first)
    return LabelSpace(labels)
