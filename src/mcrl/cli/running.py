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
from mcrl.api.options import Options
from mcrl.api.outputs import OUTPUTS, check_output, check_outputs, write_outputs
from mcrl.cli.options import value_of
from mcrl.core.errors import Interrupted, McrlError
from mcrl.core.labels import Label, from_text
from mcrl.core.signals import termination_as_interrupt
from mcrl.report.terminal import safe_text, show

BAD_INPUT = 2
_SIGNALLED = 128  # plus the signal's number, as a shell has it


def run(command: str, given: dict[str, Any]) -> None:
    as_json = given.pop("json")
    with explained(), termination_as_interrupt():
        arguments = _arguments(given)
        options = Options(**{name: value for name, value in arguments.items() if name != "out"})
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


def report(run: Path, out: Path) -> None:
    with explained():
        if out.suffix.lower() not in (".html", ".htm"):
            raise McrlError(f"Cannot write {out}: a report's name ends in .html.")
        check_output(out, Options(policy=run))
        mcrl.load(run).report(out)
    Console().print(safe_text(f"Wrote {out}."), soft_wrap=True)


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except McrlError as error:
        for line in f"Error: {error}".split("\n"):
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


def _arguments(given: dict[str, Any]) -> dict[str, Any]:
    arguments = {name: value for name, value in given.items() if value is not None}
    if pairs := arguments.pop("env_arg", None):
        arguments["env_args"] = {}
        for key, text in _pairs(pairs, "--env-arg", "KEY=VALUE"):
            if key in arguments["env_args"]:
                raise McrlError(f"--env-arg {key} is given twice, but takes one value. Keep one.")
            arguments["env_args"][key] = value_of(text)
    if pairs := arguments.pop("column", None):
        columns: dict[str, list[str]] = {}
        for role, name in _pairs(pairs, "--column", "ROLE=NAME"):
            columns.setdefault(role, []).append(name)
        arguments["columns"] = {
            role: names if names[1:] else names[0] for role, names in columns.items()
        }
    if "start" in arguments:
        cells = tuple(map(_cell, arguments["start"].strip("()").split(",")))
        arguments["start"] = cells if cells[1:] else cells[0]
    if "step_size" in arguments:
        arguments["step_size"] = _cell(arguments["step_size"].lower(), exactly=False)
    if "bins" in arguments:
        text = arguments["bins"]
        arguments["bins"] = value_of(f"[{text}]" if "," in text and text[0] != "[" else text)
    if ":" in arguments["source"]:
        sys.path.append(os.getcwd())  # so that package:Id finds a package in this folder
    return arguments


def _pairs(texts: list[str], option: str, form: str) -> Iterator[tuple[str, str]]:
    for text in texts:
        key, equals, value = text.partition("=")
        if not (key.strip() and equals):
            raise McrlError(f"{option} takes {form}, not {text!r}.")
        yield key.strip(), value


def _cell(text: str, *, exactly: bool = True) -> Label:
    """A number where the text is how that number is written, so that `007` stays as it is."""
    text = text.strip()
    try:
        return float(text) if not exactly or repr(float(text)) == text else from_text(text)
    except ValueError:
        return text
