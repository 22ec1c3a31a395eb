"""A whole log in memory, with what was known before each decision."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from mcrl.core.arrays import Floats, Ints
from mcrl.logs import LoggedEpisodes

STEPS_RECALLED = 2


@dataclass(frozen=True, eq=False)
class Cases:
    """Args:
    known: A row for each step, and a column for each covariate and each part of the state.
    codes: The columns whose whole numbers may well be names, as a state's are.
    """

    episodes: LoggedEpisodes
    known: pl.DataFrame
    codes: tuple[str, ...]
    gamma: float

    @cached_property
    def firsts(self) -> Ints:
        return self.episodes.starts[:-1].astype(np.int64)

    @cached_property
    def rows_by_step(self) -> list[Ints]:
        lengths = self.episodes.lengths
        return [self.firsts[lengths > step] + step for step in range(int(lengths.max()))]

    @cached_property
    def returns(self) -> Floats:
        discounted = self.episodes.rewards * self.gamma ** self.episodes.step_numbers()
        return np.add.reduceat(discounted, self.firsts)

    def with_next(self, rows: Ints, later: Floats) -> Floats:
        """R(t+1) + γ later(t+1), where `later` has an entry for every row."""
        following = later[np.minimum(rows + 1, len(later) - 1)] * ~self.episodes.last[rows]
        return self.episodes.rewards[rows] + self.gamma * following

    def folds(self, count: int) -> Ints:
        """Each row's. They are of equal size, and keep an episode and a cluster whole."""
        clusters = self.episodes.clusters
        units = np.arange(len(self.episodes)) if clusters is None else _numbered(clusters)
        order = np.random.default_rng(0).permutation(units.max() + 1)
        return np.repeat(order[units] % count, self.episodes.lengths)

    def history(self, step: int) -> pl.DataFrame:
        """For the rows of one step: what is known there, and what happened at the steps before."""
        rows, codes = self.rows_by_step[step], self.known.select(pl.nth(self._code_places))
        known = [*self.known, *(column.cast(pl.String) for column in codes)]
        columns = [column[rows] for column in known]
        for back in range(1, min(step, STEPS_RECALLED) + 1):
            earlier = [column[rows - back] for column in known]
            columns += [
                one for one, now in zip(earlier, columns, strict=False) if not one.equals(now)
            ]
            columns.append(pl.Series(self.episodes.actions[rows - back]).cast(pl.String))
            columns.append(pl.Series(self.episodes.rewards[rows - back]))
        return pl.DataFrame([column.alias(str(n)) for n, column in enumerate(columns)])

    @property
    def _code_places(self) -> list[int]:
        return [self.known.columns.index(name) for name in self.codes]


def _numbered(keys: Ints) -> Ints:
    return np.unique(keys, return_inverse=True)[1]
