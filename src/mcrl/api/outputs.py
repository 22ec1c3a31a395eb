"""The files that a run writes: checked before any work is done, and written after it."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from mcrl.core.errors import McrlError
from mcrl.core.files import PathLike, check_writable, expanded
from mcrl.core.user_code import is_reference
from mcrl.logs import check_table_path, write_table
from mcrl.options.groups import Saving
from mcrl.options.option import Options
from mcrl.options.verbs import ControlOptions, policy_forms
from mcrl.policies.json_files import check_json_path, is_json
from mcrl.report.plot import check_plot_path
from mcrl.run.run_file import may_replace
from mcrl.sources.logged.opening import fits_models, log_named

OUTPUTS = ("table", "policy_out", "plot", "plot_kind", "report")
_INPUTS = ("source", "features", "set_state")


def check_page_path(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise McrlError(f"Cannot write {path}: a report's name ends in .html.")
    check_writable(path)


_CHECKS: dict[str, Callable[[PathLike], None]] = {
    "save": check_writable,
    "out": check_table_path,
    "table": check_table_path,
    "policy_out": check_table_path,
    "plot": check_plot_path,
    "report": check_page_path,
}


def check_outputs(options: Options) -> None:
    given = vars(options)
    if options.given("plot_kind") and not options.given("plot"):
        raise McrlError("--plot-kind goes with --plot FILE.")
    if not (paths := {name: given[name] for name in _CHECKS if options.given(name)}):
        return
    log, inputs = log_named(options), [given.get(name) for name in _INPUTS]
    inputs += policy_forms(options)
    taken = {expanded(given["resume"]).resolve()} if options.given("resume") else set()
    for name, path in paths.items():
        is_tree = name == "policy_out" and log is not None and fits_models(log, options)
        # Whether control learns weights is known only once its source is open.
        may_be_weights = (
            name == "policy_out" and isinstance(options, ControlOptions) and log is None
        )
        (check_json_path if is_tree or (may_be_weights and is_json(path)) else _CHECKS[name])(path)
        check_spares(path, inputs + (log.paths if log else []))
        if log is not None and log.would_read(path):
            raise McrlError(
                f"{path} would be read as part of the log {log.name} from then on. "
                "Write it elsewhere."
            )
        if name != "save" and expanded(path).resolve() in taken:
            raise McrlError(f"{path} is named for two things. Give each a file of its own.")
        taken.add(expanded(path).resolve())
    if isinstance(options, Saving) and options.save is not None:
        _check_is_free(options.save, options)


def check_spares(path: PathLike, inputs: Iterable[Any]) -> None:
    """Refuse an output that cannot be written, or that would replace one of the inputs."""
    check_writable(path)
    for given in inputs:
        file = given.rpartition(":")[0] if is_reference(given) else given
        if isinstance(file, str | Path) and _is_same_file(file, path):
            raise McrlError(
                f"{path} is an input of this run, and would be lost. Name another file."
            )


def _check_is_free(path: PathLike, options: Saving) -> None:
    if expanded(path).exists() and not may_replace(options):
        raise McrlError(
            f"{path} exists, and --save would replace it. To go on with that run, also name it in "
            "--resume RUN. To replace it, add --overwrite."
        )


def write_outputs(result: Any, options: Options) -> None:
    """Each is tried whatever became of the others, and an error holds the result."""
    given = vars(options)
    writers: dict[str, Callable[[PathLike], Any]] = {
        "policy_out": lambda path: result.policy.save(path),
        "table": lambda path: _write_table(result, path),
        "plot": lambda path: result.plot(given["plot_kind"], file=path),
        "report": lambda path: result.report(path),
    }
    failures = []
    for name in filter(options.given, writers):
        try:
            writers[name](given[name])
        except McrlError as error:
            failures.append(error)
    for other in failures[1:]:
        failures[0].append(other.for_command)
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


def _is_same_file(one: PathLike, other: PathLike) -> bool:
    files = expanded(one), expanded(other)
    return all(map(os.path.isfile, files)) and os.path.samefile(*files)
