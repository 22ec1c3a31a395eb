"""Worker processes on this machine."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from typing import Any

from mcrl.core.references import is_users
from mcrl.run import remote

_IDLE_SECONDS = 60
_CLOSING_SECONDS = 2.0  # for a worker to close its environment before it is killed
_WATCH_SECONDS = 0.25
# Idle threads of PyTorch and BLAS would spin on the cores that other workers need. Fewer threads
# would do too, but could change the last bits of a network's answers.
_NO_SPINNING = {"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_THREAD_TIMEOUT": "4"}


@contextmanager
def processes(count: int) -> Iterator[Executor]:
    """Fresh interpreters, which never run the user's script again, kept warm for the next call."""
    from loky import get_reusable_executor

    arguments = os.getpid(), _version_of_user_code()
    executor = get_reusable_executor(
        count, timeout=_IDLE_SECONDS, initializer=_prepare, initargs=arguments, env=_NO_SPINNING
    )
    try:
        with _ctrl_c_masked():
            executor.submit(int)  # which starts them
        yield executor
    except BaseException:
        _stop(executor)
        raise


def _stop(executor: Any) -> None:
    """Let the workers close their environments, and then kill any that are left."""
    workers = list((executor._processes or {}).values())
    for worker in workers:
        with suppress(OSError):
            os.kill(worker.pid, signal.SIGTERM)
    deadline = time.monotonic() + _CLOSING_SECONDS
    while time.monotonic() < deadline and all(worker.is_alive() for worker in workers) and workers:
        time.sleep(0.01)
    executor.shutdown(kill_workers=True)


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


def _prepare(parent: int, version: object) -> None:
    """`version` is unused here: loky replaces its workers when these arguments change."""
    # Environments that start processes of their own expect the usual way, and not loky's.
    multiprocessing.set_start_method(None, force=True)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C does
    signal.signal(signal.SIGTERM, _leave)
    threading.Thread(target=_follow, args=(parent,), daemon=True).start()


def _leave(*_: Any) -> None:
    try:
        remote.release_all()
        time.sleep(0.1)  # for the others to do so, as loky kills all once one has ended
    finally:
        os._exit(1)


def _follow(parent: int) -> None:
    """End when the parent does, however it ended."""
    if sys.platform == "win32":  # where a process keeps its parent's id for good
        import _winapi

        _winapi.WaitForSingleObject(
            _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent), _winapi.INFINITE
        )
    else:
        while os.getppid() == parent:
            time.sleep(_WATCH_SECONDS)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_CLOSING_SECONDS)
    os._exit(1)


def _version_of_user_code() -> object:
    """Warm workers are replaced when this changes, so that they never run a module's old code."""
    edited = 0.0
    for module in list(sys.modules.values()):
        path = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(path, str) and is_users(path):
            with suppress(OSError):
                edited = max(edited, os.stat(path).st_mtime)
    return os.getcwd(), tuple(sys.path), edited
