"""What the public functions return. The fields of each are listed in `mcrl.report.data`."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from mcrl.core.arrays import Floats
from mcrl.core.files import PathLike
from mcrl.report.data import (
    ComparisonData,
    ControlData,
    PredictionData,
    RankingData,
    RecordingData,
    ResultData,
    SolutionData,
    detail,
)
from mcrl.report.plot import plot
from mcrl.results.linear_value import LinearValue
from mcrl.results.lookup import TableValues, action_values, state_values

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from rich.console import RenderableType


class Result(ResultData):
    """What every result can do."""

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        shown = (f for f in fields(self) if "detail" not in f.metadata or "listed" in f.metadata)
        values = {each.name: getattr(self, each.name) for each in shown}
        return {k: v.to_dicts() if isinstance(v, pl.DataFrame) else v for k, v in values.items()}

    def plot(
        self,
        kind: str | None = None,
        *,
        ax: "Axes | None" = None,
        file: PathLike | None = None,
        **options: Any,
    ) -> "Figure":
        """Draw the picture that fits, or the `kind` named, on `ax` or a new figure."""
        return plot(self, kind, ax=ax, file=file, **options)

    # The methods below import late, so that a run that shows nothing loads neither Jinja2 nor Rich.

    def report(self, out: PathLike, *, title: str | None = None) -> None:
        """Write one self-contained page to hand on, under this heading or the run's own."""
        from mcrl.report.page import write_page

        write_page(self, out, title or self.title)

    def _repr_html_(self) -> str:
        from mcrl.report.page import fragment

        return fragment(self)

    def __rich__(self) -> "RenderableType":
        from mcrl.report.terminal import renderable

        return renderable(self)

    def __repr__(self) -> str:
        from mcrl.report.terminal import plain_text

        return plain_text(self)


class ResultWithValues(Result):
    """A result whose table can be looked up by label. What has no value has no key."""

    @cached_property
    def V(self) -> TableValues:
        """`V[state]`, or under a horizon `V[step, state]`. Control's is the greedy action's."""
        return state_values(self)

    @cached_property
    def Q(self) -> TableValues:
        """`Q[state, action]`, or under a horizon `Q[step, state, action]`."""
        return action_values(self)


@dataclass(kw_only=True, eq=False, repr=False)
class Prediction(ResultWithValues, PredictionData):
    """A policy's value from the start.

    `table` has the state, [action], value, low, high, visits and [exact], for what was visited.
    """

    fit: LinearValue | None = detail()  # with a basis

    def value_of(self, observation: Any, step: int = 0) -> float:
        """With a `basis`, any observation has a value. `step` counts only under a horizon."""
        if self.fit is not None:
            return self.fit(observation, step)
        return self.V[(step, observation) if self.horizon else observation]

    @property
    def coefficients(self) -> Floats | None:
        """With a `basis`, the textbook's w."""
        return None if self.fit is None else self.fit.w


class Comparison(Result, ComparisonData):
    """The policy's value less the baseline's, to which `low`, `high` and `exact` refer.

    `table` has a row for each of the three: name, value, low, high. On a simulator `sample` holds
    the paired differences.
    """


class Ranking(Result, RankingData):
    """Several policies, from the highest estimate down.

    `table` has name, value, low, high and may_be_best. With a baseline it also has difference,
    difference_low, difference_high and verdict.
    """


@dataclass(kw_only=True, eq=False, repr=False)
class Control(ResultWithValues, ControlData):
    """A learned policy, and its value on episodes that it did not learn from.

    `table` is Q: the state, action, value, visits and greedy. An untried action has no value.
    """

    comparison: Comparison | None = detail()  # narrowed to the public class


class Solution(ResultWithValues, SolutionData):
    """The exact value of a policy, or the optimum. `table` has the state, [action] and value."""


class Recording(Result, RecordingData):
    """A log that was written."""
