"""The progress bar: on stderr, for a terminal or a notebook only, once a run has proved long."""

import sys
import time
from contextlib import suppress
from typing import Any, Self

_QUIET_SECONDS = 0.5


def is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class Progress:
    def __init__(self, title: str, total: int | None, wanted: bool = True) -> None:
        self._title, self._total = title, total
        self._bar: _Bar | None = None
        self._due = time.monotonic() + _QUIET_SECONDS if wanted and is_watched() else float("inf")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        if self._bar is not None:
            self._bar.close()

    def update(self, done: int, episodes: int) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + 0.1
        self._bar = self._bar or _Bar(self._title, self._total)
        self._bar.show(done, episodes)


class _Bar:
    def __init__(self, title: str, total: int | None) -> None:
        from rich import progress
        from rich.console import Console

        # As a terminal even in a notebook, where Rich would otherwise need ipywidgets.
        self._console = Console(stderr=True, force_terminal=True, force_jupyter=False)
        self._progress = progress.Progress(
            progress.TextColumn(title),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TextColumn("{task.fields[episodes]:,} episodes"),
            progress.TimeRemainingColumn() if total else progress.TimeElapsedColumn(),
            console=self._console,
        )
        self._task = self._progress.add_task(title, total=total, episodes=0)

    def show(self, done: int, episodes: int) -> None:
        self._progress.update(self._task, completed=done, episodes=episodes)
        with self._console.capture() as line:
            self._console.print(self._progress)
        self._write(line.get().rstrip("\n"))

    def close(self) -> None:
        self._write(" " * (self._console.width - 1) + "\r")

    def _write(self, text: str) -> None:
        with suppress(OSError):  # the terminal has closed, and the run may yet be saved
            print(f"\r{text}", end="", file=sys.stderr, flush=True)
