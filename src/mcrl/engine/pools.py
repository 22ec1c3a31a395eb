"""Where chunks run. Results come back in order, so the place never changes them."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

from mcrl.core.chunks import abandon_on
from mcrl.core.errors import McrlError, WorkerError
from mcrl.engine import remote

# Worker processes take a second or two to start, so they are tried only for longer runs.
_SECONDS_BEFORE_PROCESSES = 3.0


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Workers:
    """What the user asked for."""

    count: int | None = None
    executor: Executor | None = None
    scheduler: str | None = None

    @property
    def elsewhere(self) -> bool:
        return self.executor is not None or self.scheduler is not None


class Pool:
    """Runs one job on many items.

    Args:
        threaded: Whether the job releases the GIL. If not, it needs processes.
        may_copy: Whether a slow job may move to processes unasked.
        is_tiny: Whether an item costs less than handing it to a thread.
    """

    def __init__(
        self,
        job: Callable[[Any], Any],
        workers: Workers,
        *,
        threaded: bool,
        may_copy: bool = False,
        is_tiny: Callable[[Any], bool] = lambda item: False,
    ) -> None:
        self._job, self._workers, self._is_tiny = job, workers, is_tiny
        self._threaded, self._may_copy = threaded, may_copy
        self._count = workers.count or cores()
        self._open = ExitStack()
        self._submit: Callable[[Any], Callable[[], Any]] | None = None
        self._running: deque[Future[Any]] = deque()
        self._began = time.monotonic()
        self._trial: remote.Trial | None = None
        self.description = "1 thread"

    def __enter__(self) -> Self:
        with self._open:
            workers = self._workers
            if workers.elsewhere:
                executor = workers.executor or self._open.enter_context(
                    remote.dask_executor(str(workers.scheduler))
                )
                self._count = workers.count or remote.capacity(executor) or cores()
                self._use(executor, "a Dask cluster" if workers.scheduler else "an executor")
            elif workers.count is not None and self._count > 1 and not self._threaded:
                self._use_processes()
            self._open = self._open.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        for future in self._running:
            future.cancel()
        self._open.__exit__(*exception)

    def map(self, items: Iterable[Any]) -> Generator[tuple[Any, Any], None, None]:
        """Each item with its result. Only a few are under way at once, which bounds memory."""
        rest = iter(items)
        if self._submit is None:
            rest = yield from self._begin_here(rest)
        waiting: deque[tuple[Any, Callable[[], Any]]] = deque()
        for item in rest:
            assert self._submit is not None
            waiting.append((item, self._submit(item)))
            if len(waiting) > 2 * self._count:
                item, result = waiting.popleft()
                yield item, result()
        for item, result in waiting:
            yield item, result()

    def _begin_here(self, items: Iterator[Any]) -> Generator[tuple[Any, Any], None, Iterator[Any]]:
        """Run items in this thread until others would be faster. Returns those that are left."""
        for item in items:
            if self._threaded and self._count > 1 and not self._is_tiny(item):
                self._use_threads()
                return chain([item], items)
            result = self._job(item)
            if (
                self._may_copy
                and self._count > 1
                and time.monotonic() - self._began > _SECONDS_BEFORE_PROCESSES
            ):
                self._trial = self._trial or remote.Trial(
                    self._open, self._count, self._job, item, result
                )
            yield item, result
            if self._trial is not None and self._trial.passed():
                self._use(self._trial.executor, f"{self._count} processes")
                break
        return items

    def _use_threads(self) -> None:
        abandoned = threading.Event()
        threads = ThreadPoolExecutor(self._count, "mcrl", abandon_on, (abandoned,))
        self._open.enter_context(threads)
        self._open.callback(abandoned.set)
        self._submit = lambda item: self._track(threads.submit(self._job, item)).result
        self.description = f"{self._count} threads"

    def _use_processes(self) -> None:
        executor = self._open.enter_context(remote.processes(self._count))
        self._use(executor, f"{self._count} processes")

    def _use(self, executor: Executor, description: str) -> None:
        parcel = remote.Parcel.of(self._job)
        self.description = description

        def submit(item: Any) -> Callable[[], Any]:
            def send(*, whole: bool) -> Future[Any]:
                return self._track(executor.submit(*parcel.call(item, whole=whole)))

            first = send(whole=False)
            return lambda: remote.unpack(_wait(first) or _wait(send(whole=True)))

        self._submit = submit

    def _track(self, future: Future[Any]) -> Future[Any]:
        while self._running and self._running[0].done():
            self._running.popleft()
        self._running.append(future)
        return future


def _wait(future: Future[Any]) -> Any:
    try:
        return future.result()
    except McrlError:
        raise
    except Exception as error:
        raise WorkerError(
            f"A worker failed or was lost: {type(error).__name__}: {error}\n"
            "Workers need mcrl, and all that the simulator imports, installed."
        ) from error
