"""The fields of each kind of result. A number that is unknown or infinite is None.

Text, pictures and pages are made from these alone. The public classes, in `mcrl.results.types`,
inherit them and add the methods that call the report.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

import polars as pl

from mcrl.core.layout import Layout
from mcrl.policies.policy import Policy


def detail(default: Any = None) -> Any:
    """A field that is saved with the run, but left out of its JSON."""
    return field(default=default, metadata={"detail": True})


@dataclass(kw_only=True, eq=False, repr=False)
class ResultData:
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

    table: pl.DataFrame | None = detail()
    weights: pl.DataFrame | None = detail()  # the textbook's C for each of its rows, if not visits
    seconds: float = detail(0.0)
    workers: str = detail("")
    # For pictures of the known tasks: how to lay them out, the policy's probabilities in every
    # state, and on a racetrack a few episodes (episode, then the state's columns).
    layout: Layout | None = detail()
    chart: pl.DataFrame | None = detail()
    trajectories: pl.DataFrame | None = detail()


@dataclass(kw_only=True, eq=False, repr=False)
class EstimateData(ResultData):
    """A result with an interval."""

    low: float | None = None
    high: float | None = None
    confidence: float = 0.95
    # What the interval takes returns to lie within, and whether that is only an assumption.
    return_range: tuple[float | None, float | None] = (None, None)
    range_origin: Literal["model", "declared", "assumed"] = "assumed"
    exact: float | None = None  # the true answer, where a model is known and solving it is cheap

    # Where the policy played the episodes: the return below which each share of them lies, by that
    # share, and under a horizon the share that had not ended there.
    quantiles: dict[str, float] = field(default_factory=dict)
    cut_share: float | None = None

    # Off-policy only.
    estimator: str | None = None
    ess: float | None = None  # effective sample size, (Σw)² / Σw²
    mean_weight: float | None = None
    largest_weight: float | None = None
    estimates: dict[str, float | None] = field(default_factory=dict)  # the policy's, by estimator
    # On a log: state, the `probability` of actions that the log never shows there, some `actions`.
    unseen: pl.DataFrame | None = detail()

    history: pl.DataFrame | None = detail()  # episodes, value, low, high, as the run grew
    sample: pl.DataFrame | None = detail()  # return and weight of up to 20,000 episodes


@dataclass(kw_only=True, eq=False, repr=False)
class PredictionData(EstimateData):
    value: float | None = None

    # With several runs, of which all else is the first's: each one's value, and how that grew.
    run_values: list[float | None] = field(default_factory=list)
    runs: pl.DataFrame | None = detail()  # run, episodes, value
    errors: pl.DataFrame | None = detail()  # where the exact values are known


@dataclass(kw_only=True, eq=False, repr=False)
class ComparisonData(EstimateData):
    difference: float | None = None
    verdict: Literal["better", "worse", "undecided"] = "undecided"
    sentence: str = ""
    advice: list[str] = field(default_factory=list)  # what would help, when undecided
    value: float | None = None
    baseline_value: float | None = None
    baseline_quantiles: dict[str, float] = field(default_factory=dict)
    baseline_cut_share: float | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class ControlData(EstimateData):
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

    policy: Policy = detail()
    unlearned: pl.DataFrame | None = detail()  # the states that learned nothing
    # run, episodes, `mean_return` while learning, and at some points the greedy policy's `exact`.
    curve: pl.DataFrame = detail()
    comparison: ComparisonData | None = detail()


@dataclass(kw_only=True, eq=False, repr=False)
class SolutionData(ResultData):
    value: float | None = None
    optimal: bool = False
    policy: Policy = detail()


@dataclass(kw_only=True, eq=False, repr=False)
class RecordingData(ResultData):
    out: str = ""
