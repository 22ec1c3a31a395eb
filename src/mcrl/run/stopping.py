"""When a run has had enough."""

import math
from dataclasses import dataclass

from mcrl.sources.base import Chunked

_FEWEST_ON_ASSUMED_RANGE = 100
_DEFAULTS_UNTIL_DECIDED = 100
_DEFAULTS_WITHOUT_INTERVAL = 10


@dataclass(frozen=True)
class Stop:
    episodes: int | None = None
    precision: float | None = None
    until_decided: bool = False
    steps: float = math.inf
    hopeless_after: float = math.inf  # episodes, if they have given no interval

    @classmethod
    def of(
        cls,
        source: Chunked,
        episodes: float | None,
        precision: float | None,
        decide: bool = False,
    ) -> "Stop":
        default = source.default_episodes
        if source.is_finite:
            return cls()
        if episodes is not None:
            return cls(int(episodes), precision, decide)
        if precision is not None:
            return cls(None, precision, decide, hopeless_after=_DEFAULTS_WITHOUT_INTERVAL * default)
        return cls(default * _DEFAULTS_UNTIL_DECIDED if decide else default, None, decide)

    def is_precise(self, episodes: int, half_width: float, assumed: bool) -> bool:
        """Whether the precision is met or, as there is still no interval, never will be."""
        if self.precision is None or is_too_soon(episodes, assumed):
            return False
        is_hopeless = math.isnan(half_width) and episodes >= self.hopeless_after
        return half_width <= self.precision or is_hopeless

    def warnings(self, low: float | None, high: float | None) -> list[str]:
        if self.precision and (low is None or high is None or high - low > 2 * self.precision):
            return [f"--precision {self.precision:g} was not reached."]
        return []


def is_too_soon(episodes: int, assumed: bool) -> bool:
    """An assumed range grows with the first returns seen, so a stopping rule waits for it."""
    return assumed and episodes < _FEWEST_ON_ASSUMED_RANGE
