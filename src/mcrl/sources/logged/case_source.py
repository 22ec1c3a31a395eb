"""A log with covariates, or without propensities. It is read whole, and models are fitted to it."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import polars as pl

from mcrl.core.errors import McrlError
from mcrl.core.labels import show
from mcrl.core.progress import Progress
from mcrl.core.stored import Tree
from mcrl.covariates import columns
from mcrl.covariates.cases import Cases
from mcrl.covariates.fitting import Fitter
from mcrl.covariates.improvement import improve
from mcrl.covariates.models import families
from mcrl.logs import Log, LoggedEpisodes, label_column, state_columns
from mcrl.logs.roles import SEGMENT
from mcrl.options.verbs import Learning
from mcrl.policies.policy import Policy
from mcrl.policies.rules import Rule
from mcrl.policies.tree import TreeRule
from mcrl.sources.audit import Cuts
from mcrl.sources.base import Holdout, LearnedRule, Needs
from mcrl.sources.logged.case_sampler import CaseSampler
from mcrl.sources.logged.holdout import HELD_OUT_NOTE, LogTrace, Share, held_out_of
from mcrl.sources.logged.logging_rule import rule_for_any_policy
from mcrl.sources.logged.reshaping import without_states
from mcrl.sources.logged.sampler import LogSampler, columns_among
from mcrl.sources.logged.table_source import TableSource
from mcrl.sources.logged.weigher import Pairs
from mcrl.sources.logged.whole import joined, selected
from mcrl.sources.task import Task

MOST_ROWS, MOST_CELLS, MOST_COVARIATES = 5_000_000, 100_000_000, 500
MOST_STEPS, MOST_ACTIONS, FEWEST_EPISODES, FEWEST_CLUSTERS = 100, 100, 50, 10
_UNUSED = (
    *("markov", "estimator", "bins", "executor", "scheduler"),
    *("step_size", "initial", "method"),
)


class CaseSource(TableSource):
    fits_models = True

    def __init__(self, log: Log, options: Learning) -> None:
        super().__init__(log)
        columns.check_roles(log.columns)
        self._fits_propensities, self._shows_progress = (
            options.estimate_propensities,
            options.progress,
        )
        self._families = families(options.outcome_model, options.propensity_model)
        self._notes: list[str] = []
        if not (log.has("covariate") or log.has("state")):
            raise McrlError(
                f"Models need to know what each case of {log.name} was like. Name all that was "
                "known before the decision, each with --column covariate=NAME."
            )

    def inapplicable(self, verb: str) -> Mapping[str, tuple[str, ...]]:
        more = ("resume", "visits") if verb == "control" else ()
        return {**super().inapplicable(verb), "where models are fitted to a log": _UNUSED + more}

    def identity(self) -> Tree:
        return super().identity() | {"estimate_propensities": self._fits_propensities}

    def notes(self, task: Task) -> list[str]:
        return [*super().notes(task), *dict.fromkeys(self._notes)]

    def learn_rule(self, task: Task, behavior: Policy | None, holdout: Holdout) -> LearnedRule:
        share = Share.to_learn_from(holdout)
        whole = self._read(task, behavior, [])
        if task.horizon is None and (found := Cuts.of(whole).own_horizon):
            task = replace(task, horizon=found, inferred=True)
        if len(whole.action_labels) < 2:
            raise McrlError(f"{self.about.name} shows only one action, so there is none to choose.")
        cases = self._cases(whole, task, share)
        Cuts.of(cases.episodes).check(self.about.name, len(cases.episodes), task.horizon)
        with self._fitter(cases, 1 + self._fits_propensities) as fitter:
            sampler = self._sampler(fitter, task, behavior, {}, Needs())
            (episodes,) = sampler.batches(0, next(sampler.chunks(None)))
            is_even = rule_for_any_policy(Pairs(without_states(episodes)).shown) is not None
            supports = None if is_even else fitter.best_propensities
            trees, table = improve(fitter, episodes.propensities.copy(), supports)
        trace = LogTrace.of([without_states(whole)], share.seed, share.holdout)
        held_out = copy.copy(self)
        held_out._share = replace(share, held_out=True)
        rule = TreeRule(trees, self.log.columns.get("covariate", ()), str(trace))
        return LearnedRule(rule, table, cases.episodes, held_out)

    def _weighed(
        self,
        task: Task,
        behavior: Policy | None,
        targets: Mapping[str, Policy | None],
        needs: Needs,
    ) -> LogSampler:
        if not targets:
            self._notes.append("The logging policy's own value needs no covariates or models.")
            return super()._weighed(task, behavior, targets, needs)
        rules = self._rules(targets)
        whole = self._read(task, behavior, list(rules.values()))
        forms = [without_states(whole), *[whole] * self.has("state")]
        if (share := self._share or held_out_of(rules, [[form] for form in forms])) != self._share:
            self._notes.append(HELD_OUT_NOTE)
        cases = self._cases(whole, task, share)
        with self._fitter(cases, len(rules) + self._fits_propensities) as fitter:
            return self._sampler(fitter, task, behavior, rules, needs)

    def _read(self, task: Task, behavior: Policy | None, rules: Sequence[Rule]) -> LoggedEpisodes:
        self.read_columns(names := columns_among(rules))
        roles = {"action", *filter(self.has, ("state", "covariate", "cluster", SEGMENT))}
        roles |= {"target_propensity"} if names else set()
        roles |= set() if self._fits_propensities or behavior else {"propensity"}
        count = len(self.log.columns.get("covariate", ()))
        _check_limit(count, MOST_COVARIATES, "covariates")
        parts = self.parts(roles, task.given_horizon)
        _check_limit(parts.rows, min(MOST_ROWS, MOST_CELLS // max(count, 1)), "rows")
        whole = joined([part.load() for part in parts])
        _check_limit(len(whole.action_labels), MOST_ACTIONS, "actions")
        _check_limit(whole.steps * len(whole.action_labels), MOST_CELLS // 4, "rows times actions")
        return whole.but(covariates=list(map(columns.settled, whole.covariates)))

    def _cases(self, whole: LoggedEpisodes, task: Task, share: Share | None) -> Cases:
        for column in whole.covariates:
            columns.check_covariate(column, whole)
        kept = np.minimum(whole.lengths, task.horizon or whole.steps).astype(np.int64)
        _check_limit(int(kept.max()), MOST_STEPS, "steps in an episode")
        episodes = selected(whole, kept * (True if share is None else share.members(0, whole)))
        if len(episodes) < FEWEST_EPISODES:
            raise McrlError(
                f"Fitting models takes {FEWEST_EPISODES} episodes, and {self.about.name} has "
                f"{len(episodes)}{' on one side of the holdout' if share else ''}."
            )
        if episodes.clusters is not None and len(np.unique(episodes.clusters)) < FEWEST_CLUSTERS:
            raise McrlError(
                f"Fitting models takes {FEWEST_CLUSTERS} clusters, and the log has fewer."
            )
        known, codes = {column.name: column for column in episodes.covariates}, []
        ids = []
        for column in map(columns.settled, self._labels_by_row(episodes)):
            if column.name in known:
                continue
            if columns.is_an_id(column, episodes):
                ids.append(show(column.name))
            else:
                known[column.name] = column
                codes += [column.name] * column.dtype.is_integer()
        if self._fits_propensities:
            self.warnings = [f"The models leave out {name}, which is like an id." for name in ids]
        if not known:
            raise McrlError(
                f"No column of {self.about.name} describes its cases. Name a covariate."
            )
        return Cases(episodes, pl.DataFrame(known), tuple(codes), task.gamma)

    def _labels_by_row(self, episodes: LoggedEpisodes) -> Iterator[pl.Series]:
        """The parts of the state, and the segment, which were known beforehand too."""
        if len(episodes.states):
            parts = state_columns(episodes.state_labels, self.about.state_names)
            yield from (part[episodes.states] for part in parts)
        if episodes.segments is not None:
            names = label_column(self.log.columns[SEGMENT][0], episodes.segment_labels)
            yield names[np.repeat(episodes.segments, episodes.lengths)]

    @contextmanager
    def _fitter(self, cases: Cases, passes: int) -> Iterator[Fitter]:
        total, done = passes * len(self._families) * len(cases.rows_by_step), 0.0
        with Progress("Fitting", 1000, self._shows_progress) as progress:

            def advance(share: float) -> None:
                nonlocal done
                done += share
                progress.update(round(1000 * min(done / total, 1)), len(cases.episodes))

            yield Fitter(cases, self._families, advance)

    def _sampler(
        self,
        fitter: Fitter,
        task: Task,
        behavior: Policy | None,
        rules: Mapping[str, Rule],
        needs: Needs,
    ) -> CaseSampler:
        acting = self.rule(behavior) if behavior else None
        return CaseSampler(self.about, fitter, task, acting, rules, needs, self._fits_propensities)


def _check_limit(count: int, most: int, what: str) -> None:
    if count > most:
        raise McrlError(
            f"The log has {count:,} {what}, and where models are fitted the limit is {most:,}, as "
            "all must be in memory. Use fewer."
        )
