"""A vector environment as lanes. It begins episodes by itself, and steps every lane each time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from mcrl.core.arrays import Flags, Ints
from mcrl.core.episodes import NO_INTS
from mcrl.core.generators import Generators, seeder_of
from mcrl.core.seeds import derive
from mcrl.core.user_code import blaming
from mcrl.sources.batched.lanes import Lanes, Outcome, stack_for
from mcrl.sources.batched.vector_checks import check_lanes_differ, resets_soundly
from mcrl.sources.batched.vector_world import VectorWorld
from mcrl.sources.batched.vectors import GymVector
from mcrl.sources.stepped.world import Legal
from mcrl.sources.task import Cutoff


def _failure() -> str:
    return "The vector of environments failed."


class VectorLanes(Lanes):
    world: VectorWorld
    steps_idle_lanes, can_pair = True, False

    @contextmanager
    def running(self, episodes: int, cutoff: Cutoff) -> Iterator[int]:
        with blaming(_failure), self.world.running(cutoff.window + cutoff.tail):
            yield self.world.size

    def begin(self, seed: int, first: int) -> None:
        self._resetting = NO_INTS
        self.world.seed_all(derive(seed, first, "environments"))

    def each(self, rows: Ints) -> Sequence[Any]:
        seen = self.world.vector.observations
        if type(seen) is np.ndarray:
            return seen[rows].tolist() if seen.ndim == 1 else list(seen[rows])
        every = self.world.vector.rows()
        return [every[lane] for lane in rows.tolist()]

    def stacked(self, rows: Ints | None) -> Any:
        seen = self.world.vector.observations
        if rows is None or type(seen) is np.ndarray:
            return seen if rows is None else seen.take(rows, axis=0)
        return stack_for(self.world.observation_space, self.each(rows))

    def legal(self, live: Flags) -> list[Legal] | None:
        return self.world.legal_in_all()

    def step(self, actions: Any, live: Flags, last: Flags | None) -> Outcome:
        return self.world.vector.step(self.world.to_natives(actions))

    def ready(self, done: Ints, cut: Ints) -> Ints:
        vector = self.world.vector
        if vector.mode is AutoresetMode.NEXT_STEP:  # the step after an ending is a filler
            done, self._resetting = self._resetting, done
        elif vector.mode is AutoresetMode.DISABLED and len(done := np.append(done, cut)):
            assert isinstance(vector, GymVector)
            vector.reset(None, np.isin(np.arange(vector.size), done))
        return done


class UsersVectorLanes(VectorLanes):
    are_alike = False

    def __init__(self, world: VectorWorld) -> None:
        self.world = world
        self.most = self.fewest = world.size
        self.description = f"The vector's {world.size:,} environments were stepped together."
        with blaming(_failure), world.running(), Generators().seeded(0, {"": world.code}):
            world.find_what_limits_count()
            self.can_refill, self.warnings = resets_soundly(world), check_lanes_differ(world)


class OwnVectorLanes(VectorLanes):
    """An environment's own vector form, which is made as wide as each round can use."""

    def __init__(self, make: Callable[[int], Any], most: int, masks: bool) -> None:
        self._make, self.most, self._masks = make, most, masks
        self.description = f"Its own vector form stepped up to {most:,} environments together."
        self._made: dict[int, tuple[VectorWorld, Callable[[int], None]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return OwnVectorLanes, (self._make, self.most, self._masks)

    @contextmanager
    def running(self, episodes: int, cutoff: Cutoff) -> Iterator[int]:
        # Few widths, since some forms are compiled anew for each.
        width = min(self.most, 1 << (episodes - 1).bit_length())
        if width not in self._made:
            with blaming(_failure):
                world = VectorWorld(self._make(width), lambda: None, self._masks)
            self._made[width] = world, seeder_of({"": world.code})
        self.world, self._seed_own = self._made[width]
        self.can_refill = self.world.vector.mode is not None
        with super().running(episodes, cutoff):
            yield width

    def begin(self, seed: int, first: int) -> None:
        self._seed_own(derive(seed, first))
        super().begin(seed, first)

    def close(self) -> None:
        while self._made:
            self._made.popitem()[1][0].close()
