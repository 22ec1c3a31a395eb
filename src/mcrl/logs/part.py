"""A part of a log that holds whole episodes, and loading it."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from mcrl.core.arrays import Array, Flags, Ids, Ints
from mcrl.core.episodes import NO_FLOATS, NO_IDS
from mcrl.core.errors import McrlError
from mcrl.core.labels import Index, Label, show
from mcrl.core.seeds import derive
from mcrl.logs.blocks import Block
from mcrl.logs.cells import reading
from mcrl.logs.codes import number_rows
from mcrl.logs.episodes import LoggedEpisodes
from mcrl.logs.label_cells import MISSING, to_labels, with_short_floats
from mcrl.logs.observations import DECIMAL, Observer
from mcrl.logs.roles import SEGMENT
from mcrl.logs.rows import PLACE, ROW_BITS, RowReader
from mcrl.logs.steps import DAY

# Times of day that are out of order and further apart than this may lie either side of midnight.
_SAME_DAY = DAY // 4


@dataclass(frozen=True, eq=False, repr=False)
class LogPart:
    """Says where some whole episodes are. It can be pickled, and loaded in any thread."""

    name: str
    blocks: Sequence[Block]
    reader: RowReader
    observer: Observer
    is_dealt: bool = False
    beginnings: pl.Series | None = None  # The rows that begin an episode, if they are known.
    begun_by: float | None = None  # Episodes whose first step is later are left out.

    def __repr__(self) -> str:
        return f"<part of {self.name}>"

    def load(self) -> LoggedEpisodes:
        """Read, check and order the rows."""
        with reading(self.name):
            rows, starts, cut = self.in_order(self.reader.roles)
            states, state_labels = self._labels(rows, "state")
            actions, action_labels = self._labels(rows, "action")
            firsts = rows[starts[:-1]] if SEGMENT in self.reader.roles else rows
            segments, segment_labels = self._labels(firsts, SEGMENT)
            clusters = self._clusters(rows, starts)
        is_number = "step" in rows and self.reader.steps.meaning == "number"
        return LoggedEpisodes(
            starts=starts,
            rewards=rows["reward"].to_numpy(writable=True),
            states=states,
            state_labels=state_labels,
            actions=actions,
            action_labels=action_labels,
            propensities=_optional(rows, "propensity"),
            target_propensities=[
                each.to_numpy(writable=True) for each in columns_of(rows, "target_propensity")
            ],
            covariates=[
                each.alias(self.reader.fields[0][each.name])
                for each in columns_of(rows, "covariate")
            ],
            clusters=clusters,
            segments=segments if segment_labels else None,
            segment_labels=segment_labels,
            cut=cut,
            logged_steps=partial(_whole_numbers, rows["step"] if is_number else None),
            observe=self.observer,
            locate=partial(self._locate, rows[PLACE]),
        )

    def in_order(self, roles: Collection[str]) -> tuple[pl.DataFrame, Ids, Flags]:
        """The rows by episode and step, where each episode starts, and which ones are cut."""
        rows, starts = self._by_episode([*roles, PLACE])
        if "step" in rows and (falls := _falls(rows["step"], starts)).any():
            rows = self._by_step(rows, starts, falls)
        if self.begun_by is not None:
            early, lengths = rows["step"].to_numpy()[starts[:-1]] <= self.begun_by, np.diff(starts)
            rows, starts = rows.filter(np.repeat(early, lengths)), _starts(lengths[early])
        ends = {role: self._ends(rows, starts, role) for role in ("terminated", "truncated")}
        return rows, starts, ~ends["terminated"] if "terminated" in rows else ends["truncated"]

    def _by_episode(self, roles: Collection[str]) -> tuple[pl.DataFrame, Ids]:
        """Episodes come in the order of their first rows, and each one's rows keep their own."""
        if self.beginnings is not None:
            rows = self.reader.read(self.blocks, set(roles) - {"episode"})
            return rows, np.append(self.beginnings.arg_true(), np.uint32(rows.height))
        rows = self.reader.read(self.blocks, roles)
        if not (ids := columns_of(rows, "episode")):
            return rows, np.arange(rows.height + 1, dtype=np.uint32)
        episodes, _ = number_rows(ids)
        rows = rows.drop(column.name for column in ids)
        if (episodes[1:] < episodes[:-1]).any():
            # With each row's number packed below its key, a plain sort is a stable one.
            packed = episodes.astype(np.int64) << 32 | np.arange(rows.height)
            rows = reordered(rows, np.sort(packed).astype(np.uint32))
        return rows, _starts(np.bincount(episodes))

    def _by_step(self, rows: pl.DataFrame, starts: Ids, falls: Flags) -> pl.DataFrame:
        episodes = np.repeat(np.arange(len(starts) - 1, dtype=np.uint32), np.diff(starts))
        rows = rows.with_columns(episode=episodes)
        if self.reader.steps.meaning == "time of day":
            spans = rows.select((pl.max("step") - pl.min("step")).over("episode"))[1:, 0]
            if (doubtful := falls & (spans > _SAME_DAY).to_numpy()).any():
                raise McrlError(
                    f"{self._locate(rows[PLACE], doubtful.argmax() + 1, 'step')}: the time is "
                    "ambiguous: it is not after that of its episode's row before, so it may be on "
                    "the next day. Add the date, as in 2024-02-01 00:03."
                )
        rows = rows.sort("episode", "step")
        if (repeats := _falls(rows["step"], starts)).any():
            places = rows[PLACE].slice(int(repeats.argmax()), 2).sort()
            raise McrlError(
                f"{self._locate(places, 1, 'step')}: the step is repeated in its episode (also at "
                f"{self._locate(places, 0, None)}). Remove the copy or, if ids are reused, name "
                "every column that tells episodes apart with --column episode=NAME."
                + _hint_at_own_ids(places)
            )
        return rows

    def _ends(self, rows: pl.DataFrame, starts: Ids, role: str) -> Flags:
        """A flag on each episode's last row, which is the only one that may have it."""
        if role not in rows:
            return np.zeros(len(starts) - 1, np.bool_)
        flags, lasts = rows[role].to_numpy(), starts[1:] - 1
        if np.count_nonzero(flags) > np.count_nonzero(ends := flags[lasts]):
            places = rows[PLACE].slice(int(np.setdiff1d(np.flatnonzero(flags), lasts)[0]), 2)
            raise McrlError(
                f"{self._locate(places, 1, 'episode')}: the row comes after the end of its episode "
                f"({self._locate(places, 0, role)}). Give each episode an id of its own, or mend "
                "the flag." + _hint_at_own_ids(places)
            )
        return ends

    def _labels(self, rows: pl.DataFrame, role: str) -> tuple[Ids, list[Label]]:
        if not (columns := columns_of(rows, role)):
            return NO_IDS, []
        codes, firsts = number_rows(columns)
        cells = []
        for column in columns:
            spelling = self.reader.spellings[column.name]
            distinct = column.head(int(firsts[-1]) + 1)[firsts]  # This joins all the chunks.
            if isinstance(distinct.dtype, pl.Categorical):
                distinct = distinct.cast(pl.String)
            with reading(self.name, ValueError):
                cells.append(to_labels(distinct, spelling))
            if distinct.dtype == pl.String and spelling != "literal":
                self._check_none_missing(cells[-1], rows[PLACE], firsts, role)
        labels: list[Label] = cells[0] if len(cells) == 1 else list(zip(*cells, strict=True))
        if role == "state" and self.observer.has_short_floats:
            labels = list(map(with_short_floats, labels))
        if len(set(labels)) < len(labels):  # Such as JSON's true and 1, which Python holds equal.
            index = Index()
            codes, labels = index.add_all(labels).astype(np.uint32)[codes], index.labels
        return codes, labels

    def _clusters(self, rows: pl.DataFrame, starts: Ids) -> Ints | None:
        """A key for each episode's, which is the same in every part, format and release."""
        if not (columns := columns_of(rows, "cluster")):
            return None
        codes, firsts = number_rows(columns)
        if (moves := codes != np.repeat(codes[starts[:-1]], np.diff(starts))).any():
            raise McrlError(
                f"{self._locate(rows[PLACE], moves.argmax(), 'cluster')}: the cluster is not that "
                "of its episode's first row. An episode must lie in one cluster."
            )
        ids = zip(*(column[firsts].cast(pl.String).to_list() for column in columns), strict=True)
        keys: Ints = np.array([derive(0, *each) >> 1 for each in ids], np.int64)[codes[starts[:-1]]]
        return keys

    def _check_none_missing(
        self, labels: list[Label], places: pl.Series, firsts: Ids, role: str
    ) -> None:
        """`NA` may be a name among names, but among numbers it is a blank."""
        missing = set(labels).intersection(MISSING)
        others = set(labels) - missing if missing else ()
        if others and all(DECIMAL.fullmatch(str(label)) for label in others):
            code = min(map(labels.index, missing))
            raise McrlError(
                f"{self._locate(places, firsts[code], role)}: {show(labels[code])} stands for a "
                f"blank in a column of numbers. Fill it in or, if it is a true {role}, rename it."
            )

    def _locate(self, places: pl.Series, row: int | np.integer, role: str | None) -> str:
        return self.reader.describe(places[int(row)], role)


class Parts(list[LogPart]):
    """A log's parts, with what was learned in making them."""

    rows = 0  # How many steps the log has.
    left_out = 0  # How many episodes began too late for the horizon.
    running = 0  # About how many of the others may not have ended.
    split = ""  # Changes if the same log could be cut into other parts.


def columns_of(rows: pl.DataFrame, role: str) -> list[pl.Series]:
    return [column for column in rows if column.name.startswith(f"{role} ")]


def reordered(columns: Iterable[pl.Series], order: Ids) -> pl.DataFrame:
    """A column at a time, which is then still in the cache from joining its chunks."""
    return pl.DataFrame([column.rechunk()[order] for column in columns])


def _optional(rows: pl.DataFrame, role: str) -> Array:
    return rows[role].to_numpy(writable=True) if role in rows else NO_FLOATS


def _whole_numbers(steps: pl.Series | None) -> Ints | None:
    if steps is None or not (whole := steps.cast(pl.Int64, strict=False)).eq_missing(steps).all():
        return None
    return whole.to_numpy(writable=True)


def _starts(lengths: Array) -> Ids:
    return np.append(0, lengths.cumsum()).astype(np.uint32)


def _falls(steps: pl.Series, starts: Ids) -> Flags:
    """For each row but the first, whether its step is not after the one before in its episode."""
    steps = steps.rechunk()
    flags: Flags = (steps[1:] <= steps[:-1]).to_numpy(writable=True)
    flags[starts[1:-1] - 1] = False
    return flags


def _hint_at_own_ids(places: pl.Series) -> str:
    if places[0] >> ROW_BITS == places[1] >> ROW_BITS:
        return ""
    return " If each file has its own ids, pass --ids-per-file."
