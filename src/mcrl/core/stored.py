"""Plain forms of what a run keeps: nested dicts and lists of JSON values and arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mcrl.core.arrays import Array
from mcrl.core.errors import McrlError
from mcrl.core.labels import Label, Timed, show

Tree = dict[str, Any]


def checked(array: Any, dtype: Any, *shape: int | None) -> Array:
    """A stored array, made sure of: kernels check no bounds. None in `shape` is any length."""
    fits = (
        isinstance(array, np.ndarray)
        and array.dtype == dtype
        and array.ndim == len(shape)
        and all(wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True))
    )
    if not fits:
        raise ValueError("an array has the wrong shape or type")
    return np.array(array, order="C")


def store_labels(labels: Sequence[Label]) -> list[Any]:
    return [_store(label) for label in labels]


def restore_labels(stored: list[Any]) -> list[Label]:
    return [_restore(label) for label in stored]


def _store(label: Label) -> Any:
    if label is None or type(label) in (int, str, bool):
        return label
    if isinstance(label, float):
        return {"float": repr(label)}
    if isinstance(label, Timed):
        return {"timed": [label.step, _store(label.state)]}
    if isinstance(label, tuple):
        return store_labels(label)
    if isinstance(label, frozenset):
        return {"set": store_labels(sorted(label, key=repr))}
    if isinstance(label, bytes):
        return {"bytes": label.hex()}
    if isinstance(label, int | str):  # an enumeration's member, which equals its value
        return label
    raise McrlError(
        f"The label {show(label)} cannot be saved. A saved run holds numbers, text, bytes, and "
        "tuples or frozensets of these. Turn others into such labels, as features= does."
    )


def _restore(stored: Any) -> Label:
    match stored:
        case list():
            return tuple(restore_labels(stored))
        case {"float": text}:
            return float(text)
        case {"timed": [step, state]}:
            return Timed(int(step), _restore(state))
        case {"set": members}:
            return frozenset(restore_labels(members))
        case {"bytes": text}:
            return bytes.fromhex(text)
        case None | int() | str():
            return stored
    raise ValueError("a label is malformed")
