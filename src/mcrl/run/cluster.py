"""A Dask cluster: reaching it, and noticing that it has gone."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from typing import Any

from mcrl.core.errors import McrlError, WorkerError

_CONNECT_SECONDS = 4
_PATIENCE_SECONDS = 15  # long enough for a nanny to start a worker again
_ANSWER_SECONDS = 3
_NOISY_LOGGERS = ("distributed.client", "distributed.batched")
_log = logging.getLogger("mcrl")


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise McrlError(
            "--scheduler needs the Dask extra: pip install '.[dask]' in mcrl's folder."
        ) from None
    for name in _NOISY_LOGGERS:  # a loss is reported in our own words
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except Exception as error:
        raise McrlError(
            f"Cannot reach a Dask scheduler at {address}: {error}. Check the address, and that "
            "`dask scheduler` is running there."
        ) from error
    try:
        yield client.get_executor(pure=False)
    finally:
        within(_ANSWER_SECONDS, lambda: client.close(timeout=_ANSWER_SECONDS))


def within(seconds: float, call: Callable[[], Any]) -> Any:
    """The call's result, or None if it fails or is late. Dask's calls can wait for ever."""
    results = []

    def attempt() -> None:
        with suppress(Exception):
            results.append(call())

    thread = threading.Thread(target=attempt, daemon=True)
    thread.start()
    thread.join(seconds)
    return results[0] if results else None


class Watch:
    """Says how many tasks an executor runs at once and, if it is Dask's, whether it still can."""

    def __init__(self, executor: Executor) -> None:
        client: Any = getattr(executor, "_client", executor)
        self._client = client if hasattr(client, "nthreads") else None
        self._failing_since: float | None = None
        self.capacity = self._threads() if self._client else getattr(executor, "_max_workers", None)
        self.had_workers = bool(self.capacity)
        if self.capacity == 0:  # no error: a cluster may start its workers on demand
            _log.warning("The Dask scheduler has no workers yet. Waiting for one.")

    def check(self) -> None:
        if self._client is None:
            return
        began, threads = time.monotonic(), self._threads()
        self.had_workers |= bool(threads)
        if threads or (threads == 0 and not self.had_workers):
            self._failing_since = None
            return
        self._failing_since = self._failing_since or began
        if self._client.status != "running" or began - self._failing_since > _PATIENCE_SECONDS:
            raise self.loss(threads)

    def explain(self) -> WorkerError | None:
        """Why a task failed, if the scheduler is the cause."""
        return self.loss(None) if self._client and self._threads() is None else None

    def loss(self, threads: int | None) -> WorkerError:
        lost = "Every Dask worker has gone" if threads == 0 else "The Dask scheduler has gone"
        return WorkerError(f"{lost}. Start the cluster again, or run without it.")

    def _threads(self) -> int | None:
        """None if the scheduler does not answer."""
        client: Any = self._client
        if client.status != "running":
            return None
        threads: int | None = within(_ANSWER_SECONDS, lambda: sum(client.nthreads().values()))
        return threads
