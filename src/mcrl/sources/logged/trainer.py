"""Control on a log: learning from some of its episodes, and holding out the others."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from mcrl.core.arrays import Flags
from mcrl.core.chunks import Chunk
from mcrl.core.episodes import Episodes, Sampling
from mcrl.core.errors import McrlError
from mcrl.core.labels import Label
from mcrl.core.numbering import only_met, pairs_met
from mcrl.policies.policy import Policy
from mcrl.policies.q_table import QTable
from mcrl.policies.rules import FeatureRule, Origin, Rule, TableRule
from mcrl.sources.audit import Cuts
from mcrl.sources.base import Sampler, Source
from mcrl.sources.logged.holdout import LogTrace, Share
from mcrl.sources.logged.sampler import LogSampler
from mcrl.sources.task import Task
from mcrl.sources.training import TableTrainee, Trainer

_EARLY_POINTS = [16 * 2**power for power in range(13)]  # of the learning curve


class LogTrainer(Trainer):
    is_finite = True
    where_unlearned = "acts as the log does"

    def __init__(self, log: LogSampler, share: Share) -> None:
        self.about, self.actions, self._log = log.about, log.actions, log
        cuts, episodes, held_out = self._survey(share)
        if log.task.horizon is None and cuts.own_horizon is not None:
            log.task = replace(log.task, horizon=cuts.own_horizon, inferred=True)
            self._survey(share)  # as the step is now a part of the state
        cuts.check(self.about.name, episodes, log.task.horizon)
        if held_out in (0, episodes):
            raise McrlError(
                f"{self.about.name} has too few episodes to learn from some and be judged on the "
                f"others, with --holdout {share.holdout:g}."
            )
        trace = LogTrace.of((part.load() for part in log.parts), share.seed, share.holdout)
        self.origin = Origin(learned=True, counts_steps=True, log=str(trace))
        self.task, self.holdout, log.share = log.task, share.holdout, share

    def chunks(self, episodes: int | None, begin: int = 0) -> Iterator[Chunk]:
        return self._log.chunks(None, begin)

    def resumes_at(self, number: int, episodes: int) -> bool:
        return True

    def length(self, episodes: int | None) -> int:
        return self._log.length(None)

    def train(self, agent: TableTrainee, chunk: Chunk) -> None:
        for episodes in self._log.batches(0, chunk):
            states, labels = only_met(episodes.states, episodes.state_labels)
            legal = np.ones((len(labels), len(self.actions)), np.bool_)
            episodes = episodes.but(
                states=states, state_labels=labels, sampling=Sampling(legal=legal)
            )
            ends = [end for end in _EARLY_POINTS if end < len(episodes) and not chunk.number]
            for begin, end in pairwise([0, *ends, len(episodes)]):
                agent.update(episodes.between(begin, end))
                agent.close_curve_point()

    def witness(self, source: Source, task: Task, behavior: Policy | None) -> Sampler:
        return self._log

    def shown_pairs(self, table: QTable) -> Flags:
        return table.tried()

    def rule_to_evaluate(self, table: QTable) -> TableRule:
        """Where it has no action, the held-out episodes take it to act as the log does."""
        return TableRule(self._greedy_actions(table), None, replace(self.origin, log=""))

    def rule(self, table: QTable, met_later: Sequence[Label]) -> tuple[Rule, list[Label]]:
        greedy = self._greedy_actions(table)
        as_logged = {
            state: {action: count / taken.total() for action, count in taken.items()}
            for state, taken in self._taken.items()
            if state not in greedy
        }
        rule, grid = TableRule(greedy | as_logged, None, self.origin), self._log.grid
        return rule if grid is None else FeatureRule(rule, grid), list(as_logged)

    def _greedy_actions(self, table: QTable) -> dict[Label, object]:
        best = zip(table.index.labels, table.best_tried().tolist(), strict=True)
        return {state: self.actions[action] for state, action in best if action >= 0}

    def _survey(self, share: Share) -> tuple[Cuts, int, int]:
        """Counts each state's actions. Returns the cuts, the episodes, and those held out."""
        self._taken: dict[Label, Counter[Label]] = defaultdict(Counter)
        cuts, count, learned = Cuts(), 0, 0
        for chunk in self.chunks(None):
            for episodes in self._log.batches(0, chunk):
                self._count_actions(episodes)
                cuts.merge(Cuts.of(episodes))
                count += len(episodes)
                learned += int(share.members(chunk.number, episodes).sum())
        return cuts, count, count - learned

    def _count_actions(self, episodes: Episodes) -> None:
        states, actions = episodes.state_labels, episodes.action_labels
        keys, pairs = pairs_met(episodes.states, episodes.actions, len(actions))
        for (state, action), times in zip(pairs, np.bincount(keys).tolist(), strict=True):
            self._taken[states[state]][actions[action]] += times
