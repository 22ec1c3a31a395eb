"""From the command's words to a call of the library, and from its result to the outputs."""

import json
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

import typer
from rich.console import Console

import mcrl
from mcrl.api.outputs import OUTPUTS, check_outputs, check_page_path, check_spares, write_outputs
from mcrl.cli.parameters import values_of
from mcrl.core.errors import Interrupted, McrlError
from mcrl.core.signals import termination_as_interrupt
from mcrl.options.verbs import COMMANDS
from mcrl.report.terminal import safe_text, show

BAD_INPUT = 2
_SIGNALLED = 128  # plus the signal's number, as a shell has it


def run(command: str, given: dict[str, Any]) -> None:
    as_json = given.pop("json")
    with explained(), termination_as_interrupt():
        arguments = values_of(COMMANDS[command], given)
        if ":" in arguments["source"]:
            sys.path.append(os.getcwd())  # so that package:Id finds a package in this folder
        options = COMMANDS[command](**arguments)
        check_outputs(options)
        # The files are written here, not by the call, so that the answer is printed first.
        arguments = {name: value for name, value in arguments.items() if name not in OUTPUTS}
        try:
            with _prints_to_stderr() if as_json else nullcontext():
                result, status = getattr(mcrl, command)(**arguments), 0
        except Interrupted as stop:
            result, status = stop.result, _SIGNALLED + stop.signal
        try:
            if as_json:
                print(json.dumps(result.to_dict(), allow_nan=False), flush=True)
            else:
                show(result)
        finally:  # a closed pipe, as after `| head`, must not lose the files
            write_outputs(result, options)
        if result.save_error is not None:
            raise McrlError(result.save_error)
    raise typer.Exit(status)


def report(run: Path, out: Path, title: str | None) -> None:
    with explained():
        check_page_path(out)
        check_spares(out, [run])
        saved = mcrl.load(run)
        (saved.result() if hasattr(saved, "result") else saved).report(out, title=title)
    Console().print(safe_text(f"Wrote {out}."), soft_wrap=True)


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except McrlError as error:
        for line in f"Error: {error.for_command}".split("\n"):
            Console(stderr=True).print(safe_text(line), soft_wrap=True)
        raise typer.Exit(BAD_INPUT) from None
    except KeyboardInterrupt as stop:
        print("Stopped before there was anything to report.", file=sys.stderr)
        raise typer.Exit(_SIGNALLED + getattr(stop, "signal", signal.SIGINT)) from None


@contextmanager
def _prints_to_stderr() -> Iterator[None]:
    """Keep what the user's code prints out of the JSON. Workers inherit the file descriptor."""
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)
