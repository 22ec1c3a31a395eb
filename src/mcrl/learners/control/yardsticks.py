"""Setting a learned policy beside random play, and beside itself earlier in the run."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mcrl.core.arrays import Floats
from mcrl.core.figures import figure
from mcrl.results.types import Control

_STANDARD_ERRORS = 2
_WORTH_SAYING = 0.02  # a gain, as a share of the value or of the returns' deviation


class Worth(NamedTuple):
    value: float
    deviation: float = 0.0  # of a return
    episodes: float = math.inf  # for an exact value

    @classmethod
    def of(cls, returns: Floats) -> Self:
        return cls(float(returns.mean()), float(returns.std()), len(returns))

    def beats(self, other: "Worth", by: float = 0.0) -> bool:
        """A few episodes may miss a rare reward, so they may vary as much as the others do."""
        variance = max(self.deviation, other.deviation) ** 2
        few, many = sorted((self, other), key=lambda side: side.episodes)
        error = math.sqrt(variance / few.episodes + many.deviation**2 / many.episodes)
        margin = max(by, _STANDARD_ERRORS * error)
        return self.value - other.value > margin + 1e-12 * abs(self.value)


@dataclass(frozen=True)
class Yardsticks:
    """Each is None where it has no value, or was not played."""

    random: Worth | None = None
    earlier: Worth | None = None
    earlier_episodes: int = 0

    def add_to(self, result: Control, what_to_try: str) -> None:
        if result.value is None or result.sample is None:
            return
        deviation = float(np.std(result.sample["return"].to_numpy()))
        now = Worth(result.value, deviation, result.evaluation_episodes)
        now = now if result.exact is None else Worth(result.exact)
        if self.random is not None:
            result.random_value, result.beats_random = self.random.value, now.beats(self.random)
            if not result.beats_random and result.gap != 0:
                doubt = ", as far as these episodes show" if now.episodes < math.inf else ""
                result.warnings.append(
                    f"The learned policy is no better than random play{doubt}: "
                    f"{figure(now.value)} against {figure(self.random.value)}. Try {what_to_try}."
                )
        if self.earlier is not None:
            notable = _WORTH_SAYING * max(abs(now.value), deviation)
            has_room = result.gap is None or result.gap > notable
            result.still_improving = has_room and now.beats(self.earlier, notable)
            if result.still_improving:
                result.warnings.append(
                    f"The policy was still improving: after {self.earlier_episodes:,} episodes it "
                    f"was worth about {figure(self.earlier.value)}. Try more --episodes; with "
                    "--save and --resume, a run goes on where it stopped."
                )
