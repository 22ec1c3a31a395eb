"""The fields of each kind of result. A number that is unknown or infinite is None.

Text, pictures and pages are made from these alone. The public classes, in `mcrl.results.types`,
inherit them and add the methods that call the report.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

import polars as pl

from mcrl.core.layout import Layout
from mcrl.policies.policy import Policy

Verdict = Literal["better", "worse", "undecided"]


def detail(default: Any = None) -> Any:
    """A field that is saved with the run, but left out of its JSON."""
    return field(default=default, metadata={"detail": True})


def listed() -> Any:
    """A frame that is in the JSON too, as a list of its rows."""
    return field(default=None, metadata={"detail": True, "listed": True})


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
    title: str = ""  # of its report
    interrupted: bool = False  # whether it stopped, or was saved, before it had finished
    save_error: str | None = None  # why `save` could not be written, if it could not
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The arguments that repeat the run, with functions and objects given by name.
    settings: dict[str, Any] = field(default_factory=dict)

    table: pl.DataFrame | None = detail()
    weights: pl.DataFrame | None = detail()  # the textbook's C for each of its rows, if not visits
    seconds: float = detail(0.0)
    seconds_compiling = 0.0  # of those. It is no field, as it is not saved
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
    # Each thing that the answer rests on: `what`, and its `origin`, which may also be "derived".
    rests_on: list[dict[str, str]] = field(default_factory=list)
    reward_name: str = ""  # that of a log's column, if it is not "reward"
    segments: pl.DataFrame | None = listed()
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
    max_weight: float | None = None  # the bound that the interval rests on
    weight_origin: Literal["declared", "derived"] | None = None
    without_markov: dict[str, float | None] | None = None  # the default's value, low and high
    estimates: dict[str, float | None] = field(default_factory=dict)  # the policy's, by estimator
    # On a log: state, the `probability` of actions that the log never shows there, some `actions`.
    unseen: pl.DataFrame | None = detail()
    # With estimated propensities. action, propensity, and the rows that `took` it and the `others`;
    # covariate, and its gap between the actions `before` and `after` weighting.
    overlap: pl.DataFrame | None = detail()
    balance: pl.DataFrame | None = detail()

    history: pl.DataFrame | None = detail()  # episodes, value, low, high, as the run grew
    sample: pl.DataFrame | None = detail()  # return and weight of up to 20,000 episodes

    @property
    def is_off_policy(self) -> bool:
        return self.estimator not in (None, "control-variates")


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
    verdict: Verdict = "undecided"
    lift: float | None = None  # the difference, as a share of the baseline's value
    undoing_cost: float | None = None  # of an outcome that has not shown, on an assumed range
    undoing_odds: float | None = None  # of a hidden cause, with estimated propensities
    sentence: str = ""
    advice: list[str] = field(default_factory=list)  # what would help, when undecided
    value: float | None = None
    baseline_value: float | None = None
    baseline_quantiles: dict[str, float] = field(default_factory=dict)
    baseline_cut_share: float | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class RankingData(EstimateData):
    """`value`, `low`, `high` and `lift` are those of the `best`, which has the highest estimate."""

    best: str = ""
    may_be_best: list[str] = field(default_factory=list)
    value: float | None = None
    baseline: str | None = None
    baseline_value: float | None = None
    lift: float | None = None
    undoing_cost: float | None = None
    undoing_odds: float | None = None
    sentence: str = ""
    advice: list[str] = field(default_factory=list)
    table: pl.DataFrame | None = listed()


@dataclass(kw_only=True, eq=False, repr=False)
class ControlData(EstimateData):
    value: float | None = None
    method: str = ""
    evaluation_episodes: int = 0
    optimum: float | None = None
    gap: float | None = None  # the optimum less `exact`
    ends: bool = True  # false if the policy's episodes can go on for ever
    unlearned_states: int = 0
    # Each is None where it could not be told, as on a log.
    random_value: float | None = None  # that of random play
    beats_random: bool | None = None
    still_improving: bool | None = None  # over the last quarter of the run, or a little more
    run_values: list[float | None] = field(default_factory=list)  # with several runs, each one's

    rules: list[str] = field(default_factory=list)  # a tree's leaves, in words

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
