"""The options, in the groups that the verbs and the learners share."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, get_args

from mcrl.core.errors import McrlError
from mcrl.core.files import PathLike
from mcrl.core.labels import show
from mcrl.core.limits import MAX_REWARD, MAX_STEPS
from mcrl.options import forms
from mcrl.options.forms import Choice, Count, File, Form, Number, Switch, Text
from mcrl.options.option import PANELS, Option, Options

# Each is the name of a file in mcrl/estimators.
EstimatorName = Literal[
    "weighted",
    "ordinary",
    "per-decision",
    "weighted-per-decision",
    "discounting-aware",
    "weighted-discounting-aware",
    "doubly-robust",
    "control-variates",
]
MethodName = Literal["exploring-starts", "epsilon-soft", "off-policy", "reinforce"]
VisitKind = Literal["first", "every"]
ValueKind = Literal["state", "action"]
StepSizeName = Literal["average", "forgetting"]
PlotKind = Literal[
    "values",
    "segments",
    "surface",
    "policy",
    "convergence",
    "learning",
    "returns",
    "weights",
    "estimators",
    "overlap",
    "balance",
    "error",
]
ByCount = Callable[[int], float]

what, how_long, how, interval, stepping, reading, where = (
    partial(Option, panel) for panel in PANELS[:-1]
)
output = partial(Option, PANELS[-1], role="means")

EPISODES = Count("N", 1, 10**15)
POLICY = Form("POLICY", "uniform")


@dataclass(frozen=True, kw_only=True)
class Discount(Options):
    gamma: Annotated[
        float,
        what(Number("G", "between 0 and 1", lambda x: 0 <= x <= 1), "The discount.", "fixed"),
    ] = 1.0


@dataclass(frozen=True, kw_only=True)
class Horizon(Options):
    horizon: Annotated[
        int | None,
        what(
            Count("H", 1, MAX_STEPS),
            "Count only the first H steps of each episode. Gymnasium's time limit is otherwise "
            "lifted, so pass it here for Gymnasium's own score.",
            "fixed",
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class ValueChoice(Options):
    values: Annotated[
        ValueKind, what(Choice("KIND", ValueKind), "Whether to give V or Q.", "fixed")
    ] = "state"


@dataclass(frozen=True, kw_only=True)
class Length(Options):
    episodes: Annotated[
        int | float | None,
        how_long(
            EPISODES,
            "How many episodes to run. By default up to 100,000 on a compiled source, and 1,000 on "
            "any other simulator. Control runs more.",
        ),
    ] = None
    max_steps: Annotated[
        int | float | None,
        how_long(
            Count("N", 1, MAX_STEPS),
            "Count visits only in an episode's first N steps. Without a discount, a longer episode "
            "is an error, except while control learns. To end episodes at a step, use --horizon.",
            "fixed",
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Precision(Options):
    precision: Annotated[
        float | None,
        how_long(
            Number("X", "above 0", lambda x: 0 < x < math.inf),
            "Stop estimating once the interval's half-width is at most this. In control, that is "
            "the evaluation, and not the learning.",
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Updates(Options):
    visits: Annotated[
        VisitKind | None,
        how(
            Choice("KIND", VisitKind),
            "Which of a state's visits in an episode count. By default the first, or in "
            "off-policy control every one.",
            "fixed",
        ),
    ] = None
    step_size: Annotated[
        StepSizeName | float | ByCount | None,
        how(
            Number(
                "SIZE",
                "average, forgetting, or a number above 0 and at most 1",
                lambda x: 0 < x <= 1,
                get_args(StepSizeName),
                by_count=True,
            ),
            "'average' for the sample mean, or a constant above 0 and at most 1. Control also "
            "takes 'forgetting', which favours recent returns and is its default on a simulator, "
            "and in Python a function of the state-action pair's count, which starts at 1.",
            "fixed",
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Initial(Options):
    initial: Annotated[
        float | None,
        how(
            Number("V", "a finite number", lambda x: abs(x) <= MAX_REWARD),
            "The value that a constant step size starts from, or in control the Q of an untried "
            "action.",
            "fixed",
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class EstimatorChoice(Options):
    estimator: Annotated[
        EstimatorName | None,
        how(
            Choice("NAME", EstimatorName),
            "How returns are averaged. Off-policy, the default is weighted. On a simulator, "
            "control-variates may need far fewer episodes than the plain average.",
            "fixed",
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Exploring(Options):
    method: Annotated[
        MethodName | None,
        how(
            Choice("NAME", MethodName),
            "By default exploring starts where the source can start anywhere, off-policy on a log "
            "or with --behavior, reinforce on continuous observations or actions, and otherwise "
            "ε-soft.",
            "fixed",
        ),
    ] = None
    epsilon: Annotated[
        float | ByCount | None,
        how(
            Number("E", "above 0 and at most 1", lambda x: 0 < x <= 1, by_count=True),
            "A constant probability of exploring or, in Python, a function of how many returns "
            "the state has had, which starts at 0. By default it decays in each state.",
            "fixed",
        ),
    ] = None
    epsilon_decay: Annotated[
        float | None,
        how(
            Number("K", "above 0", lambda x: 0 < x < math.inf),
            "In a state that has had n returns, ε is divided by sqrt(1 + n/K). By default K is "
            "400, or off-policy 200. A given --epsilon does not decay without it.",
            "fixed",
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Interval(Options):
    confidence: Annotated[
        float,
        interval(
            Number("C", "above 0 and below 1, such as 0.95", lambda x: 0 < x < 1),
            "The intervals' level.",
        ),
    ] = 0.95
    return_range: Annotated[
        tuple[float, float] | None,
        interval(forms.Bounds("LO HI"), "Bounds that every return is known to lie within."),
    ] = None
    max_weight: Annotated[
        float | None,
        interval(
            Number("W", "at least 1, since weights average 1", lambda x: 1 <= x <= MAX_REWARD),
            "A known bound on an episode's weight. It asserts that the behaviour can take every "
            "action of the policy, and narrows the interval.",
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class OfLogs(Options):
    by: Annotated[
        str | None,
        what(
            Text("COLUMN"),
            "On a log, also answer for each value of this column. An episode's value is taken from "
            "its first row.",
        ),
    ] = None
    markov: Annotated[
        bool,
        interval(
            Switch(),
            "On a log, assume that states are Markov, so that steps of different episodes may be "
            "joined. It narrows the interval on long episodes, and misleads if it is untrue.",
        ),
    ] = False
    max_rate: Annotated[
        float | None,
        interval(
            Number("M", "from 0.00001 to 1", lambda x: 1e-5 <= x <= 1),
            "No context and action has a mean return above this. For adaptive click logs.",
            "fixed",
        ),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.markov:
            self.refuse("with --markov, which fits all episodes together", "by", "max_rate")


@dataclass(frozen=True, kw_only=True)
class Fitting(Options):
    estimate_propensities: Annotated[
        bool,
        reading(
            Switch(),
            "The log has no propensities: fit them from its states and covariates. The answer is "
            "wrong if anything else affects both action and reward.",
        ),
    ] = False
    outcome_model: Annotated[
        Any, how(Form(), "A scikit-learn regressor that fits the returns from the covariates.")
    ] = None
    propensity_model: Annotated[
        Any, how(Form(), "A scikit-learn classifier that fits the propensities.")
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.estimate_propensities:
            self.refuse("with --estimate-propensities", "behavior", "max_weight", "max_rate")
        else:
            self.refuse("without --estimate-propensities", "propensity_model")


@dataclass(frozen=True, kw_only=True)
class Reporting(Options):
    report: Annotated[
        PathLike | None, output(File("FILE"), "Write a page to hand on, to this .html file.")
    ] = None
    title: Annotated[str | None, output(Text("TEXT"), "The report's heading.", role="setting")] = (
        None
    )


@dataclass(frozen=True, kw_only=True)
class Environment(Options):
    start: Annotated[
        Hashable | Sequence[Any] | None,
        what(forms.State("STATE"), "Begin every episode here, such as 5 or 13,2,1.", "fixed"),
    ] = None
    env_args: Annotated[
        Mapping[str, Any] | None,
        stepping(
            forms.Arguments("KEY=VALUE"),
            "For gymnasium.make, or the function that makes the source.",
            flag="--env-arg",
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Stepping(Options):
    bins: Annotated[
        int | Sequence[int | Sequence[float]] | None,
        stepping(
            forms.Bins("BINS"),
            "Cut a continuous observation into a grid: a count, or for each of its numbers a count "
            "or a list of edges.",
        ),
    ] = None
    features: Annotated[
        Callable[[Any], Hashable] | str | None,
        stepping(Form("FILE:NAME"), "A function from an observation to a hashable label."),
    ] = None
    set_state: Annotated[
        Callable[[Any, Any], Any] | str | None,
        stepping(
            Form("FILE:NAME"),
            "A function of (env, state) that moves an environment there, for --start and for "
            "exploring starts.",
        ),
    ] = None
    masks: Annotated[
        bool,
        stepping(
            Switch(),
            "Whether to honour the environment's action masks, as is the default.",
            "fixed",
        ),
    ] = True


@dataclass(frozen=True, kw_only=True)
class Calling(Options):
    batched: Annotated[
        bool,
        what(
            Switch(),
            "A policy that is a function takes a stack of observations, and gives a stack of "
            "actions or of probabilities.",
        ),
    ] = False
    deterministic: Annotated[
        bool,
        what(Switch(), "A trained model takes its likeliest action, and does not draw one."),
    ] = True


@dataclass(frozen=True, kw_only=True)
class Together(Options):
    envs: Annotated[
        int | None,
        where(
            Count("N", 1, 100_000),
            "Step this many environments together, with one call of a batched policy for all. "
            "A batched policy gets many by default.",
            "fixed",
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class LogReading(Options):
    columns: Annotated[
        Mapping[str, str | Sequence[str]] | None,
        reading(
            forms.Roles("ROLE=NAME"),
            "A log's column for episode, step, state, action, reward, propensity, "
            "target_propensity, terminated, truncated, cluster or covariate.",
            flag="--column",
        ),
    ] = None
    one_step: Annotated[bool, reading(Switch(), "Each row of the log is an episode.")] = False
    sheets: Annotated[
        str | Sequence[str] | None,
        reading(forms.Names("NAME"), "The sheets of a workbook to read.", flag="--sheet"),
    ] = None
    encoding: Annotated[
        str | None,
        reading(
            Form("NAME"),
            "The encoding of a log's text, if it is not UTF-8, UTF-16 or Windows-1252.",
        ),
    ] = None
    ids_per_file: Annotated[
        bool, reading(Switch(), "The same id in two files, or two sheets, is two episodes.")
    ] = False
    complete: Annotated[
        bool, reading(Switch(), "Vouch that every episode had ended when the log was exported.")
    ] = False


@dataclass(frozen=True, kw_only=True)
class Seed(Options):
    seed: Annotated[
        int | None,
        where(
            Count("N", 0, 2**128),
            "The random seed. It gives the same result on any number of workers. By default a "
            "fresh one, which is reported.",
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Runs(Options):
    runs: Annotated[
        int,
        where(
            Count("N", 1, 10_000),
            "Independent runs, across cores. Prediction gives their error curves, and control "
            "keeps the best policy.",
            "fixed",
        ),
    ] = 1


@dataclass(frozen=True, kw_only=True)
class Workers(Options):
    workers: Annotated[
        int | None,
        where(
            Count("N", 1, 100_000),
            "Threads for compiled sources and logs, processes for stepped ones. By default all "
            "cores, where that is faster.",
            "means",
        ),
    ] = None
    executor: Annotated[
        Executor | None, where(Form(), "Run on this concurrent.futures.Executor.", "means")
    ] = None
    scheduler: Annotated[
        str | None, where(Form("ADDRESS"), "Run on the Dask cluster at this address.", "means")
    ] = None
    progress: Annotated[
        bool, output(Switch(), "Show a progress bar, on a terminal or in a notebook.")
    ] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.executor is not None and self.scheduler is not None:
            raise McrlError("Pass an executor or --scheduler, not both.")
        if self.executor is not None and not hasattr(self.executor, "submit"):
            raise McrlError(
                f"executor must be a concurrent.futures.Executor, not {show(self.executor)}."
            )

    @property
    def elsewhere(self) -> bool:
        return self.executor is not None or self.scheduler is not None


@dataclass(frozen=True, kw_only=True)
class Outputs(Options):
    table: Annotated[
        PathLike | None,
        output(File("FILE"), "Write the table to this .csv, .tsv, .parquet or .jsonl file."),
    ] = None
    plot: Annotated[
        PathLike | None, output(File("FILE"), "Draw the result in this .png, .svg or .pdf file.")
    ] = None
    plot_kind: Annotated[
        PlotKind | None,
        output(
            Choice("KIND", PlotKind),
            "The picture for --plot to draw. By default it is the one that suits the result. Not "
            "every kind applies to every command.",
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class PolicyOutput(Options):
    policy_out: Annotated[
        PathLike | None,
        output(File("FILE"), "Write the policy to this file, in the form that --policy reads."),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Saving(Options):
    save: Annotated[
        PathLike | None,
        output(
            File("RUN"),
            "Keep the run in this file: at intervals, when it is stopped, and at the end.",
        ),
    ] = None
    overwrite: Annotated[
        bool, output(Switch(), "Let --save replace a file that is not being resumed.")
    ] = False
    save_every: Annotated[
        float,
        output(
            Number("SECONDS", "a number of seconds", lambda x: x >= 0),
            "The seconds between saves.",
        ),
    ] = 30.0
    resume: Annotated[
        PathLike | None,
        output(File("RUN"), "Continue the run in this file, up to --episodes in all."),
    ] = None
