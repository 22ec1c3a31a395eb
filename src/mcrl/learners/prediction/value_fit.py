"""What prediction keeps under `basis=`, in place of a table: the weights of a linear function."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from mcrl.core.arrays import Floats, Ids, Ints
from mcrl.core.errors import CannotResume, McrlError
from mcrl.core.labels import Label, Observe, Timed, show
from mcrl.core.numbering import only_met
from mcrl.core.stored import Tree, checked, restore_labels, store_labels
from mcrl.core.user_code import is_reference, load_reference, name_of
from mcrl.estimators.scores import Scores
from mcrl.methods.bases import BASES
from mcrl.methods.gradient_prediction import SparseRows, gradient_monte_carlo, normal_equations
from mcrl.results.linear_value import Basis, LinearValue

MOST_LISTED = 2_000  # states, in the result's table
_STEPS_FOR_RANGE = 100_000  # these first steps settle the range that a named basis covers
_FAR_OFF, _DIVERGED = 3, 1000  # times the largest return
_CHECKED = 20  # states, by which a saved fit knows its function
_MOST_CELLS = 1 << 22  # of features at a time


class Visited(NamedTuple):
    """The steps that count. For least squares, those of one state may be merged into one."""

    labels: Sequence[Label]
    visits: Ints  # of each label
    states: Ids  # each step's position among the labels
    G: Floats
    W: Floats


Steps = tuple[Floats, Ids, Floats, Floats]  # the same, with each label's point and no visits


def basis_for(given: str | Callable[[Any], Any]) -> Basis:
    if isinstance(given, str) and given.lower() in BASES:
        return Basis(given.lower())
    if not callable(function := load_reference(str(given)) if is_reference(given) else given):
        raise McrlError(
            f"--basis is {show(given)}, but must be tiles, fourier, a function that gives an "
            "observation's features, or file.py:name for one."
        )
    return Basis(f"<{name_of(function)}>", function)


class Gathered:
    """A chunk's steps. Order matters to the fit, so it learns from them only as chunks merge."""

    def __init__(self, alpha: float | None) -> None:
        self.alpha, self.batches = alpha, list[Visited]()

    def fresh(self) -> "Gathered":
        return Gathered(self.alpha)

    def update(self, scores: Scores) -> None:
        self.batches.append(visited_in(scores, merged=self.alpha is None))


def visited_in(scores: Scores, merged: bool) -> Visited:
    episodes = scores.episodes
    steps = np.arange(episodes.steps, dtype=np.uint32)
    if (counted := episodes.sampling.counted) is not None:
        steps = steps[episodes.step_numbers() < np.repeat(counted, episodes.lengths)]
    if len(unknown := scores.weighing.unknown):
        steps = steps[~unknown[steps]]
    states, labels = only_met(episodes.states[steps], episodes.state_labels)
    visits, (G, W) = np.bincount(states), scores.at(steps).T.copy()
    if not merged:
        return Visited(labels, visits, states, G, W)
    total, weight = np.bincount(states, W * G), np.bincount(states, W).astype(float)
    mean = np.divide(total, weight, out=np.zeros(len(total)), where=weight > 0)
    return Visited(labels, visits, np.arange(len(labels), dtype=np.uint32), mean, weight)


class ValueFit(Gathered):
    """Args:
    alpha: The step size. Without one, the weights are those of least squares.
    observe: Gives a function the observations that states stand for.
    """

    def __init__(self, basis: Basis, alpha: float | None, observe: Observe) -> None:
        super().__init__(alpha)
        self.basis, self.observe, self.steps, self._is_timed = basis, observe, 0, False
        self.listed: dict[Label, tuple[Floats, int]] = {}  # each one's point, and its visits
        self._early: list[Steps] = []  # which are learned again if the range widens
        self._learned = 0  # of those
        self._largest = 0.0  # of the returns
        self._start()

    def _start(self) -> None:
        size = self.basis.size if len(self.basis.low) else 0
        self._w, self._b = np.zeros((2, size))
        self._A = np.zeros((size, size) if self.alpha is None else (0, 0))
        self._learned, self._is_solved = 0, False

    def update(self, scores: Scores) -> None:
        self.add(visited_in(scores, merged=False))

    def merge(self, other: Gathered) -> None:
        for visited in other.batches:
            self.add(visited)

    def add(self, visited: Visited) -> None:
        if not visited.labels:
            return
        points = self.points(visited.labels)
        self._is_timed = isinstance(visited.labels[0], Timed)
        for label, point, visits in zip(
            visited.labels, points, visited.visits.tolist(), strict=True
        ):
            if (known := self.listed.get(label)) or len(self.listed) < MOST_LISTED:
                self.listed[label] = (
                    (known[0], known[1] + visits) if known else (point.copy(), visits)
                )
        is_early = self.basis.is_named and self.steps < _STEPS_FOR_RANGE
        if is_early or not self.steps:
            self._cover(points)
        self._largest = max(self._largest, float(np.abs(visited.G * visited.W).max()))
        self.steps += int(visited.visits.sum())
        self._early.append((points, *visited[2:]))
        if not (self.basis.is_named and self.steps < _STEPS_FOR_RANGE):
            self._catch_up()
            self._early, self._learned = [], 0

    def points(self, labels: Sequence[Label]) -> Floats:
        """A function is asked only once about each state that is listed."""
        listed = self.listed
        if not (new := [label for label in labels if label not in listed]):
            return np.array([listed[label][0] for label in labels])
        if len(new) == len(labels):
            return self.basis.points(labels, self.observe)
        points = iter(self.basis.points(new, self.observe))
        return np.array([listed[each][0] if each in listed else next(points) for each in labels])

    def value(self) -> LinearValue:
        self._catch_up()
        if self.alpha is None and not self._is_solved:
            self._w, self._is_solved = self._least_squares(), True
        return LinearValue(self.basis, self._w.copy(), self._is_timed)

    def warnings(self, values: Floats) -> list[str]:
        if self.alpha is None or np.abs(values).max() <= _FAR_OFF * self._largest:
            return []
        return [f"Some fitted values are far beyond every return. {self._too_large}"]

    @property
    def _too_large(self) -> str:
        return (
            f"--step-size {self.alpha:g} is too large for these features. Pass a smaller one, or "
            "none, for least squares."
        )

    def _cover(self, points: Floats) -> None:
        basis = self.basis
        ends = np.vstack([points, basis.low, basis.high]) if self.steps else points
        low, high = ends.min(axis=0), ends.max(axis=0)
        if not (np.array_equal(low, basis.low) and np.array_equal(high, basis.high)):
            self.basis = replace(basis, low=low, high=high)
            self._start()

    def _catch_up(self) -> None:
        for points, states, G, W in self._early[self._learned :]:
            most = _MOST_CELLS // self.basis.size
            if len(points) <= most:
                self._learn(points, states, G, W)
                continue
            for begin in range(0, len(states), most):
                some = slice(begin, begin + most)
                order = np.arange(len(states[some]), dtype=np.uint32)
                self._learn(points[states[some]], order, G[some], W[some])
        self._learned = len(self._early)

    def _learn(self, points: Floats, states: Ids, G: Floats, W: Floats) -> None:
        x, self._is_solved = self.basis.features(points), False
        if self.alpha is not None:
            x, w = sparse.csr_array(x), self._w.copy()
            rows = SparseRows(x.indptr.astype(np.int64), x.indices.astype(np.int64), x.data)
            gradient_monte_carlo(rows, states, G, W, self.alpha, w)
            if not np.abs(x @ w).max() <= _DIVERGED * self._largest:
                raise McrlError(f"The weights have diverged. {self._too_large}")
            self._w = w
            return
        A, b = normal_equations(x, states, G, W)
        self._b += b
        if sparse.issparse(A):
            A = A.tocoo()
            self._A[A.row, A.col] += A.data
        else:
            self._A += A

    def _least_squares(self) -> Floats:
        A, b = self._A, self._b
        if self.basis.is_named:
            # One step's worth of pull towards the mean return settles what the data leave open.
            one = self.basis.named.one
            mean = one @ b / (one @ A @ one or 1.0)
            pull, met = max(1.0, 1e-9 * A.diagonal().max()), np.flatnonzero(A.diagonal())
            w: Floats = mean * one
            A, b = A[np.ix_(met, met)] + pull * np.eye(len(met)), (b + pull * w)[met]
            w[met] = linalg.cho_solve(linalg.cho_factor(A), b)
            return w
        scale = np.sqrt(
            np.where(A.diagonal() > 0, A.diagonal(), 1.0)
        )  # features may differ in size
        scaled: Floats = linalg.pinvh(A / np.outer(scale, scale)) @ (b / scale)
        return scaled / scale

    def store(self) -> Tree:
        self._catch_up()
        if not self.steps:
            return {"steps": 0}
        points, visits = zip(*self.listed.values(), strict=True)
        return {
            "steps": self.steps,
            "largest": self._largest,
            "value": LinearValue(self.basis, self._w, self._is_timed).store(),
            "sums": [self._A, self._b],
            "early": list(map(list, self._early)),
            "listed": [store_labels(list(self.listed)), np.array(points), np.array(visits)],
        }

    def restore(self, tree: Tree) -> None:
        if not (steps := int(tree["steps"])):
            return
        value = LinearValue.restored(tree["value"], self.basis.function)
        self.steps, self.basis, self._is_timed = steps, value.basis, value.is_timed
        self._start()
        self._largest = float(tree["largest"])
        self._w, width = value.w, len(self.basis.low)
        for ours, stored in zip((self._A, self._b), tree["sums"], strict=True):
            ours[:] = checked(stored, np.float64, *ours.shape)
        self._early = [_checked_steps(width, *each) for each in tree["early"]]
        self._learned, (labels, points, visits) = len(self._early), tree["listed"]
        rows = checked(points, np.float64, None, width), checked(visits, np.int64, None).tolist()
        self.listed = dict(zip(restore_labels(labels), zip(*rows, strict=True), strict=True))
        now = rows[0][:_CHECKED]
        with suppress(McrlError):  # a learner's file does not hold the observations as they were
            now = self.basis.points(list(self.listed)[:_CHECKED], self.observe)
        if not np.allclose(now, rows[0][:_CHECKED], rtol=1e-4, atol=1e-6):
            raise CannotResume("It was saved with another basis, which gave other features.")


def _checked_steps(width: int, points: Any, states: Any, G: Any, W: Any) -> Steps:
    points, states = checked(points, np.float64, None, width), checked(states, np.uint32, None)
    if (states >= len(points)).any():
        raise ValueError("a state is out of range")
    return points, states, checked(G, np.float64, len(states)), checked(W, np.float64, len(states))
