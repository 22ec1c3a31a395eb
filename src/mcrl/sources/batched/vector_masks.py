"""The action masks of each environment in a vector, read as those of one environment are."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any

from mcrl.core.errors import McrlError
from mcrl.sources.batched.vectors import GymVector, Vector
from mcrl.sources.stepped.masks import KEYS, Masks, key_in
from mcrl.sources.stepped.world import Legal


class VectorMasks:
    def __init__(self, vector: Vector) -> None:
        self._vector, core = vector, vector.core
        prefix = "single_" if isinstance(vector, GymVector) else ""
        inner_space = getattr(core, f"{prefix}observation_space")
        is_hidden = key_in(inner_space) and not key_in(vector.observation_space)
        self._are_out_of_reach = (
            is_hidden or getattr(core, f"{prefix}action_space") != vector.action_space
        )
        self._masks = [Masks(member) for member in vector.members]
        self._stand_in: Any = None
        if not vector.members:
            self._stand_in = env = SimpleNamespace(
                action_space=vector.action_space, observation_space=inner_space
            )
            env.unwrapped, self._method = env, self._find_method()
            env.action_masks = None if self._method is None else ()
            is_taxi = any("<TaxiEnv" in text for text in vector.call("__repr__"))
            self._masks = [Masks(env, info_is_advice=is_taxi)] * vector.size
        self.only_in_info = all(masks.only_in_info for masks in self._masks)

    def legal(self) -> list[Legal] | None:
        vector = self._vector
        infos = [{KEYS[0]: mask} for mask in vector.info_masks or ()]
        if self.only_in_info and all(self._masks[0].in_info(info) is None for info in infos):
            return None
        if self._are_out_of_reach:
            raise McrlError(
                "The environments have action masks, but a wrapper around the vector hides them, "
                "or changes its actions. Wrap each environment instead or, to ignore the masks, "
                "pass --no-masks."
            )
        published = self._method() if self._stand_in and self._method else None
        legal: list[Legal] = []
        for lane, observation in enumerate(vector.rows()):
            if published is not None:
                self._stand_in.action_masks = published[lane]
            legal.append(self._masks[lane].legal(observation, infos[lane] if infos else None))
        return legal

    @contextmanager
    def listening(self) -> Iterator[None]:
        with ExitStack() as stack:
            for masks in self._masks if self._vector.members else ():
                stack.enter_context(masks.listening())
            yield

    def _find_method(self) -> Any:
        """One that gives every environment's mask."""
        vector = self._vector
        if vector.members_have(KEYS[1]):
            return lambda: vector.call(KEYS[1])
        holders = (each for each in (vector.env, vector.core) if hasattr(type(each), KEYS[1]))
        return next((getattr(holder, KEYS[1]) for holder in holders), None)
