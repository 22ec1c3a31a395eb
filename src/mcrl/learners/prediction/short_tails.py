"""Choosing where episodes may begin to stop, from a few whole ones that a fixed seed gives."""

from contextlib import suppress
from itertools import chain, combinations

import numpy as np

from mcrl.core.arrays import Floats
from mcrl.core.chunks import Chunk
from mcrl.core.errors import McrlError
from mcrl.learners.prediction.return_bounds import ReturnBounds
from mcrl.methods.short_tails import added_variance
from mcrl.options.groups import Interval
from mcrl.sources.base import Sampler
from mcrl.sources.tails import Tails

_DISCOUNTS = (0.1, 0.05, 0.02, 0.01, 0.005, 0.002, 0.001)  # at the steps that are tried
_PILOT = Chunk(0, 0, 3), Chunk(1, 3, 17)
_FEWEST_STEPS, _MOST_STEPS = 45, 1_000_000  # in a whole episode, and in one of every policy
# Stopping may add these shares to a return's variance, and to each side of a known range.
_MORE_VARIANCE, _OVERSHOOT = 0.03, 0.02
_IF_DECLARED = 0.005  # the highest discount, as that range does not bound each reward


def shorten_tails(
    sampler: Sampler, interval: Interval, *, wants_table: bool = False, gain: float = 1.0
) -> bool:
    """Returns whether only the start's value is now right.

    Args:
        wants_table: Whether to leave the episodes whole, unless they can be far shorter.
        gain: By how much the estimator may cut the variance, which leaves less room to add any.
    """
    task, sides = sampler.task, sampler.members
    if (longest := task.tail()) is None or task.max_steps or not sides[0].takes_tails:
        return False
    tails = Tails(task.gamma, longest, longest)
    with suppress(McrlError):  # the run itself will report it, with its own seed
        tails = _stopping_early(sampler, interval, tails, _MORE_VARIANCE / gain)
    is_taken = tails.is_random or not wants_table
    for side in sides:
        side.tails = tails if is_taken else None
    return is_taken


def _stopping_early(sampler: Sampler, interval: Interval, whole: Tails, share: float) -> Tails:
    gamma, bounds = whole.gamma, [ReturnBounds(s, interval.return_range) for s in sampler.members]
    highest = min(_highest_discount(each, whole) for each in bounds)
    begins = [sampler.task.tail(each) or whole.longest for each in _DISCOUNTS if each <= highest]
    if not begins or not _FEWEST_STEPS < whole.longest <= _MOST_STEPS / len(bounds):
        return whole
    if (sides := _pilot(sampler, whole, 2 * begins[0])) is None:
        return whole
    discounts, any_vary = gamma ** np.arange(whole.longest), False
    for rewards in chain(sides, (one - other for one, other in combinations(sides, 2))):
        G = rewards @ discounts
        any_vary |= np.ptp(G) > 1e-12 * np.abs(G).max()
        while added_variance(rewards, begins[0], whole.p, gamma) > share * G.var(ddof=1):
            if not (begins := begins[1:]):
                return whole
    # Where returns do not vary here, any that do are rare, and may differ only late.
    return Tails(gamma, begins[0], whole.longest, _OVERSHOOT) if any_vary else whole


def _highest_discount(bounds: ReturnBounds, tails: Tails) -> float:
    """At which stopping may begin, if a return is to stay within the overshoot."""
    (low, high), model = bounds.start_limits, bounds.sampler.model
    highest = _IF_DECLARED if bounds.declared else 1.0
    if model is None or not (rewards := np.ptp(np.append(model.reward, 0.0))):
        return highest
    return min(highest, float(_OVERSHOOT * (high - low) * (tails.p - tails.gamma) / rewards))


def _pilot(sampler: Sampler, tails: Tails, worthwhile: int) -> list[Floats] | None:
    """Each policy's rewards, with a row for an episode. None if the first are short as it is."""
    rows: list[list[Floats]] = [[] for _ in sampler.members]
    for chunk in _PILOT:
        for side, own in zip(sampler.members, rows, strict=True):
            side.tails = tails
            for episodes in side.batches(0, chunk):
                if episodes.cut.any():  # by the source, which may have a horizon of its own
                    return None
                own += np.split(episodes.rewards.copy(), episodes.starts[1:-1])
        if max(len(row) for own in rows for row in own) < min(worthwhile, tails.longest):
            return None
    return [np.array([np.pad(row, (0, tails.longest - len(row))) for row in own]) for own in rows]
