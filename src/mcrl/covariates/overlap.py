"""Whether estimated propensities can carry an answer: their overlap and their balance."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from mcrl.core.arrays import Flags, Floats
from mcrl.core.errors import McrlError
from mcrl.core.labels import show, show_some
from mcrl.covariates.cases import Cases
from mcrl.covariates.estimates import MOST_LACKING, Checks
from mcrl.covariates.fitting import Fitter
from mcrl.covariates.scores import Aim
from mcrl.covariates.tree_search import best_tree, conditions
from mcrl.policies.tree import leaves, reaching

_WARNED_SHARE = 0.01  # of the episodes
_BINS, _MOST_CATEGORIES = 25, 10


def too_seldom(fitter: Fitter) -> float:
    return 2 * fitter.least_propensity


def checked(fitter: Fitter, aims: Sequence[Aim], titles: Sequence[str]) -> Checks:
    """Raises where a policy's actions are seldom logged in many cases."""
    lacking, warnings, used = [], [], np.zeros(fitter.width, np.bool_)
    for aim, title in zip(aims, titles, strict=True):
        assert aim.chances is not None
        used |= aim.chances.any(axis=0)
        lacks, warning = _lacking(fitter, aim.taken, aim.chances, title)
        lacking.append(np.logical_or.reduceat(lacks, fitter.cases.firsts))
        warnings += warning
    actions = np.flatnonzero(used).tolist()
    return Checks(_overlap(fitter, actions), _balance(fitter, actions), lacking, warnings)


def _lacking(fitter: Fitter, taken: Floats, chances: Floats, title: str) -> tuple[Flags, list[str]]:
    """The rows in which the policy needs an action that is too seldom there, and any warning."""
    cases, episodes = fitter.cases, fitter.cases.episodes
    policy = title[0].lower() + title[1:]
    # A row is reached if the policy could have taken every earlier action of its episode.
    strays = np.cumsum(taken == 0) - (taken == 0)
    is_reached = strays == np.repeat(strays[cases.firsts], episodes.lengths)
    for row in np.flatnonzero(is_reached & (chances.sum(axis=1) < 1 - 1e-6))[:1].tolist():
        raise McrlError(
            f"{episodes.place(row)}: {policy} takes an action that the log "
            f"never shows. Its actions are {show_some(episodes.action_labels)}."
        )
    lacks = (chances * too_seldom(fitter) > fitter.best_propensities) & is_reached[:, None]
    # Each step's share is of the episodes that have followed the policy so far.
    steps = (rows[is_reached[rows]] for rows in cases.rows_by_step)
    shares = [
        lacks[rows].any(axis=1).mean() * len(every) / len(episodes) if len(rows) else 0.0
        for rows, every in zip(steps, cases.rows_by_step, strict=True)
    ]
    if (share := min(1.0, sum(shares))) <= _WARNED_SHARE:
        return lacks.any(axis=1), []
    action = int(lacks.sum(axis=0).argmax())
    problem = (
        f"in {share:.0%} of episodes {policy} takes an action that the log "
        f"almost never does, with a propensity under {too_seldom(fitter):.2g}. Most are of "
        f"{show(episodes.action_labels[action])}, {_described(cases, lacks[:, action])}."
    )
    if share <= MOST_LACKING:
        return lacks.any(axis=1), [f"The models stand in for the data: {problem}"]
    raise McrlError(
        f"Poor overlap: {problem} Leave out those cases or that policy, or have it act there as "
        "the log does. A covariate that was measured after the decision has this effect."
    )


def _described(cases: Cases, lacks: Flags) -> str:
    """The largest group of cases in which most do, or many."""
    gains = np.column_stack([np.zeros(len(lacks)), lacks - min(0.5, 2 * lacks.mean())])
    known = {column.name: column.to_numpy() for column in cases.known}
    paths = [
        path for path, pick in leaves(best_tree(cases.known, gains, cases.folds(3), 2)) if pick
    ]
    path = max(paths, key=lambda each: lacks[reaching(each, known, len(lacks))].sum(), default=())
    return f"where {conditions(path, cases.known)}" if path else "in cases of all kinds"


def _overlap(fitter: Fitter, actions: Sequence[int]) -> pl.DataFrame:
    episodes, frames = fitter.cases.episodes, []
    for action in actions:
        bins = np.minimum(fitter.best_propensities[:, action] * _BINS, _BINS - 1).astype(int)
        took = episodes.actions == action
        columns = {
            "action": str(episodes.action_labels[action]),
            "propensity": (np.arange(_BINS) + 0.5) / _BINS,
            "took": np.bincount(bins[took], minlength=_BINS),
            "others": np.bincount(bins[~took], minlength=_BINS),
        }
        frames.append(pl.DataFrame(columns))
    return pl.concat(frames)


def _balance(fitter: Fitter, actions: Sequence[int]) -> pl.DataFrame:
    """For each covariate, the widest gap between its means under the actions and over all rows, in
    standard deviations. For a category that is of its share."""
    taken, rows = fitter.cases.episodes.actions, []
    weights = 1 / fitter.of_logged_actions(fitter.best_propensities)

    def gap(cells: Floats, weights: Floats) -> float:
        cells = np.nan_to_num((cells - np.nanmean(cells)) / (np.nanstd(cells) or 1))
        sums = (np.bincount(taken, each, fitter.width) for each in (weights * cells, weights))
        return float(np.ptp(np.append(np.divide(*sums)[actions], 0)))

    for column in (each for each in fitter.cases.known if each.null_count() < len(each)):
        parts = [column]
        if column.dtype == pl.String:
            names = column.alias("name").value_counts().sort("count", "name")["name"]
            parts = [column.eq_missing(name) for name in names.tail(_MOST_CATEGORIES)]
        numbers = [part.cast(pl.Float64).to_numpy() for part in parts]
        gaps = (max(gap(each, by) for each in numbers) for by in (np.ones(len(taken)), weights))
        rows.append((column.name, *gaps))
    schema = {"covariate": pl.String, "before": pl.Float64, "after": pl.Float64}
    return pl.DataFrame(rows, schema, orient="row")
