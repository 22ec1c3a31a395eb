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
from mcrl.cli.parameters import signature_for
from mcrl.options.verbs import COMMANDS

# Help lists these first.
_MOST_USED = {
    "predict": ("policy", "gamma", "horizon", "episodes", "precision", "seed", "plot"),
    "compare": (
        "policy",
        "baseline",
        "gamma",
        "horizon",
        "episodes",
        "one_step",
        "columns",
        "report",
    ),
    "rank": ("policies", "baseline", "gamma", "horizon", "one_step", "columns", "by", "report"),
    "control": ("gamma", "horizon", "episodes", "markov", "policy_out", "seed", "plot"),
    "record": ("policy", "out", "episodes", "horizon", "seed"),
    "solve": ("policy", "gamma", "horizon", "policy_out"),
}
# The usual help of these options speaks of logs, which these commands do not read.
_WITHOUT_LOGS = {
    "record": {
        "source": "A Gymnasium id, or file.py:name of a Simulator, a Model or an environment.",
        "policy": "The policy that plays: 'uniform', always:ACTION, a policy file or file.py:name.",
    },
    "solve": {
        "source": "A Gymnasium id with a known model, or file.py:name of a Model.",
        "policy": "The policy to evaluate: 'uniform', always:ACTION, a policy file or "
        "file.py:name. Leave it out to find an optimal one.",
    },
}
_EXAMPLES = {
    "predict": (
        "mcrl predict FrozenLake-v1 --policy uniform --gamma 0.99",
        "mcrl predict Blackjack-v1 --policy rule.csv --precision 0.001",
        "mcrl predict decisions.csv --policy rule.csv --table values.csv",
    ),
    "compare": (
        "mcrl compare decisions.csv --policy rule.csv",
        "mcrl compare Blackjack-v1 --policy rule.csv --baseline uniform",
    ),
    "rank": (
        "mcrl rank trial.csv --one-step --column reward=revenue --report trial.html",
        "mcrl rank Blackjack-v1 --policy rule.csv --policy other.csv --policy uniform",
    ),
    "control": (
        "mcrl control Taxi-v4 --gamma 0.99 --policy-out taxi.csv",
        "mcrl control Blackjack-v1 --method epsilon-soft --episodes 1e7",
        "mcrl control MountainCar-v0 --horizon 200 --policy-out car.json",
        "mcrl control decisions.csv --policy-out rule.csv",
    ),
    "record": ("mcrl record Blackjack-v1 --policy uniform --out hands.csv",),
    "solve": (
        "mcrl solve FrozenLake-v1 --gamma 0.99 --policy-out best.csv",
        "mcrl solve Blackjack-v1 --policy rule.csv",
    ),
}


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
    def get_params(self, ctx: Any) -> list[Any]:
        """Left alone, the help would show a switch as if it took a value."""
        parameters = super().get_params(ctx)
        for each in parameters:
            each.metavar = "" if getattr(each, "is_flag", False) else each.metavar
        return parameters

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


def _add_command(name: str) -> None:
    def command(**given: Any) -> None:
        from mcrl.cli.running import run

        run(name, given)

    signature = signature_for(COMMANDS[name], _MOST_USED[name], _WITHOUT_LOGS.get(name, {}))
    command.__signature__ = signature  # type: ignore[attr-defined]
    _command(name, help=COMMANDS[name].__doc__, epilog=_examples(*_EXAMPLES[name]))(command)


for _name in COMMANDS:
    _add_command(_name)


@_command(epilog=_examples("mcrl report taxi.run --out report.html"))
def report(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A file that --save wrote.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .html file to write.")],
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="The report's heading.")] = None,
) -> None:
    """Write a saved run as one page, to hand on."""
    from mcrl.cli import running

    running.report(run, out, title)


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
