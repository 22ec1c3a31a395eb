"""Reading transition and reward arrays, dense or sparse."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mcrl.core.arrays import Floats, Ints
from mcrl.core.errors import McrlError
from mcrl.core.labels import Label
from mcrl.models.checks import Listing, as_labels, as_numbers, check_size, several, state_finder


class _Entries(NamedTuple):
    """The entries of an [S * A, S] matrix that are not zero."""

    states: int
    actions: int
    row: Ints
    column: Ints
    value: Floats


def read_arrays(
    transitions: Any, rewards: Any, terminal: Any, states: Any, actions: Any
) -> Listing:
    by_action = _is_list_by_action(transitions)
    read = _sparse_entries if by_action or _is_sparse(transitions) else _dense_entries
    entries = read(transitions, "transitions")
    rewards = _with_states_first(rewards, entries, by_action)
    states = _labels(states, entries.states, "states")
    actions = _labels(actions, entries.actions, "actions")
    kept = (entries.value != 0) & ~_terminal_flags(terminal, states)[entries.row // entries.actions]
    reward = _rewards(rewards, entries)[kept]
    return Listing(
        states, actions, entries.row[kept], entries.value[kept], entries.column[kept], reward
    )


def _is_sparse(matrix: Any) -> bool:
    per_action = isinstance(matrix, list | tuple)
    return any(hasattr(part, "tocoo") for part in (matrix if per_action else [matrix]))


def _is_list_of_arrays(value: Any) -> bool:
    """Plain nested lists always have the state first. A list of arrays often has the action."""
    is_list = isinstance(value, list | tuple) and len(value) > 0
    return is_list and any(len(getattr(part, "shape", ())) > 0 for part in value)


def _is_list_by_action(transitions: Any) -> bool:
    if not _is_list_of_arrays(transitions):
        return False
    if _is_sparse(transitions):
        return True
    shape = next(part.shape for part in transitions if hasattr(part, "shape"))
    if len(shape) == 2 and shape[0] == shape[1] == len(transitions):
        _refuse_if_order_matters(as_numbers(transitions, "transitions"), "transitions")
    return len(shape) == 2 and shape[0] == shape[1]


def _with_states_first(rewards: Any, entries: _Entries, by_action: bool) -> Any:
    """`by_action` says whether the transitions came as one matrix for each action."""
    is_list = _is_list_of_arrays(rewards) or (by_action and isinstance(rewards, list | tuple))
    if not is_list or _is_sparse(rewards):
        return rewards
    dense, states, actions = as_numbers(rewards, "rewards"), entries.states, entries.actions
    if dense.shape not in ((actions, states), (actions, states, states)):
        return dense
    is_like_transitions = by_action and dense.ndim == 3 and _is_list_of_arrays(rewards)
    if states == actions and not is_like_transitions:
        _refuse_if_order_matters(dense, "rewards")
    return dense.swapaxes(0, 1)


def _refuse_if_order_matters(dense: Floats, what: str) -> None:
    if not np.array_equal(dense, dense.swapaxes(0, 1), equal_nan=True):
        raise McrlError(
            f"`{what}` is ambiguous: with as many actions as states, the list could have an item "
            f"for each action or for each state. Pass np.stack({what}, axis=1) if it is for each "
            f"action, or np.stack({what}) if it is for each state."
        )


def _sizes(shape: tuple[int, ...], what: str) -> tuple[int, int]:
    """The numbers of states and actions that a shape stands for."""
    if len(shape) == 3 and shape[0] == shape[2]:
        states, actions = shape[:2]
    elif len(shape) == 2 and shape[1] > 0 and shape[0] % shape[1] == 0:
        states, actions = shape[1], shape[0] // shape[1]
    else:
        by_action = len(shape) == 3 and shape[1] == shape[2]
        raise McrlError(
            f"`{what}` has shape {shape}. It must be [states, actions, states], "
            "or [states * actions, states]."
            + (f" If the action comes first, pass np.swapaxes({what}, 0, 1)." if by_action else "")
        )
    check_size(states, actions)
    return states, actions


def _dense_entries(matrix: Any, what: str) -> _Entries:
    if isinstance(matrix, np.ndarray):
        _sizes(matrix.shape, what)  # Converting may copy it.
    dense = as_numbers(matrix, what)
    states, actions = _sizes(dense.shape, what)
    check_size(states, actions, int(np.count_nonzero(dense)))
    dense = dense.reshape(states * actions, states)
    row, column = np.nonzero(dense)
    return _Entries(states, actions, row, column, dense[row, column])


def _sparse_entries(matrix: Any, what: str) -> _Entries:
    if isinstance(matrix, list | tuple):
        return _entries_by_action(matrix, what)
    states, actions = _sizes(matrix.shape, what)
    check_size(states, actions, matrix.nnz)
    listed = matrix.tocoo().reshape((states * actions, states))
    row, column = listed.row.astype(np.int64), listed.col.astype(np.int64)
    return _Entries(states, actions, row, column, as_numbers(listed.data, what))


def _entries_by_action(matrices: Sequence[Any], what: str) -> _Entries:
    shapes: list[tuple[int, ...]] = [getattr(matrix, "shape", ()) for matrix in matrices]
    if len(set(shapes)) > 1 or len(shapes[0]) != 2 or shapes[0][0] != shapes[0][1]:
        raise McrlError(
            f"The matrices in `{what}` have shapes {', '.join(map(str, dict.fromkeys(shapes)))}. "
            "Each action needs one of shape [states, states]."
        )
    states, actions = shapes[0][0], len(matrices)
    check_size(states, actions, sum(getattr(matrix, "nnz", 0) for matrix in matrices))
    parts = [(_sparse_entries if _is_sparse(m) else _dense_entries)(m, what) for m in matrices]
    return _Entries(
        states,
        actions,
        np.concatenate([part.row * actions + action for action, part in enumerate(parts)]),
        np.concatenate([part.column for part in parts]),
        np.concatenate([part.value for part in parts]),
    )


def _labels(given: Any, count: int, what: str) -> Sequence[Label]:
    labels = range(count) if given is None else as_labels(given, what)
    if len(labels) != count:
        raise McrlError(
            f"`{what}` has {len(labels):,} labels, but `transitions` has {count:,} {what}."
        )
    return labels


def _terminal_flags(terminal: Any, states: Sequence[Label]) -> Any:
    named = several(terminal)
    if len(named) == len(states) and all(isinstance(flag, bool | np.bool_) for flag in named):
        return np.array(named)
    flags = np.zeros(len(states), dtype=bool)
    if named:
        flags[list(map(state_finder(states, "terminal"), named))] = True
    return flags


def _rewards(rewards: Any, entries: _Entries) -> Floats:
    """The reward of each entry of the transitions."""
    states, actions, row, column, _ = entries
    shape: tuple[int, ...]
    if _is_sparse(rewards) and getattr(rewards, "shape", None) != (states, actions):
        from scipy.sparse import csr_array

        given = _sparse_entries(rewards, "rewards")
        shape = (given.states, given.actions, given.states)
        if shape == (states, actions, states):
            table = csr_array((given.value, (given.row, given.column)), (states * actions, states))
            return as_numbers(table[row, column] if len(row) else [], "rewards")
    else:
        dense = as_numbers(rewards.toarray() if _is_sparse(rewards) else rewards, "rewards")
        shape = dense.shape
        if shape == (states,):
            return dense[row // actions]
        if shape == (states, actions):
            return dense.reshape(-1)[row]
        if shape in ((states, actions, states), (states * actions, states)):
            return dense.reshape(-1, states)[row, column]
    raise McrlError(
        f"`rewards` has shape {shape}. With {states:,} states and {actions:,} actions it must be "
        f"{(states, actions)}, {(states, actions, states)} or {(states,)}."
    )
