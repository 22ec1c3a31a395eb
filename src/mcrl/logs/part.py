"""A share of a log that holds whole episodes, and loading it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import polars as pl

from mcrl.core.arrays import Array, Flags, Ids
from mcrl.core.errors import McrlError
from mcrl.core.labels import Index, Label
from mcrl.logs.codes import number_rows
from mcrl.logs.episodes import LoggedEpisodes
from mcrl.logs.observations import as_observations
from mcrl.logs.ordering import find_changes, first_unordered, order_rows
from mcrl.logs.rows import Places
from mcrl.tables.cells import Spelling, reading
from mcrl.tables.label_cells import to_labels


class Piece(Protocol):
    def rows(self) -> pl.DataFrame: ...


@dataclass(frozen=True)
class Marks:
    """A flag for each row, packed into bits."""

    bits: bytes
    rows: int

    @staticmethod
    def pack(flags: Flags) -> "Marks":
        return Marks(np.packbits(flags).tobytes(), len(flags))

    def unpack(self) -> Flags:
        return np.unpackbits(np.frombuffer(self.bits, np.uint8), count=self.rows).view(np.bool_)


@dataclass(frozen=True)
class Share:
    """Some rows of a log. If it is known which begin an episode, their ids are not read again."""

    pieces: Sequence[Piece]
    beginnings: Marks | None = None

    def rows(self) -> pl.DataFrame:
        return pl.concat([piece.rows() for piece in self.pieces], how="vertical_relaxed")


@dataclass(frozen=True, eq=False, repr=False)
class LogPart:
    """Says where some whole episodes are. It can be pickled, and loaded in any thread."""

    name: str
    share: Share
    spellings: dict[str, Spelling]
    places: Places

    def __repr__(self) -> str:
        return f"<part of {self.name}>"

    def load(self) -> LoggedEpisodes:
        """Read, check and order the rows."""
        with reading(self.name):
            frame, beginnings = self.share.rows(), self.share.beginnings
            if beginnings is not None and beginnings.rows != frame.height:
                raise McrlError(f"{self.name} changed while it was being read.")
            rows = _OrderedRows(frame, beginnings, self.places)
            states, state_labels = self._labels(rows, "state")
            actions, action_labels = self._labels(rows, "action")
            return LoggedEpisodes(
                starts=rows.starts,
                rewards=rows.array("reward"),
                states=states,
                state_labels=state_labels,
                actions=actions,
                action_labels=action_labels,
                propensities=rows.optional("propensity"),
                target_propensities=rows.optional("target_propensity"),
                cut=rows.cut(),
                step_numbers=lambda: rows.optional("step"),
                observe=as_observations,
                locate=rows.locator,
            )

    def _labels(self, rows: "_OrderedRows", role: str) -> tuple[Ids | None, list[Label]]:
        columns = rows.columns(role)
        if not columns:
            return None, []
        codes, firsts = number_rows(columns)
        with reading(self.name, ValueError):
            cells = [to_labels(c.gather(firsts), self.spellings[c.name]) for c in columns]
        labels: list[Label] = cells[0] if len(cells) == 1 else list(zip(*cells, strict=True))
        if len(set(labels)) < len(labels):  # Such as JSON's true and 1, which Python holds equal.
            index = Index()
            codes = np.array([index.add(label) for label in labels], np.uint32)[codes]
            labels = index.labels
        return rows.arrange(codes), labels


@dataclass(frozen=True)
class _Locator:
    packed: pl.Series
    order: Ids | None
    places: Places

    def packed_place(self, row: int) -> int:
        return int(self.packed[int(row if self.order is None else self.order[row])])

    def __call__(self, row: int, role: str | None) -> str:
        return self.places.describe(self.packed_place(row), role)


class _OrderedRows:
    """A frame of checked rows, seen in order of episode and step."""

    def __init__(self, frame: pl.DataFrame, beginnings: Marks | None, places: Places) -> None:
        self._frame = frame
        self._places = places
        self._order: Ids | None = None
        steps = frame.get_column("step", default=None)
        if beginnings is not None:
            self.starts, self._order = order_rows(beginnings.unpack(), [], steps)
        elif keys := self.columns("episode"):
            self.starts, self._order = order_rows(find_changes(keys), keys, steps)
        else:
            self.starts = np.arange(frame.height + 1, dtype=np.uint32)
        self.locator = _Locator(frame["place"], self._order, places)
        if steps is not None and self._order is not None:
            self._check_repeats(self.arrange(steps.to_numpy()))

    def columns(self, role: str) -> list[pl.Series]:
        return [column for column in self._frame if column.name.startswith(f"{role} ")]

    def arrange(self, values: Array) -> Array:
        return values if self._order is None else values.take(self._order)

    def array(self, role: str) -> Array:
        return self.arrange(self._frame[role].to_numpy(writable=self._order is None))

    def optional(self, role: str) -> Array | None:
        return self.array(role) if role in self._frame else None

    def cut(self) -> Flags:
        lasts = self.starts[1:] - 1
        terminated, truncated = self._ends("terminated", lasts), self._ends("truncated", lasts)
        if terminated is not None:
            return ~terminated
        return np.zeros(len(lasts), np.bool_) if truncated is None else truncated

    def _ends(self, role: str, lasts: Ids) -> Flags | None:
        """A flag on each episode's last row, which is the only one that may have it."""
        flags = self.optional(role)
        if flags is None:
            return None
        ends = flags[lasts]
        if np.count_nonzero(flags) > np.count_nonzero(ends):
            row = int(np.setdiff1d(np.flatnonzero(flags), lasts)[0])
            raise self._places.error(
                self.locator.packed_place(row + 1),
                "episode",
                f"the row comes after the end of its episode ({self.locator(row, role)}). "
                "Give each episode an id of its own, or mend the flag.",
            )
        return ends

    def _check_repeats(self, steps: Array) -> None:
        row = first_unordered(steps, self.starts)
        if row is not None:
            earlier, later = sorted(map(self.locator.packed_place, (row - 1, row)))
            raise self._places.error(
                later,
                "step",
                f"the step is repeated in its episode (also at {self._places.describe(earlier)}). "
                "Remove the copy or, if ids are reused, name every column that tells episodes "
                "apart with --column episode=NAME.",
            )
