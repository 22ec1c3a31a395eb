"""Renumbering a column of states, actions or pairs of those."""

from collections.abc import Sequence

import numpy as np

from mcrl.core.arrays import Ids, Ints
from mcrl.core.labels import Index, Label


def only_met(numbers: Ids, labels: Sequence[Label]) -> tuple[Ids, list[Label]]:
    """The labels that occur, and the numbers as positions among those."""
    is_met = np.bincount(numbers, minlength=len(labels)) > 0
    positions = (is_met.cumsum() - 1).astype(np.uint32)
    return positions[numbers], [labels[number] for number in np.flatnonzero(is_met).tolist()]


def renumbered(
    numbers: Sequence[Ids], labels: Sequence[Sequence[Label]]
) -> tuple[Ids, list[Label]]:
    """Columns that each have labels of their own, as one."""
    index = Index()
    pieces = [
        index.add_all(own).astype(np.uint32)[each]
        for each, own in zip(numbers, labels, strict=True)
    ]
    return np.concatenate(pieces), index.labels


def pair_keys(states: Ids, actions: Ids, state_count: int, action_count: int) -> tuple[Ids, Ints]:
    """A key for each step's state-action pair, and each key's code: state × actions + action."""
    if state_count * action_count <= max(len(states), 4096):
        return states * np.uint32(action_count) + actions, np.arange(state_count * action_count)
    codes, keys = np.unique(states.astype(np.int64) * action_count + actions, return_inverse=True)
    return keys.astype(np.uint32), codes


def pairs_met(firsts: Ids, seconds: Ids, count: int) -> tuple[Ids, list[tuple[int, int]]]:
    """The pairs that occur, and each step's place among them. `seconds` are below `count`."""
    keys, codes = pair_keys(firsts, seconds, int(firsts.max()) + 1, count)
    present = np.bincount(keys, minlength=len(codes)) > 0
    pairs = [divmod(code, count) for code in codes[present].tolist()]
    return (present.cumsum() - 1).astype(np.uint32)[keys], pairs
