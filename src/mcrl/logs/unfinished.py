"""Episodes that were still running when the log was exported.

Where steps are dates and episodes begin on many of them, the export stops the late ones short.
Leaving out just those would keep the short episodes and lose the long. So, under a horizon, all
that began too late to have had the time for it are left out, whatever became of them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from mcrl.core.arrays import Array, Flags, Floats, Ints
from mcrl.core.errors import McrlError
from mcrl.logs.part import LogPart, OrderedRows
from mcrl.logs.roles import FLAG_ROLES
from mcrl.logs.splitting import Way

_PEEK = 1000


@dataclass(frozen=True)
class Selection:
    parts: Sequence[LogPart]
    left_out: int = 0
    running: int = 0  # About how many of those that count may not have ended.


@dataclass(frozen=True)
class _Timeline:
    """A fair sample of a log's episodes, each of which stands for `weight` of them."""

    firsts: Array
    lasts: Array
    lengths: Ints
    cut: Flags
    gaps: Array  # Between the steps of an episode, sorted.
    end: float  # The last step in the log.
    weight: int

    def begin_together(self) -> bool:
        """Whether nearly all begin within one step of the first."""
        delay = np.quantile(self.firsts - self.firsts.min(), 0.9, method="higher")
        return not len(self.gaps) or delay <= np.quantile(self.gaps, 0.99, method="lower")

    def chance_of_waiting(self) -> Floats:
        """For each episode, the share of gaps that are longer than its silence so far."""
        shorter = np.searchsorted(self.gaps, self.end - self.lasts, side="right")
        return 1 - shorter / len(self.gaps) if len(self.gaps) else np.zeros(len(shorter))

    def running(self, horizon: int | None) -> float:
        """About how many have steps to come, going by how often those of each length went on."""
        waiting = np.bincount(self.lengths, self.chance_of_waiting())
        stopped = np.bincount(self.lengths)
        went_on = len(self.lengths) - stopped.cumsum()
        going_on = went_on / np.maximum(went_on + stopped - waiting, 1)
        return float((waiting * going_on)[:horizon].sum()) * self.weight

    def negligible(self) -> float:
        """So few episodes move the mean by less than its standard error."""
        return max(2, math.sqrt(len(self.lengths) * self.weight) / 2)


def select_finished(parts: Sequence[LogPart], way: Way, horizon: int | None) -> Selection:
    """The episodes that can count. Raises if many were still running and there is no horizon."""
    first, flagged = parts[0], "terminated" in parts[0].roles
    if "step" not in first.roles or first.steps.meaning == "time of day":
        return Selection(parts)
    # With flags, unfinished episodes are refused in any case, so a large log is spared the search.
    if (flagged and horizon is None and way != "whole") or _all_begin_alike(parts):
        return Selection(parts)
    timeline = _sample(parts, way)
    if flagged or timeline.cut.any():
        return _select_by_flags(parts, timeline, horizon)
    running = timeline.running(horizon)
    if running <= timeline.negligible():
        return Selection(parts)
    if horizon is not None:
        longest = timeline.lengths == timeline.lengths.max()
        if timeline.chance_of_waiting()[longest].mean() < 0.5:  # Episodes go no further.
            horizon = min(horizon, int(timeline.lengths.max()))
        if selection := _select_early(parts, horizon, timeline.end, 0.999):
            return selection
    if timeline.begin_together():
        return Selection(parts, running=round(running))
    mend = (
        "If every episode had ended, pass --complete (in Python, complete=True), or add a "
        "terminated column."
    )
    raise McrlError(f"{_refusal(first, timeline, running, horizon)} {mend}")


def _select_by_flags(
    parts: Sequence[LogPart], timeline: _Timeline, horizon: int | None
) -> Selection:
    """Cuts that the export does not explain are left for the run to refuse."""
    short = timeline.cut & (timeline.lengths < (horizon or timeline.lengths.max()))
    by_export = timeline.chance_of_waiting()[short] > 0
    if not by_export.any() or (timeline.firsts == timeline.firsts[0]).all():
        return Selection(parts)
    if horizon is not None and (selection := _select_early(parts, horizon, timeline.end, 1)):
        return selection
    if not by_export.all():
        return Selection(parts)
    raise McrlError(_refusal(parts[0], timeline, short.sum() * timeline.weight, horizon))


def _refusal(part: LogPart, timeline: _Timeline, running: float, horizon: int | None) -> str:
    longest, count = int(timeline.lengths.max()), len(timeline.lengths) * timeline.weight
    mend = "Pass --horizon H"
    if horizon is not None:
        mend = f"None began early enough for {horizon:,} steps. Pass a lower --horizon H"
    return (
        f"The episodes of {part.name} begin at different times, and about {round(running):,} of "
        f"{count:,} were still running when it ends, so their returns are cut short. {mend} to "
        f"count the first H steps of the episodes that began early enough to have had them, such "
        f"as --horizon {max(longest // 2, 1)}."
    )


def _all_begin_alike(parts: Sequence[LogPart]) -> bool:
    """A quick look at both ends of a grouped log, whose steps mostly count from 0 or 1."""
    top, bottom = parts[0].share, parts[-1].share
    if top.beginnings is None or bottom.beginnings is None:
        return False
    head = top.stretches[0][:_PEEK].read(["step"]).to_series()
    tail = bottom.stretches[-1][-_PEEK:].read(["step"]).to_series()
    early = head.filter(top.beginnings.head(len(head)))
    late = tail.filter(bottom.beginnings.tail(len(tail)))
    return len(late) > 0 and len({*early, *late}) == 1


def _ordered(part: LogPart) -> OrderedRows:
    return OrderedRows(part, [r for r in part.roles if r in ("episode", "step", *FLAG_ROLES)])


def _sample(parts: Sequence[LogPart], way: Way) -> _Timeline:
    """A part that was dealt is a fair sample already. Otherwise each part gives a few."""
    pieces, stride = [], 1 if way == "dealt" else len(parts)
    for part in parts[:1] if way == "dealt" else parts:
        rows = _ordered(part)
        steps, starts = _on_calendar(rows.array("step")), rows.starts.astype(np.int64)
        gaps = np.delete(np.diff(steps), starts[1:-1] - 1)
        episodes = (steps[starts[:-1]], steps[starts[1:] - 1], np.diff(starts), rows.cut)
        pieces.append([each[::stride].copy() for each in (*episodes, gaps)] + [steps.max()[None]])
    firsts, lasts, lengths, cut, gaps, ends = map(np.concatenate, zip(*pieces, strict=True))
    if way == "dealt":
        scans = [stretch.scan(["step"]) for part in parts for stretch in part.share.stretches]
        latest = pl.concat(scans, how="vertical_relaxed").select(pl.max("step")).collect()
        ends = _on_calendar(latest.to_series().to_numpy())
    return _Timeline(firsts, lasts, lengths, cut, np.sort(gaps), ends.max().item(), len(parts))


def _select_early(
    parts: Sequence[LogPart], horizon: int, end: float, share: float
) -> Selection | None:
    """The episodes that had as much time left as this share of all needed for `horizon` steps."""
    spans = []
    for rows in map(_ordered, parts):
        steps, starts = _on_calendar(rows.array("step")), rows.starts.astype(np.int64)
        if len(long := starts[:-1][np.diff(starts) >= horizon]):
            spans.append(
                np.quantile(steps[long + horizon - 1] - steps[long], share, method="higher")
            )
    if not spans:
        return None
    kept, left_out, latest = [], 0, end - max(spans).item()
    for part in parts:
        rows = _ordered(part)
        firsts = rows.array("step")[rows.starts[:-1]]
        early = firsts[_on_calendar(firsts) <= latest]
        left_out += len(firsts) - len(early)
        if len(early):
            kept.append(replace(part, begun_by=early.max().item()))
    return Selection(kept, left_out) if kept else None


def _on_calendar(steps: Array) -> Array:
    """Steps such as 202412 or 20241231 as months or days, so that a new year is no long gap."""
    if steps.dtype.kind == "f":
        return steps
    steps = steps.astype(np.int64, copy=False)
    low, high = steps.min(), steps.max()
    if low > 190_000 and high < 220_000 and ((steps % 100 - 1) % 100 < 12).all():
        return np.asarray(steps // 100 * 12 + steps % 100)
    if low > 19_000_000 and high < 22_000_000:
        days = pl.Series(steps).cast(pl.String).str.to_date("%Y%m%d", strict=False)
        return steps if days.has_nulls() else np.asarray(days.to_physical(), np.int64)
    return steps
