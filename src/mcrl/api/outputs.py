"""The files that a run writes: checked before any work is done, and written after it."""

from pathlib import Path
from typing import Any

from mcrl.api.options import Options
from mcrl.core.errors import McrlError
from mcrl.core.files import PathLike, check_writable
from mcrl.core.user_code import is_reference
from mcrl.logs import check_table_path, is_log, read_log, write_table
from mcrl.report.plot import KINDS, check_plot_path

OUTPUTS = ("table", "policy_out", "plot", "plot_kind")


def check_outputs(options: Options) -> None:
    if options.save is not None:
        check_output(options.save, options)
    taken = {Path(path).resolve() for path in (options.save, options.resume) if path is not None}
    checks = {"table": check_table_path, "policy_out": check_table_path, "plot": check_plot_path}
    for name, check in checks.items():
        if (path := getattr(options, name)) is not None:
            check(path)
            check_output(path, options)
            if Path(path).resolve() in taken:
                raise McrlError(f"{path} is named for two things. Give each a file of its own.")
            taken.add(Path(path).resolve())
    if options.plot_kind is not None and (options.plot is None or options.plot_kind not in KINDS):
        raise McrlError(f"--plot-kind goes with --plot FILE, and is one of {', '.join(KINDS)}.")


def write_outputs(result: Any, options: Options) -> None:
    if options.policy_out is not None:
        result.policy.save(options.policy_out)
    if options.table is not None:
        if result.table is None:
            raise McrlError(
                f"There is no table to write to {options.table}, as {result.source} has no "
                "states. Name a log's with --column state=NAME, or pass --bins or --features."
            )
        write_table(result.table, options.table)
    if options.plot is not None:
        result.plot(options.plot_kind, file=options.plot)


def check_output(path: PathLike, options: Options) -> None:
    """Refuse an output that cannot be written, or that would replace one of the inputs."""
    check_writable(path)
    if not Path(path).exists():
        return
    inputs = [options.source, options.policy, options.behavior, options.baseline]
    inputs += [options.features, options.set_state]
    files = [given.rpartition(":")[0] if is_reference(given) else given for given in inputs]
    if is_log(options.source):
        files += read_log(options.source, columns=options.columns, one_step=options.one_step).paths
    for file in files:
        if isinstance(file, str | Path) and Path(file).is_file() and Path(file).samefile(path):
            raise McrlError(
                f"{path} is an input of this run, and would be lost. Name another file."
            )
