"""What is known of how large an episode's weight can be: declared, or worked out."""

import math
from typing import Literal, NamedTuple

from mcrl.learners.prediction.estimates import Estimates
from mcrl.sources.base import KnownRule, Sampler

_UNLIKELY_Z = 4


class Design(NamedTuple):
    max_weight: float | None = None  # With it, the weights are known to average 1.
    origin: Literal["declared", "derived"] | None = None
    how: str = ""  # it was derived
    assumes_actions: bool = False
    rounding: float = 0.0  # by which the mean weight may be off, as propensities were typed
    length: int | None = None  # the most steps of an episode


def design_of(estimates: Estimates, sampler: Sampler, declared: float | None) -> Design:
    target, extras = estimates.start.how.target, estimates.extras
    if target is None:
        return Design()
    length = extras.set_length(estimates.episodes) or sampler.task.horizon
    rule = sampler.known_rule(target, estimates.audit)
    if extras.most_ratio < math.inf:
        rule = KnownRule(extras.most_ratio, "the behaviour is given")
    design = Design(declared, "declared" if declared else None, length=length)
    if rule is None or length is None:
        return design
    design = design._replace(rounding=(1 + rule.rounding) ** min(length, 10) - 1)
    # A bound above the number of episodes would narrow nothing.
    if declared or length * math.log(rule.most_ratio) > math.log(estimates.episodes):
        return design
    bound, size = rule.most_ratio**length, estimates.episodes
    if extras.clusters is not None:
        size = int(extras.clusters.as_logged.effective_size)
    chance = _UNLIKELY_Z * math.sqrt(max(bound - 1, 0) / size) + design.rounding + 1e-9
    if not abs(estimates.start.first.mean_weight()[0] - 1) <= chance:
        return design
    return design._replace(
        max_weight=bound, origin="derived", how=rule.how, assumes_actions=rule.assumes_actions
    )
