"""Running sums of returns: the textbook's averages, in a form that merges.

A row holds, for one key, Σ w^i d^j for i, j = 0, 1, 2, where w is a visit's weight and d is its
return less the row's first return. Measuring from the first return keeps the precision of large
rewards. A row without weights stops after i = 0.

Adding a visit is the textbook's incremental rule with the division put off: C ← C + W, and
V ← V + (W / C)(G − V) is the first return plus Σwd / Σw.
"""

import numpy as np

from mcrl.core.arrays import Flags, Floats, Ids, Ints
from mcrl.core.intrinsics import add_together
from mcrl.core.jit import inline, kernel
from mcrl.core.stored import Tree, checked
from mcrl.core.wide import Wide, load, scaled

SHIFT, LEAST, MOST, EXPONENT = range(4)  # the row's weights are in units of 2^EXPONENT
# Each is followed by its products with d and with d², and by a gap that fills a vector register.
COUNT, WEIGHT, SQUARED_WEIGHT = 4, 8, 12
PLAIN_WIDTH, WEIGHTED_WIDTH = 8, 16

Powers = tuple[float, float, float]


@inline
def _powers(factor: float, d: float) -> Powers:
    return factor, factor * d, factor * (d * d)


@inline
def _plus(sums: Powers, factor: float, d: float) -> Powers:
    more = _powers(factor, d)
    return sums[0] + more[0], sums[1] + more[1], sums[2] + more[2]


@inline
def _get(row: Floats, column: int) -> Powers:
    return row[column], row[column + 1], row[column + 2]


@inline
def _put(row: Floats, column: int, sums: Powers) -> None:
    row[column], row[column + 1], row[column + 2] = sums


@inline
def _offset(row: Floats, G: float, count: float) -> float:
    """Note the return's place among the row's, and give its distance from the first."""
    # A new row is all zeros, which is already right for a first return of 0.
    if G < row[LEAST] or G > row[MOST]:
        if count == 0.0:
            row[SHIFT] = row[LEAST] = row[MOST] = G
        row[LEAST], row[MOST] = min(row[LEAST], G), max(row[MOST], G)
    d: float = G - row[SHIFT]
    return d


@inline
def _common_unit(row: Floats, exponent: float) -> float:
    """Move the row to the larger of the two units. Returns the newcomer's factor in that unit."""
    if row[WEIGHT] == 0.0:
        row[EXPONENT] = exponent
    gap = exponent - row[EXPONENT]
    if gap <= 0.0:
        return scaled(1.0, gap)
    for power in range(3):
        row[WEIGHT + power] = scaled(row[WEIGHT + power], -gap)
        row[SQUARED_WEIGHT + power] = scaled(row[SQUARED_WEIGHT + power], -2.0 * gap)
    row[EXPONENT] = exponent
    return 1.0


@inline
def append(row: Floats, G: float) -> None:
    add_together(row, COUNT, _powers(1.0, _offset(row, G, row[COUNT])))


@inline
def append_weighted(row: Floats, G: float, weight: Wide) -> None:
    d, (w, exponent) = _offset(row, G, row[COUNT]), weight
    if exponent != row[EXPONENT]:
        w *= _common_unit(row, exponent) if w != 0.0 else 0.0
    add_together(row, COUNT, _powers(1.0, d))
    add_together(row, WEIGHT, _powers(w, d))
    add_together(row, SQUARED_WEIGHT, _powers(w * w, d))


@kernel
def append_all(returns: Floats, visits: Ids, row: Floats) -> None:
    """With one row, the sums can stay in registers, where each need not wait on memory."""
    sums = _get(row, COUNT)
    for visit in range(len(visits)):
        sums = _plus(sums, 1.0, _offset(row, returns[visits[visit]], sums[0]))
    _put(row, COUNT, sums)


@kernel
def append_all_weighted(returns: Floats, weights: Floats, visits: Ids, row: Floats) -> None:
    plain, linear, squared = _get(row, COUNT), _get(row, WEIGHT), _get(row, SQUARED_WEIGHT)
    for visit in range(len(visits)):
        t = visits[visit]
        d, (w, exponent) = _offset(row, returns[t], plain[0]), load(weights, t)
        if exponent != row[EXPONENT]:
            _put(row, WEIGHT, linear)
            _put(row, SQUARED_WEIGHT, squared)
            w *= _common_unit(row, exponent) if w != 0.0 else 0.0
            linear, squared = _get(row, WEIGHT), _get(row, SQUARED_WEIGHT)
        plain, linear, squared = _plus(plain, 1.0, d), _plus(linear, w, d), _plus(squared, w * w, d)
    _put(row, COUNT, plain)
    _put(row, WEIGHT, linear)
    _put(row, SQUARED_WEIGHT, squared)


@inline
def _add_shifted(row: Floats, column: int, theirs: Floats, factor: float, gap: float) -> None:
    weight, total, squares = _get(theirs, column)
    _put(row, column, _plus(_get(row, column), factor * weight, gap))
    row[column + 1] += factor * total
    row[column + 2] += factor * (squares + 2.0 * gap * total)


@kernel
def merge_rows(keys: Ints, their_rows: Floats, rows: Floats, weighted: bool | None) -> None:
    """Add their row i to our row keys[i]. Without weights, None spares compiling their part."""
    for their_key in range(len(keys)):
        row, theirs = rows[keys[their_key]], their_rows[their_key]
        if theirs[COUNT] == 0.0:
            continue
        if row[COUNT] == 0.0:
            for column in range(len(row)):
                row[column] = theirs[column]
            continue
        row[LEAST], row[MOST] = min(row[LEAST], theirs[LEAST]), max(row[MOST], theirs[MOST])
        gap = theirs[SHIFT] - row[SHIFT]
        _add_shifted(row, COUNT, theirs, 1.0, gap)
        if weighted is not None:
            factor = _common_unit(row, theirs[EXPONENT]) if theirs[WEIGHT] != 0.0 else 1.0
            _add_shifted(row, WEIGHT, theirs, factor, gap)
            _add_shifted(row, SQUARED_WEIGHT, theirs, factor * factor, gap)


class Moments:
    """One row of sums for each key, and what can be read from them. NaN stands for no value."""

    def __init__(self, rows: Floats) -> None:
        self.rows = rows

    @classmethod
    def empty(cls, keys: int, *, weighted: bool) -> "Moments":
        width = WEIGHTED_WIDTH if weighted else PLAIN_WIDTH
        if keys <= 1:
            return cls(np.zeros((keys, width)))
        memory = np.zeros(keys * width + 8)
        begin = -memory.ctypes.data % 64 // 8  # rows that begin on a cache line add a fifth faster
        return cls(memory[begin : begin + keys * width].reshape(keys, width))

    @classmethod
    def of(cls, *samples: Floats) -> "Moments":
        """A row for each, without weights."""
        moments = cls.empty(len(samples), weighted=False)
        for values, row in zip(samples, moments.rows, strict=True):
            append_all(np.ascontiguousarray(values), np.arange(len(values), dtype=np.uint32), row)
        return moments

    @property
    def weighted(self) -> bool:
        return self.width == WEIGHTED_WIDTH

    def merge(self, keys: Ints, other: "Moments") -> None:
        merge_rows(keys, other.rows, self.rows, self.weighted or None)

    def add(self, other: "Moments") -> None:
        """Each of their rows to the same one of ours."""
        self.merge(np.arange(len(self.rows)), other)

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

    def spread(self) -> Floats:
        """Σ(G − mean)², without weights. Rounding can take it below 0."""
        count, total, squares = self.sums(0)
        spread: Floats = squares - total * total / count
        return spread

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
    def total_weight(self) -> Floats:
        """Σw, the textbook's C."""
        return self._unscaled(self.sums(1)[0])

    @np.errstate(all="ignore")
    def mean_weight(self) -> Floats:
        return self._unscaled(self.sums(1)[0] / self.count)

    @np.errstate(all="ignore")
    def effective_size(self) -> Floats:
        """(Σw)² / Σw², or 0 without any weight."""
        size: Floats = np.nan_to_num(self.sums(1)[0] ** 2 / self.sums(2)[0])
        return size

    def _unscaled(self, values: Floats) -> Floats:
        unscaled: Floats = np.ldexp(values, np.clip(self.exponent, -4096, 4096).astype(np.int32))
        return unscaled
