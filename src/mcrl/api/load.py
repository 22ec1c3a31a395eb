"""Opening what was saved."""

from dataclasses import replace
from typing import Any

from mcrl.core.errors import McrlError
from mcrl.core.files import PathLike
from mcrl.results.archive import read_archive, reading
from mcrl.results.storage import restore_result
from mcrl.results.types import Control
from mcrl.sources.logged.holdout import WHOLE_LOG


def load(path: PathLike, **functions: Any) -> Any:
    """Open a run that `save=` wrote, as the result that it had reached, or a `Predictor` or an
    `Agent` that saved itself. No code in it is run.

    Args:
        functions: A learner's options that were functions, which a file cannot hold.
    """
    tree = read_archive(path)
    with reading(path):
        if "learner" in tree:
            from mcrl.learners.control.agent import Agent  # late, as a result needs neither
            from mcrl.learners.prediction.predictor import Predictor

            kind: Any = {"Predictor": Predictor, "Agent": Agent}[tree["learner"]["kind"]]
            return kind.load(path, **functions)
        if functions:
            raise McrlError(f"{path} holds a run, which takes no {next(iter(functions))}=.")
        result = restore_result(tree["result"])
        if tree["version"] == 1 and isinstance(result, Control) and result.path == "log":
            _mark_with_log(result, tree["resume"]["settings"]["source"])
        return result


def _mark_with_log(result: Control, digest: str) -> None:
    """Format 1 kept no trace of the log with the policy, but it has the log's digest."""
    if (table := result.policy.rule.table) is not None:
        table.origin = replace(table.origin, log=WHOLE_LOG + digest)
