"""Walker's alias tables: one draw and one look-up pick from any finite distribution."""

from typing import NamedTuple

import numpy as np

from mcrl.core.arrays import Array, Floats, Ids, Ints
from mcrl.core.intrinsics import split
from mcrl.core.jit import inline, kernel
from mcrl.core.seeds import Bits

_HALF = Bits(32)
_LOW_HALF = Bits(0xFFFFFFFF)


class AliasTable(NamedTuple):
    """Many distributions, called rows, over consecutive stretches of one list of outcomes."""

    thresholds: Array  # below its threshold a slot gives its own outcome, and otherwise its alias
    choices: Ids  # for each slot, its own outcome and then its alias


def build(first: Ints, weights: Floats) -> tuple[AliasTable, Array]:
    """The table whose row i spans outcomes first[i] to first[i + 1], and each row's handle."""
    table = AliasTable(np.empty(len(weights), np.uint64), np.empty(2 * len(weights), np.uint32))
    sizes = np.diff(first)
    _pair_up(first, weights.copy(), np.empty(sizes.max(initial=0), np.int64), *table)
    # A handle packs a row's first outcome with its size, so that one load finds both.
    return table, first[:-1].astype(np.uint64) << _HALF | sizes.astype(np.uint64)


@inline
def place(thresholds: Array, row: Bits, bits: Bits) -> Bits:
    """Where in `choices` a draw from this row falls."""
    # The product's low word is still uniform, so outcomes as rare as 1e-12 keep their odds.
    offset, rest = split(bits, row & _LOW_HALF)
    slot = (row >> _HALF) + offset
    # Indexing by the comparison, as a branch on it could never be predicted.
    return Bits(slot + slot + Bits(rest >= thresholds[slot]))


@inline
def pick(table: AliasTable, row: Bits, bits: Bits) -> Bits:
    return Bits(table.choices[place(table.thresholds, row, bits)])


@kernel
def _pair_up(first: Ints, shares: Floats, waiting: Ints, thresholds: Array, choices: Ids) -> None:
    """Vose's method. Slots short of a full share wait on the left, and the rest on the right."""
    for row in range(len(first) - 1):
        begin, end = first[row], first[row + 1]
        total = 0.0
        for slot in range(begin, end):
            total += shares[slot]
        short, spare = 0, end - begin
        for slot in range(begin, end):
            shares[slot] = shares[slot] / total * (end - begin)
            thresholds[slot] = 0
            choices[2 * slot] = choices[2 * slot + 1] = slot
            if shares[slot] < 1.0:
                waiting[short] = slot
                short += 1
            else:
                spare -= 1
                waiting[spare] = slot
        while short > 0 and spare < end - begin:
            slot, donor = waiting[short - 1], waiting[spare]
            thresholds[slot] = Bits(shares[slot] * 2.0**64)
            choices[2 * slot + 1] = donor
            shares[donor] -= 1.0 - shares[slot]
            if shares[donor] < 1.0:
                waiting[short - 1] = donor
                spare += 1
            else:
                short -= 1
