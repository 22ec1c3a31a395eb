"""A vector environment as a `World`: described, kept on workers, and with its time limit moved.

Its `reset` and `step` play one episode at a time, in any one of the environments, for whatever
cannot use many: control, and a function with memory.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any, cast

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from mcrl.core.arrays import Array
from mcrl.core.seeds import derive
from mcrl.core.user_code import blaming
from mcrl.sources.batched.lanes import Outcome
from mcrl.sources.batched.vector_masks import VectorMasks
from mcrl.sources.batched.vectors import NO_LIMIT, GymVector, Vector, as_vector
from mcrl.sources.stepped.masks import NO_MASKS
from mcrl.sources.stepped.normalisers import Normalisers
from mcrl.sources.stepped.world import Legal, World

_WHILE_RUNNING = ("vector", "masks", "normalisers")


class VectorWorld(World):
    illegal_mend = NO_MASKS

    def __init__(self, env: Any, factory: Callable[[], Any] | None, masks: bool) -> None:
        self._env, self._factory, self._is_ours = env, factory, factory is not None
        self.honours_masks, self._seed = masks, 0
        self.size, self._lane = self.vector.size, 0
        self.time_limit = min((limit.steps for limit in self.vector.limits), default=None)
        self._moved_to: int | None = None
        self.warnings = self.normalisers.warnings()
        self.describe(self.vector.observation_space, self.vector.action_space)
        self._limit_counts_steps = True  # and not frames that a wrapper skips

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: value for name, value in vars(self).items() if name not in _WHILE_RUNNING}
        return kept | {"_is_ours": True} | ({"_env": None} if self._factory else {})

    @cached_property
    def vector(self) -> Vector:
        if self._env is None and self._factory is not None:
            with blaming(lambda: "A worker could not make the environments."):
                self._env = self._factory()
        return as_vector(self._env)

    @cached_property
    def masks(self) -> VectorMasks | None:
        return VectorMasks(self.vector) if self.honours_masks else None

    @cached_property
    def normalisers(self) -> Normalisers:
        return Normalisers(self.vector.layers())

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
            stack.enter_context(self.normalisers.frozen())
            stack.callback(self._move_limits, self._moved_to)
            self._move_limits(limit if limit and self._limit_counts_steps else NO_LIMIT)
            yield

    def _move_limits(self, steps: int | None) -> None:
        """None puts them back."""
        for limit in self.vector.limits:
            limit.move(steps or limit.steps)
        self._moved_to = steps

    def find_what_limits_count(self) -> None:
        self.seed_all(0)
        if (before := self.vector.elapsed()) is not None:
            self.step_idly()
            self._limit_counts_steps = before == 0 and (self.vector.elapsed() or 0) <= 1

    def step_idly(self) -> Any:
        return self._step_all(self.to_natives(self.idle_actions(self.legal_in_all())))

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
        self._lane = derive(self._seed, "lane") % self.size
        self.seed_all(self._seed)
        return self.vector.rows()[self._lane], None

    def stepper(self) -> Callable[[Any], tuple[Any, Any, Any, Any, Any]]:
        return self._step_one

    def _step_one(self, action: Any) -> tuple[Any, Any, Any, Any, Any]:
        idle = self.idle_actions(self.legal_in_all())
        actions = idle if self.free else [self.native_actions[number] for number in idle]
        actions[self._lane] = action
        outcome = [each[self._lane] for each in self._step_all(self.vector.stack_of(actions))]
        return self.vector.rows()[self._lane], outcome[0], outcome[1], outcome[2], None

    def _step_all(self, actions: Any) -> Outcome:
        vector = self.vector
        _, terminated, truncated = outcome = vector.step(actions)
        if vector.mode is AutoresetMode.DISABLED and (done := terminated | truncated).any():
            cast(GymVector, vector).reset(None, done)
        return outcome

    def restricts_actions(self) -> bool:
        return self.masks is not None

    def legal(self, observation: Any, info: Any) -> Legal:
        legal = self.legal_in_all()
        return None if legal is None else legal[self._lane]

    def close(self) -> None:
        if self._is_ours and self._env is not None:
            self._is_ours = False
            self._env.close()
