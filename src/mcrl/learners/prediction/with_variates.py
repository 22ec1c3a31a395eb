"""A learner of the start's value, with control variates beside it: in earnest, or on trial."""

import copy
import math
from typing import Any, Generic, Self

from mcrl.core.chunks import Chunk
from mcrl.core.episodes import Episodes
from mcrl.core.figures import roughly
from mcrl.core.stored import Tree
from mcrl.estimators.control_variates import Watched
from mcrl.estimators.scores import Scores
from mcrl.learners.prediction.variates import StagedVariates
from mcrl.run.learner import AnyResult, Estimating, Status
from mcrl.run.stopping import Stop
from mcrl.sources.base import Sampler

# A trial fits the first episodes, and is judged on the next. It has no bearing on the answer.
_FITTED_ON_TRIAL, _ON_TRIAL, _WORTH_SAYING = 256, 400, 3.0


class WithVariates(Generic[AnyResult]):
    """Order matters to the fit, so a chunk only gathers its episodes, and `merge` learns."""

    def __init__(self, learner: Estimating[AnyResult], sampler: Sampler, on_trial: bool) -> None:
        self._learner, self._gamma, self._on_trial = learner, sampler.task.gamma, on_trial
        self._until = _ON_TRIAL if on_trial else math.inf
        first = {"first": _FITTED_ON_TRIAL} if on_trial else {}
        self.variates: Any = StagedVariates(len(sampler.members), self._gamma, **first)
        self._sides: list[list[Watched]] = [[] for _ in sampler.members]
        self._gain = 1.0  # that a trial has shown, once it is over
        for side in sampler.members:
            side.watched = self._until

    def fresh(self, chunk: Chunk) -> Self:
        fresh = copy.copy(self)
        fresh._learner, fresh.variates = self._learner.fresh(chunk), None
        fresh._sides = [[] for _ in self._sides] if chunk.first < self._until else []
        return fresh

    def update(self, episodes: Episodes) -> None:
        self._learner.update(episodes)
        if self._sides:
            G = Scores(episodes, self._gamma, None).returns[episodes.starts[:-1]]
            self._sides[episodes.sampling.played_by].append(Watched.of(episodes, G))

    def trim(self) -> None:
        self._learner.trim()

    def merge(self, part: Self) -> None:
        self._learner.merge(part._learner)
        if part._sides and self.variates is not None:
            self.variates.add(part._sides)
            if self.variates.episodes >= self._until:
                self._gain, self.variates = self.variates.gain(), None

    def result(self, status: Status = "finished") -> AnyResult:
        result = self._learner.result(status)
        if self._gain >= _WORTH_SAYING:
            result.notes.append(
                "--estimator control-variates may need far fewer episodes for this precision: on "
                f"a trial, it cut the variance {roughly(min(self._gain, 100))} times or more."
            )
        return result

    def store(self) -> Tree:
        variates = self.variates and self.variates.store()
        return self._learner.store() | {"variates": variates, "gain": self._gain}

    def restore(self, tree: Tree) -> None:
        self._learner.restore(tree)
        self._gain = float(tree.get("gain", 1.0))
        if self._on_trial and not tree.get("variates"):
            self.variates = None
        else:
            self.variates.restore(tree["variates"])

    @property
    def episodes(self) -> int:
        return self._learner.episodes

    @property
    def found_horizon(self) -> int | None:
        return self._learner.found_horizon

    def has_enough(self, stop: Stop, chunk: Chunk) -> bool:
        return self._learner.has_enough(stop, chunk)

    def signature(self) -> object:
        return self._learner.signature()
