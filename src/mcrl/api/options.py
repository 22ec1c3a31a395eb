"""The public functions' options, checked once."""

import json
import math
import numbers
import os
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from mcrl.core.errors import McrlError
from mcrl.core.files import PathLike
from mcrl.core.labels import show, to_label
from mcrl.core.limits import MAX_REWARD, MAX_STEPS
from mcrl.core.user_code import name_of
from mcrl.engine.estimators import ESTIMATORS
from mcrl.engine.pools import Workers
from mcrl.sources.base import Task
from mcrl.sources.opening import Reading

METHODS = ("exploring-starts", "epsilon-soft", "off-policy")

_CHOICES = {
    "visits": ("first", "every"),
    "values": ("state", "action"),
    "estimator": tuple(ESTIMATORS),
    "method": METHODS,
}
_COUNTS = {
    "episodes": (1, 10**15),
    "evaluation_episodes": (1, 10**15),
    "horizon": (1, MAX_STEPS),
    "max_steps": (1, MAX_STEPS),
    "workers": (1, 100_000),
    "runs": (1, 10_000),
    "batch": (1, 1_000_000),
    "seed": (0, 2**128),
}
_NUMBERS: dict[str, tuple[Callable[[float], bool], str]] = {
    "gamma": (lambda x: 0 <= x <= 1, "between 0 and 1"),
    "confidence": (lambda x: 0 < x < 1, "above 0 and below 1, such as 0.95"),
    "precision": (lambda x: 0 < x < math.inf, "above 0"),
    "max_weight": (lambda x: 1 <= x <= MAX_REWARD, "at least 1, since weights average 1"),
    "epsilon": (lambda x: 0 < x <= 1, "above 0 and at most 1"),
    "epsilon_decay": (lambda x: 0 < x < math.inf, "above 0"),
    "holdout": (lambda x: 0 < x < 1, "above 0 and below 1"),
    "initial": (lambda x: abs(x) <= MAX_REWARD, "a finite number"),
    "save_every": (lambda x: x >= 0, "a number of seconds"),
}
_FLAGS = ("until_decided", "by_step", "one_step", "masks", "overwrite", "ids_per_file", "complete")
# These never change the answer.
_NOT_SETTINGS = {"workers", "executor", "scheduler", "save", "save_every", "resume", "progress"}
_NOT_SETTINGS |= {"table", "policy_out", "plot", "plot_kind", "overwrite"}


@dataclass
class Options:
    """Every option of every public function. Each function passes those that it has."""

    source: Any = None
    policy: Any = None
    behavior: Any = None
    baseline: Any = None
    gamma: float = 1.0
    episodes: int | None = None
    precision: float | None = None
    until_decided: bool = False
    visits: str | None = None
    values: str = "state"
    step_size: str | float | None = None
    initial: float | None = None
    estimator: str | None = None
    method: str | None = None
    epsilon: float | None = None
    epsilon_decay: float | None = None
    by_step: bool = False
    runs: int = 1
    batch: int | None = None
    holdout: float | None = None
    evaluation_episodes: int | None = None
    horizon: int | None = None
    max_steps: int | None = None
    start: Any = None
    confidence: float = 0.95
    return_range: tuple[float, float] | None = None
    max_weight: float | None = None
    env_args: Mapping[str, Any] | None = None
    columns: Mapping[str, Any] | None = None
    one_step: bool = False
    sheets: Any = None
    encoding: str | None = None
    ids_per_file: bool = False
    complete: bool = False
    bins: Any = None
    features: Any = None
    set_state: Any = None
    masks: bool = True
    seed: int | None = None
    workers: int | None = None
    executor: Executor | None = None
    scheduler: str | None = None
    save: PathLike | None = None
    overwrite: bool = False
    save_every: float = 30.0
    resume: PathLike | None = None
    table: PathLike | None = None
    policy_out: PathLike | None = None
    plot: PathLike | None = None
    plot_kind: str | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None or getattr(Options, name) is not None:
                setattr(self, name, checked_option(name, value))
        if self.executor is not None and self.scheduler is not None:
            raise McrlError("Pass an executor or --scheduler, not both.")
        if self.executor is not None and not hasattr(self.executor, "submit"):
            raise McrlError(
                f"executor must be a concurrent.futures.Executor, not {show(self.executor)}."
            )

    @property
    def task(self) -> Task:
        return Task(self.gamma, self.horizon, self.max_steps, self.start)

    @property
    def reading(self) -> Reading:
        return Reading(**{each.name: getattr(self, each.name) for each in fields(Reading)})

    @property
    def where(self) -> Workers:
        return Workers(self.workers, self.executor, self.scheduler)

    @property
    def alpha(self) -> float | None:
        return self.step_size if isinstance(self.step_size, float) else None

    def given(self, name: str) -> bool:
        value, default = getattr(self, name), getattr(Options, name)
        return value is not None if default is None else bool(value != default)

    def refuse(self, why: str, *names: str) -> None:
        for name in filter(self.given, names):
            raise McrlError(f"{flag(name)} does not apply {why}.")

    def settings(self) -> dict[str, Any]:
        """What was given, as JSON."""
        names = (each.name for each in fields(self) if each.name not in _NOT_SETTINGS)
        return {name: _described(getattr(self, name)) for name in names if self.given(name)}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def checked_option(name: str, value: Any) -> Any:
    def refuse(wanted: str) -> McrlError:
        return McrlError(f"{flag(name)} is {show(to_label(value))}, but must be {wanted}.")

    if name in _CHOICES:
        choice = str(value).lower().replace("_", "-")
        if choice not in _CHOICES[name]:
            raise refuse(f"one of {', '.join(_CHOICES[name])}")
        return choice
    if name in _COUNTS:
        least, most = _COUNTS[name]
        if not (_is_number(value) and least <= value <= most and value == int(value)):
            raise refuse(f"a whole number from {least}" + f" to {most:,}" * (name != "seed"))
        return int(value)
    if name in _NUMBERS:
        is_valid, wanted = _NUMBERS[name]
        if not (_is_number(value) and is_valid(value)):
            raise refuse(wanted)
        return float(value)
    if name == "step_size":
        if isinstance(value, str) and value in ("average", "forgetting"):
            return value
        if not (_is_number(value) and 0 < value <= 1):
            raise refuse("average, forgetting, or a number above 0 and at most 1")
        return float(value)
    if name in _FLAGS:
        if not isinstance(value, bool | np.bool_) and value not in (0, 1, None):
            raise refuse("True or False")
        return bool(value)
    if name == "return_range":
        return checked_range(value)
    if name in ("save", "resume") and not isinstance(value, str | os.PathLike):
        raise refuse("a file's name")
    if name in ("env_args", "columns"):
        if not isinstance(value, Mapping):
            raise McrlError(f"{name} must be a dict, not {show(value)}.")
        return value or None
    return to_label(value) if name == "start" else value


def checked_range(value: Any) -> tuple[float, float]:
    """One end may be infinite, and is then assumed."""
    ends = tuple(value) if isinstance(value, tuple | list | np.ndarray) else ()
    if len(ends) != 2 or not all(map(_is_number, ends)) or not ends[0] < ends[1]:
        raise McrlError(f"--return-range is {show(value)}, but must be a low and a higher number.")
    return float(ends[0]), float(ends[1])


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _described(value: Any) -> Any:
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if callable(value) or isinstance(getattr(value, "name", None), str):
        name = getattr(value, "name", None)
        return f"<{name if isinstance(name, str) else name_of(value).strip('<>')}>"
    try:
        if not isinstance(value, dict | list | tuple) or len(value) <= 64:
            return json.loads(json.dumps(value), parse_constant=str)
    except (TypeError, ValueError):
        pass
    return f"<{type(value).__name__}>"
