"""A vector environment as a `World`: described, kept on workers, and with its time limit moved.

Its `reset` and `step` play one episode at a time in the first environment, for whatever cannot
use many: control, and a function with memory.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from mcrl.core.arrays import Array
from mcrl.core.generators import Generators
from mcrl.core.labels import to_label
from mcrl.core.seeds import derive
from mcrl.core.user_code import blame
from mcrl.sources.batched.vector_masks import VectorMasks
from mcrl.sources.batched.vectors import NO_LIMIT, GymVector, Vector, as_vector
from mcrl.sources.stepped.masks import NO_MASKS
from mcrl.sources.stepped.world import Legal, World
from mcrl.sources.stepped.wrappers import only_passes_seed_on

_WHILE_RUNNING = ("vector", "masks")


class VectorWorld(World):
    illegal_mend = NO_MASKS

    def __init__(self, env: Any, factory: Callable[[], Any] | None, masks: bool) -> None:
        self._env, self._factory, self._is_ours = env, factory, factory is not None
        self.honours_masks, self._seed = masks, 0
        self.size, self.time_limit = self.vector.size, self.vector.time_limit()
        self.describe(self.vector.observation_space, self.vector.action_space)
        self._limit_counts_steps = True  # and not frames that a wrapper skips

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: value for name, value in vars(self).items() if name not in _WHILE_RUNNING}
        return kept | {"_is_ours": True} | ({"_env": None} if self._factory else {})

    @cached_property
    def vector(self) -> Vector:
        if self._env is None and self._factory is not None:
            try:
                self._env = self._factory()
            except Exception as error:
                raise blame(error, "A worker could not make the environments.") from error
        return as_vector(self._env)

    @cached_property
    def masks(self) -> VectorMasks | None:
        return VectorMasks(self.vector) if self.honours_masks else None

    @property
    def code(self) -> Any:
        return self.vector.env, self._factory

    @contextmanager
    def running(self, limit: int | None = None) -> Iterator[None]:
        """With the time limit lifted or, where it counts the steps that we do, moved to `limit`."""
        vector = self.vector
        with ExitStack() as stack:
            stack.enter_context(vector.evaluating())
            if self.masks is not None:
                stack.enter_context(self.masks.listening())
            if self.time_limit is not None:
                stack.callback(vector.set_time_limit, vector.time_limit() or self.time_limit)
                vector.set_time_limit(limit if limit and self._limit_counts_steps else NO_LIMIT)
            yield

    def try_out(self) -> bool:
        """Find what its time limit counts. Returns whether the episodes that it begins unasked,
        and so without a seed, can be trusted to differ."""
        vector = self.vector

        def starts(seed: int | None) -> set[str]:
            vector.reset(seed)
            return {repr(to_label(row)) for row in vector.rows()[:16]}

        with self.running(), Generators().seeded(0, {"": self.code}):
            self.seed_all(0)
            if (before := vector.elapsed()) is not None:
                vector.step(self.to_natives(self.idle_actions(self.legal_in_all())))
                self._limit_counts_steps = before == 0 and (vector.elapsed() or 0) <= 1
            if vector.mode is None or vector.members:
                return vector.mode is not None and all(map(only_passes_seed_on, vector.members))
            seeded, unseeded = zip(
                *((starts(n << 20), starts(None)) for n in range(4)), strict=True
            )
        return len(set().union(*unseeded)) > 1 or len(set().union(*seeded)) == 1

    def seed_all(self, seed: int) -> None:
        """Each environment adds its own number to it, and some refuse a seed past 31 bits."""
        self.vector.reset(seed % 2**30)

    def legal_in_all(self) -> list[Legal] | None:
        return None if self.masks is None else self.masks.legal()

    def idle_actions(self, legal: list[Legal] | None) -> Any:
        """One for each environment, for those whose steps do not count."""
        each = legal or [None] * self.size
        if self.free is None:
            return np.array([allowed[0] if allowed else 0 for allowed in each])
        rng = np.random.default_rng(0)
        return [self.free.draw(rng, allowed or None) for allowed in each]

    def to_natives(self, actions: Any) -> Any:
        """From a number for each environment, or a free action, to what `step` takes."""
        if self.free is not None:
            return actions if isinstance(actions, np.ndarray) else self.vector.stack_of(actions)
        if isinstance(space := self.action_space, spaces.Discrete):
            natives: Array = actions + space.start
            return natives.astype(space.dtype, copy=False)
        return self.vector.stack_of([self.native_actions[number] for number in actions.tolist()])

    def reset(self, seed: int | None) -> tuple[Any, Any]:
        self._seed = derive(self._seed) >> 1 if seed is None else seed
        self.seed_all(self._seed)
        return self.vector.rows()[0], None

    def stepper(self) -> Callable[[Any], tuple[Any, Any, Any, Any, Any]]:
        return self._step_first

    def _step_first(self, action: Any) -> tuple[Any, Any, Any, Any, Any]:
        vector, others = self.vector, self.idle_actions(self.legal_in_all())[1:]
        others = others if self.free else [self.native_actions[number] for number in others]
        rewards, terminated, truncated = vector.step(vector.stack_of([action, *others]))
        observation, done = vector.rows()[0], terminated | truncated
        if isinstance(vector, GymVector) and vector.mode is AutoresetMode.DISABLED and done.any():
            vector.reset(None, done)
        return observation, rewards[0], terminated[0], truncated[0], None

    def restricts_actions(self) -> bool:
        return self.masks is not None

    def legal(self, observation: Any, info: Any) -> Legal:
        return (self.legal_in_all() or [None])[0]

    def close(self) -> None:
        if self._is_ours and self._env is not None:
            self._is_ours = False
            self._env.close()
