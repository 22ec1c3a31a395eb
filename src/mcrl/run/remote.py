"""Carrying a job to other processes, and keeping it there until the run is over.

Jobs travel by cloudpickle, so lambdas and a notebook's functions work. It is never used for files.
"""

import atexit
import os
import secrets
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import cloudpickle

from mcrl.core.errors import McrlError
from mcrl.run import module_variables
from mcrl.sources.base import Sampler

_ALWAYS_SENT_BYTES = 1 << 17  # a larger job goes only to workers that lack it
_JOBS_KEPT = 2
_INTERPRETER = secrets.token_hex(8)


def _this_process() -> str:
    return f"{_INTERPRETER} {os.getpid()}"


class Reply(NamedTuple):
    process: str
    digests: list[str | None]  # of the worker's copy of the task
    packed: bytes
    error: McrlError | None


@dataclass(frozen=True)
class Parcel:
    token: str
    content: bytes

    @classmethod
    def of(
        cls, job: Any, samplers: Sequence[Sampler], *, checked: bool, with_environ: bool
    ) -> "Parcel":
        """Args:
        samplers: Those that the job draws from, which say what it runs of the user's.
        checked: Whether each worker first plays a few episodes, to be compared with ours.
        with_environ: Whether to send the environment variables, which may hold secrets.
        """
        variables = module_variables.collect([sampler.code for sampler in samplers])
        copy = _Copy(job, samplers, checked, variables, dict(os.environ) if with_environ else None)
        try:
            return cls(secrets.token_hex(8), cloudpickle.dumps((_this_process(), copy)))
        except Exception as error:
            raise McrlError(
                f"The source or policy cannot be sent to workers: {error}. Pass a function that "
                "makes the environment in place of the environment itself, or --workers 1."
            ) from error

    def call(self, item: Any, *, whole: bool) -> tuple[Any, ...]:
        """A function and its arguments, which give a `Reply`, or None to ask again."""
        content = self.content if whole or len(self.content) <= _ALWAYS_SENT_BYTES else None
        return run_chunk, self.token, content, cloudpickle.dumps(item)


@dataclass
class _Copy:
    """A job as one of a worker's threads holds it, with its own environment."""

    job: Any
    samplers: Sequence[Sampler]
    checked: bool
    variables: list[module_variables.Variable]
    environ: dict[str, str] | None
    digests: list[str | None] | None = None
    busy: bool = True
    released: bool = False

    def close(self) -> None:
        for sampler in self.samplers:
            with suppress(Exception):  # the answer is in, and there is nobody to tell
                sampler.close()


_copies: dict[tuple[str, int], _Copy] = {}  # by job and thread
_lock = threading.RLock()


def run_chunk(token: str, content: bytes | None, item: bytes) -> Reply | None:
    key = token, threading.get_ident()
    with _lock:
        if copy := _copies.get(key):
            copy.busy = True
    if copy is None:
        if content is None:
            return None
        copy = _unpack_job(key, content)
    try:
        if copy.digests is None:
            copy.digests = [each.copy_digest() for each in copy.samplers] if copy.checked else []
        packed = cloudpickle.dumps(copy.job(cloudpickle.loads(item)))
        return Reply(_this_process(), copy.digests, packed, None)
    except McrlError as error:
        return Reply(_this_process(), [], b"", error)
    finally:
        with _lock:
            copy.busy = False
        if copy.released:
            _close([key])


def _unpack_job(key: tuple[str, int], content: bytes) -> _Copy:
    with _lock:
        older = [other for other in _copies if other[1] == key[1]]
    _close(older[: len(older) + 1 - _JOBS_KEPT])
    copy: _Copy
    sender, copy = cloudpickle.loads(content)
    if sender != _this_process():
        module_variables.apply(copy.variables, copy.environ)
    with _lock:
        _copies[key] = copy
    return copy


def release(token: str) -> str:
    """Close this process's copies of a job, each as soon as it is idle."""
    with _lock:
        ours = {key: copy for key, copy in _copies.items() if key[0] == token}
        for copy in ours.values():
            copy.released = True
        idle = [key for key, copy in ours.items() if not copy.busy]
    _close(idle)
    time.sleep(0.005)  # so that another worker takes the next such call
    return _this_process()


@atexit.register
def release_all() -> None:
    _close(list(_copies))


def _close(keys: list[tuple[str, int]]) -> None:
    for key in keys:
        with _lock:
            copy = _copies.pop(key, None)
        if copy is not None:
            copy.close()


def unpack(reply: Reply) -> Any:
    if reply.error is not None:
        raise reply.error
    return cloudpickle.loads(reply.packed)
