"""Episodes that were still running when the log was exported.

Where steps are dates and episodes begin on many of them, the export stops the late ones short.
Leaving out just those would keep the short episodes and lose the long. So, under a horizon, all
that began too late to have had the time for it are left out, whatever became of them.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from mcrl.core.arrays import Array, Flags, Floats, Ints
from mcrl.core.errors import McrlError
from mcrl.logs.part import LogPart, Parts
from mcrl.logs.roles import FLAG_ROLES

_PEEK = 1000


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


def leave_out_unfinished(parts: Parts, horizon: int | None) -> None:
    """Keep the episodes that can count. Raises if many were running and there is no horizon."""
    reader = parts[0].reader
    flagged = "terminated" in reader.roles
    if "step" not in reader.roles or reader.steps.meaning == "time of day":
        return
    # With flags, unfinished episodes are refused in any case, so a large log is spared the search.
    if (flagged and horizon is None and parts[1:]) or _all_begin_alike(parts):
        return
    timeline = _sample(parts)
    if flagged or timeline.cut.any():
        _judge_by_flags(parts, timeline, horizon)
    elif (running := timeline.running(horizon)) > timeline.negligible():
        _judge_by_silence(parts, timeline, horizon, running)


def _judge_by_flags(parts: Parts, timeline: _Timeline, horizon: int | None) -> None:
    """Cuts that the export does not explain are left for the run to refuse."""
    short = timeline.cut & (timeline.lengths < (horizon or timeline.lengths.max()))
    by_export = timeline.chance_of_waiting()[short] > 0
    if not by_export.any() or (timeline.firsts == timeline.firsts[0]).all():
        return
    if not (horizon and _keep_early(parts, horizon, timeline.end, 1)) and by_export.all():
        raise McrlError(_refusal(parts[0], timeline, short.sum() * timeline.weight, horizon))


def _judge_by_silence(
    parts: Parts, timeline: _Timeline, horizon: int | None, running: float
) -> None:
    longest = timeline.lengths == timeline.lengths.max()
    if horizon and timeline.chance_of_waiting()[longest].mean() < 0.5:  # Episodes go no further.
        horizon = min(horizon, int(timeline.lengths.max()))
    if horizon and _keep_early(parts, horizon, timeline.end, 0.999):
        return
    if not timeline.begin_together():
        mend = "If every episode had ended, pass --complete, or add a terminated column."
        raise McrlError(f"{_refusal(parts[0], timeline, running, horizon)} {mend}")
    parts.running = round(running)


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


def _all_begin_alike(parts: Parts) -> bool:
    """A quick look at both ends of a grouped log, whose steps mostly count from 0 or 1."""
    top, bottom = parts[0], parts[-1]
    if top.beginnings is None or bottom.beginnings is None:
        return False
    head = top.reader.read([top.blocks[0][:_PEEK]], ["step"]).to_series()
    tail = top.reader.read([bottom.blocks[-1][-_PEEK:]], ["step"]).to_series()
    early = head.filter(top.beginnings.head(len(head)))
    late = tail.filter(bottom.beginnings.tail(len(tail)))
    return len(late) > 0 and len({*early, *late}) == 1


def _steps(part: LogPart) -> tuple[Array, Ints, Flags]:
    """A part's steps in order, where each episode starts, and which ones are cut."""
    rows, starts, cut = part.in_order(["episode", "step", *FLAG_ROLES])
    return rows["step"].to_numpy(), starts.astype(np.int64), cut


def _sample(parts: Parts) -> _Timeline:
    """A part that was dealt is a fair sample already. Otherwise each part gives a few."""
    sampled, pieces = parts[:1] if parts[0].is_dealt else parts, []
    for steps, starts, cut in map(_steps, sampled):
        steps = _on_calendar(steps)
        gaps = np.delete(np.diff(steps), starts[1:-1] - 1)
        columns = (steps[starts[:-1]], steps[starts[1:] - 1], np.diff(starts), cut, gaps)
        pieces.append([each[:: len(sampled)].copy() for each in columns] + [steps.max()[None]])
    firsts, lasts, lengths, cut, gaps, ends = map(np.concatenate, zip(*pieces, strict=True))
    if parts[0].is_dealt:
        scans = [block.source.lazy().select("step") for part in parts for block in part.blocks]
        ends = _on_calendar(pl.concat(scans, how="vertical_relaxed").max().collect().to_numpy()[0])
    return _Timeline(firsts, lasts, lengths, cut, np.sort(gaps), ends.max().item(), len(parts))


def _keep_early(parts: Parts, horizon: int, end: float, share: float) -> bool:
    """Keep those that had as much time left as this share of all needed for `horizon` steps.

    Returns False, and changes nothing, if there are none.
    """
    spans = []
    for steps, starts, _ in map(_steps, parts):
        if len(long := starts[:-1][np.diff(starts) >= horizon]):
            steps = _on_calendar(steps)
            needed = steps[long + horizon - 1] - steps[long]
            spans.append(np.quantile(needed, share, method="higher").item())
    kept, left_out = [], 0
    for part in parts if spans else ():
        steps, starts, _ = _steps(part)
        firsts = steps[starts[:-1]]
        early = firsts[_on_calendar(firsts) <= end - max(spans)]
        left_out += len(firsts) - len(early)
        if len(early):
            kept.append(replace(part, begun_by=early.max().item()))
    if kept:
        parts[:], parts.left_out = kept, left_out
    return bool(kept)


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
