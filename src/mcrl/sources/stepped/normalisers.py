"""Gymnasium's wrappers that scale observations or rewards by the statistics that they gather."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

_SETTLED = 1000  # steps seen


class Normalisers:
    """While one learns, each episode is scaled by those before it. So one that has seen enough is
    held still. A new one is not, as a policy that was trained with it needs it to learn."""

    def __init__(self, layers: Iterable[Any]) -> None:
        learning = [each for each in layers if vars(each).get("_update_running_mean")]
        self._settled = [each for each in learning if _steps_seen(each) >= _SETTLED]
        self._new = [each for each in learning if _steps_seen(each) < _SETTLED]

    @contextmanager
    def frozen(self) -> Iterator[None]:
        before = [each.update_running_mean for each in self._settled]
        try:
            for each in self._settled:
                each.update_running_mean = False
            yield
        finally:
            for each, was in zip(self._settled, before, strict=True):
                each.update_running_mean = was

    def warnings(self) -> list[str]:
        return [
            f"{name} has seen few steps, and goes on learning its scale during the run. Episodes "
            "then depend on each other, and the result on --workers and on resuming. Give it the "
            "statistics from training, or set its update_running_mean to False."
            for name in sorted({type(each).__name__ for each in self._new})
        ]


def _steps_seen(wrapper: Any) -> float:
    statistics = vars(wrapper).get("obs_rms", vars(wrapper).get("return_rms"))
    return float(getattr(statistics, "count", 0))
