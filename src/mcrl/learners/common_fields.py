"""What every learner's result has in common: its task's fields, and a few warnings."""

from typing import Any

from mcrl.run.learner import Status
from mcrl.sources.base import Chunked
from mcrl.sources.task import Task
from mcrl.stats.intervals import FEWEST_FOR_ASSUMED_RANGE


def header(
    source: Chunked, status: Status = "finished", task: Task | None = None
) -> dict[str, Any]:
    about, task, warnings = source.about, task or source.task, []
    if task.inferred:
        warnings.append(
            f"Episodes of {about.name} are cut after {task.horizon:,} steps, so that is taken as "
            "the horizon: values count only the rewards up to it."
        )
    return {
        "source": about.name,
        "path": about.path,
        "gamma": task.gamma,
        "horizon": task.horizon,
        "layout": about.layout,
        "interrupted": status != "finished",
        "warnings": warnings,
    }


def stop_warnings(source: Chunked, status: Status, reached: str = "estimate") -> list[str]:
    if status == "finished":
        return []
    warning = f"The run was stopped before it had finished: this is the {reached} so far."
    if source.is_finite:
        warning += " Only the first part of the log was read."
    return [warning]


def few_clusters_warning(clusters: int) -> str:
    return (
        f"There is no interval: it takes {FEWEST_FOR_ASSUMED_RANGE} clusters, with several that "
        f"follow each policy, and the log has {clusters:,}. If its episodes do not depend on each "
        "other, give no column the role or the name cluster."
    )


def no_interval_warning(episodes: int, weighted: bool) -> str:
    if episodes < FEWEST_FOR_ASSUMED_RANGE:
        cause = f"there are under {FEWEST_FOR_ASSUMED_RANGE} episodes"
    elif weighted:
        cause = "every return was the same, or no episode has any weight"
    else:
        cause = "every return was the same"
    return (
        f"There is no interval: {cause}, so the range of returns cannot be judged. "
        "Declare it with --return-range LO HI."
    )
