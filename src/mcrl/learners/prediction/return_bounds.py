"""What is known of returns before any is seen: from a model, or from the user."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mcrl.core.arrays import Floats, Ints
from mcrl.core.errors import McrlError
from mcrl.core.figures import finite
from mcrl.models import solver
from mcrl.models.ranges import ranges_by_key, return_ranges
from mcrl.options.groups import Interval
from mcrl.sources.base import Sampler
from mcrl.stats.intervals import Range, holds, return_range
from mcrl.stats.moments import LEAST, MOST, Moments

Limits = tuple[Any, Any]  # the least and the most that a return can be, perhaps for each key


@dataclass
class ReturnBounds:
    sampler: Sampler
    given: tuple[float, float] | None  # the option

    @cached_property
    def declared(self) -> tuple[float, float] | None:
        return self.given or Interval(return_range=self.sampler.about.return_range).return_range

    @cached_property
    def _inner_bounds(self) -> tuple[Floats, Floats]:
        assert self.sampler.model is not None
        return return_ranges(self.sampler.model, self.sampler.evaluated, self.sampler.task.gamma)

    @cached_property
    def _inner_values(self) -> Floats | None:
        model, policy, gamma = self.sampler.model, self.sampler.evaluated, self.sampler.task.gamma
        if model is None or policy is None or not solver.is_cheap(model, gamma):
            return None
        with suppress(McrlError):  # they may be too large for a float
            return solver.evaluate(model, policy, gamma)
        return None

    @cached_property
    def start_limits(self) -> Limits:
        if (model := self.sampler.model) is None:
            return -np.inf, np.inf
        least, most = (bound[model.start > 0] for bound in self._inner_bounds)
        return least.min(), most.max()

    def table_limits(self, keys: Ints, by_action: bool) -> Limits:
        if (model := self.sampler.model) is None:
            return -np.inf, np.inf
        least, most = ranges_by_key(model, self._inner_bounds, self.sampler.task.gamma, by_action)
        return least[keys], most[keys]

    def start_range(self, start: Moments) -> Range:
        low, high = self.declared or (-np.inf, np.inf)
        if not holds(start, *self._with_overshoot((low, high))).all():
            least, most = start.rows[:, LEAST].min(), start.rows[:, MOST].max()
            raise McrlError(
                f"An episode's return was {least if least < low else most:.15g}, outside the "
                f"declared range of {low:.15g} to {high:.15g}. --return-range must hold every "
                "discounted return."
            )
        ranges = map(self._with_overshoot, ((low, high), self.start_limits))
        return return_range(start, *_narrowed(*ranges))

    def _with_overshoot(self, limits: Limits) -> Limits:
        """A short tail's correction may take a return a little past them."""
        (low, high), tails = limits, self.sampler.tails
        room = tails.overshoot * (high - low) if tails and np.isfinite(high - low) else 0.0
        return low - room, high + room

    def table_range(self, table: Moments, limits: Limits) -> Range:
        """A declared range serves each state whose returns have stayed within it."""
        low, high = self.declared or (-np.inf, np.inf)
        within = holds(table, low, high)
        declared = np.where(within, low, -np.inf), np.where(within, high, np.inf)
        return return_range(table, *_narrowed(declared, limits))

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
            values = solver.action_values(model, values, self.sampler.task.gamma)
        # States that hide behind one label are met as often as the acting policy meets them.
        acting = policy if self.sampler.acting is None else self.sampler.acting
        return solver.by_observation(model, acting, values, by_action).ravel()


def _narrowed(declared: Limits, limits: Limits) -> Limits:
    return np.maximum(declared[0], limits[0]), np.minimum(declared[1], limits[1])
