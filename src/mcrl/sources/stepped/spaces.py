"""Gymnasium's spaces: listing the actions, and telling whether observations can be states."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from mcrl.core.arrays import Flags
from mcrl.core.errors import McrlError
from mcrl.core.limits import MAX_ACTIONS
from mcrl.tasks.envs import LabelSpace

_MOST_CELLS = 128  # in an observation that serves as a label


def list_actions(space: Any) -> Sequence[Any]:
    """Each in the form that `step` takes."""
    match space:
        case spaces.Discrete():
            _check_count(int(space.n), space)
            return list(range(int(space.start), int(space.start + space.n)))
        case LabelSpace():
            return list(space.labels)
    choices = choices_by_part(space)
    _check_count(math.prod(map(len, choices)), space)
    combinations = itertools.product(*choices)
    if isinstance(space, spaces.Tuple):
        return list(combinations)
    if isinstance(space, spaces.Dict):
        return [dict(zip(space.spaces, action, strict=True)) for action in combinations]
    return [np.array(action, space.dtype).reshape(space.shape) for action in combinations]


def can_list(space: Any) -> bool:
    try:
        return math.prod(map(len, choices_by_part(space))) <= MAX_ACTIONS
    except McrlError:
        return False


def choices_by_part(space: Any) -> list[Sequence[Any]]:
    """The values that each part of an action can take."""
    match space:
        case spaces.Discrete() | LabelSpace():
            return [list_actions(space)]
        case spaces.MultiDiscrete():
            ends = zip(space.start.ravel(), (space.start + space.nvec).ravel(), strict=True)
            return [range(*pair) for pair in ends]
        case spaces.MultiBinary():
            return [range(2)] * math.prod(space.shape)
        case spaces.Tuple():
            return [list_actions(part) for part in space.spaces]
        case spaces.Dict():
            return [list_actions(part) for part in space.spaces.values()]
    raise McrlError(
        f"The action space {space} is continuous, or of a kind that cannot be listed. "
        "Monte Carlo tables need discrete actions: wrap the environment, for example in "
        "gymnasium.wrappers.DiscretizeAction, or use --method reinforce."
    )


def flags_by_part(space: Any, legal: Sequence[int]) -> Flags:
    """For some of the listed actions, a flag for each value of each part, as models take masks."""
    sizes = [len(choices) for choices in choices_by_part(space)]
    values = zip(sizes, np.unravel_index(legal, sizes), strict=True)
    return np.concatenate([np.isin(np.arange(size), taken) for size, taken in values])


def _check_count(count: int, space: Any) -> None:
    if count > MAX_ACTIONS:
        raise McrlError(f"{space} has {count:,} actions, and the limit is {MAX_ACTIONS:,}.")


def observation_of(space: Any, label: Any) -> Any:
    """The observation that `to_label` made this label of."""
    match space:
        case spaces.Dict():
            cells = dict(zip(sorted(space.spaces), label, strict=True))
            return {name: observation_of(part, cells[name]) for name, part in space.spaces.items()}
        case spaces.Tuple():
            return tuple(map(observation_of, space.spaces, label))
        case spaces.Box() | spaces.MultiDiscrete() | spaces.MultiBinary():
            return np.array(label, space.dtype)
    return label


def why_not_discrete(space: Any) -> str:
    if isinstance(space, spaces.Tuple | spaces.Dict):
        members = space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces
        return next(filter(None, map(why_not_discrete, members)), "")
    if isinstance(space, spaces.Discrete | spaces.Text | LabelSpace):
        return ""
    if isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary):
        if np.dtype(space.dtype).kind == "f":
            return f"continuous (a Box of shape {space.shape})"
        return f"huge (of shape {space.shape})" if math.prod(space.shape) > _MOST_CELLS else ""
    return f"not discrete (a {type(space).__name__})"
