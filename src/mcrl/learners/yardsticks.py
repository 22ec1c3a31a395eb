"""Setting a learned policy beside random play, and beside itself earlier in the run."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mcrl.core.arrays import Floats
from mcrl.results.types import Control

_STANDARD_ERRORS = 2
_WORTH_SAYING = 0.02  # a gain, as a share of the value or of the returns' deviation


class Worth(NamedTuple):
    value: float
    error: float = 0.0  # the standard error, which is 0 for an exact value

    @classmethod
    def of(cls, returns: Floats) -> Self:
        deviation = float(returns.std(ddof=1)) if len(returns) > 1 else math.inf
        return cls(float(returns.mean()), deviation / math.sqrt(len(returns)))

    def beats(self, other: "Worth", by: float = 0.0) -> bool:
        margin = max(by, _STANDARD_ERRORS * math.hypot(self.error, other.error))
        return self.value - other.value > margin + 1e-12 * abs(self.value)


@dataclass(frozen=True)
class Yardsticks:
    """Each is None where it has no value, or was not played."""

    random: Worth | None = None
    earlier: Worth | None = None
    earlier_episodes: int = 0

    def add_to(self, result: Control, what_to_try: str) -> None:
        result.random_value = self.random and self.random.value
        if result.value is None or result.sample is None:
            return
        deviation = float(np.std(result.sample["return"].to_numpy()))
        now = Worth(result.value, deviation / math.sqrt(result.evaluation_episodes))
        now = now if result.exact is None else Worth(result.exact)
        notable = _WORTH_SAYING * max(abs(now.value), deviation)
        result.beats_random = self.random and now.beats(self.random)
        has_room = result.gap is None or result.gap > notable
        result.still_improving = self.earlier and has_room and now.beats(self.earlier, notable)
        if self.random and not result.beats_random and result.gap != 0:
            doubt = ", as far as these episodes show" if now.error or self.random.error else ""
            result.warnings.append(
                f"The learned policy is no better than random play{doubt}: {now.value:.4g} against "
                f"{self.random.value:.4g}. Try {what_to_try}."
            )
        if self.earlier and result.still_improving:
            result.warnings.append(
                f"The policy was still improving: after {self.earlier_episodes:,} episodes it was "
                f"worth about {self.earlier.value:.4g}. Try more --episodes; with --save and "
                "--resume, a run goes on where it stopped."
            )
