"""The files that a run writes: checked before any work is done, and written after it."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mcrl.api.options import Options
from mcrl.core.errors import McrlError
from mcrl.core.files import PathLike, check_writable, expanded
from mcrl.core.user_code import is_reference
from mcrl.logs import check_table_path, is_log, write_table
from mcrl.report.plot import KINDS, check_plot_path

OUTPUTS = ("table", "policy_out", "plot", "plot_kind")


def check_outputs(options: Options) -> None:
    if options.save is not None:
        check_output(options.save, options)
        if expanded(options.save).exists() and not may_replace(options):
            raise McrlError(
                f"{options.save} exists, and --save would replace it. To go on with that run, add "
                f"--resume {options.save}. To replace it, add --overwrite."
            )
    runs = (options.save, options.resume)
    taken = {expanded(path).resolve() for path in runs if path is not None}
    checks = {"table": check_table_path, "policy_out": check_table_path, "plot": check_plot_path}
    for name, check in checks.items():
        if (path := getattr(options, name)) is not None:
            check(path)
            check_output(path, options)
            if expanded(path).resolve() in taken:
                raise McrlError(f"{path} is named for two things. Give each a file of its own.")
            taken.add(expanded(path).resolve())
    if options.plot_kind is not None and (options.plot is None or options.plot_kind not in KINDS):
        raise McrlError(f"--plot-kind goes with --plot FILE, and is one of {', '.join(KINDS)}.")


def may_replace(options: Options) -> bool:
    """Whether a file at `save` is there to be replaced."""
    if options.save is None or options.resume is None or options.overwrite:
        return options.overwrite
    return expanded(options.save).resolve() == expanded(options.resume).resolve()


def write_outputs(result: Any, options: Options) -> None:
    """Each is tried whatever became of the others, and an error holds the result."""
    writers: dict[str, Callable[[PathLike], Any]] = {
        "policy_out": lambda path: result.policy.save(path),
        "table": lambda path: _write_table(result, path),
        "plot": lambda path: result.plot(options.plot_kind, file=path),
    }
    failures = []
    for name, write in writers.items():
        if (path := getattr(options, name)) is not None:
            try:
                write(path)
            except McrlError as error:
                failures.append(error)
    for other in failures[1:]:
        failures[0].append(str(other))
    if failures:
        failures[0].result = result
        raise failures[0]


def _write_table(result: Any, path: PathLike) -> None:
    if result.table is None:
        raise McrlError(
            f"There is no table to write to {path}, as {result.source} has no states. Name a "
            "log's with --column state=NAME, or pass --bins or --features."
        )
    write_table(result.table, path)


def check_output(path: PathLike, options: Options) -> None:
    """Refuse an output that cannot be written, or that would replace or join the inputs."""
    check_writable(path)
    inputs = [options.source, options.policy, options.behavior, options.baseline]
    inputs += [options.features, options.set_state]
    files = [given.rpartition(":")[0] if is_reference(given) else given for given in inputs]
    log = options.reading.read_log(options.source) if is_log(options.source) else None
    if log is not None:
        files += log.paths
    for file in files:
        if isinstance(file, str | Path) and _is_same_file(file, path):
            raise McrlError(
                f"{path} is an input of this run, and would be lost. Name another file."
            )
    if log is not None and log.would_read(path):
        raise McrlError(
            f"{path} would be read as part of the log {log.name} from then on. Write it elsewhere."
        )


def _is_same_file(one: PathLike, other: PathLike) -> bool:
    files = expanded(one), expanded(other)
    return all(map(os.path.isfile, files)) and os.path.samefile(*files)
