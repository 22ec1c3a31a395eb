"""A learner's V, Q, N or C, looked up by label. It always shows the latest update."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from mcrl.core.labels import Label, show
from mcrl.learners.priors import as_key
from mcrl.results.lookup import first_entries


class LiveValues(Mapping[Any, Any]):
    """Args:
    keys: Lists those that have been met or given.
    look_up: Gives NaN for a key that has no value.
    """

    def __init__(
        self, keys: Callable[[], Iterable[Label]], look_up: Callable[[Any], float], by_action: bool
    ) -> None:
        self._keys, self._look_up, self._by_action = keys, look_up, by_action

    def __getitem__(self, given: Any) -> Any:
        key = as_key(given, self._by_action)
        if self._by_action and not (isinstance(key, tuple) and len(key) == 2):
            raise KeyError(f"{show(key)} is no key here. A key is [state, action].")
        if math.isnan(value := self._look_up(key)):
            raise KeyError(f"There is no value for {show(key)} yet. initial= would give it one.")
        return value

    def __iter__(self) -> Iterator[Any]:
        return (key for key in list(self._keys()) if not math.isnan(self._look_up(key)))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return first_entries(self)
