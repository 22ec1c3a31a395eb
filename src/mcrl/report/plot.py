"""Choosing a result's picture, and writing it to a file."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import polars as pl

from mcrl.core.errors import McrlError
from mcrl.core.files import PathLike, atomic_write, check_writable
from mcrl.core.labels import show
from mcrl.options.groups import PlotKind
from mcrl.report.data import (
    ComparisonData,
    ControlData,
    EstimateData,
    PredictionData,
    RankingData,
    ResultData,
    SolutionData,
)
from mcrl.report.placing import has_plane
from mcrl.report.states import state_table, task_kind

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

KINDS: tuple[str, ...] = get_args(PlotKind)

# Without the date, the same picture gives the same file.
_FORMATS = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
_DOTS_PER_INCH = 150


def check_plot_path(path: PathLike) -> None:
    """Refuse, before any work is done, a file that a picture could not be written to."""
    if _format(path) not in _FORMATS:
        raise McrlError(f"Cannot write {path}: a picture's name must end in .png, .svg or .pdf.")
    check_writable(path)


def kinds_for(result: ResultData) -> list[str]:
    """The kinds of picture that the result has the data for."""
    has_states = state_table(result) is not None
    applies = {
        "values": has_states or isinstance(result, ComparisonData | RankingData),
        "surface": has_plane(result) or task_kind(result) == "blackjack",
        "policy": _has_policy(result),
    }
    if isinstance(result, EstimateData):
        applies |= {
            "segments": _has_rows(result.segments),
            "convergence": _has_rows(result.history),
            "learning": isinstance(result, ControlData) and _has_rows(result.curve),
            "returns": _has_rows(result.sample),
            "weights": _has_rows(result.sample) and result.is_off_policy,
            "estimators": bool(result.estimates),
            "overlap": _has_rows(result.overlap),
            "balance": _has_rows(result.balance),
            "error": isinstance(result, PredictionData) and _has_rows(result.errors),
        }
    return [kind for kind in KINDS if applies.get(kind)]


def fitting_kind(result: ResultData) -> str | None:
    """The kind that says most about the result, if it has any."""
    kinds = kinds_for(result)
    if isinstance(result, PredictionData) and result.run_values:
        return "error" if "error" in kinds else "convergence"
    if task_kind(result) == "racetrack" and _has_rows(result.trajectories):
        return "policy"
    if "values" not in kinds and "learning" in kinds:
        return "learning"
    if "values" not in kinds and "returns" in kinds and not has_history(result):
        return "returns"
    return kinds[0] if kinds else None


def has_history(result: ResultData) -> bool:
    """Whether the run was long enough for its convergence to make a curve."""
    return (
        isinstance(result, EstimateData) and result.history is not None and len(result.history) > 2
    )


def plot(
    result: ResultData,
    kind: str | None = None,
    *,
    ax: "Axes | None" = None,
    file: PathLike | None = None,
    **options: Any,
) -> "Figure":
    """Draw the picture that fits, or the `kind` named, on `ax` or a new figure."""
    if file is not None:
        check_plot_path(file)
    chosen = _checked_kind(result, kind, "beside" in options)

    from matplotlib.axes import Axes

    from mcrl.report.pictures.canvas import Canvas

    if ax is not None and not isinstance(ax, Axes):
        raise McrlError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}.")
    title = options.pop("title", None)
    draw = _drawing(result, chosen, kind is None, options)
    _check_options(result, chosen, draw, options)
    canvas = Canvas(ax, title)
    draw(canvas, result, **options)
    if file is not None:
        form = _format(file)
        with atomic_write(file) as out:
            canvas.figure.savefig(out, format=form, dpi=_DOTS_PER_INCH, metadata=_FORMATS[form])
    return canvas.figure


def _format(path: PathLike) -> str:
    return Path(path).suffix.lower().lstrip(".")


def _has_rows(frame: pl.DataFrame | None) -> bool:
    return frame is not None and not frame.is_empty()


def _has_policy(result: ResultData) -> bool:
    if state_table(result) is None:
        return False
    if isinstance(result, ControlData):
        return result.table is not None and bool(result.table["greedy"].any())
    pictured = task_kind(result) and (_has_rows(result.chart) or _has_rows(result.trajectories))
    return bool(pictured) or (isinstance(result, SolutionData) and result.optimal)


def _checked_kind(result: ResultData, kind: str | None, beside: bool) -> str:
    kinds = kinds_for(result)
    if beside and isinstance(result, EstimateData) and kind in (None, "estimators"):
        return "estimators"
    if (fitting := fitting_kind(result)) is None:
        raise McrlError("This result has nothing to draw. Plot one of predict, compare or control.")
    if kind is None or kind in kinds:
        return kind or fitting
    problem = f"This result has no {kind} picture" if kind in KINDS else f"{show(kind)} is no kind"
    if "." in str(kind):
        problem += " (a file is passed as file=)"
    elif kind == "surface":
        problem += ", which needs a state of two numeric parts"
    raise McrlError(f"{problem}. The kinds that apply to it are: {', '.join(kinds)}.")


def _drawing(
    result: ResultData, kind: str, by_default: bool, options: dict[str, Any]
) -> Callable[..., None]:
    from mcrl.report.pictures import (
        blackjack,
        candidates,
        curves,
        distributions,
        grid,
        intervals,
        propensities,
        racetrack,
        surface,
        tabular,
    )

    task = task_kind(result)
    drawings: dict[str, Callable[..., None]] = {
        "values": intervals.comparison if isinstance(result, ComparisonData) else tabular.values,
        "segments": candidates.segments,
        "surface": surface.values,
        "policy": tabular.policy,
        "convergence": curves.convergence,
        "error": curves.error,
        "learning": curves.learning,
        "returns": distributions.returns,
        "weights": distributions.weights,
        "estimators": intervals.estimators,
        "overlap": propensities.overlap,
        "balance": propensities.balance,
    }
    if isinstance(result, RankingData):
        drawings["values"] = candidates.ranking
    elif has_plane(result):
        drawings["policy"] = grid.policy
        if "sort" not in options:  # which asks for error bars
            drawings["values"] = grid.values
    elif task == "blackjack":
        overview = by_default and "usable_ace" not in options
        drawings["values"] = blackjack.overview if overview else blackjack.values
        drawings["surface"] = blackjack.values
        drawings["policy"] = blackjack.policy
    elif task == "racetrack":
        drawings["values"] = racetrack.values
        if _has_rows(result.trajectories):
            drawings["policy"] = racetrack.trajectories
    return drawings[kind]


def _check_options(
    result: ResultData, kind: str, draw: Callable[..., None], options: dict[str, Any]
) -> None:
    known = ["title", *list(inspect.signature(draw).parameters)[2:]]
    for name in options:
        if name not in known:
            raise McrlError(
                f"This {kind} picture has no option {name}. It takes: {', '.join(known)}."
            )
    if (step := options.get("step")) is not None:
        table = result.table
        if table is None or "step" not in table.columns:
            raise McrlError("step applies only to a run with a horizon.")
        if step not in (steps := table["step"].unique().to_list()):
            raise McrlError(
                f"The table has no step {show(step)}. Its steps are {min(steps)} to {max(steps)}."
            )
