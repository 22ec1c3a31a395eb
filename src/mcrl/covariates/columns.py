"""Which columns can be covariates."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from mcrl.core.errors import McrlError
from mcrl.core.labels import show
from mcrl.logs import LoggedEpisodes
from mcrl.policies.tree import STEPS_TAKEN

_NOT_BEFOREHAND = ("reward", "action", "terminated", "truncated")
_AS_THE_REWARD = 0.9995  # a correlation that leaves room for rounding
_FEW = 30  # values, which may all differ by chance
_NAMED_AS_ID = re.compile(r"(?i:(^|[\W_])(id|uuid|key|number)$)|[a-z]I[Dd]$")
_BEFOREHAND = "A covariate must be known before the decision. Leave it out."


def check_roles(columns: Mapping[str, Sequence[str]]) -> None:
    for name in columns.get("covariate", ()):
        if name in (STEPS_TAKEN, "*") or (name.startswith("^") and name.endswith("$")):
            raise McrlError(f"A covariate cannot be called {show(name)}. Rename the column.")
        for role in (*_NOT_BEFOREHAND, "episode", "cluster"):
            if name in columns.get(role, ()) and len(columns[role]) == 1:
                mend = _BEFOREHAND if role in _NOT_BEFOREHAND else "An id describes no new case."
                raise McrlError(f"The covariate {show(name)} is the log's {role}. {mend}")


def check_covariate(column: pl.Series, episodes: LoggedEpisodes) -> None:
    if is_an_id(column, episodes):
        raise McrlError(
            f"The covariate {show(column.name)} looks like an id: nearly every episode has a value "
            "of its own, so it describes no new case. Leave it out. A date or a time can be given "
            "as a number, such as the days since the log began."
        )
    filled = column.is_not_null().to_numpy()
    if column.dtype.is_numeric() and filled.sum() > _FEW:
        with np.errstate(all="ignore"):
            alike = abs(np.corrcoef(column.to_numpy()[filled], episodes.rewards[filled])[0, 1])
        if alike > _AS_THE_REWARD:
            raise McrlError(
                f"The covariate {show(column.name)} is the reward itself. {_BEFOREHAND}"
            )


def is_an_id(column: pl.Series, episodes: LoggedEpisodes) -> bool:
    """Names that seldom recur, or whole numbers that do not and that count the episodes."""
    firsts = column[episodes.starts[:-1]].drop_nulls()
    distinct = firsts.n_unique()
    if distinct <= _FEW or column.dtype.is_float():
        return False
    if column.dtype == pl.String or _NAMED_AS_ID.search(column.name):
        return 2 * distinct > len(firsts)
    numbers = firsts.to_numpy().astype(float)
    # A measure would repeat by chance, within so small a span.
    return bool(distinct == len(firsts) and np.ptp(numbers) < distinct**2 / 20)


def settled(column: pl.Series) -> pl.Series:
    """Whole numbers as integers, and each category in its first spelling, whatever the case."""
    if column.dtype == pl.String:
        if (numbers := column.cast(pl.Float64, strict=False)).null_count() == column.null_count():
            return settled(numbers.fill_nan(None))  # a decimal state, or its first cells were blank
        cell = pl.col("cell")
        spelled = column.to_frame("cell").select(cell.first().over(cell.str.to_lowercase()))
        return spelled.to_series().alias(column.name)
    whole = column.cast(pl.Int64, strict=False)
    if column.dtype == pl.Boolean:
        return whole
    return whole if column.dtype.is_float() and whole.eq_missing(column).all() else column
