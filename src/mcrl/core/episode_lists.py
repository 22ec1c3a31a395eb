"""Episodes as users write them, a tuple for each step: checked, and laid end to end."""

import math
from array import array
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np

from mcrl.core.errors import McrlError
from mcrl.core.labels import Label, parts, show, to_label
from mcrl.core.limits import MAX_REWARD, SMALLEST_PROPENSITY
from mcrl.core.user_code import unshared

_FORM = "(state, action, reward), or (state, action, reward, propensity)"
_LISTS = (list, tuple)
_PLAIN = frozenset((int, str, bool))


class Episode(list[tuple[Any, ...]]):
    """One episode of an `Episodes`: a list of steps, which also knows its `propensities`, and
    whether it was `cut` before its end."""

    def __init__(
        self, steps: Iterable[tuple[Any, ...]], propensities: Sequence[float], cut: bool
    ) -> None:
        super().__init__(steps)
        self.propensities, self.cut = propensities, cut


class CheckedEpisode(NamedTuple):
    states: Sequence[Label]
    actions: Sequence[Label]
    rewards: Sequence[float]
    propensities: Sequence[float]  # or none
    observations: Sequence[Any]  # the states as they were given
    cut: bool
    lists_propensities: bool


def read_episode(given: Any, name: str = "The episode") -> CheckedEpisode:
    """It is quick for a sound episode. Only a bad one is gone through step by step."""
    steps = given if isinstance(given, list | tuple) else _as_list(given, name)
    try:
        observations, taken, paid, *more = zip(*steps, strict=True)
        propensities = array("d", more[0] if more else getattr(given, "propensities", ()))
        states, actions, rewards = _labels(observations), _labels(taken), array("d", paid)
        is_sound = len(more) < 2 and sum(map(abs, rewards)) <= MAX_REWARD
        if propensities:
            is_sound &= len(propensities) == len(rewards) and all(map(_is_chance, propensities))
    except (TypeError, ValueError, OverflowError):
        raise _fault(steps, name) from None
    if not is_sound:
        raise _fault(steps, name)
    if states is not observations:
        observations = tuple(map(unshared, observations))
    cut = getattr(given, "cut", False)
    return CheckedEpisode(states, actions, rewards, propensities, observations, cut, bool(more))


def read_label(given: Any) -> Label:
    """The label of one state or action."""
    try:
        return given if type(given) in _PLAIN else _labels((given,))[0]
    except (TypeError, ValueError):
        raise McrlError(f"{show(given)} must be hashable, and not NaN, to be a label.") from None


def read_episodes(given: Iterable[Any]) -> list[CheckedEpisode]:
    episodes = [read_episode(each, f"Episode {n:,}") for n, each in enumerate(given, 1)]
    known = [bool(episode.propensities) for episode in episodes]
    if any(known) and not all(known):
        raise McrlError(
            f"Episode {known.index(True) + 1:,} has propensities and episode "
            f"{known.index(False) + 1:,} has none. Give them in all, or in none."
        )
    return episodes


def flattened(episodes: Sequence[CheckedEpisode]) -> dict[str, Any]:
    """The fields of `Episodes`."""
    if not episodes:
        return {}
    states, actions, rewards, propensities, observations, cut, listed = zip(*episodes, strict=True)
    state_ids, state_labels = _numbered(states)
    action_ids, action_labels = _numbered(actions)
    seen = dict(zip(chain(*states), chain(*observations), strict=True))
    return {
        "starts": np.array([0, *accumulate(map(len, rewards))], np.uint32),
        "states": state_ids,
        "actions": action_ids,
        "rewards": np.frombuffer(bytearray().join(rewards)),
        "propensities": np.frombuffer(bytearray().join(propensities if all(propensities) else ())),
        "cut": np.array(cut, np.bool_),
        "state_labels": state_labels,
        "action_labels": action_labels,
        "observations": tuple(seen.values()),
        "lists_propensities": all(listed),
    }


def looks_like_episodes(given: Any) -> bool:
    """Whether it is a list of episodes, and not one episode or a list of files."""
    if not _has_items(given) or not _has_items(first := given[0]):
        return False
    return _has_items(first[-1])  # a step would end in a number


def _has_items(value: Any) -> bool:
    is_array = isinstance(value, np.ndarray) and value.ndim > 0
    return (is_array or isinstance(value, _LISTS)) and len(value) > 0


def _labels(values: tuple[Any, ...]) -> tuple[Label, ...]:
    kinds = set(map(type, values))
    if kinds <= _PLAIN or (kinds == {tuple} and _PLAIN.issuperset(map(type, chain(*values)))):
        return values
    labels = tuple(map(to_label, values))
    if any(cell != cell for label in dict.fromkeys(labels) for cell in parts(label)):
        raise ValueError("NaN")
    return labels


def _numbered(rows: Iterable[Sequence[Label]]) -> tuple[Any, tuple[Label, ...]]:
    ids: dict[Label, int] = {}
    numbers = [ids.setdefault(label, len(ids)) for label in chain(*rows)]
    return np.array(numbers, np.uint32), tuple(ids)


def _is_chance(propensity: float) -> bool:
    return SMALLEST_PROPENSITY <= propensity <= 1


def _as_list(given: Any, name: str) -> list[Any]:
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise McrlError(f"{name} is {show(given)}, but must be a sequence of {_FORM}.")
    return list(given)


def _fault(steps: Sequence[Any], name: str) -> McrlError:
    for t, step in enumerate(steps):
        if problem := _problem(step, steps[0]):
            return McrlError(f"{name}, step {t}: {problem}.")
    if not steps:
        return McrlError(f"{name} is empty. It needs at least one step of {_FORM}.")
    return McrlError(f"{name} has rewards that are too large, or propensities for other steps.")


def _problem(step: Any, first: Any) -> str:
    if not isinstance(step, list | tuple | np.ndarray) or len(step) not in (3, 4):
        return f"{show(step)} is not {_FORM}"
    if len(step) != len(first):
        return f"it has {len(step)} items, and step 0 has {len(first)}"
    for role, value in zip(("state", "action"), step, strict=False):
        try:
            _labels((value,))
        except (TypeError, ValueError):
            return f"the {role} {show(value)} must be hashable, and not NaN"
    if not abs(_number(step[2])) <= MAX_REWARD:
        return f"the reward {show(step[2])} must be a number of size at most {MAX_REWARD:g}"
    if len(step) == 4 and not _is_chance(_number(step[3])):
        least = f"and at least {SMALLEST_PROPENSITY:g}"
        return f"the propensity {show(step[3])} must be a probability above 0, {least}"
    return ""


def _number(value: Any) -> float:
    try:
        return float(array("d", [value])[0])
    except (TypeError, ValueError, OverflowError):
        return math.nan
