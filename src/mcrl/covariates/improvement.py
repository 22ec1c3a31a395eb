"""Policy improvement on fitted returns: a tree for each step, from the last back to the first."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from mcrl.core.arrays import Floats
from mcrl.covariates.fitting import Fitter
from mcrl.covariates.overlap import too_seldom
from mcrl.covariates.scores import of_logged, one_step_back
from mcrl.covariates.tree_search import best_tree, conditions
from mcrl.logs import label_column
from mcrl.policies.tree import Leaf, Split, Tree, leaves, reaching

_DEPTH = 3


class Improved(NamedTuple):
    trees: list[Tree]
    table: pl.DataFrame  # a row for each leaf


def improve(fitter: Fitter, propensities: Floats, supports: Floats | None) -> Improved:
    """Args:
    propensities: Of the logged actions.
    supports: Those of every action, if some may be too seldom to judge.
    """
    cases, labels = fitter.cases, fitter.cases.episodes.action_labels
    values, trees, rows_of_table = np.zeros(cases.episodes.steps), list[Tree](), list[Any]()
    for step, rows in reversed(list(enumerate(cases.rows_by_step))):
        targets = cases.with_next(rows, values)
        scores = _scores(fitter, step, targets, propensities[rows])
        is_logged = np.bincount(cases.episodes.actions[rows], minlength=fitter.width) > 0
        is_judged = is_logged & (True if supports is None else supports[rows] >= too_seldom(fitter))
        # An action that the log cannot speak for counts as worse than anything seen.
        cautious = np.where(is_judged, scores, targets.min() - np.ptp(targets) - 1e-9)
        tree = best_tree(known := cases.known[rows], cautious, cases.folds(3)[rows], _DEPTH)
        cells, leaf_rows = {column.name: column.to_numpy() for column in known}, []
        for path, action in leaves(tree):
            reach = reaching(path, cells, len(rows))
            values[rows[reach]] = scores[reach, action]
            words, mean = conditions(path, known), float(scores[reach, action].mean())
            leaf_rows.append((step, words, labels[action], mean, int(reach.sum())))
        trees.insert(0, _labelled(tree, fitter))
        rows_of_table[:0] = leaf_rows
    steps, rules, actions, means, visits = zip(*rows_of_table, strict=True)
    columns = {"step": steps, "rule": rules, "action": label_column("action", actions)}
    table = pl.DataFrame(columns | {"value": means, "visits": visits, "greedy": True})
    return Improved(trees, table if trees[1:] else table.drop("step"))


def _scores(fitter: Fitter, step: int, targets: Floats, propensities: Floats) -> Floats:
    """Each row's doubly robust return under each action, from the family that fits best."""
    cases, actions = fitter.cases, range(fitter.width)
    rows = cases.rows_by_step[step]
    fits = [fitter.outcomes(family, step, targets, actions) for family in fitter.families]
    fitted = min(fits, key=lambda each: np.square(targets - of_logged(cases, rows, each)).sum())
    Q, taken = of_logged(cases, rows, fitted), cases.episodes.actions[rows]
    return np.column_stack(
        [one_step_back(targets, (taken == a) / propensities, fitted[:, a], Q) for a in actions]
    )


def _labelled(tree: Tree, fitter: Fitter) -> Tree:
    if isinstance(tree, Leaf):
        return Leaf(fitter.cases.episodes.action_labels[tree.action])
    return Split(tree.test, _labelled(tree.passed, fitter), _labelled(tree.failed, fitter))
