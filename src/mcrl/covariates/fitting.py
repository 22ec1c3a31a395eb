"""Cross-fitting: each row's propensities and returns, from models that never saw its episode."""

import warnings
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from mcrl.core.arrays import Array, Floats, Ints
from mcrl.core.user_code import blame
from mcrl.covariates import models
from mcrl.covariates.cases import Cases
from mcrl.covariates.models import Family, Matrix, Model

_FEWEST_ROWS = 20  # to fit a model to, and not only a mean
_BLOCK = 20_000
# In smaller fits, threads mostly wait for each other, and on a busy machine for very long.
_FEWEST_FOR_THREADS = 50_000
_THREAD_POOLS = ThreadpoolController()


class Fitter:
    """Args:
    advance: Is told of each share of a step's fit that is done.
    """

    def __init__(
        self, cases: Cases, families: Sequence[Family], advance: Callable[[float], None]
    ) -> None:
        self.cases, self.families, self._advance = cases, families, advance
        self.width = len(cases.episodes.action_labels)
        self.least_propensity = min(0.01, 0.05 / self.width)
        self._matrix = cache(lambda step: models.encoded(cases.history(step)))
        self._folds = cache(cases.folds)
        self._at_last_step: dict[tuple[Family, int | None], Floats] = {}

    @cached_property
    def propensities(self) -> list[Floats]:
        """Each family's, by row and action."""
        found = []
        for family in self.families:
            found.append(chances := np.empty((self.cases.episodes.steps, self.width)))
            for step, rows in enumerate(self.cases.rows_by_step):
                actions = self.cases.episodes.actions[rows]
                given = self._matrix(step), self._folds(family.folds)[rows], actions, None
                share = 1 / len(family.propensities)
                fits = [self._cross_fit(each, *given, share) for each in family.propensities]
                chances[rows] = min(fits, key=lambda fit: _log_loss(fit, actions))
        return found

    @cached_property
    def best_propensities(self) -> Floats:
        return min(self.propensities, key=lambda each: _log_loss(each, self.cases.episodes.actions))

    def of_logged_actions(self, propensities: Floats) -> Floats:
        taken = propensities[np.arange(len(propensities)), self.cases.episodes.actions]
        return np.maximum(taken, self.least_propensity)

    def outcomes(
        self, family: Family, step: int, targets: Floats, actions: Sequence[int | None]
    ) -> Floats:
        """The mean target at each of a step's rows under each of these actions, or under any."""
        rows = self.cases.rows_by_step[step]
        is_last, columns = step == len(self.cases.rows_by_step) - 1, []
        known = self._at_last_step if is_last else {}  # whose targets no policy changes
        for action in actions:
            share = 1 / len(actions)
            if (family, action) in known:
                self._advance(share)
            else:
                took = (self.cases.episodes.actions[rows] == action) | (action is None)
                given = self._matrix(step), self._folds(family.folds)[rows], targets, took
                share /= len(family.outcomes)
                fits = [self._cross_fit(each, *given, share) for each in family.outcomes]
                known[family, action] = min(fits, key=lambda m: np.square(m - targets)[took].sum())
            columns.append(known[family, action])
        return np.array(columns).reshape(len(actions), len(rows)).T

    def _cross_fit(
        self,
        model: Model,
        matrix: Matrix,
        folds: Ints,
        y: Array,
        usable: Array | None,
        share: float,
    ) -> Floats:
        """The means of y, fitted on the usable rows. Without those, the chances of its classes."""
        found = np.empty((len(y), self.width) if usable is None else len(y))
        for fold in (numbers := np.unique(folds)):
            others = np.flatnonzero((folds != fold) & (True if usable is None else usable))
            if len(others) > model.most_rows:
                others = np.sort(np.random.default_rng(0).permutation(others)[: model.most_rows])
            own, train = np.flatnonzero(folds == fold), (model, matrix, others, y[others])
            if usable is None:
                found[own] = self._chances(*train, own)
            else:
                found[own] = _means(*train, own) if len(others) else y.mean()
            self._advance(share / len(numbers))
        return found

    def _chances(self, model: Model, matrix: Matrix, rows: Ints, y: Array, own: Ints) -> Floats:
        counts = np.bincount(y, minlength=self.width)
        if not _can_fit(matrix, y):
            return np.asarray(counts / max(len(y), 1))
        chances = np.zeros((len(own), self.width))
        chances[:, counts > 0] = _fit_and("predict_proba", model, matrix, rows, y, own)
        return chances


def _means(model: Model, matrix: Matrix, rows: Ints, y: Floats, own: Ints) -> Any:
    if not _can_fit(matrix, y):
        return y.mean()
    found, room = _fit_and("predict", model, matrix, rows, y, own).ravel(), np.ptp(y) / 2
    return found.clip(y.min() - room, y.max() + room)


def _can_fit(matrix: Matrix, y: Array) -> bool:
    return len(y) >= _FEWEST_ROWS and matrix.cells.shape[1] > 0 and y.min() < y.max()


def _fit_and(method: str, model: Model, matrix: Matrix, rows: Ints, y: Array, own: Ints) -> Floats:
    threads = _THREAD_POOLS.limit(limits=1 if len(rows) < _FEWEST_FOR_THREADS else None)
    try:
        with threads, warnings.catch_warnings(action="ignore"):  # the held-out loss judges a fit
            fitted = models.built(model, matrix, len(rows)).fit(matrix.cells[rows], y)
            blocks = (own[first : first + _BLOCK] for first in range(0, len(own), _BLOCK))
            found = np.concatenate([getattr(fitted, method)(matrix.cells[at]) for at in blocks])
        if not np.isfinite(found).all():
            raise ValueError("It predicts NaN or infinity.")
        return found
    except Exception as error:
        raise blame(error, "A model of the covariates failed.") from error


def _log_loss(chances: Floats, actions: Array) -> float:
    return float(-np.log(np.maximum(chances[np.arange(len(actions)), actions], 1e-4)).sum())
