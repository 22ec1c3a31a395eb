"""The loop of every job: take each chunk's result in order, merge it, maybe stop, maybe save."""

import copy
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, Literal, Protocol, TypeVar

from mcrl.core.chunks import Chunk
from mcrl.core.errors import CannotResume, Interrupted, McrlError
from mcrl.core.signals import uninterrupted
from mcrl.core.stored import Tree
from mcrl.engine.progress import Progress

Result = TypeVar("Result")
Status = Literal["finished", "running", "interrupted"]


class Total(Protocol):
    """Summaries, or agents, that have all seen the same number of episodes."""

    def __iter__(self) -> Iterator[Any]: ...
    @property
    def episodes(self) -> int: ...
    def merge(self, other: Any) -> None: ...
    def store(self) -> Tree: ...
    def restore(self, tree: Tree) -> None: ...


@dataclass(frozen=True)
class Saver:
    write: Callable[[Any, Tree], bool]  # takes a result and the point to resume from; may fail
    seconds: float


class Run(Generic[Result]):
    """Merges chunks into `total`. `report` makes the result from it as it stands."""

    def __init__(
        self, total: Total, report: Callable[[Status], Result], saver: Saver | None = None
    ) -> None:
        self.total, self.next_chunk = total, 0
        self._report, self._saver = report, saver
        self._before_short_chunk: Tree | None = None
        self._is_saved = False
        self._save_due = 0.0  # at once, so that a path that cannot be written shows early

    def resume(self, point: Tree) -> None:
        self.total.restore(point["total"])
        self.next_chunk = int(point["next_chunk"])
        counts = {part.episodes for part in self.total}
        if len(counts) > 1 or min(self.next_chunk, *counts) < 0:
            raise ValueError("its counts are negative, or disagree")

    def complete(
        self,
        results: Iterable[tuple[Chunk, Any]],
        progress: Progress,
        is_enough: Callable[[Chunk], bool] = lambda chunk: False,
    ) -> Result:
        try:
            with progress:
                for chunk, result in results:
                    self._take(chunk, result)
                    done = self.total.episodes if chunk.part is None else chunk.number + 1
                    progress.update(done, self.total.episodes)
                    if is_enough(chunk):
                        break
                    if self._saver is not None and time.monotonic() >= self._save_due:
                        self._save("running")
            return self._save("finished")
        except KeyboardInterrupt as stop:
            if not self.total.episodes:
                raise
            raise Interrupted(self._save("interrupted"), stop) from None
        except CannotResume:
            raise
        except McrlError as error:
            if self._saver is not None and self.total.episodes:
                # The error may be that nothing can be saved.
                with uninterrupted(), suppress(McrlError):
                    self._save("interrupted")
                    fate = "are saved" if self._is_saved else "could not be saved"
                    error.append(f"The {self.total.episodes:,} episodes before it {fate}.")
            raise

    def _take(self, chunk: Chunk, result: Any) -> None:
        check_follows_on(chunk, self.total.episodes)
        # A longer run would have drawn this chunk whole, so a resumed one draws it again.
        if not chunk.whole and self._saver is not None:
            self._before_short_chunk = copy.deepcopy(self._point())
        with uninterrupted():
            self.total.merge(result)
            self.next_chunk = chunk.number + 1

    def _point(self) -> Tree:
        return {"next_chunk": self.next_chunk, "total": self.total.store()}

    def _save(self, status: Status) -> Result:
        began = time.monotonic()
        result = self._report(status)
        if self._saver is not None:
            self._is_saved = self._saver.write(result, self._before_short_chunk or self._point())
            now = time.monotonic()
            self._save_due = now + max(self._saver.seconds, 4 * (now - began))
        return result


def check_follows_on(chunk: Chunk, episodes: int) -> None:
    if chunk.part is None and chunk.first != episodes:
        raise CannotResume(
            f"The saved run has {episodes:,} episodes where {chunk.first:,} were expected. It is "
            "damaged, or its source has changed. The file was left as it is."
        )
