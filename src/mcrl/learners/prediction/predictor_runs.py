"""Independent runs of prediction, and their errors as each grows: the textbook's error curves."""

import copy
from itertools import pairwise
from typing import Self

import numpy as np
import polars as pl

from mcrl.core.arrays import Floats, Ints
from mcrl.core.chunks import Chunk
from mcrl.core.episodes import Episodes
from mcrl.core.errors import CannotResume
from mcrl.core.figures import finite
from mcrl.core.stored import Tree, checked
from mcrl.estimators.base import Prior
from mcrl.learners.frames import number_column
from mcrl.learners.prediction.predictor import Predictor
from mcrl.models.graph import reachable
from mcrl.results.types import Prediction
from mcrl.run.learner import Status
from mcrl.run.stopping import Stop

_POINTS_IN_TENFOLD, _EVEN_POINTS = 12, 20
# What is kept of a run at each point. The last two are the start's by those estimators.
_MEASURES = _VALUE, _RMS, _ORDINARY, _WEIGHTED = range(4)


class PredictorRuns:
    """Each chunk is a run of so many `episodes`. The result is the first's, with all the curves."""

    def __init__(self, first: Predictor, episodes: int) -> None:
        self._first, self._curves = first, list[Floats]()
        by_ratio = np.geomspace(1, episodes, 1 + int(_POINTS_IN_TENFOLD * np.log10(episodes)))
        evenly = np.linspace(0, episodes, 1 + _EVEN_POINTS)[1:]
        self._points: Ints = np.union1d(by_ratio.round(), np.ceil(evenly)).astype(np.int64)
        self._keys, self._exact = _exact_values(first)
        self._measured: list[list[float]] = []
        self._is_first = True

    @property
    def episodes(self) -> int:
        return self._first.episodes

    @property
    def found_horizon(self) -> int | None:
        return self._first.found_horizon

    def fresh(self, chunk: Chunk) -> Self:
        fresh = copy.copy(self)
        fresh._first, fresh._is_first = self._first.fresh(Chunk(0, 0, 0)), chunk.number == 0
        fresh._curves, fresh._measured = [], []
        return fresh

    def update(self, episodes: Episodes) -> None:
        ahead = self._points - self.episodes
        ends = ahead[(ahead > 0) & (ahead < len(episodes))].tolist()
        for begin, end in pairwise([0, *ends, len(episodes)]):
            self._first.update(episodes.between(begin, end))
            if self.episodes == self._points[len(self._measured)]:
                self._measured.append(self._measure())

    def trim(self) -> None:
        self._first.trim()
        self._keys, self._exact = self._keys[:0], self._exact[:0]

    def merge(self, run: Self) -> None:
        if run._is_first:
            self._first.merge(run._first)
        else:
            self._first.estimates.audit.cuts.merge(run._first.estimates.audit.cuts)
        self._curves.append(np.array(run._measured))

    def signature(self) -> object:
        return self._first.signature()

    def has_enough(self, stop: Stop, chunk: Chunk) -> bool:
        return self._first.has_enough(stop, chunk)

    def result(self, status: Status = "finished") -> Prediction:
        result, curves = self._first.result(status), np.array(self._curves)
        runs, points = np.indices(curves.shape[:2])
        result.run_values = [finite(value) for value in curves[:, -1, _VALUE]]
        result.runs = pl.DataFrame({"run": runs.ravel(), "episodes": self._points[points.ravel()]})
        result.runs.insert_column(2, number_column("value", curves[..., _VALUE].ravel()))
        result.notes.append("The estimate, its interval and the table are those of the first run.")
        if result.exact is not None:
            # Where there is no estimate yet, the textbook takes the initial value.
            values = np.nan_to_num(curves, nan=self._first.estimates.initial)
            mse = ((values - result.exact) ** 2).mean(axis=0)
            errors = {"mse": mse[:, _VALUE], "rms": curves[..., _RMS].mean(axis=0)}
            if result.estimator is not None:
                errors |= {"mse_ordinary": mse[:, _ORDINARY], "mse_weighted": mse[:, _WEIGHTED]}
            columns = (number_column(*each) for each in errors.items())
            result.errors = pl.DataFrame([pl.Series("episodes", self._points), *columns])
        return result

    def store(self) -> Tree:
        return self._first.store() | {"curves": np.array(self._curves)}

    def restore(self, tree: Tree) -> None:
        self._first.restore(tree)
        if self.episodes != self._points[-1]:
            raise CannotResume(
                f"The saved runs have {self.episodes:,} episodes each, and several runs cannot be "
                "made longer. The file was left as it is."
            )
        shape = None, len(self._points), len(_MEASURES)
        self._curves = list(checked(tree["curves"], np.float64, *shape))

    def _measure(self) -> list[float]:
        estimates, rms = self._first.estimates, np.nan
        if estimates.table is not None and len(self._keys):
            values = estimates.table.estimator.values(Prior(estimates.initial))[self._keys]
            rms = np.sqrt(np.mean((np.nan_to_num(values) - self._exact) ** 2))
        start = estimates.start.first
        return [estimates.start_value()[0], rms, start.ordinary_mean()[0], start.weighted_mean()[0]]


def _exact_values(learner: Predictor) -> tuple[Ints, Floats]:
    """The keys that episodes can visit, and their true values."""
    sampler, by_action = learner.report.sampler, learner.estimates.start.how.by_action
    exact = learner.report.bounds.exact_table(by_action)
    if exact is None or sampler.model is None or sampler.acting is None:
        return np.empty(0, np.int64), np.empty(0)
    is_met = np.zeros(len(sampler.acting), np.bool_)
    is_met[sampler.model.observed[reachable(sampler.model, sampler.acting) >= 0]] = True
    is_taken = (sampler.acting > 0) & is_met[:, None]
    keys = np.flatnonzero(
        (is_taken.ravel() if by_action else is_taken.any(axis=1)) & np.isfinite(exact)
    )
    return keys, exact[keys]
