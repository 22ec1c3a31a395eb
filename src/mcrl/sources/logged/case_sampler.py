"""Cases as one chunk. What functions and models say of their rows is taken as if it was logged."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mcrl.core.arrays import Floats
from mcrl.core.errors import McrlError
from mcrl.covariates.asking import chances_of
from mcrl.covariates.evaluation import fitted
from mcrl.covariates.fitting import Fitter
from mcrl.covariates.scores import Aim, of_logged
from mcrl.policies.rules import ColumnRule, FunctionRule, Rule
from mcrl.sources.audit import Audit
from mcrl.sources.base import TITLES, About, KnownRule, Needs
from mcrl.sources.logged.reshaping import with_a_state
from mcrl.sources.logged.sampler import LogSampler, columns_among
from mcrl.sources.logged.whole import Loaded
from mcrl.sources.task import Task


class CaseSampler(LogSampler):
    """It fits its targets' models as it is made."""

    _always_lists_actions = True

    def __init__(
        self,
        about: About,
        fitter: Fitter,
        task: Task,
        behavior: Rule | None,
        targets: Mapping[str, Rule],
        needs: Needs,
        fits_propensities: bool,
    ) -> None:
        cases, self.are_propensities_given = fitter.cases, not fits_propensities
        logged, rows = cases.episodes, np.arange(cases.episodes.steps)
        given = logged.propensities
        if fits_propensities:
            given = fitter.of_logged_actions(fitter.best_propensities)
        if isinstance(behavior, FunctionRule):
            given = of_logged(cases, rows, chances_of(behavior, cases, TITLES["behavior"]))
            if not given.all():
                place = logged.place(int(given.argmin()), "action")
                raise McrlError(f"{place}: the behaviour never takes this action in this case.")
            behavior = None
        functions = {
            title: rule for title, rule in targets.items() if isinstance(rule, FunctionRule)
        }
        self._asked = {title: chances_of(rule, cases, title) for title, rule in functions.items()}
        taken = [
            *logged.target_propensities,
            *(of_logged(cases, rows, c) for c in self._asked.values()),
        ]
        whole = with_a_state(logged).but(propensities=given, target_propensities=taken)
        as_columns = {**targets, **{title: ColumnRule(title) for title in functions}}
        super().__init__(
            about,
            [Loaded(whole)],
            task,
            behavior,
            as_columns,
            needs,
            logged.observe,
            columns=[*columns_among(targets.values()), *functions],
            has_states=len(logged.states) > 0,
            read_again=(lambda: [whole]) if behavior is None else None,
        )
        if targets:
            self.by_covariates = fitted(fitter, self.titles, *self._aims())

    def _aims(self) -> tuple[list[Aim], Floats | None]:
        """Each policy's, and the propensities if they are known."""
        (episodes,) = self._weighed(next(self.chunks(None)), replace(self.needs, target_rows=True))
        propensities, aims = episodes.propensities.copy(), []
        for title, weighing in zip(self.titles, episodes.sampling.weighings, strict=True):
            chances = weighing.target[weighing.target_rows] if len(weighing.target) else None
            aims.append(Aim(weighing.ratios * propensities, self._asked.get(title, chances)))
        return aims, propensities if self.are_propensities_given else None

    def review(self, target: int, audit: Audit, whole: bool) -> tuple[Any, list[str]]:
        if self.by_covariates is None or (checks := self.by_covariates.checks) is None:
            return super().review(target, audit, whole)
        return None, checks.warnings

    def known_rule(self, target: int, audit: Audit) -> KnownRule | None:
        known = super().known_rule(target, audit) if self.are_propensities_given else None
        is_asked = self.titles[target] in self._asked  # so that its actions are known
        return known._replace(assumes_actions=False) if known and is_asked else known

    def _held_out(self) -> None:
        """None, as the cases are only those that count."""
