"""Reading `{state: {action: [(probability, next_state, reward, ended), ...]}}`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from mcrl.core.errors import McrlError
from mcrl.core.labels import Index, Label, show, show_some, to_label
from mcrl.models.checks import END, Listing, as_labels, check_size, several, without_numpy

_OUTCOME = "(probability, next_state, reward) or (probability, next_state, reward, ended)"


def read_outcomes(outcomes: Any, terminal: Any) -> Listing:
    if not isinstance(outcomes, dict | Mapping | list | tuple):
        raise McrlError(
            f"A model's outcomes are a dict, {{state: {{action: [{_OUTCOME}, ...]}}}}, "
            f"not {type(outcomes).__name__}. For arrays, use Model.from_arrays."
        )
    check_size(len(outcomes), 1)
    choices = dict(_items(outcomes))
    choices.update({without_numpy(state): {} for state in several(terminal)})
    states = _compact(as_labels(choices, "outcomes"))
    actions = _actions(choices)
    check_size(len(states), len(actions))

    numbers, action_numbers = Index(states).ids, Index(actions).ids
    rows: list[int] = []
    entries: list[float] = []
    for number, (state, choice) in enumerate(choices.items()):
        for action, listed in _items(choice):
            try:
                count = _append(listed, numbers, entries)
            except McrlError as error:
                raise McrlError(f"State {show(state)}, action {show(action)}: {error}") from None
            rows += [number * len(actions) + action_numbers[action]] * count
        check_size(len(states), len(actions), len(rows))
    probability, successor, reward = np.array(entries, dtype=np.float64).reshape(-1, 3).T
    row = np.array(rows, dtype=np.int64)
    return Listing(states, actions, row, probability, successor.astype(np.int64), reward)


def _items(collection: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(collection, (dict, Mapping)):
        return collection.items()
    return enumerate(collection or ())


def _compact(labels: Sequence[Label]) -> Sequence[Label]:
    numbered = all(type(label) is int and label == at for at, label in enumerate(labels))
    return range(len(labels)) if numbered else labels


def _actions(choices: dict[Label, Any]) -> Sequence[Label]:
    """Every action that some state has: numbers in their order, others as first seen."""
    seen: dict[Label, None] = {}
    for state, choice in choices.items():
        if not isinstance(choice, (dict, Mapping, list, tuple, type(None))):
            raise McrlError(
                f"State {show(state)} has {show(choice)} in place of its actions. "
                "Give a dict from each action to its outcomes, or {} for a terminal state."
            )
        for action, _ in _items(choice):
            seen[action] = None
    actions: Sequence[Any] = as_labels(seen, "actions")
    if all(type(action) is int for action in actions):
        return _compact(tuple(sorted(actions)))
    return actions


def _append(listed: Any, numbers: dict[Label, int], entries: list[float]) -> int:
    """Add each outcome's probability, successor and reward to `entries`, and count them."""
    outcome = listed
    try:
        for outcome in listed:
            probability, following, reward, ended = (
                outcome if len(outcome) == 4 else (*outcome, False)
            )
            if ended not in (True, False):
                raise ValueError
            entries += (
                float(probability),
                END if ended else _find(following, numbers),
                float(reward),
            )
        return len(listed)
    except (TypeError, ValueError, OverflowError):
        raise McrlError(
            f"cannot read {show(outcome)}. An action has a list of outcomes, each {_OUTCOME}."
        ) from None


def _find(state: Any, numbers: dict[Label, int]) -> int:
    try:
        return numbers[to_label(state) if isinstance(state, (list, np.ndarray)) else state]
    except KeyError:
        raise McrlError(
            f"the next state {show(state)} is not one of the states ({show_some(list(numbers))}). "
            "If the episode ends there, list it in `terminal` or add True to the outcome."
        ) from None
