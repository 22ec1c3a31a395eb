"""The options of each verb and each online learner: the groups that it shares, and its own."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from mcrl.core.errors import McrlError
from mcrl.core.files import PathLike
from mcrl.options import groups as g
from mcrl.options.arguments import Behavior, Subject, Target
from mcrl.options.forms import Count, File, Form, Names, Number, Several, Switch
from mcrl.options.option import Options

if TYPE_CHECKING:
    from mcrl.options.arguments import PolicyLike
    from mcrl.results.types import Control, Prediction, Solution


@dataclass(frozen=True, kw_only=True)
class Playing(g.Workers, g.Seed, g.Stepping, g.Length, Subject):
    """Of every verb that draws episodes."""


@dataclass(frozen=True, kw_only=True)
class Learning(
    g.Saving,
    g.Reporting,
    g.Outputs,
    g.LogReading,
    g.Fitting,
    g.Interval,
    g.Precision,
    Behavior,
    g.Discount,
    Playing,
):
    """Of every verb that learns from them."""


@dataclass(frozen=True, kw_only=True)
class Predicting(
    g.Interval, g.EstimatorChoice, g.Updates, g.ValueChoice, Behavior, g.Discount, Target
):
    """What `predict` and `Predictor` share."""

    basis: Annotated[
        Callable[[Any], Any] | str | None,
        g.how(
            Form("BASIS", "tiles|fourier"),
            "Fit V as a linear function of features: tiles, fourier, or a function that gives an "
            "observation's vector. It is by least squares, or with --step-size by gradient steps.",
            "fixed",
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Improving(g.Exploring, g.Updates, Behavior, g.Discount):
    """What `control` and `Agent` share."""


@dataclass(frozen=True, kw_only=True)
class PredictOptions(g.OfLogs, g.Together, g.Calling, g.Runs, g.Initial, Predicting, Learning):
    """Estimate a policy's value, from the start and in each state."""


@dataclass(frozen=True)
class _Baseline(Options):
    baseline: Annotated[
        "PolicyLike | None",
        g.what(g.POLICY, "What to compare with. On a log, the logging policy by default."),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Comparing(g.OfLogs, g.Together, g.Calling, g.EstimatorChoice, Learning):
    """What `compare` and `rank` share."""

    until_decided: Annotated[
        bool,
        g.how_long(
            Switch(),
            "On a simulator, stop as soon as there is a verdict. The interval is widened to allow "
            "for the repeated looks.",
        ),
    ] = False


@dataclass(frozen=True, kw_only=True)
class CompareOptions(_Baseline, Target, Comparing):
    """Say whether a policy is better or worse than another."""


@dataclass(frozen=True)
class _Candidates(Options):
    policies: Annotated[
        "Mapping[str, PolicyLike] | Sequence[PolicyLike] | None",
        g.what(
            Several("POLICY"),
            "A candidate, in any form that compare takes. In Python, a dict of them by name. On a "
            "log, by default each of its actions.",
            flag="--policy",
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class RankOptions(_Baseline, _Candidates, Comparing):
    """Put several policies in order, and say which may be best."""


@dataclass(frozen=True, kw_only=True)
class ControlOptions(g.PolicyOutput, g.Runs, g.Initial, Improving, Learning):
    """Learn a policy, and evaluate it on fresh episodes."""

    baseline: Annotated[
        "PolicyLike | None",
        g.what(g.POLICY, "On a log, what to compare with. By default the logging policy."),
    ] = None
    evaluation_episodes: Annotated[
        int | float | None, g.how_long(g.EPISODES, "How many fresh episodes evaluate the policy.")
    ] = None
    markov: Annotated[
        bool,
        g.how(
            Switch(),
            "Plan on a model that is learned from the steps seen. It takes far fewer episodes, and "
            "assumes that the state tells all that matters.",
            "fixed",
        ),
    ] = False
    by_step: Annotated[
        bool,
        g.how(
            Switch(),
            "Let the policy depend on the step under a horizon of over 20 steps, as it does under "
            "a shorter one. That takes far more episodes.",
            "fixed",
        ),
    ] = False
    holdout: Annotated[
        float | None,
        g.how(
            Number("SHARE", "above 0 and below 1", lambda x: 0 < x < 1),
            "The share of a log's episodes that is kept for evaluation; a half by default.",
            "fixed",
        ),
    ] = None
    batch: Annotated[
        int | None,
        g.where(
            Count("N", 1, 1_000_000),
            "Freeze the policy for this many episodes, so that workers can play them. It is 256 "
            "where a stepped source is given workers.",
            "fixed",
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class SampleOptions(g.Together, g.Calling, Target, Playing):
    """Play a policy's episodes."""


@dataclass(frozen=True, kw_only=True)
class RecordOptions(SampleOptions):
    """Write a policy's episodes as a log, propensities included."""

    out: Annotated[
        PathLike, g.output(File("FILE"), "The log to write: CSV, TSV, Parquet or JSON Lines.")
    ]


@dataclass(frozen=True, kw_only=True)
class SolveOptions(
    g.Calling, g.PolicyOutput, g.Outputs, g.ValueChoice, g.Discount, Target, Subject
):
    """Give a policy's exact value, or the optimum, where a model is known."""


@dataclass(frozen=True, kw_only=True)
class Online(Options):
    """Of both learners, when a user feeds them."""

    state_names: Annotated[
        Sequence[str] | None,
        g.what(Names(""), "What tables and pictures call the parts of a state."),
    ] = None
    initial: Annotated[
        "float | Mapping[Any, float] | Prediction | Control | Solution | None",
        g.how(
            Form(),
            "The values to start from: one number, a dict by state (for Q, by state and action), "
            "or an earlier result, whose counts are taken too.",
        ),
    ] = None
    initial_visits: Annotated[
        int | Mapping[Any, int] | None,
        g.how(Form(), "How many returns each initial value stands for: one count, or a dict."),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(set(names := self.state_names or ())) < len(names):
            raise McrlError(f"state_names is {names}, but each part needs a name of its own.")


@dataclass(frozen=True, kw_only=True)
class PredictorOptions(Online, g.Horizon, Predicting):
    pass


@dataclass(frozen=True)
class _Actions(Options):
    actions: Annotated[
        int | Sequence[Hashable] | None,
        g.what(Form(), "Their labels, or how many. By default those of an earlier result."),
    ] = None


@dataclass(frozen=True, kw_only=True)
class AgentOptions(g.Seed, Online, Improving, _Actions):
    pass


def policy_forms(options: Options) -> list[Any]:
    """Whatever was given as a policy, in any role."""
    given = vars(options)
    several = given.get("policies") or ()
    several = several.values() if isinstance(several, Mapping) else several
    return [*(given.get(role) for role in ("policy", "baseline", "behavior")), *several]


COMMANDS: dict[str, type[Options]] = {
    "predict": PredictOptions,
    "compare": CompareOptions,
    "rank": RankOptions,
    "control": ControlOptions,
    "record": RecordOptions,
    "solve": SolveOptions,
}
