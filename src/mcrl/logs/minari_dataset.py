"""A Minari dataset as a table with one row a step."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mcrl.core.errors import McrlError
from mcrl.core.labels import to_label
from mcrl.logs.cells import Origin, reading
from mcrl.logs.frames import Column, MemorySheet, from_objects, is_instance

PREFIX = "minari:"
_FIELDS = {
    "state": "observations",
    "action": "actions",
    "reward": "rewards",
    "terminated": "terminations",
    "truncated": "truncations",
}
_OWN_COLUMNS = ["episode", *_FIELDS]
_STEP_BITS = 20
_DAMAGE = (ValueError, KeyError, AssertionError, ImportError)


def is_minari(source: object) -> bool:
    if isinstance(source, str):
        return source.startswith(PREFIX)
    return is_instance(source, "minari", "MinariDataset")


@dataclass(frozen=True)
class _EpisodeOrigin(Origin):
    """A dataset has no rows to point at, so a row's number packs its episode and step."""

    def where(self, row: int) -> str:
        episode, step = divmod(row, 1 << _STEP_BITS)
        return f"{self.name}, episode {episode}, step {step}"


class MinariSheet(MemorySheet):
    """Beside the usual fields, each array in the first episode's `infos` is a column."""

    def __init__(self, source: Any) -> None:
        self._dataset = _load_local(source) if isinstance(source, str) else source
        name = PREFIX + self._dataset.id
        with reading(name, *_DAMAGE):
            self._first = self._dataset[0] if len(self._dataset) else None
        infos = None if self._first is None else self._first.infos
        extra = [
            key
            for key, values in (infos or {}).items()
            if key not in (*_OWN_COLUMNS, "step") and not isinstance(values, Mapping)
        ]
        super().__init__(_EpisodeOrigin(name), [*_OWN_COLUMNS, *extra], [], self._read)

    def _read(self, position: int) -> Column:
        values, rows = [], [np.empty(0, np.int64)]
        with reading(self.name, *_DAMAGE):
            for episode in self._dataset.iterate_episodes():
                if max(len(episode), episode.id) >= 1 << _STEP_BITS:
                    raise McrlError(
                        f"{self.name} is past the limit of {1 << _STEP_BITS:,} episodes, or steps "
                        "in one. Write it as Parquet."
                    )
                rows.append((int(episode.id) << _STEP_BITS) + np.arange(len(episode)))
                values += self._values(episode, self.columns[position])
        self.row_numbers = np.concatenate(rows)
        return from_objects(values)

    def captions(self) -> list[str]:
        return []

    def examples(self, column: str) -> list[Any]:
        if column != "state" or self._first is None:
            return super().examples(column)
        return [_first_step(self._first.observations)]

    def _values(self, episode: Any, name: str) -> list[Any]:
        steps = len(episode)
        if name == "episode":
            return [int(episode.id)] * steps
        if name in _FIELDS:
            # No action follows the last observation.
            values = _by_step(getattr(episode, _FIELDS[name]))[:steps]
        else:
            values = _by_step((episode.infos or {}).get(name, []))
            # Minari's collector puts the reset's info first, and then that of each step.
            values = values[1:] if len(values) == steps + 1 else values
        if len(values) != steps:
            raise McrlError(
                f"{self.name}, episode {episode.id}: {name!r} has {len(values)} values "
                f"for {steps} steps."
            )
        return values


def _by_step(values: Any) -> list[Any]:
    """One label a step. Minari keeps a tuple or dict space as a tuple or dict of arrays."""
    if isinstance(values, Mapping):
        values = tuple(values[key] for key in sorted(values))
    if isinstance(values, tuple):
        return list(zip(*map(_by_step, values), strict=True))
    if isinstance(values, np.ndarray) and values.ndim == 1:
        return list(values.tolist())
    return [to_label(value) for value in values]


def _first_step(values: Any) -> Any:
    if isinstance(values, Mapping):
        return {key: _first_step(each) for key, each in values.items()}
    return tuple(map(_first_step, values)) if isinstance(values, tuple) else values[0]


def _load_local(source: str) -> Any:
    try:
        import minari
    except ImportError as error:
        raise McrlError(
            f"Reading {source} needs the Minari extra: pip install '.[minari]' in mcrl's folder."
        ) from error
    dataset_id = source.removeprefix(PREFIX)
    with reading(source, *_DAMAGE):
        try:
            return minari.load_dataset(dataset_id, download=False)
        except FileNotFoundError as error:
            raise McrlError(
                f"There is no local Minari dataset {dataset_id!r}. `minari list local` shows "
                f"those you have, and `minari download {dataset_id}` fetches one."
            ) from error
