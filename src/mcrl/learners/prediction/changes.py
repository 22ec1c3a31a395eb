"""What an update did, as a small table."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from mcrl.core.episodes import Episodes
from mcrl.core.labels import Label, plain
from mcrl.estimators.base import Estimator, Prior
from mcrl.estimators.scores import Scores, Visits, visits_in
from mcrl.logs import label_column, state_columns
from mcrl.report.text import printable
from mcrl.results.linear_value import LinearValue

Row = dict[str, Any]
_MOST_SHOWN, _LONGEST_LABEL = 30, 40


class Changes(Sequence[Row]):
    """A row for each visit that counted, from the last to the first as the textbook takes them:
    `step`, `state`, [`action`], `return`, [`weight`], `visits`, and the value `before` and `after`.

    An update with many episodes has a row for each state instead. Rows are worked out when they
    are first looked at.
    """

    def __init__(self, work_out: Callable[[], Any]) -> None:
        """`work_out` gives the rows, or else sets another that does."""
        self.work_out = work_out

    @cached_property
    def _rows(self) -> list[Row]:
        rows: list[Row] | None = self.work_out()
        return self.work_out() if rows is None else rows

    def __getitem__(self, at: Any) -> Any:
        return self._rows[at]

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def table(self) -> pl.DataFrame:
        columns: list[pl.Series] = []
        for name in self._rows[0] if self._rows else ():
            cells = [row[name] for row in self._rows]
            if name in ("state", "action"):
                columns += state_columns(cells) if name == "state" else [label_column(name, cells)]
            else:
                columns.append(
                    pl.Series(name, cells, pl.Int64 if name in ("step", "visits") else pl.Float64)
                )
        return pl.DataFrame(columns)

    def __repr__(self) -> str:
        if not self._rows:
            return "No changes."
        shown = self._rows[:_MOST_SHOWN]
        lines = [list(shown[0]), *([_cell(*each) for each in row.items()] for row in shown)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        text = ["  ".join(map(str.rjust, line, widths)) for line in lines]
        if len(self) > len(shown):
            text.append(f"... and {len(self) - len(shown):,} more")
        return "\n".join(text)


def visit_by_visit(
    before: Estimator, labels: Sequence[Label], prior: Prior | None, episode: Episodes, keys: Any
) -> list[Row]:
    """Learn from the episode again, a visit at a time, on a copy of the rows that it touched."""
    how, rows = before.how, []
    scores = Scores(episode, how.gamma, how.target, own_action=not how.by_action)
    visits = visits_in(episode, keys, how.every_visit, np.zeros(len(labels), np.uint32), 0)
    firsts, values = set(visits.first.tolist()), before.values(prior)
    for t in visits.counted[::-1].tolist():
        step, key = np.array([t], np.uint32), keys[t]
        before.update(scores, Visits(keys, step[: t in firsts], step))
        earlier, values = values, before.values(prior)
        G, W = scores.at(step)[0].tolist()
        state, *action = _named(labels[key], how.by_action).items()
        row = {"step": t, "state": plain(state[1]), **dict(action), "return": G}
        row |= {"weight": W} if how.off_policy else {}
        rows.append(row | _outcome(counts_of(before, prior)[key], earlier[key], values[key]))
    return rows


def key_by_key(
    before: Estimator, after: Estimator, labels: Sequence[Label], prior: Prior | None
) -> list[Row]:
    changed = np.flatnonzero(after.averaged.count > before.averaged.count).tolist()
    columns = counts_of(after, prior), before.values(prior), after.values(prior)
    return [
        _named(labels[key], after.how.by_action) | _outcome(*(each[key] for each in columns))
        for key in changed
    ]


def step_by_step(
    states: Sequence[Label],
    observations: Sequence[Any],
    returns: Sequence[float],
    before: LinearValue | None,
    after: LinearValue | None,
) -> list[Row]:
    """For a learner with a basis. The values are those before and after the whole episode."""
    rows = []
    for t, (state, seen, G) in enumerate(zip(states, observations, returns, strict=True)):
        row: Row = {"step": t, "state": plain(state), "return": G}
        if after is not None:
            row |= {"before": before(seen, t) if before else 0.0, "after": after(seen, t)}
        rows.append(row)
    return rows


def counts_of(estimator: Estimator, prior: Prior | None) -> Any:
    return estimator.averaged.count + (0 if prior is None else prior.visits)


def _named(label: Any, by_action: bool) -> Row:
    return {"state": label[0], "action": label[1]} if by_action else {"state": label}


def _outcome(visits: float, before: float, after: float) -> Row:
    known = [None if np.isnan(value) else float(value) for value in (before, after)]
    return {"visits": int(visits), "before": known[0], "after": known[1]}


def _cell(name: str, value: Any) -> str:
    if name in ("state", "action"):
        return printable(str(value), _LONGEST_LABEL)
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.6g}"
