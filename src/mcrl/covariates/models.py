"""The scikit-learn models, and the matrix that they are given."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, RegressorMixin, clone, is_classifier, is_regressor
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.feature_selection import SelectKBest, f_classif, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PolynomialFeatures,
    SplineTransformer,
    StandardScaler,
    TargetEncoder,
)

from mcrl.core.arrays import Floats
from mcrl.core.errors import McrlError

_MOST_DUMMIES = 30  # categories. With more, each stands for its mean target
_MOST_CURVED = 24  # columns whose products are taken
_ALPHAS = np.logspace(-2, 4, 7)


class Matrix(NamedTuple):
    """Numbers come first, then flags, and last the codes of columns with many categories."""

    cells: Floats
    numbers: int
    coded: int


def encoded(frame: pl.DataFrame) -> Matrix:
    numbers, flags, coded = list[Floats](), [np.zeros((len(frame), 0))], []
    for column in (each for each in frame if each.n_unique() > 1):
        if column.dtype == pl.String:
            codes = column.rank("dense").fill_null(0).to_numpy()[:, None]
            if column.n_unique() > _MOST_DUMMIES:
                coded.append(codes)
            else:
                flags.append(
                    OneHotEncoder(drop="if_binary", sparse_output=False).fit_transform(codes)
                )
        else:
            filled = column.cast(pl.Float64).to_numpy()[:, None]
            filled = SimpleImputer(strategy="median", add_indicator=True).fit_transform(filled)
            scaled = StandardScaler().fit_transform(filled[:, :1])
            (numbers if column.drop_nulls().n_unique() > 2 else flags).append(scaled)
            flags.append(filled[:, 1:])
    return Matrix(np.hstack([*numbers, *flags, *coded]).astype(float), len(numbers), len(coded))


class Model(NamedTuple):
    make: Callable[[Matrix, int], Any]  # for so many rows
    most_rows: int = 200_000  # that it is fitted on. More would cost much, and add little


class Family(NamedTuple):
    """Of its models, the one with the least held-out loss is used."""

    folds: int
    outcomes: tuple[Model, ...]
    propensities: tuple[Model, ...]


def families(outcome_model: Any, propensity_model: Any) -> list[Family]:
    """No one family is safe: smooth models miss a step, and small trees a product."""
    if outcome_model is not None and not _passes(is_regressor, outcome_model):
        raise McrlError(
            "outcome_model must be a scikit-learn regressor, also for rewards of 0 and 1."
        )
    if propensity_model is not None and not (
        _passes(is_classifier, propensity_model) and hasattr(propensity_model, "predict_proba")
    ):
        raise McrlError("propensity_model must be a scikit-learn classifier with predict_proba.")
    outcomes, propensities = _own(outcome_model), _own(propensity_model)
    ridge, logistic = RidgeCV(_ALPHAS), LogisticRegression(max_iter=200, tol=1e-3)
    line = Model(lambda _, rows: _BoostedLine(_trees(HistGradientBoostingRegressor, rows, 0.15)))
    trees = Model(lambda _, rows: _trees(HistGradientBoostingClassifier, rows, 0.1))
    smooth = Family(
        5, outcomes or _smooth(ridge, f_regression), propensities or _smooth(logistic, f_classif)
    )
    boosted = Family(3, outcomes or (line,), propensities or (trees,))
    return [smooth] if outcomes and propensities else [smooth, boosted]


def built(model: Model, matrix: Matrix, rows: int) -> Any:
    made = model.make(matrix, rows)
    if not matrix.coded:
        return made
    kind = "auto" if is_classifier(made) else "continuous"
    means = TargetEncoder(target_type=kind, cv=KFold(5, shuffle=True, random_state=0))
    plain = matrix.cells.shape[1] - matrix.coded
    coded = make_pipeline(means, StandardScaler()), slice(plain, None)
    return make_pipeline(make_column_transformer(("passthrough", slice(plain)), coded), made)


def _passes(test: Callable[[Any], bool], given: Any) -> bool:
    return hasattr(given, "__sklearn_tags__") and not isinstance(given, type) and test(given)


def _own(given: Any) -> tuple[Model, ...]:
    if given is None:
        return ()
    unseeded = [
        k for k, v in given.get_params().items() if k.endswith("random_state") and v is None
    ]
    return (Model(lambda *_: clone(given).set_params(**dict.fromkeys(unseeded, 0))),)


def _smooth(linear: Any, score: Callable[..., Any]) -> tuple[Model, ...]:
    def curved(matrix: Matrix, rows: int) -> Any:
        products = make_pipeline(
            FunctionTransformer(lambda cells: 0.5 * cells[:, :_MOST_CURVED].clip(-3, 3)),
            PolynomialFeatures((2, 2), include_bias=False),
        )
        splines = SplineTransformer(n_knots=5, knots="quantile", include_bias=False)
        bends = [products, make_column_transformer((splines, slice(matrix.numbers)))]
        # Of many bends, most are noise, and would drown the few that matter.
        telling = make_pipeline(
            make_union(*bends[: 1 + bool(matrix.numbers)]), SelectKBest(score, k=round(rows**0.5))
        )
        # Larger columns are penalised less, so the fit shrinks towards the straight one.
        straight = FunctionTransformer(lambda cells: 3 * cells)
        return make_pipeline(make_union(straight, telling), clone(linear))

    return Model(lambda *_: clone(linear)), Model(curved, 20_000)


class _BoostedLine(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Trees on what a straight line leaves. Alone, few trees would follow a slope poorly."""

    def __init__(self, trees: Any) -> None:
        self.trees = trees

    def fit(self, X: Floats, y: Floats) -> "_BoostedLine":
        self.line_ = RidgeCV(_ALPHAS).fit(X, y)
        self.trees.fit(X, y - self.line_.predict(X))
        return self

    def predict(self, X: Floats) -> Any:
        return self.line_.predict(X) + self.trees.predict(X)


def _trees(kind: Any, rows: int, rate: float) -> Any:
    count = round(40 * max(1, rows / 1000) ** (1 / 3))
    return kind(
        max_iter=count, learning_rate=rate, max_depth=3, early_stopping=False, random_state=0
    )
