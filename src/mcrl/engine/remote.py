"""Carrying a job to other processes: this machine's, or a Dask cluster's.

Jobs travel by cloudpickle, so lambdas and a notebook's functions work. It is never used for files.
"""

import logging
import os
import secrets
import signal
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import cloudpickle

from mcrl.core.errors import McrlError

_ALWAYS_SENT_BYTES = 1 << 17  # a larger job goes only to workers that lack it
_JOBS_KEPT = 2
_IDLE_SECONDS = 60
_CONNECT_SECONDS = 4
_worker = threading.local()
_log = logging.getLogger("mcrl")


@dataclass(frozen=True)
class Parcel:
    token: str
    content: bytes

    @classmethod
    def of(cls, job: Any) -> "Parcel":
        try:
            return cls(secrets.token_hex(8), cloudpickle.dumps(job))
        except Exception as error:
            raise McrlError(
                f"The source or policy cannot be sent to workers: {error}. Pass a function that "
                "makes the environment in place of the environment itself, or --workers 1."
            ) from error

    def call(self, item: Any, *, whole: bool) -> tuple[Any, ...]:
        """A function and its arguments, which give bytes for `unpack`, or None to ask again."""
        content = self.content if whole or len(self.content) <= _ALWAYS_SENT_BYTES else None
        return run_chunk, self.token, content, cloudpickle.dumps(item)


def run_chunk(token: str, content: bytes | None, item: bytes) -> bytes | None:
    """Each worker thread keeps its own copy of the job, and so its own environment."""
    jobs = _worker.__dict__
    if token not in jobs:
        if content is None:
            return None
        while len(jobs) >= _JOBS_KEPT:
            del jobs[next(iter(jobs))]
        jobs[token] = cloudpickle.loads(content)
    packed: bytes = cloudpickle.dumps(jobs[token](cloudpickle.loads(item)))
    return packed


def unpack(packed: bytes) -> Any:
    return cloudpickle.loads(packed)


@contextmanager
def processes(count: int) -> Iterator[Executor]:
    """Fresh interpreters, which never run the user's script again, kept warm for the next call."""
    from loky import get_reusable_executor

    executor = get_reusable_executor(
        count, timeout=_IDLE_SECONDS, initializer=_prepare, initargs=(_version_of_user_code(),)
    )
    try:
        with _ctrl_c_masked():
            executor.submit(int)  # which starts them
        yield executor
    except BaseException:
        executor.shutdown(kill_workers=True)
        raise


@contextmanager
def _ctrl_c_masked() -> Iterator[None]:
    """Processes inherit the mask, so Ctrl-C cannot make them print tracebacks as they start."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _prepare(version: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C does


def _version_of_user_code() -> object:
    """Warm workers are replaced when this changes, so that they never run a module's old code."""
    installed = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    edited = 0.0
    for module in list(sys.modules.values()):
        path = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(path, str) and not path.startswith(installed):
            with suppress(OSError):
                edited = max(edited, os.stat(path).st_mtime)
    return os.getcwd(), tuple(sys.path), edited


class Trial:
    """Has worker processes repeat a chunk, while the run goes on here. They take over only if
    their answer is the same: a copy may lack something that the original relies on."""

    def __init__(
        self, stack: ExitStack, count: int, job: Callable[[Any], Any], item: Any, result: Any
    ) -> None:
        self._future, self._expected = None, result.gist()
        with suppress(McrlError):
            call = Parcel.of(job).call(item, whole=True)
            self.executor = stack.enter_context(processes(count))
            self._future = self.executor.submit(*call)

    def passed(self) -> bool:
        future = self._future
        if future is None or not future.done():
            return False
        self._future = None
        return future.exception() is None and unpack(future.result()).gist() == self._expected


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise McrlError(
            "--scheduler needs the Dask extra: pip install '.[dask]' in mcrl's folder."
        ) from None
    logging.getLogger("distributed.client").setLevel(logging.ERROR)
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except Exception as error:
        raise McrlError(
            f"Cannot reach a Dask scheduler at {address}: {error}. Check the address, and that "
            "`dask scheduler` is running there."
        ) from error
    with client:
        if not client.nthreads():  # no error: a cluster may start its workers on demand
            _log.warning("The Dask scheduler at %s has no workers yet. Waiting for one.", address)
        yield client.get_executor(pure=False)


def capacity(executor: Executor) -> int | None:
    """How many tasks an executor runs at once. The interface has no call for this."""
    client: Any = getattr(executor, "_client", executor)
    if hasattr(client, "nthreads"):
        return sum(client.nthreads().values())
    return getattr(executor, "_max_workers", None)
