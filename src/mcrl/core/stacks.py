"""Several observations or actions as one stack, in the form that Gymnasium's vectors have.

Arrays and numbers gain a first axis. A stack of dicts is a dict of stacks, and likewise for tuples.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def stack(items: Sequence[Any]) -> Any:
    first = items[0]
    if isinstance(first, Mapping):
        return {key: stack([item[key] for item in items]) for key in first}
    if isinstance(first, np.ndarray):
        return np.array(items)
    kinds = set(map(type, items))
    if all(issubclass(kind, tuple) for kind in kinds) and len(set(map(len, items))) == 1:
        return tuple(map(stack, zip(*items, strict=True)))
    if kinds == {list} or all(issubclass(kind, int | float | np.generic) for kind in kinds):
        return np.array(items)
    return np.fromiter(items, object, len(items))


def unstack(stacked: Any, count: int) -> Sequence[Any]:
    """Raises a ValueError unless it holds so many."""
    if isinstance(stacked := without_tensor(stacked), Mapping):
        rows = unstack(tuple(stacked.values()), count)
        return [dict(zip(stacked, row, strict=True)) for row in rows]
    if isinstance(stacked, tuple) and stacked and all(map(_may_be_stack, stacked)):
        return list(zip(*(unstack(part, count) for part in stacked), strict=True))
    if not (isinstance(stacked, list | tuple) or np.ndim(stacked)) or len(stacked) != count:
        raise ValueError
    items: Sequence[Any] = stacked
    return items.tolist() if isinstance(items, np.ndarray) and items.ndim == 1 else items


def without_tensor(value: Any) -> Any:
    """An array of PyTorch, JAX or pandas as NumPy's, and anything else as it is."""
    if type(value) is np.ndarray or not hasattr(value, "__array__"):
        return value
    if hasattr(value, "detach"):  # NumPy has no bfloat16
        value = value.detach().cpu()
        value = value.float() if "bfloat" in str(value.dtype) else value
    return np.asarray(value)


def _may_be_stack(part: Any) -> bool:
    return isinstance(part, Mapping | list | tuple) or bool(getattr(part, "ndim", 0))
