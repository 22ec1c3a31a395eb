"""Running sums of returns: the textbook's averages, in a form that merges.

A row holds, for one key, Σ w^i d^j for i, j = 0, 1, 2, where w is a visit's weight and d is its
return less the row's first return. Measuring from the first return keeps the precision of large
rewards. A row without weights stops after i = 0.

Adding a visit is the textbook's incremental rule with the division put off: C ← C + W, and
V ← V + (W / C)(G − V) is the first return plus Σwd / Σw.
"""

import numpy as np

from mcrl.core.arrays import Flags, Floats, Ids, Ints
from mcrl.core.jit import inline, kernel
from mcrl.core.stored import Tree, checked
from mcrl.methods.wide import load, scaled

SHIFT, LEAST, MOST = range(3)
COUNT, WEIGHT, SQUARED_WEIGHT = 3, 6, 9  # each is followed by its products with d and with d²
EXPONENT = 12  # the row's weights are in units of 2^EXPONENT
PLAIN_WIDTH, WEIGHTED_WIDTH = 6, 13


@inline
def _add_powers(rows: Floats, key: int, column: int, factor: float, d: float) -> None:
    rows[key, column] += factor
    rows[key, column + 1] += factor * d
    rows[key, column + 2] += factor * d * d


@inline
def _add_return(rows: Floats, key: int, G: float) -> float:
    if rows[key, COUNT] == 0.0:
        rows[key, SHIFT] = rows[key, LEAST] = rows[key, MOST] = G
    if G < rows[key, LEAST]:
        rows[key, LEAST] = G
    if G > rows[key, MOST]:
        rows[key, MOST] = G
    d: float = G - rows[key, SHIFT]
    _add_powers(rows, key, COUNT, 1.0, d)
    return d


@inline
def _common_unit(rows: Floats, key: int, exponent: float) -> float:
    """Move the row to the larger of the two units. Returns the newcomer's factor in that unit."""
    if rows[key, WEIGHT] == 0.0:
        rows[key, EXPONENT] = exponent
    gap = exponent - rows[key, EXPONENT]
    if gap <= 0.0:
        return scaled(1.0, gap)
    for power in range(3):
        rows[key, WEIGHT + power] = scaled(rows[key, WEIGHT + power], -gap)
        rows[key, SQUARED_WEIGHT + power] = scaled(rows[key, SQUARED_WEIGHT + power], -2.0 * gap)
    rows[key, EXPONENT] = exponent
    return 1.0


@kernel
def add_returns(keys: Ids, returns: Floats, visits: Ids, rows: Floats) -> None:
    for t in visits:
        _add_return(rows, keys[t], returns[t])


@kernel
def add_weighted_returns(
    keys: Ids, returns: Floats, weights: Floats, visits: Ids, rows: Floats
) -> None:
    for t in visits:
        key = keys[t]
        d = _add_return(rows, key, returns[t])
        w, exponent = load(weights, t)
        if (exponent != rows[key, EXPONENT]) & (w != 0.0):
            w *= _common_unit(rows, key, exponent)
        _add_powers(rows, key, WEIGHT, w, d)
        _add_powers(rows, key, SQUARED_WEIGHT, w * w, d)


@inline
def _add_shifted(
    rows: Floats, key: int, column: int, theirs: Floats, factor: float, gap: float
) -> None:
    _add_powers(rows, key, column, factor * theirs[column], gap)
    rows[key, column + 1] += factor * theirs[column + 1]
    rows[key, column + 2] += factor * (theirs[column + 2] + 2.0 * gap * theirs[column + 1])


@kernel
def merge_rows(keys: Ints, their_rows: Floats, rows: Floats) -> None:
    """Add their row i to our row keys[i]."""
    for their_key in range(len(keys)):
        key, theirs = keys[their_key], their_rows[their_key]
        if theirs[COUNT] == 0.0:
            continue
        if rows[key, COUNT] == 0.0:
            for column in range(rows.shape[1]):
                rows[key, column] = theirs[column]
            continue
        rows[key, LEAST] = min(rows[key, LEAST], theirs[LEAST])
        rows[key, MOST] = max(rows[key, MOST], theirs[MOST])
        gap = theirs[SHIFT] - rows[key, SHIFT]
        _add_shifted(rows, key, COUNT, theirs, 1.0, gap)
        if rows.shape[1] == WEIGHTED_WIDTH:
            factor = _common_unit(rows, key, theirs[EXPONENT]) if theirs[WEIGHT] != 0.0 else 1.0
            _add_shifted(rows, key, WEIGHT, theirs, factor, gap)
            _add_shifted(rows, key, SQUARED_WEIGHT, theirs, factor * factor, gap)


class Moments:
    """One row of sums for each key, and what can be read from them. NaN stands for no value."""

    def __init__(self, rows: Floats) -> None:
        self.rows = rows

    @classmethod
    def empty(cls, keys: int, *, weighted: bool) -> "Moments":
        return cls(np.zeros((keys, WEIGHTED_WIDTH if weighted else PLAIN_WIDTH)))

    @property
    def weighted(self) -> bool:
        return bool(self.rows.shape[1] == WEIGHTED_WIDTH)

    def add(self, keys: Ids, returns: Floats, weights: Floats | None, visits: Ids) -> None:
        if weights is None:
            add_returns(keys, returns, visits, self.rows)
        else:
            add_weighted_returns(keys, returns, weights, visits, self.rows)

    def merge(self, keys: Ints, other: "Moments") -> None:
        merge_rows(keys, other.rows, self.rows)

    def take(self, keys: Ints) -> "Moments":
        return Moments(self.rows[keys])

    def grow(self, keys: int) -> None:
        self.rows = np.concatenate([self.rows, np.zeros((keys - len(self.rows), self.width))])

    def store(self) -> Tree:
        return {"rows": self.rows}

    def restore(self, tree: Tree) -> None:
        self.rows = checked(tree["rows"], np.float64, *self.rows.shape)

    def make_void(self, keys: Ids) -> None:
        """Mark keys that can have no value. The mark survives every merge."""
        self.rows[keys, COUNT + 1] = np.nan

    @property
    def void(self) -> Flags:
        return np.isnan(self.rows[:, COUNT + 1])

    def without_weights(self) -> "Moments":
        return Moments(self.rows[:, :PLAIN_WIDTH])

    @property
    def width(self) -> int:
        return int(self.rows.shape[1])

    @property
    def count(self) -> Floats:
        return self.rows[:, COUNT]

    @property
    def exponent(self) -> Floats:
        return self.rows[:, EXPONENT] if self.weighted else np.zeros(len(self.rows))

    def sums(self, power: int) -> Floats:
        """Σw^power, Σw^power d and Σw^power d², as three arrays, in each row's own unit."""
        column = (COUNT, WEIGHT, SQUARED_WEIGHT)[power] if self.weighted else COUNT
        return self.rows[:, column : column + 3].T

    @np.errstate(all="ignore")
    def weighted_mean(self) -> Floats:
        """ΣwG / Σw."""
        weight, total, _ = self.sums(1)
        mean: Floats = self.rows[:, SHIFT] + total / weight
        return mean

    @np.errstate(all="ignore")
    def ordinary_mean(self) -> Floats:
        """ΣwG / n, where n counts the visits of weight 0 too."""
        weight, total, _ = self.sums(1)
        return self._unscaled((self.rows[:, SHIFT] * weight + total) / self.count)

    @np.errstate(all="ignore")
    def mean_weight(self) -> Floats:
        return self._unscaled(self.sums(1)[0] / self.count)

    @np.errstate(all="ignore")
    def effective_size(self) -> Floats:
        """(Σw)² / Σw², or 0 without any weight."""
        return np.nan_to_num(self.sums(1)[0] ** 2 / self.sums(2)[0])

    def _unscaled(self, values: Floats) -> Floats:
        unscaled: Floats = np.ldexp(values, np.clip(self.exponent, -4096, 4096).astype(np.int32))
        return unscaled
