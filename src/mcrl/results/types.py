"""What the public functions return. A number that is unknown or infinite is None."""

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from mcrl.core.files import PathLike
from mcrl.core.layout import Layout
from mcrl.policies.policy import Policy

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from rich.console import RenderableType


def _detail(default: Any = None) -> Any:
    """A field that is saved with the run, but left out of its JSON."""
    return field(default=default, metadata={"detail": True})


@dataclass(kw_only=True, eq=False, repr=False)
class Result:
    """What every result has."""

    source: str
    path: Literal["compiled", "stepped", "log", "exact"]  # which way it ran
    episodes: int = 0
    steps: int = 0
    gamma: float = 1.0
    horizon: int | None = None
    seed: int | None = None
    interrupted: bool = False  # whether it stopped, or was saved, before it had finished
    save_error: str | None = None  # why `save` could not be written, if it could not
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The arguments that repeat the run, with functions and objects given by name.
    settings: dict[str, Any] = field(default_factory=dict)

    table: pl.DataFrame | None = _detail()
    seconds: float = _detail(0.0)
    workers: str = _detail("")
    # For pictures of the known tasks: how to lay them out, the policy's probabilities in every
    # state, and on a racetrack a few episodes (episode, then the state's columns).
    layout: Layout | None = _detail()
    chart: pl.DataFrame | None = _detail()
    trajectories: pl.DataFrame | None = _detail()

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {f.name: getattr(self, f.name) for f in fields(self) if "detail" not in f.metadata}

    def plot(
        self,
        kind: str | None = None,
        *,
        ax: "Axes | None" = None,
        file: PathLike | None = None,
        **options: Any,
    ) -> "Figure":
        """Draw the picture that fits, or the `kind` named, on `ax` or a new figure."""
        from mcrl.report.plot import plot

        return plot(self, kind, ax=ax, file=file, **options)

    def report(self, out: PathLike) -> None:
        """Write one self-contained page to hand on."""
        from mcrl.report.page import write_page

        write_page(self, out)

    def __rich__(self) -> "RenderableType":
        from mcrl.report.terminal import renderable

        return renderable(self)

    def __repr__(self) -> str:
        from mcrl.report.terminal import plain_text

        return plain_text(self)

    def _repr_html_(self) -> str:
        from mcrl.report.page import fragment

        return fragment(self)


@dataclass(kw_only=True, eq=False, repr=False)
class Estimate(Result):
    """A result with an interval."""

    low: float | None = None
    high: float | None = None
    confidence: float = 0.95
    # What the interval takes returns to lie within, and whether that is only an assumption.
    return_range: tuple[float | None, float | None] = (None, None)
    range_origin: Literal["model", "declared", "assumed"] = "assumed"
    exact: float | None = None  # the true answer, where a model is known and solving it is cheap

    # Off-policy only.
    estimator: str | None = None
    ess: float | None = None  # effective sample size, (Σw)² / Σw²
    mean_weight: float | None = None
    largest_weight: float | None = None
    estimates: dict[str, float | None] = field(default_factory=dict)  # the policy's, by estimator
    # On a log: state, the `probability` of actions that the log never shows there, some `actions`.
    unseen: pl.DataFrame | None = _detail()

    history: pl.DataFrame | None = _detail()  # episodes, value, low, high, as the run grew
    sample: pl.DataFrame | None = _detail()  # return and weight of up to 20,000 episodes


@dataclass(kw_only=True, eq=False, repr=False)
class Prediction(Estimate):
    """A policy's value from the start.

    `table` has the state, [action], value, low, high, visits and [exact], for what was visited.
    """

    value: float | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class Comparison(Estimate):
    """The policy's value less the baseline's, to which `low`, `high` and `exact` refer.

    `table` has a row for each of the three: name, value, low, high. On a simulator `sample` holds
    the paired differences.
    """

    difference: float | None = None
    verdict: Literal["better", "worse", "undecided"] = "undecided"
    sentence: str = ""
    advice: list[str] = field(default_factory=list)  # what would help, when undecided
    value: float | None = None
    baseline_value: float | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class Control(Estimate):
    """A learned policy, and its value on episodes that it did not learn from.

    `table` is Q: the state, action, value, visits and greedy. An untried action has no value.
    """

    value: float | None = None
    method: str = ""
    evaluation_episodes: int = 0
    optimum: float | None = None
    gap: float | None = None  # the optimum less `exact`
    ends: bool = True  # false if the policy's episodes can go on for ever
    unlearned_states: int = 0
    run_values: list[float | None] = field(default_factory=list)  # with several runs, each one's

    # On a log: the held-out comparison with the logging policy.
    verdict: str | None = None
    difference: float | None = None

    policy: Policy = _detail()
    unlearned: pl.DataFrame | None = _detail()  # the states that learned nothing
    # run, episodes, `mean_return` while learning, and at some points the greedy policy's `exact`.
    curve: pl.DataFrame = _detail()
    comparison: Comparison | None = _detail()


@dataclass(kw_only=True, eq=False, repr=False)
class Solution(Result):
    """The exact value of a policy, or the optimum. `table` has the state, [action] and value."""

    value: float | None = None
    optimal: bool = False
    policy: Policy = _detail()


@dataclass(kw_only=True, eq=False, repr=False)
class Recording(Result):
    """A log that was written."""

    out: str = ""
