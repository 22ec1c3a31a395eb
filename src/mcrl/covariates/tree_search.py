"""The small tree whose actions gain most, given each row's gain from each action.

The search looks two levels ahead, since a split may gain nothing until another follows it. A tree
that is grown on the squared error would also split where the best action is the same.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn.ensemble import ExtraTreesRegressor

from mcrl.core.arrays import Array, Floats, Ints
from mcrl.policies.tree import Leaf, Path, Split, Test, Tree, leaves, reaching

_BINS, _MOST_CATEGORIES, _MOST_COLUMNS, _MOST_ROWS = 64, 20, 24, 100_000
_FEWEST_IN_LEAF, _LEAST_SHARE = 20, 0.01
_STRICTNESS = (np.inf, 3.0, 2.0, 1.0)  # standard errors that a split must gain


class _Ladder(NamedTuple):
    """Tests on one column, each passed by all that pass those before it."""

    tests: list[Test]
    rungs: Array  # each row's first test that it passes


def best_tree(known: pl.DataFrame, gains: Floats, folds: Ints, depth: int) -> Tree:
    """Its leaves are numbers of actions. Of the trees that do about best on rows held out, it is
    the simplest."""
    if len(gains) > _MOST_ROWS:
        kept = np.random.default_rng(0).permutation(len(gains))[:_MOST_ROWS]
        known, gains, folds = known[kept], gains[kept], folds[kept]
    search, rows = _Search(known, gains), np.arange(len(gains))
    forms = [(deep, strict) for strict in _STRICTNESS for deep in range(1, depth + 1)]
    held_out = np.zeros((len(forms), len(gains)))
    for fold in np.unique(folds):
        for form, tree in enumerate(search.trees(rows[folds != fold], forms)):
            held_out[form, folds == fold] = search.gains_of(tree, rows[folds == fold])
    shortfalls = held_out[held_out.sum(axis=1).argmax()] - held_out
    is_near = shortfalls.sum(axis=1) <= 0.5 * np.sqrt(np.square(shortfalls).sum(axis=1))
    near = search.trees(rows, [form for form, is_so in zip(forms, is_near, strict=True) if is_so])
    return min(near, key=lambda tree: len(list(leaves(tree))))


def conditions(path: Path, known: pl.DataFrame) -> str:
    """In words, without what a later test implies."""
    words = {}
    for test, passed in path:
        is_number = isinstance(test.value, float)
        text = test.words(passed)
        if test.value == 0 and set(known[test.column].unique()) <= {0, 1, None}:
            text = f"{test.column} is {int(not passed)}"
        if is_number and not passed and known[test.column].has_nulls():
            text += " (or blank)"
        words[test.column, passed if is_number else test.value] = text
    in_order = sorted(words, key=lambda key: ([c for c, _ in words].index(key[0]), key[1] is True))
    return " and ".join(words[key] for key in in_order)


class _Search:
    def __init__(self, known: pl.DataFrame, gains: Floats) -> None:
        self._gains = gains - gains[:, :1]
        self._cells = {column.name: column.to_numpy() for column in known}
        ladders = [ladder for column in known for ladder in _ladders(column, self._cells)]
        if len(ladders) > _MOST_COLUMNS:
            forest = ExtraTreesRegressor(30, max_depth=6, min_samples_leaf=20, random_state=0)
            forest.fit(np.column_stack([each.rungs for each in ladders]), self._gains)
            ladders = [ladders[n] for n in np.argsort(-forest.feature_importances_)[:_MOST_COLUMNS]]
        self._ladders = ladders
        self._fewest = max(_FEWEST_IN_LEAF, _LEAST_SHARE * len(gains))
        # What a small leaf gains by chance. Each is charged that, or spare splits would fit noise.
        self._charge = 2 * np.sqrt(self._fewest) * self._gains.std(axis=0).max()

    def trees(self, rows: Ints, forms: list[tuple[int, float]]) -> list[Tree]:
        """One for each depth and strictness."""
        roots: dict[tuple[bytes, bool], Test | None] = {}
        grown = {depth: self._grown(rows, depth, roots) for depth in dict(forms)}
        return [self._pruned(grown[depth], rows, strictness) for depth, strictness in forms]

    def gains_of(self, tree: Tree, rows: Ints) -> Floats:
        gains = np.empty(len(rows))
        for path, action in leaves(tree):
            cells = {test.column: self._cells[test.column][rows] for test, _ in path}
            reach = reaching(path, cells, len(rows))
            gains[reach] = self._gains[rows[reach], action]
        return gains

    def _grown(self, rows: Ints, depth: int, roots: dict[tuple[bytes, bool], Test | None]) -> Tree:
        if depth and (key := (rows.tobytes(), depth > 1)) not in roots:
            roots[key] = self._root(rows, looks_ahead=depth > 1)
        if not depth or (test := roots[key]) is None:
            return self._leaf(rows)
        return Split(
            test, *(self._grown(side, depth - 1, roots) for side in self._sides(test, rows))
        )

    def _pruned(self, tree: Tree, rows: Ints, strictness: float) -> Tree:
        if isinstance(tree, Leaf):
            return tree
        sides = zip((tree.passed, tree.failed), self._sides(tree.test, rows), strict=True)
        tree, leaf = (
            Split(tree.test, *(self._pruned(*s, strictness) for s in sides)),
            self._leaf(rows),
        )
        gained = self.gains_of(tree, rows) - self._gains[rows, leaf.action]
        is_worth = gained.any() and gained.sum() > strictness * np.sqrt(gained @ gained)
        return tree if is_worth else leaf

    def _leaf(self, rows: Ints) -> Leaf:
        return Leaf(int(self._gains[rows].sum(axis=0).argmax()))

    def _sides(self, test: Test, rows: Ints) -> tuple[Ints, Ints]:
        passes = test.passes(self._cells[test.column][rows])
        return rows[passes], rows[~passes]

    def _root(self, rows: Ints, looks_ahead: bool) -> Test | None:
        """The test that gains most, with the best one more on each side if it looks ahead."""
        rungs = [(each.rungs[rows], len(each.tests) + 1) for each in self._ladders]
        # In place of the first action's gains, which are 0, the rows are counted.
        terms = np.vstack([np.ones(len(rows)), self._gains[rows, 1:].T])
        seconds = rungs if looks_ahead else [(np.zeros(len(rows), np.int64), 1)]
        best, root = -np.inf, None
        for ladder, (first, height) in zip(self._ladders, rungs, strict=True):
            sides = np.full((2, height), -np.inf)
            for second, width in seconds:
                keys = first * width + second
                sums = np.array([np.bincount(keys, each, height * width) for each in terms])
                passed = sums.reshape(-1, height, width).cumsum(axis=1).cumsum(axis=2)
                for side, below in enumerate((passed, passed[:, -1:] - passed)):
                    both = self._worth(below) + self._worth(below[:, :, -1:] - below, empty=0.0)
                    sides[side] = np.maximum(sides[side], both.max(axis=1))
            if (gains := sides.sum(axis=0)[:-1]).max() > best:
                best, root = gains.max(), ladder.tests[int(gains.argmax())]
        return root

    def _worth(self, sums: Floats, empty: float = -np.inf) -> Floats:
        """That of leaves with these sums, under their best actions."""
        too_few = np.where(sums[0] == 0, empty, -np.inf)
        worth = sums[1:].max(axis=0, initial=0.0) - self._charge
        return np.where(sums[0] >= self._fewest, worth, too_few)


def _ladders(column: pl.Series, cells: Mapping[str, Array]) -> list[_Ladder]:
    name, filled = column.name, column.drop_nulls()
    singles = [Test(name, None)] * column.has_nulls()
    if column.dtype == pl.String:
        names = filled.alias("name").value_counts().sort("count", "name", descending=True)["name"]
        singles += [Test(name, each) for each in names.head(_MOST_CATEGORIES)]
        singles = singles[-1:] if len(singles) == 2 else singles
    found = [_Ladder([test], 1 * ~test.passes(cells[name])) for test in singles]
    if column.dtype != pl.String and len(edges := _thresholds(filled.cast(pl.Float64).to_numpy())):
        tests = [Test(name, float(edge)) for edge in edges]
        found.append(_Ladder(tests, np.searchsorted(edges, cells[name].astype(float))))
    return found


def _thresholds(numbers: Floats) -> Floats:
    """At quantiles, rounded to no more digits than it takes to tell them apart."""
    if len(distinct := np.unique(numbers)) <= _BINS:
        return distinct[:-1]
    edges = np.unique(np.quantile(numbers, np.arange(1, _BINS) / _BINS, method="lower"))
    gaps = np.gradient(edges) if len(edges) > 1 else np.ones(1)
    places = -np.floor(np.log10(gaps)).astype(int)
    return np.unique(
        [round(*each) + 0.0 for each in zip(edges.tolist(), places.tolist(), strict=True)]
    )
