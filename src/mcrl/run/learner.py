"""What a run asks of a learner."""

from typing import Any, Literal, Protocol, Self, TypeVar

from mcrl.core.chunks import Chunk
from mcrl.core.episodes import Episodes
from mcrl.core.stored import Tree
from mcrl.results.types import Result
from mcrl.run.stopping import Stop

Status = Literal["finished", "running", "interrupted"]
AnyResult = TypeVar("AnyResult", bound=Result, covariant=True)


class Learner(Protocol):
    @property
    def episodes(self) -> int: ...
    def merge(self, part: Any, /) -> None:
        """Take in what was learned from the next chunk."""

    def has_enough(self, stop: Stop, chunk: Chunk) -> bool: ...
    def result(self, status: Status = "finished") -> Result: ...
    def store(self) -> Tree: ...
    def restore(self, tree: Tree) -> None: ...


class Mergeable(Protocol):
    """A learner to which the order of episodes does not matter, so that chunks can run apart."""

    def fresh(self, chunk: Chunk) -> Self:
        """One like it that has learned nothing, for this chunk."""

    def update(self, episodes: Episodes, /) -> object: ...
    def trim(self) -> None:
        """Drop all but what `merge` needs of it."""

    def merge(self, part: Any, /) -> None: ...


class Estimating(Learner, Mergeable, Protocol[AnyResult]):
    def signature(self) -> object:
        """Enough to tell whether two chunks came out the same."""

    @property
    def found_horizon(self) -> int | None:
        """Where the source has turned out to cut its episodes, if the task has no horizon."""

    def result(self, status: Status = "finished") -> AnyResult: ...
