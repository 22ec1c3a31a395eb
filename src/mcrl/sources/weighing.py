"""Weighing episodes towards a target policy that may not cover every state."""

import numpy as np

from mcrl.core.arrays import Flags, Floats
from mcrl.core.episodes import Episodes, Weighing
from mcrl.core.jit import kernel


def covering(episodes: Episodes, ratios: Floats) -> tuple[Weighing, int | None]:
    """A NaN ratio marks a state that the target does not cover. That matters only if the target
    would get there from an episode's start, and then the step is returned too."""
    uncovered = np.flatnonzero(np.isnan(ratios))
    if not len(uncovered):
        return Weighing(ratios), None
    unknown, openings = np.empty(episodes.steps, np.bool_), episodes.starts[:-1]
    _set_aside(ratios, episodes.last, unknown)
    reaching = openings[unknown[openings]]
    fault = int(uncovered[np.searchsorted(uncovered, reaching[0])]) if len(reaching) else None
    return Weighing(ratios, unknown), fault


@kernel
def _set_aside(ratios: Floats, last: Flags, unknown: Flags) -> None:
    """Zero each NaN, and flag the steps from which the target would get there."""
    ahead = False
    for t in range(len(ratios) - 1, -1, -1):
        uncovered = ratios[t] != ratios[t]
        ahead = uncovered or (ahead and not last[t] and ratios[t] > 0.0)
        unknown[t] = ahead
        if uncovered:
            ratios[t] = 0.0
