"""What a run of control asks of any learner of a policy."""

import copy
from collections.abc import Iterable
from typing import Any, Self

from mcrl.core.arrays import Array
from mcrl.core.episodes import Episodes
from mcrl.core.stored import Tree
from mcrl.learners.control.learning_curve import LearningCurve


class Improver:
    def _begin(self, seed: int) -> None:
        self.seed, self.curve = seed, LearningCurve()
        self.episodes = self.steps = 0

    def learn_batch(self, pieces: Iterable[Episodes]) -> None:
        """From episodes that its `frozen` policy has played."""
        raise NotImplementedError

    def frozen(self) -> Any:
        """Its policy, as its trainer's `play` takes it."""
        raise NotImplementedError

    def snapshot(self) -> Array:
        """Enough for its report to make the present policy again, later in the run."""
        raise NotImplementedError

    def check(self) -> None:
        """Raise if it cannot go on."""

    def count(self, episodes: int, steps: int, total_return: float, cut: int) -> None:
        self.episodes += episodes
        self.steps += steps
        self.curve.count(episodes, total_return, cut)

    def close_curve_point(self) -> None:
        self.curve.close_point(self.episodes)

    def branch(self) -> Self:
        """A copy of what it has learned, to take through the next chunk."""
        twin = copy.copy(self)
        twin.curve = self.curve.copy()
        return twin

    def store(self) -> Tree:
        return {"episodes": self.episodes, "steps": self.steps, "curve": self.curve.as_array()}

    def restore(self, tree: Tree) -> None:
        self.episodes, self.steps = int(tree["episodes"]), int(tree["steps"])
        self.curve.restore(tree["curve"])
