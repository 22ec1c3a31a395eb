"""Where chunks run. Results come back in order, so the place never changes them."""

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import chain
from typing import Any, Self

from mcrl.core.chunks import abandon_on
from mcrl.core.errors import McrlError
from mcrl.core.generators import borrowed_globals
from mcrl.options.groups import Workers
from mcrl.run.cluster import dask_executor
from mcrl.run.dispatch import Dispatch, Trial
from mcrl.run.processes import processes
from mcrl.sources.base import Sampler

# Worker processes take a second or two to start, so they are tried only for longer runs.
_SECONDS_BEFORE_PROCESSES = 3.0
_SLOW_TO_IMPORT, _TIMES_AS_SLOW = {"torch", "jax", "tensorflow"}, 10


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _seconds_before_processes() -> float:
    is_slow = not _SLOW_TO_IMPORT.isdisjoint(sys.modules)
    return _SECONDS_BEFORE_PROCESSES * (_TIMES_AS_SLOW if is_slow else 1)


class Pool:
    """Runs one job on many items.

    Args:
        samplers: Those that the job draws from, which workers check and close.
        threaded: Whether the job releases the GIL. If not, it needs processes.
        may_copy: Whether a slow job may move to processes unasked.
        is_tiny: Whether an item costs less than handing it to a thread.
    """

    def __init__(
        self,
        job: Callable[[Any], Any],
        workers: Workers,
        samplers: Sequence[Sampler] = (),
        *,
        threaded: bool,
        may_copy: bool = False,
        is_tiny: Callable[[Any], bool] = lambda item: False,
    ) -> None:
        self._job, self._workers, self._is_tiny = job, workers, is_tiny
        self._samplers, self._threaded, self._may_copy = samplers, threaded, may_copy
        self._count = workers.workers or cores()
        self._open = ExitStack()
        self._submit: Callable[[Any], Callable[[], Any]] | None = None
        self._running: deque[Future[Any]] = deque()
        self._began = time.monotonic()
        self._trial: Trial | None = None
        self.description = "1 thread"

    def __enter__(self) -> Self:
        with self._open:
            workers = self._workers
            if workers.elsewhere:
                executor = workers.executor or self._open.enter_context(
                    dask_executor(str(workers.scheduler))
                )
                dispatch = self._dispatch(executor)
                self._count = workers.workers or dispatch.watch.capacity or cores()
                self._submit = dispatch.submit
                self.description = "a Dask cluster" if workers.scheduler else "an executor"
            elif workers.workers is not None and self._count > 1 and not self._threaded:
                self._use_processes(self._start_processes(checked=True))
            elif not self._threaded:
                self._open.enter_context(borrowed_globals)
            self._open = self._open.pop_all()
        return self

    def __exit__(self, *exception: Any) -> None:
        for future in self._running:
            future.cancel()
        self._submit = None  # a cycle, which would keep a log's rows until the next collection
        self._open.__exit__(*exception)

    @classmethod
    def for_sampler(
        cls, job: Callable[[Any], Any], workers: Workers, sampler: Sampler, *, may_copy: bool
    ) -> Self:
        """For a job that takes the sampler's chunks."""
        return cls(
            job,
            workers,
            sampler.members,
            threaded=sampler.threaded,
            may_copy=may_copy and sampler.may_copy,
            is_tiny=sampler.is_tiny,
        )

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
                and time.monotonic() - self._began > _seconds_before_processes()
            ):
                self._may_copy = False
                with suppress(McrlError):
                    self._trial = Trial(self._start_processes(checked=False), item, result)
            yield item, result
            if self._trial is not None and self._trial.passed():
                self._use_processes(self._trial.dispatch)
                break
        return items

    def _use_threads(self) -> None:
        abandoned = threading.Event()
        threads = ThreadPoolExecutor(self._count, "mcrl", abandon_on, (abandoned,))
        self._open.enter_context(threads)
        self._open.callback(abandoned.set)
        self._submit = lambda item: self._track(threads.submit(self._job, item)).result
        self.description = f"{self._count} threads"

    def _start_processes(self, *, checked: bool) -> Dispatch:
        executor = self._open.enter_context(processes(self._count))
        return self._dispatch(executor, checked=checked, is_local=True)

    def _use_processes(self, dispatch: Dispatch) -> None:
        self._submit, self.description = dispatch.submit, f"{self._count} processes"

    def _dispatch(self, executor: Executor, **options: bool) -> Dispatch:
        dispatch = Dispatch(executor, self._job, self._samplers, **options)
        self._open.push(lambda kind, *_: dispatch.close(failed=kind is not None))
        return dispatch

    def _track(self, future: Future[Any]) -> Future[Any]:
        while self._running and self._running[0].done():
            self._running.popleft()
        self._running.append(future)
        return future
