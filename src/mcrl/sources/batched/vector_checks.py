"""Trying a user's vector, to see whether its episodes can repeat each other."""

from typing import Any

from mcrl.core.errors import McrlError
from mcrl.core.labels import to_label
from mcrl.sources.batched.vector_world import VectorWorld
from mcrl.sources.batched.vectors import GymVector
from mcrl.sources.stepped.wrappers import only_passes_seed_on

_STEPS, _LANES = 12, 8


def resets_soundly(world: VectorWorld) -> bool:
    """Whether the episodes that it begins unasked, and so without a seed, can be trusted."""
    vector = world.vector
    if vector.mode is None or vector.members:
        return vector.mode is not None and all(map(only_passes_seed_on, vector.members))
    seeded, unseeded = set[str](), set[str]()
    for number in range(4):
        seeded.update(_trace(world, number << 20, 0))
        unseeded.update(_trace(world, None, 0))
    return len(unseeded) > 1 or len(seeded) == 1


def check_lanes_differ(world: VectorWorld) -> list[str]:
    """For environments whose generators cannot be reached to be seeded. Returns warnings."""
    vector = world.vector
    if vector.members or vector.size == 1:
        return []
    # Given one seed, they differ only by what they draw from elsewhere.
    takes_each = isinstance(vector, GymVector) and bool(vector.call("__repr__"))
    once, again = (_trace(world, [0] * vector.size if takes_each else 0, _STEPS) for _ in range(2))
    if once != again and len(set(once)) == len(set(again)) == 1 and vector.call("__repr__"):
        raise McrlError(
            "The vector's environments all draw the same random numbers, so each episode would "
            "count many times. Processes that are forked share the state of np.random, and so do "
            "generators that are made with one seed. Draw from self.np_random, or pass the "
            "function that makes one environment."
        )
    if len(set(once)) > 1 and once == again == _trace(world, 1 << 20, _STEPS):
        return [
            "Each of the vector's environments plays the same steps whatever the seed. If they are "
            "meant to be random, episodes repeat, and the interval is too narrow."
        ]
    return []


def _trace(world: VectorWorld, seed: Any, steps: int) -> list[str]:
    """What each of the first lanes shows."""
    vector = world.vector
    vector.reset(seed)
    seen = [[to_label(row)] for row in vector.rows()[:_LANES]]
    for _ in range(steps):
        outcome = world.step_idly()
        for lane, row in enumerate(vector.rows()[:_LANES]):
            seen[lane] += [to_label(row), *(float(each[lane]) for each in outcome)]
    return list(map(repr, seen))
