"""One job on an executor: sending its items, checking the workers' copies, and closing them."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, wait
from contextlib import suppress
from functools import cached_property
from typing import Any

from mcrl.core.errors import McrlError, WorkerError
from mcrl.run import remote
from mcrl.run.cluster import Watch, within
from mcrl.sources.base import Sampler

_POLL_SECONDS = 1.0
_CLOSING_SECONDS = 3.0


class Dispatch:
    """Args:
    checked: Whether each worker must show that its copy of the task is the same as ours.
    is_local: Whether the workers are processes that we started.
    """

    def __init__(
        self,
        executor: Executor,
        job: Any,
        samplers: Sequence[Sampler],
        *,
        checked: bool = True,
        is_local: bool = False,
    ) -> None:
        self._executor, self._samplers, self._is_local = executor, samplers, is_local
        self._checked = checked and any(sampler.runs_users_code for sampler in samplers)
        self._parcel = remote.Parcel.of(job, samplers, checked=self._checked, with_environ=is_local)
        self._under_way: set[Future[Any]] = set()
        self._holders: set[str] = set()
        self.watch = Watch(executor)

    def submit(self, item: Any) -> Callable[[], Any]:
        """Returns a function that waits for the result."""
        first = self.send(item, whole=False)

        def result() -> Any:
            expected = self._digests if self._checked else []  # while the workers are busy
            reply = self._wait(first) or self._wait(self.send(item, whole=True))
            if self._checked and reply.error is None and reply.digests != expected:
                self._refuse_other_task()
            return remote.unpack(reply)

        return result

    def send(self, item: Any, *, whole: bool) -> Future[Any]:
        try:
            future = self._executor.submit(*self._parcel.call(item, whole=whole))
        except Exception as error:
            raise self.watch.explain() or WorkerError(
                f"The executor takes no work: {type(error).__name__}: {error}\n"
                "Pass one that is running, and has not been shut down."
            ) from error
        self._under_way.add(future)
        future.add_done_callback(self._note_done)
        return future

    def close(self, failed: bool) -> None:
        """Our own processes close their environments as they are stopped, after a failure."""
        if not (failed and self._is_local):
            within(_CLOSING_SECONDS, self._release)

    def _note_done(self, future: Future[Any]) -> None:
        self._under_way.discard(future)
        with suppress(BaseException):
            reply = future.result()
            self.watch.had_workers = True  # one may come and go between two checks
            self._holders.add(reply.process)

    def _wait(self, future: Future[Any]) -> Any:
        try:
            while True:
                with suppress(TimeoutError):
                    future.exception(_POLL_SECONDS)
                    break
                self.watch.check()
            return future.result()
        except McrlError:
            raise
        except Exception as error:
            raise self.watch.explain() or WorkerError(
                f"A worker failed or was lost: {type(error).__name__}: {error}\n"
                "Workers need mcrl, and all that the simulator imports, installed."
            ) from error

    @cached_property
    def _digests(self) -> list[str | None]:
        return [sampler.copy_digest() for sampler in self._samplers]

    def _refuse_other_task(self) -> None:
        """Code that does not repeat even here, as when it reads the clock, cannot be checked."""
        if None in self._digests or self._digests != [s.copy_digest() for s in self._samplers]:
            self._checked = False
            return
        raise McrlError(
            "The workers do not run the same task as this process: one seed gives them other "
            "episodes. Something that it depends on differs there, such as an environment "
            "variable, a file, a library's setting or the order of a set. Set it inside the "
            "function that makes the environment, or pass --workers 1."
        )

    def _release(self) -> None:
        deadline = time.monotonic() + _CLOSING_SECONDS
        running = [future for future in list(self._under_way) if not future.cancel()]
        if not any(sampler.holds_environment for sampler in self._samplers):
            return
        # No call reaches one worker in particular, so ask until each has answered.
        while (self._holders or running) and time.monotonic() < deadline:
            running = list(wait(running, _POLL_SECONDS / 10).not_done)
            count = max(self.watch.capacity or 1, len(self._holders))
            calls = [
                self._executor.submit(remote.release, self._parcel.token) for _ in range(count)
            ]
            self._holders -= {call.result() for call in wait(calls, _POLL_SECONDS).done}


class Trial:
    """Has worker processes repeat a chunk, while the run goes on here. They take over only if
    their answer is the same: a copy may lack something that the original relies on."""

    def __init__(self, dispatch: Dispatch, item: Any, result: Any) -> None:
        self.dispatch, self._expected = dispatch, result.signature()
        self._future: Future[Any] | None = dispatch.send(item, whole=True)

    def passed(self) -> bool:
        future = self._future
        if future is None or not future.done():
            return False
        self._future = None
        with suppress(Exception):
            return bool(remote.unpack(future.result()).signature() == self._expected)
        return False
