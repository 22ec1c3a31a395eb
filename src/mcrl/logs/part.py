"""A share of a log that holds whole episodes, and loading it."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from mcrl.core.arrays import Array, Flags, Ids, Ints
from mcrl.core.errors import McrlError
from mcrl.core.labels import Index, Label, show
from mcrl.logs.blocks import reading
from mcrl.logs.codes import number_rows
from mcrl.logs.episodes import LoggedEpisodes
from mcrl.logs.label_cells import MISSING, shortened, to_labels
from mcrl.logs.observations import DECIMAL, Observer
from mcrl.logs.ordering import group_rows, sort_steps, starts_of, unordered
from mcrl.logs.rows import PLACE, ROW_BITS, Places
from mcrl.logs.sheet import Spelling
from mcrl.logs.splitting import Share
from mcrl.logs.steps import StepFormat
from mcrl.logs.stretches import read_all
from mcrl.logs.times import DAY

# Times of day that are out of order and further apart than this may lie either side of midnight.
_SAME_DAY = DAY // 4


@dataclass(frozen=True, eq=False, repr=False)
class LogPart:
    """Says where some whole episodes are. It can be pickled, and loaded in any thread."""

    name: str
    share: Share
    roles: tuple[str, ...]
    spellings: dict[str, Spelling]
    steps: StepFormat
    places: Places
    observer: Observer
    begun_by: float | None = None  # Episodes whose first step is later are left out.

    def __repr__(self) -> str:
        return f"<part of {self.name}>"

    def load(self) -> LoggedEpisodes:
        """Read, check and order the rows."""
        with reading(self.name):
            rows = OrderedRows(self, self.roles)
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
                cut=rows.cut,
                step_numbers=rows.step_numbers,
                observe=self.observer,
                locate=rows.locate,
            )

    def _labels(self, rows: "OrderedRows", role: str) -> tuple[Ids | None, list[Label]]:
        columns = rows.columns(role)
        if not columns:
            return None, []
        codes, firsts = number_rows(columns)
        arranged = rows.arrange(codes)
        columns = [column.head(int(firsts[-1]) + 1).gather(firsts) for column in columns]
        columns = [c.cast(pl.String) if isinstance(c.dtype, pl.Categorical) else c for c in columns]
        with reading(self.name, ValueError):
            cells = [to_labels(column, self.spellings[column.name]) for column in columns]
        for column, own in zip(columns, cells, strict=True):
            if column.dtype == pl.String and self.spellings[column.name] != "literal":
                self._check_none_missing(own, firsts, rows, role)
        labels: list[Label] = cells[0] if len(cells) == 1 else list(zip(*cells, strict=True))
        if role == "state" and self.observer.has_short_floats:
            labels = list(map(shortened, labels))
        if self.begun_by is not None:
            used, arranged = np.unique(arranged, return_inverse=True)
            labels = [labels[code] for code in used]
        if len(set(labels)) < len(labels):  # Such as JSON's true and 1, which Python holds equal.
            index = Index()
            arranged, labels = index.add_all(labels)[arranged], index.labels
        return arranged.astype(np.uint32, copy=False), labels

    def _check_none_missing(
        self, labels: list[Label], firsts: Ids, rows: "OrderedRows", role: str
    ) -> None:
        """`NA` may be a name among names, but among numbers it is a blank."""
        missing = set(labels).intersection(MISSING)
        others = set(labels) - missing if missing else ()
        if others and all(DECIMAL.fullmatch(str(label)) for label in others):
            code = min(map(labels.index, missing))
            raise self.places.error(
                int(rows.places[int(firsts[code])]),
                role,
                f"{show(labels[code])} stands for a blank in a column of numbers. Fill it in or, "
                f"if it is a true {role}, rename it.",
            )


class OrderedRows:
    """Some roles of a part, seen in order of episode and step."""

    def __init__(self, part: LogPart, roles: Collection[str]) -> None:
        self._part, beginnings = part, part.share.beginnings
        wanted = [role for role in roles if role != "episode" or beginnings is None]
        self._frame = read_all(part.share.stretches, wanted)
        self._order: Ints | None = None
        if beginnings is not None:
            self.starts = starts_of(beginnings.to_numpy())
        elif ids := self.columns("episode"):
            self.starts, self._order = group_rows(pl.DataFrame(ids))
        else:
            self.starts = np.arange(self._frame.height + 1, dtype=np.uint32)
        if "step" in self._frame:
            self._order_steps()
        self.cut = self._find_cuts()
        if part.begun_by is not None:
            self._keep(self.array("step")[self.starts[:-1]] <= part.begun_by)

    @cached_property
    def places(self) -> pl.Series:
        """Only a message needs these."""
        with reading(self._part.name):
            return read_all(self._part.share.stretches, [PLACE]).to_series()

    def locate(self, row: int, role: str | None) -> str:
        return self._part.places.describe(self._place(row), role)

    def columns(self, role: str) -> list[pl.Series]:
        return [column for column in self._frame if column.name.startswith(f"{role} ")]

    def arrange(self, values: Array) -> Array:
        return values if self._order is None else values.take(self._order)

    def array(self, role: str) -> Array:
        return self.arrange(self._frame[role].to_numpy(writable=self._order is None))

    def optional(self, role: str) -> Array | None:
        return self.array(role) if role in self._frame else None

    def step_numbers(self) -> Ints | None:
        if "step" not in self._frame or self._part.steps.meaning != "number":
            return None
        steps = self._frame["step"]
        whole = steps.cast(pl.Int64, strict=False)
        return (
            self.arrange(whole.to_numpy(writable=True)) if whole.eq_missing(steps).all() else None
        )

    def _place(self, row: int) -> int:
        return int(self.places[int(row if self._order is None else self._order[row])])

    def _keep(self, episodes: Flags) -> None:
        lengths = np.diff(self.starts)
        rows = np.flatnonzero(np.repeat(episodes, lengths))
        self._order = rows if self._order is None else self._order[rows]
        self.starts = np.append(0, lengths[episodes].cumsum()).astype(np.uint32)
        self.cut = self.cut[episodes]

    def _order_steps(self) -> None:
        steps = self.array("step")
        falls = unordered(steps, self.starts)
        if not falls.any():
            return
        if self._part.steps.meaning == "time of day":
            self._check_one_day(steps, falls)
        order = sort_steps(steps, self.starts)
        self._order = order if self._order is None else self._order[order]
        repeats = unordered(steps[order], self.starts)
        if repeats.any():
            row = int(repeats.argmax())
            earlier, later = sorted(map(self._place, (row, row + 1)))
            raise self._part.places.error(
                later,
                "step",
                "the step is repeated in its episode (also at "
                f"{self._part.places.describe(earlier)}). Remove the copy or, if ids are reused, "
                "name every column that tells episodes apart with --column episode=NAME."
                + _hint_at_own_ids(earlier, later),
            )

    def _check_one_day(self, steps: Array, falls: Flags) -> None:
        firsts = self.starts[:-1].astype(np.intp)
        spans = np.maximum.reduceat(steps, firsts) - np.minimum.reduceat(steps, firsts)
        doubtful = falls & np.repeat(spans > _SAME_DAY, np.diff(self.starts))[1:]
        if doubtful.any():
            raise self._part.places.error(
                self._place(int(doubtful.argmax()) + 1),
                "step",
                "the time is ambiguous: it is not after that of its episode's row before, so it "
                "may be on the next day. Add the date, as in 2024-02-01 00:03.",
            )

    def _find_cuts(self) -> Flags:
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
            raise McrlError(
                f"{self.locate(row + 1, 'episode')}: the row comes after the end of its episode "
                f"({self.locate(row, role)}). Give each episode an id of its own, or mend the flag."
                + _hint_at_own_ids(self._place(row), self._place(row + 1))
            )
        return ends


def _hint_at_own_ids(one: int, other: int) -> str:
    if one >> ROW_BITS == other >> ROW_BITS:
        return ""
    return " If each file has its own ids, pass --ids-per-file."
