"""The command's options. Each is the Python keyword of the same name."""

import json
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Annotated, Any

import typer

_WORDS = {
    "none": None,
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
}


def _panel(title: str) -> Callable[..., Any]:
    def option(metavar: str | None, help: str, *names: str, **settings: Any) -> Any:
        return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=title, **settings)

    return option


def _count(text: str) -> int:
    """A whole number, also as 1e6, 1_000_000 or 1,000,000."""
    groups = text.split(",")
    try:
        number = Decimal("".join(groups) if all(len(g) == 3 for g in groups[1:]) else text)
        if abs(number) < 10**40 and number == int(number):
            return int(number)
    except InvalidOperation:
        pass
    raise typer.BadParameter(f"{text!r} is not a whole number.")


def value_of(text: str) -> Any:
    """JSON, or else plain text. `False` and `no` must not stay text, which would count as true."""
    try:
        return json.loads(text)
    except ValueError:
        return _WORDS.get(text.strip().lower(), text)


_what, _how_long, _method = _panel("What to estimate"), _panel("How long"), _panel("Method")
_interval, _source = _panel("The interval"), _panel("The source")
_where, _output = _panel("Seeds and workers"), _panel("Output")

Source = Annotated[
    str,
    typer.Argument(
        metavar="SOURCE",
        help="A Gymnasium id, file.py:name, or a log: a file, a folder or a quoted glob.",
        show_default=False,
    ),
]
Policy = Annotated[str | None, _what("POLICY", "'uniform', a table file, or file.py:name.")]
Behavior = Annotated[str | None, _what("POLICY", "The policy whose episodes are used, off-policy.")]
Baseline = Annotated[
    str | None, _what("POLICY", "What to compare with. On a log: the logging policy.")
]
Gamma = Annotated[float, _what("G", "The discount, from 0 to 1.")]
Values = Annotated[str, _what("KIND", "state for V, or action for Q.")]
Horizon = Annotated[int | None, _what("H", "Make the first H steps the task.", parser=_count)]
Start = Annotated[str | None, _what("STATE", "Begin every episode here, such as 5 or 13,2,1.")]

Episodes = Annotated[int | None, _how_long("N", "How many episodes to run.", parser=_count)]
Precision = Annotated[
    float | None, _how_long("X", "Stop once the interval's half-width is at most X.")
]
UntilDecided = Annotated[
    bool, _how_long(None, "Stop as soon as there is a verdict.", "--until-decided")
]
EvaluationEpisodes = Annotated[
    int | None, _how_long("N", "How many fresh episodes evaluate the policy.", parser=_count)
]
MaxSteps = Annotated[
    int | None, _how_long("N", "The most steps of an episode that count.", parser=_count)
]

Visits = Annotated[str | None, _method("KIND", "Count the first visit of an episode, or every.")]
StepSize = Annotated[
    str | None, _method("SIZE", "average, forgetting (control only), or a number.")
]
Initial = Annotated[float | None, _method("V", "The value that estimates start from.")]
Estimator = Annotated[
    str | None,
    _method(
        "NAME",
        "weighted (the default), ordinary, per-decision, weighted-per-decision, "
        "discounting-aware, weighted-discounting-aware or doubly-robust.",
    ),
]
Method = Annotated[str | None, _method("NAME", "exploring-starts, epsilon-soft or off-policy.")]
Epsilon = Annotated[float | None, _method("E", "Explore with this constant probability.")]
EpsilonDecay = Annotated[
    float | None, _method("K", "Divide epsilon by sqrt(1 + n/K) in a state with n returns.")
]
ByStep = Annotated[
    bool,
    _method(None, "Let the policy depend on the step, even under a long horizon.", "--by-step"),
]
Holdout = Annotated[float | None, _method("SHARE", "The share of a log kept for evaluation (0.5).")]

Confidence = Annotated[float, _interval("C", "The interval's level.")]
ReturnRange = Annotated[
    tuple[float, float] | None,
    _interval("LO HI", "Bounds that every return is known to lie within."),
]
MaxWeight = Annotated[float | None, _interval("W", "A known bound on an episode's weight.")]

EnvArg = Annotated[
    list[str] | None, _source("KEY=VALUE", "For gymnasium.make; JSON or plain text. Repeatable.")
]
Column = Annotated[
    list[str] | None,
    _source(
        "ROLE=NAME",
        "A log's column for episode, step, state, action, reward, propensity, "
        "target_propensity, terminated or truncated. Repeatable.",
    ),
]
OneStep = Annotated[bool, _source(None, "Each row of the log is an episode.", "--one-step")]
Sheets = Annotated[list[str] | None, _source("NAME", "A sheet to read. Repeatable.", "--sheet")]
Encoding = Annotated[str | None, _source("NAME", "That of a log's text files.")]
IdsPerFile = Annotated[bool, _source(None, "Each file has its own ids.", "--ids-per-file")]
Complete = Annotated[bool, _source(None, "Every episode had ended at the export.", "--complete")]
Bins = Annotated[
    str | None, _source("BINS", "Cut observations into a grid: 6, or 1,1,6,12, or JSON with edges.")
]
Features = Annotated[str | None, _source("FILE:NAME", "A function from an observation to a label.")]
SetState = Annotated[
    str | None, _source("FILE:NAME", "A function of (env, state) that sets the state.")
]

Masks = Annotated[bool, _source(None, "Honour the environment's action masks.")]

Seed = Annotated[int | None, _where("N", "By default a fresh one, which is reported.")]
Workers = Annotated[int | None, _where("N", "By default all cores, where that is faster.")]
Scheduler = Annotated[str | None, _where("ADDRESS", "Run on this Dask cluster.")]
Runs = Annotated[int, _where("N", "Learn with N independent seeds, and keep the best policy.")]
Batch = Annotated[int | None, _where("N", "Freeze the policy for N episodes, for workers to play.")]

Table = Annotated[Path | None, _output("FILE", "Write the table: .csv or .parquet.")]
PolicyOut = Annotated[
    Path | None, _output("FILE", "Write the policy, in the form that --policy reads.")
]
Plot = Annotated[Path | None, _output("FILE", "Draw the result: .png, .svg or .pdf.")]
PlotKind = Annotated[
    str | None,
    _output(
        "KIND", "values, surface, policy, convergence, learning, returns, weights or estimators."
    ),
]
Json = Annotated[bool, _output(None, "Print one JSON object in place of the summary.", "--json")]
Save = Annotated[
    Path | None, _output("RUN", "Keep the run: at intervals, when it is stopped and at the end.")
]
Overwrite = Annotated[
    bool, _output(None, "Let --save replace a file that is not being resumed.", "--overwrite")
]
SaveEvery = Annotated[float, _output("SECONDS", "The interval between saves.")]
Resume = Annotated[Path | None, _output("RUN", "Continue this run, up to --episodes in all.")]
Progress = Annotated[bool, _output(None, "Show a progress bar, on a terminal.")]
Out = Annotated[Path, _output("FILE", "The file to write.", show_default=False)]
