"""How a run went: the estimate as it converged, and the policy as it was learned."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from mcrl.core.errors import McrlError
from mcrl.report.data import ComparisonData, ControlData, EstimateData, PredictionData
from mcrl.report.pictures import style
from mcrl.report.pictures.canvas import WIDTH, Canvas
from mcrl.report.wording import level, titled

_MOST_RUNS_DRAWN = 30


def convergence(canvas: Canvas, result: EstimateData) -> None:
    assert result.history is not None
    episodes, value, low, high = (
        style.numbers(result.history, name) for name in ("episodes", "value", "low", "high")
    )
    ax = canvas.panel(titled("Convergence", result))
    (line,) = ax.plot(episodes, value, "-o", color=style.BLUE, markevery=[-1], markersize=4)
    keys: list[tuple[Any, object]] = [(line, "Estimate")]
    if np.isfinite(low).any():
        keys.append((ax.fill_between(episodes, low, high, color="#c6deee", lw=0), level(result)))
        ax.vlines(episodes[-1], low[-1], high[-1], style.BLUE)
    if isinstance(result, PredictionData) and result.runs is not None:
        for run in result.runs.filter(pl.col("run").is_between(1, _MOST_RUNS_DRAWN)).partition_by(
            "run"
        ):
            points = (style.numbers(run, name) for name in ("episodes", "value"))
            (other,) = ax.plot(*points, color=style.ORANGE, alpha=0.5, lw=0.8, zorder=1.5)
        keys += [(other, "Other runs")] if len(result.run_values) > 1 else []
    if result.exact is not None:
        keys.append((ax.axhline(result.exact, color=style.INK, linestyle="--", lw=1), "Exact"))
    if isinstance(result, ComparisonData):
        keys.append((ax.axhline(0, color=style.RED, linestyle=":", lw=1.2), "No difference"))
    ax.set_ylabel("Difference" if isinstance(result, ComparisonData) else "Value")
    evaluating = isinstance(result, ControlData)
    style.episode_axis(ax, episodes, "Episodes of evaluation" if evaluating else "Episodes")
    if isinstance(result, PredictionData) and isinstance(result.settings.get("step_size"), float):
        ax.set_xscale("linear")  # what it tracks may change at any time
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    style.tidy(ax)
    style.legend(ax, keys)


def error(canvas: Canvas, result: PredictionData, of: str = "start") -> None:
    """`of` is the "start", for its mean squared error, or the "states", for their RMS error."""
    errors = result.errors
    assert errors is not None
    if of not in ("start", "states"):
        raise McrlError(f"of is {of!r}, but must be 'start' or 'states'.")
    lines = {(result.estimator or "Estimate").capitalize(): "mse" if of == "start" else "rms"}
    if of == "start" and result.estimator is not None:
        lines = {"Ordinary": "mse_ordinary", "Weighted": "mse_weighted"} | lines
    ax = canvas.panel(titled(f"Error over {len(result.run_values):,} runs", result))
    episodes, colours = style.numbers(errors, "episodes"), (style.ORANGE, style.BLUE, style.INK)
    keys: list[tuple[Any, object]] = [
        (ax.plot(episodes, style.numbers(errors, column), color=colour)[0], name)
        for (name, column), colour in zip(lines.items(), colours[len(lines) == 1 :], strict=False)
    ]
    ax.set_ylim(bottom=0)
    ax.set_ylabel("Mean squared error" if of == "start" else "RMS error over the states")
    style.episode_axis(ax, episodes)
    style.tidy(ax)
    style.legend(ax, keys if len(keys) > 1 else [])


def learning(canvas: Canvas, result: ControlData) -> None:
    curve, runs = result.curve, result.curve["run"].n_unique()
    ax = canvas.panel(titled("Learning", result), (WIDTH, 3.9))
    played = "Return in the log" if result.path == "log" else "Return while exploring"
    keys = _over_runs(ax, curve, "mean_return", style.ORANGE, played)
    keys += _over_runs(ax, curve, "exact", style.BLUE, "Greedy policy, exact")
    ends = [result.value, result.optimum]
    if result.optimum is not None:
        keys.append((ax.axhline(result.optimum, color=style.INK, linestyle="--", lw=1), "Optimum"))
    if result.value is not None:
        ax.vlines(
            result.episodes, result.low or result.value, result.high or result.value, style.INK
        )
        (dot,) = ax.plot(result.episodes, result.value, "D", color=style.INK, markersize=4)
        keys.append((dot, "Learned policy, evaluated"))
    # Early returns can be hundreds of times the final ones, and would flatten the rest.
    final = max((abs(end) for end in ends if end), default=np.inf)
    if max(map(abs, ax.get_ylim())) > 20 * final:
        ax.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(final)))
        ax.yaxis.set_major_formatter("{x:,g}")
        ax.autoscale(axis="y")
    label = f"Episodes (median and range of {runs} runs)" if runs > 1 else "Episodes"
    style.episode_axis(ax, style.numbers(curve, "episodes"), label)
    ax.set_ylabel("Value per episode")
    style.tidy(ax)
    style.legend(ax, keys)


def _over_runs(
    ax: Axes, curve: pl.DataFrame, name: str, colour: str, label: str
) -> list[tuple[Any, object]]:
    column = pl.col(name)
    points = curve.drop_nulls(name).group_by("episodes")
    spread = points.agg(low=column.min(), middle=column.median(), high=column.max()).sort(
        "episodes"
    )
    if spread.is_empty():
        return []
    episodes, low, middle, high = spread.to_numpy().T
    ax.fill_between(episodes, low, high, color=colour, alpha=0.2, linewidth=0)
    dots = name == "exact" or len(spread) < 10
    return [(ax.plot(episodes, middle, "-o" if dots else "-", color=colour, ms=3)[0], label)]
