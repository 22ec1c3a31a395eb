"""The subcommands. Nothing heavy is imported until one runs, so that help is instant."""

import errno
import gc
import os
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import mcrl
from mcrl.cli import options as o


def _examples(*commands: str) -> str:
    return "\n".join(["Examples:", *(f"  {command}" for command in commands)])


app = typer.Typer(
    help="Monte Carlo reinforcement learning, with an honest interval on every answer.",
    epilog=_examples(
        "mcrl predict FrozenLake-v1 --policy uniform --gamma 0.99",
        "mcrl compare decisions.csv --policy rule.csv",
        "mcrl control Taxi-v4 --gamma 0.99",
    ),
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Left alone, the parser would keep only the last of a repeated option."""
        *_, given = self.make_parser(ctx).parse_args(args=list(args))
        for option, times in Counter(given).items():
            if times > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                ctx.fail(f"{option.opts[0]} is given {times} times, but takes one value. Keep one.")
        return super().parse_args(ctx, args)


_command = partial(app.command, cls=_Command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"mcrl {mcrl.__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    # A terminal that lacks a character should show a stand-in, not a traceback.
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")


def _run(command: str, given: dict[str, Any]) -> None:
    from mcrl.cli.running import run

    run(command, dict(given))


@_command(
    epilog=_examples(
        "mcrl predict FrozenLake-v1 --policy uniform --gamma 0.99",
        "mcrl predict Blackjack-v1 --policy rule.csv --precision 0.001",
        "mcrl predict decisions.csv --policy rule.csv --table values.csv",
    )
)
def predict(
    source: o.Source,
    policy: o.Policy = None,
    behavior: o.Behavior = None,
    gamma: o.Gamma = 1.0,
    values: o.Values = "state",
    horizon: o.Horizon = None,
    start: o.Start = None,
    episodes: o.Episodes = None,
    precision: o.Precision = None,
    max_steps: o.MaxSteps = None,
    visits: o.Visits = None,
    step_size: o.StepSize = None,
    initial: o.Initial = None,
    estimator: o.Estimator = None,
    confidence: o.Confidence = 0.95,
    return_range: o.ReturnRange = None,
    max_weight: o.MaxWeight = None,
    env_arg: o.EnvArg = None,
    column: o.Column = None,
    one_step: o.OneStep = False,
    sheets: o.Sheets = None,
    encoding: o.Encoding = None,
    ids_per_file: o.IdsPerFile = False,
    complete: o.Complete = False,
    bins: o.Bins = None,
    features: o.Features = None,
    set_state: o.SetState = None,
    masks: o.Masks = True,
    seed: o.Seed = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    table: o.Table = None,
    plot: o.Plot = None,
    plot_kind: o.PlotKind = None,
    json: o.Json = False,
    save: o.Save = None,
    overwrite: o.Overwrite = False,
    save_every: o.SaveEvery = 30.0,
    resume: o.Resume = None,
    progress: o.Progress = True,
) -> None:
    """Estimate a policy's value, from the start and in each state."""
    _run("predict", locals())


@_command(
    epilog=_examples(
        "mcrl compare decisions.csv --policy rule.csv",
        "mcrl compare Blackjack-v1 --policy rule.csv --baseline uniform",
    )
)
def compare(
    source: o.Source,
    policy: o.Policy = None,
    baseline: o.Baseline = None,
    behavior: o.Behavior = None,
    gamma: o.Gamma = 1.0,
    horizon: o.Horizon = None,
    start: o.Start = None,
    episodes: o.Episodes = None,
    precision: o.Precision = None,
    until_decided: o.UntilDecided = False,
    max_steps: o.MaxSteps = None,
    estimator: o.Estimator = None,
    confidence: o.Confidence = 0.95,
    return_range: o.ReturnRange = None,
    max_weight: o.MaxWeight = None,
    env_arg: o.EnvArg = None,
    column: o.Column = None,
    one_step: o.OneStep = False,
    sheets: o.Sheets = None,
    encoding: o.Encoding = None,
    ids_per_file: o.IdsPerFile = False,
    complete: o.Complete = False,
    bins: o.Bins = None,
    features: o.Features = None,
    set_state: o.SetState = None,
    masks: o.Masks = True,
    seed: o.Seed = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    table: o.Table = None,
    plot: o.Plot = None,
    plot_kind: o.PlotKind = None,
    json: o.Json = False,
    save: o.Save = None,
    overwrite: o.Overwrite = False,
    save_every: o.SaveEvery = 30.0,
    resume: o.Resume = None,
    progress: o.Progress = True,
) -> None:
    """Say whether a policy is better or worse than another."""
    _run("compare", locals())


@_command(
    epilog=_examples(
        "mcrl control Taxi-v4 --gamma 0.99 --policy-out taxi.csv",
        "mcrl control Blackjack-v1 --method epsilon-soft --episodes 1e7",
        "mcrl control decisions.csv --policy-out rule.csv",
    )
)
def control(
    source: o.Source,
    behavior: o.Behavior = None,
    gamma: o.Gamma = 1.0,
    horizon: o.Horizon = None,
    start: o.Start = None,
    episodes: o.Episodes = None,
    evaluation_episodes: o.EvaluationEpisodes = None,
    precision: o.Precision = None,
    max_steps: o.MaxSteps = None,
    method: o.Method = None,
    epsilon: o.Epsilon = None,
    epsilon_decay: o.EpsilonDecay = None,
    visits: o.Visits = None,
    step_size: o.StepSize = None,
    initial: o.Initial = None,
    by_step: o.ByStep = False,
    holdout: o.Holdout = None,
    confidence: o.Confidence = 0.95,
    return_range: o.ReturnRange = None,
    max_weight: o.MaxWeight = None,
    env_arg: o.EnvArg = None,
    column: o.Column = None,
    one_step: o.OneStep = False,
    sheets: o.Sheets = None,
    encoding: o.Encoding = None,
    ids_per_file: o.IdsPerFile = False,
    complete: o.Complete = False,
    bins: o.Bins = None,
    features: o.Features = None,
    set_state: o.SetState = None,
    masks: o.Masks = True,
    seed: o.Seed = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    runs: o.Runs = 1,
    batch: o.Batch = None,
    table: o.Table = None,
    policy_out: o.PolicyOut = None,
    plot: o.Plot = None,
    plot_kind: o.PlotKind = None,
    json: o.Json = False,
    save: o.Save = None,
    overwrite: o.Overwrite = False,
    save_every: o.SaveEvery = 30.0,
    resume: o.Resume = None,
    progress: o.Progress = True,
) -> None:
    """Learn a policy, and evaluate it on fresh episodes."""
    _run("control", locals())


@_command(epilog=_examples("mcrl record Blackjack-v1 --policy uniform --out hands.csv"))
def record(
    source: o.Source,
    out: o.Out,
    policy: o.Policy = None,
    horizon: o.Horizon = None,
    start: o.Start = None,
    episodes: o.Episodes = None,
    max_steps: o.MaxSteps = None,
    env_arg: o.EnvArg = None,
    bins: o.Bins = None,
    features: o.Features = None,
    set_state: o.SetState = None,
    masks: o.Masks = True,
    seed: o.Seed = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    json: o.Json = False,
    progress: o.Progress = True,
) -> None:
    """Write a policy's episodes as a log, propensities included."""
    _run("record", locals())


@_command(
    epilog=_examples(
        "mcrl solve FrozenLake-v1 --gamma 0.99 --policy-out best.csv",
        "mcrl solve Blackjack-v1 --policy rule.csv",
    )
)
def solve(
    source: o.Source,
    policy: o.Policy = None,
    gamma: o.Gamma = 1.0,
    values: o.Values = "state",
    horizon: o.Horizon = None,
    start: o.Start = None,
    env_arg: o.EnvArg = None,
    table: o.Table = None,
    policy_out: o.PolicyOut = None,
    plot: o.Plot = None,
    plot_kind: o.PlotKind = None,
    json: o.Json = False,
) -> None:
    """Give a policy's exact value, or the optimum, where a model is known."""
    _run("solve", locals())


@_command(epilog=_examples("mcrl report taxi.run --out report.html"))
def report(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A file that --save wrote.")],
    out: o.Out,
) -> None:
    """Write a saved run as one page, to hand on."""
    from mcrl.cli import running

    running.report(run, out)


def main() -> None:
    gc.set_threshold(50_000)  # or importing the libraries sets off full collections, to no gain
    try:
        if sys.stdout is None:
            raise OSError(errno.EBADF, "it is closed")
        app(prog_name="mcrl", windows_expand_args=False)  # a glob is the log's own name
    except OSError as error:
        if not _is_stdout_broken():
            raise
        print(f"Error: Cannot write to standard output: {error.strerror}.", file=sys.stderr)
        if sys.stdout is not None:  # or Python fails again as it flushes at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SystemExit(2) from None
    finally:
        gc.freeze()  # or Python spends half a second, as it exits, collecting Numba's objects


def _is_stdout_broken() -> bool:
    try:
        sys.stdout.write("\n")
        sys.stdout.flush()
    except (AttributeError, OSError):
        return True
    return False
