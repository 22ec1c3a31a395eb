"""Example 5.5, on which ordinary importance sampling has infinite variance."""

from functools import cache

from mcrl.models.model import Model

LEFT, RIGHT = 0, 1


@cache
def infinite_variance() -> Model:
    """One state. Left stays with probability 0.9, and else ends with +1. Right ends with 0."""
    choices = {LEFT: [(0.9, 0, 0.0, False), (0.1, 0, 1.0, True)], RIGHT: [(1.0, 0, 0.0, True)]}
    return Model({0: choices}, start=0, name="mcrl/InfiniteVariance-v0")
