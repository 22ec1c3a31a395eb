"""The checks that every model passes on entry, whatever form it came in."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mcrl.core.arrays import Array, Flags, Floats, Ints
from mcrl.core.errors import McrlError
from mcrl.core.labels import Index, Label, show, show_some, to_label
from mcrl.core.limits import MAX_ENTRIES, MAX_REWARD, MAX_STATES

END = -1
# Wide enough for single precision and for thirds written to six places.
SUM_TOLERANCE = 1e-5


class Listing(NamedTuple):
    """A model as it was given: one unchecked entry per outcome, in any order."""

    states: Sequence[Label]
    actions: Sequence[Label]
    row: Ints  # inner state * len(actions) + action
    probability: Floats
    successor: Array
    reward: Floats


def check_size(states: int, actions: int, outcomes: int = 0) -> None:
    """Refuse a table that is empty or too large, before anything of its size is made."""
    if states == 0 or actions == 0:
        raise McrlError("The model is empty. It needs at least one state with an action.")
    for count, limit, things in (
        (states, MAX_STATES, "states"),
        (states * actions, MAX_ENTRIES, "state-action pairs"),
        (outcomes, MAX_ENTRIES, "outcomes"),
    ):
        if count > limit:
            raise McrlError(
                f"The model has {count:,} {things}, and the limit is {limit:,}. "
                "Write it as a Simulator, which needs no table."
            )


def any_in_row(flags: Flags) -> Flags:
    return np.asarray(flags.any(axis=1))


def as_numbers(values: Any, what: str) -> Floats:
    try:
        if np.iscomplexobj(values):
            raise TypeError("it holds complex numbers")
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise McrlError(f"`{what}` must be a rectangular array of numbers: {error}") from None


def without_numpy(label: Any) -> Label:
    """A label without NumPy parts. A named tuple keeps its names."""
    if isinstance(label, tuple) and hasattr(label, "_make"):
        named: Label = label._make(without_numpy(part) for part in label)
        return named
    return to_label(label)


def as_labels(labels: Any, what: str) -> Sequence[Label]:
    """Labels in a form that cannot change, each hashable and none repeated."""
    if isinstance(labels, range):
        return labels
    try:
        kept = tuple(
            label if type(label) in (int, str) else without_numpy(label) for label in labels
        )
        numbers = Index(kept).ids
    except TypeError as error:
        raise McrlError(f"`{what}` must be a list of hashable labels: {error}.") from None
    if len(numbers) < len(kept):
        twice = next(label for number, label in enumerate(kept) if numbers[label] != number)
        raise McrlError(f"`{what}` lists {show(twice)} twice. Each needs a label of its own.")
    return kept


def several(labels: Any) -> list[Any]:
    """A collection of labels as a list. A lone string or number stands for itself."""
    return [labels] if np.isscalar(labels) else list(labels)


def state_finder(states: Sequence[Label], what: str) -> Callable[[Any], int]:
    """A function that gives the number of a state which the argument `what` names."""
    numbers = Index(states).ids

    def find(label: Any) -> int:
        try:
            return numbers[to_label(label)]
        except (KeyError, TypeError):
            raise McrlError(
                f"`{what}` names {show(label)}, which is not a state. "
                f"The states are {show_some(states)}."
            ) from None

    return find


def start_vector(start: Any, states: Sequence[Label]) -> Floats | None:
    """One state, a dict of probabilities or a vector of them, as a vector."""
    if start is None:
        return None
    if isinstance(start, list) or (isinstance(start, np.ndarray) and start.ndim > 0):
        return as_numbers(start, "start")
    if isinstance(start, tuple) and len(start) == len(states) and isinstance(states, range):
        return as_numbers(start, "start")
    find = state_finder(states, "start")
    vector = np.zeros(len(states))
    if isinstance(start, Mapping):
        vector[[find(label) for label in start]] = as_numbers(list(start.values()), "start")
    else:
        vector[find(start)] = 1.0
    return vector


def checked_outcomes(listing: Listing, observed: Array) -> tuple[Ints, Floats, Array, Floats]:
    """The arrays `first`, `probability`, `successor` and `reward` of a model."""
    states, actions, row, probability, successor, reward = listing
    inner, width = len(observed), len(actions)

    def refuse(bad: Flags, rows: Ints | None, problem: str, values: Array) -> None:
        if bad.any():
            at = int(bad.argmax())
            state, action = divmod(at if rows is None else int(rows[at]), width)
            place = f"State {show(states[observed[state]])}, action {show(actions[action])}"
            raise McrlError(f"{place}: {problem.format(values[at])}")

    problem = "a probability is {:g}. Each must be between 0 and 1."
    refuse(~(probability >= 0) | np.isinf(probability), row, problem, probability)
    total = np.bincount(row, probability, minlength=inner * width)
    listed = np.zeros(inner * width, dtype=bool)
    listed[row] = True
    problem = "the probabilities sum to {:.9g}. They must sum to 1."
    refuse(listed & (np.abs(total - 1) > SUM_TOLERANCE), None, problem, total)

    kept = np.flatnonzero(probability)
    if (row[1:] < row[:-1]).any():
        kept = kept[np.argsort(row[kept], kind="stable")]
    row, successor, reward = row[kept], successor[kept], reward[kept]
    problem = f"a reward is {{:g}}. Each must be a number of size at most {MAX_REWARD:g}."
    refuse(~(np.abs(reward) <= MAX_REWARD), row, problem, reward)
    problem = f"the successor {{}} is not a state. Use 0 to {inner - 1}, or {END} for the end."
    refuse((successor < END) | (successor >= inner), row, problem, successor)

    successor = successor.astype(np.int32)
    successor[~any_in_row(listed.reshape(inner, width))[successor]] = END
    first = np.zeros(inner * width + 1, dtype=np.int64)
    np.cumsum(np.bincount(row, minlength=inner * width), out=first[1:])
    return first, probability[kept] / total[row], successor, reward


def checked_legal(first: Ints, observed: Array, states: Sequence[Label]) -> Flags:
    """The legal actions of each observed state, on which all that it hides must agree."""
    inner_legal = (first[1:] > first[:-1]).reshape(len(observed), -1)
    if len(observed) == len(states):
        return inner_legal
    legal = np.zeros((len(states), inner_legal.shape[1]), dtype=bool)
    legal[observed] = inner_legal
    differs = (legal[observed] != inner_legal).any(axis=1)
    if differs.any():
        raise McrlError(
            f"The inner states behind state {show(states[observed[differs.argmax()]])} have "
            "different legal actions. A policy cannot tell them apart, so they need the same."
        )
    return legal


def checked_start(
    start: Floats | None, live: Flags, observed: Array, states: Sequence[Label]
) -> Floats:
    """The start distribution. By default every state that is not terminal is equally likely."""
    if not live.any():
        raise McrlError("No state has an action. The model needs at least one that does.")
    if start is None:
        return live / np.count_nonzero(live)
    if start.shape != live.shape:
        raise McrlError(
            f"`start` has shape {start.shape}, but there are {len(live):,} states. Give one state, "
            "a dict from states to probabilities, or one probability for each state."
        )
    for bad, problem in (
        (~(start >= 0), "Each must be between 0 and 1."),
        ((start > 0) & ~live, "That state is terminal: it has no action. Start elsewhere."),
    ):
        if bad.any():
            at = int(bad.argmax())
            raise McrlError(
                f"`start` gives state {show(states[observed[at]])} "
                f"the probability {start[at]:g}. {problem}"
            )
    total = float(start.sum())
    if abs(total - 1) > SUM_TOLERANCE:
        raise McrlError(f"The probabilities in `start` sum to {total:.9g}. They must sum to 1.")
    return start / total
