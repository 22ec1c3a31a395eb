"""What is known of returns before any is seen: from a model, or from the user."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mcrl.api.options import checked_range
from mcrl.api.session import Session
from mcrl.core.arrays import Floats, Ints
from mcrl.core.errors import McrlError
from mcrl.core.figures import finite
from mcrl.models import solver
from mcrl.models.ranges import return_ranges
from mcrl.sources.base import NEGLIGIBLE, Sampler
from mcrl.stats.intervals import Range, holds, return_range
from mcrl.stats.moments import LEAST, MOST, Moments


@dataclass
class Knowledge:
    session: Session
    sampler: Sampler

    @cached_property
    def declared(self) -> tuple[float, float] | None:
        declared = self.session.options.return_range or self.session.source.return_range
        return declared and checked_range(declared)

    @cached_property
    def _inner_bounds(self) -> tuple[Floats, Floats]:
        assert self.sampler.model is not None
        return return_ranges(self.sampler.model, self.sampler.evaluated, self.session.task.gamma)

    @cached_property
    def _inner_values(self) -> Floats | None:
        model, policy, gamma = self.sampler.model, self.sampler.evaluated, self.session.task.gamma
        if model is None or policy is None or not solver.is_cheap(model, gamma):
            return None
        return solver.evaluate(model, policy, gamma)

    def start_range(self, start: Moments) -> Range:
        low, high = self.declared or (-np.inf, np.inf)
        if not holds(start, low, high).all():
            least, most = start.rows[:, LEAST].min(), start.rows[:, MOST].max()
            raise McrlError(
                f"An episode's return was {least if least < low else most:.10g}, outside the "
                f"--return-range of {low:g} to {high:g}. It must hold every discounted return."
            )
        if (model := self.sampler.model) is not None:
            least, most = (bound[model.start > 0] for bound in self._inner_bounds)
            low, high = _opened(max(low, least.min()), min(high, most.max()))
        return return_range(start, low, high)

    def table_range(self, table: Moments, keys: Ints, by_action: bool) -> Range:
        """A declared range serves each state whose returns have stayed within it."""
        low, high = self.declared or (-np.inf, np.inf)
        within = holds(table, low, high)
        lows, highs = np.where(within, low, -np.inf), np.where(within, high, np.inf)
        if self.sampler.model is not None:
            least, most = (
                self._by_key(bound, extreme, by_action)[keys]
                for bound, extreme in zip(self._inner_bounds, (np.minimum, np.maximum), strict=True)
            )
            lows, highs = _opened(np.maximum(lows, least), np.minimum(highs, most))
        return return_range(table, lows, highs)

    def range_fields(self, bounds: Range) -> dict[str, Any]:
        origin = "assumed" if bounds.assumed[0] else "declared" if self.declared else "model"
        return {
            "return_range": (finite(bounds.low[0]), finite(bounds.high[0])),
            "range_origin": origin,
        }

    def exact_start(self) -> float | None:
        if self._inner_values is None or self.sampler.model is None:
            return None
        return solver.start_value(self.sampler.model, self._inner_values)

    def exact_table(self, by_action: bool) -> Floats | None:
        model, policy, values = self.sampler.model, self.sampler.evaluated, self._inner_values
        if model is None or policy is None or values is None:
            return None
        if by_action:
            values = solver.action_values(model, values, self.session.task.gamma)
        return solver.by_observation(model, policy, values, by_action).ravel()

    def _by_key(self, bound: Floats, extreme: np.ufunc, by_action: bool) -> Floats:
        model, gamma = self.sampler.model, self.session.task.gamma
        assert model is not None
        if by_action:
            later = gamma * np.append(bound, 0.0)[model.successor] if gamma else 0.0
            bound = extreme.reduceat(
                np.append(model.reward + later, (model.reward + later)[-1]), model.first[:-1]
            )
            bound = bound.reshape(len(model.observed), -1)
        if model.hides_state:
            bound = extreme.reduceat(
                bound, np.searchsorted(model.observed, range(len(model.states)))
            )
        return bound.ravel()


def _opened(low: Any, high: Any) -> tuple[Any, Any]:
    """Where only one return is possible, leave room for rounding and for the tail of a cut."""
    with np.errstate(invalid="ignore"):
        room = 2 * NEGLIGIBLE * np.maximum(np.abs(low), np.abs(high))
        room = np.where(np.isfinite(room) & (high - low < room), room, 0.0)
    return low - room, high + room
