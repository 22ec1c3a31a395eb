"""Keeping what a learner has reached: at intervals, when the run is stopped, and at the end."""

import copy
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self, TypeVar

from mcrl.core.chunks import Chunk
from mcrl.core.errors import CannotResume, Interrupted, McrlError
from mcrl.core.signals import uninterrupted
from mcrl.core.stored import Tree
from mcrl.results.types import Result
from mcrl.run.learner import Learner, Status

AnyResult = TypeVar("AnyResult", bound=Result)


class Checkpoint:
    """Within its block, Ctrl-C raises `Interrupted`, and that or an error saves first.

    Args:
        describe: Adds to the learner's result what only the verb knows.
        write: Takes a result and the point to resume from, and says whether they were saved.
    """

    def __init__(
        self,
        learner: Learner,
        describe: Callable[[Result], None],
        write: Callable[[Result, Tree], bool] | None,
        seconds: float,
    ) -> None:
        self.next_chunk = 0
        self.must_match: float | None = None  # the saved value, where only that can show a change
        self._learner, self._describe = learner, describe
        self._write, self._seconds = write, seconds
        self._before_short_chunk: Tree | None = None
        self._is_saved = False
        self._save_due = 0.0  # at once, so that a path that cannot be written shows early

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if not (episodes := self._learner.episodes):
            return
        if isinstance(error, KeyboardInterrupt):
            with suppress(McrlError):  # there may be no sound estimate yet
                raise Interrupted(self._keep_as("interrupted"), error) from None
        if self._write and isinstance(error, McrlError) and not isinstance(error, CannotResume):
            with uninterrupted(), suppress(McrlError):  # the error may be that nothing can be saved
                self._keep_as("interrupted")
                fate = "are saved" if self._is_saved else "could not be saved"
                error.append(f"The {episodes:,} episodes before it {fate}.")

    @contextmanager
    def passing(self, chunk: Chunk) -> Iterator[None]:
        """Around the merging of a chunk, which must be done whole or not at all."""
        # A longer run would have drawn this chunk whole, so a resumed one draws it again.
        if not chunk.whole and self._write is not None:
            self._before_short_chunk = copy.deepcopy(self._point())
        with uninterrupted():
            yield
            self.next_chunk = chunk.number + 1

    def save_if_due(self) -> None:
        if self._write is not None and (began := time.monotonic()) >= self._save_due:
            self._keep_as("running")
            now = time.monotonic()
            self._save_due = now + max(self._seconds, 4 * (now - began))

    def keep(self, result: AnyResult) -> AnyResult:
        self._describe(result)
        if self.must_match is not None:
            if result.interrupted:  # the finished run in the file is worth more
                return result
            if not math.isclose(
                getattr(result, "value", None) or 0.0, self.must_match, abs_tol=1e-12
            ):
                raise CannotResume(
                    "The run cannot be resumed with changed settings: a policy, or the reading of "
                    "the log, is not the same. The file was left as it is."
                )
        if self._write is not None:
            self._is_saved = self._write(result, self._before_short_chunk or self._point())
        return result

    def _keep_as(self, status: Status) -> Result:
        return self.keep(self._learner.result(status))

    def _point(self) -> Tree:
        return {"next_chunk": self.next_chunk, "total": self._learner.store()}
