"""A finite Markov decision process, checked once and stored sparsely."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mcrl.core.arrays import Array, Flags, Floats, Ids, Ints
from mcrl.core.errors import McrlError
from mcrl.core.figures import counted
from mcrl.core.labels import Label, parts, show, to_label
from mcrl.core.layout import Layout
from mcrl.models import checks
from mcrl.models.checks import END, Listing
from mcrl.models.from_arrays import read_arrays
from mcrl.models.from_gymnasium import read_gymnasium
from mcrl.models.from_outcomes import read_outcomes

__all__ = ["END", "Model"]


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Model:
    """A task whose states, actions and probabilities are all known. It cannot be changed.

    >>> Model({"low": {"wait": [(1.0, "low", 0)], "sell": [(0.9, "low", 1), (0.1, None, 5, True)]}})
    Model('model': 1 state, 2 actions, 3 outcomes)

    Args:
        outcomes: `{state: {action: [(probability, next_state, reward, ended), ...]}}`, with any
            hashable labels. `ended` may be left out, and a list may stand for a dict keyed by
            0, 1, 2... A state has only the actions listed for it; with none, it is terminal.
        start: One state, a dict from states to probabilities, or one probability per state.
            By default every state that is not terminal is equally likely.
        terminal: States on entering which the episode ends.
        name: What to call the task in results.
        state_names: Column names for the parts of a state. Named tuples bring their own.
        layout: Hints for pictures.

    The arrays are indexed by inner state. That is the position in `states`, unless several inner
    states hide behind one label. The outcomes of action `a` in inner state `h` are entries
    `first[row]` up to `first[row + 1]`, where `row = h * len(actions) + a`.
    """

    states: Sequence[Label]
    actions: Sequence[Label]
    state_names: tuple[str, ...]
    name: str
    layout: Layout | None
    observed: Ids  # The position in `states` of each inner state.
    start: Floats
    first: Ints
    probability: Floats
    successor: NDArray[np.int32]  # An inner state, or END.
    reward: Floats
    legal: Flags  # [states, actions]
    stopped: Flags | None  # Under a horizon, the outcomes that end only because time is up.

    def __init__(
        self,
        outcomes: Any,
        *,
        start: Any = None,
        terminal: Any = (),
        name: str = "model",
        state_names: Sequence[str] = (),
        layout: Layout | None = None,
    ) -> None:
        listing = read_outcomes(outcomes, terminal)
        vector = checks.start_vector(start, listing.states)
        self.__setstate__(_fields(listing, vector, None, name, state_names, layout))

    @classmethod
    def from_outcomes(cls, outcomes: Any, **options: Any) -> Self:
        """The same as `Model(outcomes, ...)`."""
        return cls(outcomes, **options)

    @classmethod
    def from_arrays(
        cls,
        transitions: Any,
        rewards: Any,
        *,
        start: Any = None,
        terminal: Any = (),
        states: Any = None,
        actions: Any = None,
        name: str = "model",
        state_names: Sequence[str] = (),
        layout: Layout | None = None,
    ) -> Self:
        """A model from arrays. The options not listed here are those of `Model`.

        Args:
            transitions: Probabilities as a dense [S, A, S] array, a SciPy sparse [S * A, S] matrix
                or a list of one [S, S] matrix per action. A row of zeros is an illegal action.
            rewards: [S, A], [S] for the state that is left, or shaped like `transitions`.
            states: Labels, by default 0, 1, 2... `start` and `terminal` use them.
            actions: Labels, by default 0, 1, 2...
        """
        listing = read_arrays(transitions, rewards, terminal, states, actions)
        vector = checks.start_vector(start, listing.states)
        return cls._of(_fields(listing, vector, None, name, state_names, layout))

    @classmethod
    def from_gymnasium(cls, env: Any, **env_args: Any) -> Self:
        """A model from the `P` and `initial_state_distrib` of an environment, or of an id.

        You vouch that they are the truth: wrappers, time limits and `step` itself are ignored.
        """
        outcomes, start, name, layout = read_gymnasium(env, env_args)
        return cls(outcomes, start=start, name=name, layout=layout)

    @classmethod
    def from_flat(
        cls,
        *,
        states: Sequence[Label],
        actions: Sequence[Label],
        state: ArrayLike,
        action: ArrayLike,
        probability: ArrayLike,
        successor: ArrayLike,
        reward: ArrayLike,
        start: ArrayLike | None = None,
        observed: ArrayLike | None = None,
        name: str = "model",
        state_names: Sequence[str] = (),
        layout: Layout | None = None,
    ) -> Self:
        """A model from five arrays with one entry per outcome, in any order.

        `state`, `action` and `successor` hold positions, and a successor of -1 ends the episode.
        `start` is a vector. To hide state, give `observed`: the position in `states` of each inner
        state, in ascending order. `state`, `successor` and `start` then refer to inner states.
        """
        states, actions = checks.as_labels(states, "states"), checks.as_labels(actions, "actions")
        seen = None if observed is None else _positions(observed, len(states), "observed")
        inner = len(states if seen is None else seen)
        checks.check_size(inner, len(actions), np.size(state))
        if seen is not None and (len(np.unique(seen)) < len(states) or (np.diff(seen) < 0).any()):
            raise McrlError("`observed` must name every state, in ascending order.")
        columns = (
            _positions(state, inner, "state"),
            _positions(action, len(actions), "action"),
            checks.as_numbers(probability, "probability"),
            _positions(successor, None, "successor"),
            checks.as_numbers(reward, "reward"),
        )
        if len({column.shape for column in columns}) > 1:
            raise McrlError(
                "`state`, `action`, `probability`, `successor` and `reward` need one entry per "
                f"outcome, but have shapes {', '.join(str(column.shape) for column in columns)}."
            )
        listing = Listing(states, actions, columns[0] * len(actions) + columns[1], *columns[2:])
        vector = None if start is None else checks.as_numbers(start, "start")
        return cls._of(_fields(listing, vector, seen, name, state_names, layout))

    @property
    def hides_state(self) -> bool:
        """Whether several inner states share a label."""
        return len(self.observed) > len(self.states)

    def fingerprint(self) -> str:
        """A hash of the labels and numbers. The name and the layout do not count."""
        digest = hashlib.sha256()
        for labels in (self.states, self.actions):
            spelled: object = labels if isinstance(labels, range) else list(map(to_label, labels))
            digest.update(repr(spelled).encode())
        for name in ("observed", "start", "first", "probability", "successor", "reward"):
            digest.update(getattr(self, name).data)
        return digest.hexdigest()

    def __repr__(self) -> str:
        sizes = {
            "state": len(self.states),
            "action": len(self.actions),
            "outcome": len(self.reward),
        }
        counts = (counted(size, thing) for thing, size in sizes.items())
        return f"Model({self.name!r}: {', '.join(counts)})"

    def __setstate__(self, fields: dict[str, Any]) -> None:
        for value in fields.values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
        vars(self).update(fields)

    @classmethod
    def _of(cls, fields: dict[str, Any]) -> Self:
        model = cls.__new__(cls)
        model.__setstate__(fields)
        return model


def derived(model: Model, **changes: Any) -> Model:
    """A copy with some attributes replaced. Nothing is checked: the caller keeps it consistent."""
    return model._of(vars(model) | changes)


def _fields(
    listing: Listing,
    start: Floats | None,
    observed: Array | None,
    name: str,
    state_names: Sequence[str],
    layout: Layout | None,
) -> dict[str, Any]:
    states = listing.states
    observed = np.arange(len(states)) if observed is None else observed
    first, probability, successor, reward = checks.checked_outcomes(listing, observed)
    legal = checks.checked_legal(first, observed, states)
    return {
        "states": states,
        "actions": listing.actions,
        "state_names": _state_names(state_names, states),
        "name": str(name),
        "layout": layout,
        "observed": observed.astype(np.uint32),
        "start": checks.checked_start(start, checks.any_in_row(legal)[observed], observed, states),
        "first": first,
        "probability": probability,
        "successor": successor,
        "reward": reward,
        "legal": legal,
        "stopped": None,
    }


def _state_names(given: Sequence[str], states: Sequence[Label]) -> tuple[str, ...]:
    names, cells = tuple(map(str, checks.several(given))), len(parts(states[0]))
    if not names:
        fields: tuple[str, ...] = getattr(states[0], "_fields", ())
        return fields if len(fields) == cells else ()
    if not len(set(names)) == len(names) == cells:
        raise McrlError(
            f"`state_names` is {names}, but state {show(states[0])} needs "
            f"one name for each of its parts ({cells}), all different."
        )
    return names


def _positions(values: ArrayLike, count: int | None, what: str) -> Ints:
    numbers = checks.as_numbers(values, what)
    if numbers.ndim != 1 or not ((np.abs(numbers) < 2**53) & (numbers == np.rint(numbers))).all():
        raise McrlError(f"`{what}` must be a flat array of whole numbers.")
    if count is not None and len(numbers) and not 0 <= numbers.min() <= numbers.max() < count:
        raise McrlError(f"`{what}` must hold positions from 0 to {count - 1}.")
    return numbers.astype(np.int64)
